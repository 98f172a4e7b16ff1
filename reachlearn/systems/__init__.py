"""Sources of trajectories."""

from reachlearn.registry import Registry

SYSTEMS = Registry(
    __name__,
    "a source of trajectories",
    {
        "next": "discrete:Discrete",
        "derivative": "continuous:Continuous",
        "trajectory": "whole_runs:TrajectoryFunction",
        "command": "whole_runs:TrajectoryCommand",
        "fmu": "fmu:FmuSystem",
        "gymnasium": "environment:Environment",
        "network": "feedforward:FeedForward",
        "recorded": "recorded:Recorded",
    },
)
