# Backward: a table of past outcomes as the oracle. Only its rows can be asked.
# The rows are made up: a car stops in time where distance >= speed^2 / 12.
oracle: {table: stops.csv}   # or an SQLite file, with 'from:' naming its table
backward:
  domain: {distance: [0, 80], speed: [0, 30]}
budget: 150
