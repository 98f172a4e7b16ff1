"""Seeds the random generators that the user's code draws from, so that each sample has draws of its own.

Otherwise every worker, and every resumed run, would replay a module's `default_rng(42)` from its start.
"""

import random
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from reachlearn.answers import Request
from reachlearn.systems.user_state import RandomGenerator

_SPARE_BIT_GENERATOR = np.random.MT19937(0)  # swapping it in is quicker than saving the state of the caller's


@contextmanager
def seed_generators(request: Request, generators: Sequence[RandomGenerator]) -> Iterator[None]:
    """Seed `generators` and the global ones by the first sample of `request`, and restore their states on exit."""
    seed = zlib.crc32(f"{request.seed} {request.purpose}".encode()) << 32 | int(request.indexes[0])
    with ExitStack() as stack:
        _seed_global_generators(seed, stack)
        for position, generator in enumerate(generators):
            _seed_generator(generator, np.random.SeedSequence(seed, spawn_key=[position]), stack)
        yield


def _seed_global_generators(seed: int, stack: ExitStack) -> None:
    stack.callback(random.setstate, random.getstate())
    random.seed(seed)

    numpy_random: Any = np.random  # its type stubs leave out the bit generator
    stack.callback(numpy_random.set_bit_generator, numpy_random.get_bit_generator())
    numpy_random.set_bit_generator(_SPARE_BIT_GENERATOR)
    numpy_random.seed(divmod(seed, 2**32))

    if torch_generator := getattr(sys.modules.get("torch"), "default_generator", None):
        stack.callback(torch_generator.set_state, torch_generator.get_state())
        # Its CPU generator uses only the low 32 bits of a seed.
        torch_generator.manual_seed((seed + (seed >> 32)) % 2**32)


def _seed_generator(generator: RandomGenerator, seeds: np.random.SeedSequence, stack: ExitStack) -> None:
    if isinstance(generator, random.Random):
        stack.callback(generator.setstate, generator.getstate())
        generator.seed(seeds.generate_state(4).tobytes())
    elif isinstance(generator, np.random.RandomState):
        stack.callback(generator.set_state, generator.get_state(legacy=False))
        generator.set_state(np.random.RandomState(type(generator._bit_generator)(seeds)).get_state(legacy=False))
    else:
        bit_generator = generator.bit_generator
        stack.callback(setattr, bit_generator, "state", bit_generator.state)
        bit_generator.state = type(bit_generator)(seeds).state
