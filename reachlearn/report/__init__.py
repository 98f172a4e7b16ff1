"""Everything that is made from a result: text, tables, plots, the HTML page and exports."""
