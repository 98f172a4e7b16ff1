"""A person as the oracle: the run stops, `ask` lists the points, and `tell` brings the outcomes."""

from reachlearn.answers import Answers, Request
from reachlearn.errors import InputError
from reachlearn.oracles.base import Oracle


class Manual(Oracle):
    def ask(self, request: Request) -> Answers:
        raise InputError("a manual oracle is answered with 'reachlearn ask' and 'reachlearn tell'", self.path)
