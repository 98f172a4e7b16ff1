"""Learned sets as plain arrays: score, membership, volume and symbolic form."""

from reachlearn.sets.backward import BackwardSet
from reachlearn.sets.base import LearnedSet, Volume
from reachlearn.sets.domain import Domain
from reachlearn.sets.forward import ForwardSet

__all__ = ["BackwardSet", "Domain", "ForwardSet", "LearnedSet", "Volume"]
