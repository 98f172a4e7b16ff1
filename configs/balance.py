"""A policy for CartPole. It sees the environment's observation, and returns an action or a score for each action."""


def push(x):
    return int(x @ [0.1, 0.3, 3.0, 1.0] > 0)
