"""Points to answers: one thin file per back end."""

from reachlearn.registry import Registry

ORACLES = Registry(
    __name__,
    "an oracle",
    {
        "simulation": "simulation:Simulation",
        "nmpc": "nmpc:Nmpc",
        "admm": "admm:Admm",
        "active-set": "active_set:ActiveSet",
        "python": "python:PythonOracle",
        "command": "command:CommandOracle",
        "table": "table:TableOracle",
        "manual": "manual:Manual",
    },
)
