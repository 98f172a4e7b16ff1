"""Snapshots of the state that the user's functions can reach: globals, closures and attributes."""

import ctypes
import enum
import io
import logging
import pickle
import random
import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import _lru_cache_wrapper
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from reachlearn.executor.pickling import ProjectPickler

type RandomGenerator = np.random.Generator | np.random.RandomState | random.Random

_GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
# These hold nothing that a function's result depends on.
_STATELESS_TYPES = (
    io.IOBase,
    enum.EnumType,
    enum.Enum,
    random.SystemRandom,
    logging.Logger,
    threading.Lock,
    type(threading.RLock()),
)
_TRACKING_ID_INDEX = 4  # in the arguments from which cloudpickle rebuilds a class


def _get_shared_object(index: int) -> object:
    """Stands in a snapshot for an object that is not copied. `_SnapshotUnpickler` replaces this function."""
    raise NotImplementedError


@dataclass(frozen=True)
class Snapshot:
    """Equal `data` means equal state, apart from the random generators and the `opaque_objects`."""

    data: bytes  # empty if pickling failed
    shared_objects: list[object]
    opaque_objects: list[object]  # those of `shared_objects` that cannot be pickled

    @property
    def random_generators(self) -> list[RandomGenerator]:
        return [
            value
            for value in self.shared_objects
            if isinstance(value, _GENERATOR_TYPES) and not isinstance(value, random.SystemRandom)
        ]

    @property
    def has_coroutine(self) -> bool:
        return any(isinstance(value, GeneratorType) for value in self.opaque_objects)

    def create_copy(self) -> Any:
        """Return a copy of the captured value that refers to the same `shared_objects`."""
        return _SnapshotUnpickler(self).load()


class _SnapshotPickler(ProjectPickler):
    def __init__(self, modules: Collection[ModuleType], shared_types: tuple[type, ...]) -> None:
        super().__init__(modules)
        self._shared_types = shared_types
        self.shared_objects: list[object] = []
        self.opaque_objects: list[object] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, self._shared_types):
            return self._share_object(value)
        if (
            isinstance(value, type | FunctionType | ModuleType | _lru_cache_wrapper)
            or type(value) in self.dispatch_table
        ):
            return _drop_tracking_id(value, super().reducer_override(value))
        if not isinstance(value, ctypes.CDLL):
            with suppress(Exception):  # each extension type has its own way to refuse
                return value.__reduce_ex__(self.proto)
        self.opaque_objects.append(value)
        return self._share_object(value)

    def _share_object(self, value: object) -> tuple[object, ...]:
        self.shared_objects.append(value)
        return _get_shared_object, (len(self.shared_objects) - 1,)


def _drop_tracking_id(value: object, reduction: Any) -> Any:
    """Make a class unpickle as a new class. With its id, cloudpickle would overwrite the original's attributes."""
    if not isinstance(value, type) or reduction is NotImplemented or len(reduction[1]) <= _TRACKING_ID_INDEX:
        return reduction
    constructor, arguments, *state = reduction
    return constructor, (*arguments[:_TRACKING_ID_INDEX], None, *arguments[_TRACKING_ID_INDEX + 1 :]), *state


class _SnapshotUnpickler(pickle.Unpickler):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(io.BytesIO(snapshot.data))
        self._shared_objects = snapshot.shared_objects

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._shared_objects.__getitem__ if found is _get_shared_object else found


def capture_state(value: object, modules: Collection[ModuleType], with_arrays: bool = True) -> Snapshot:
    """Return a snapshot of all that `value` refers to, following references into `modules` but not into libraries."""
    pickler = _SnapshotPickler(modules, (*_GENERATOR_TYPES, *_STATELESS_TYPES, *(() if with_arrays else (np.ndarray,))))
    try:
        data = pickler.serialize_value(value)
    except Exception:
        data = b""
        pickler.opaque_objects.append(value)
    return Snapshot(data, pickler.shared_objects, pickler.opaque_objects)
