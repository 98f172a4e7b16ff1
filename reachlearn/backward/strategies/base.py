"""The Strategy protocol, with what all strategies share: first points, pools, and the search for a first inside."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from reachlearn import limits
from reachlearn.arrays import Array, Rng, grid, stream
from reachlearn.backward.model import Model, Samples
from reachlearn.config import Options
from reachlearn.config.fields import Count, either
from reachlearn.config.files import names_table
from reachlearn.sets import Domain

if TYPE_CHECKING:
    from reachlearn.backward.survey import Survey


class SelectionOptions(Options):
    batch: Count | None = None
    initial: Annotated[Any, either(lambda value: str if names_table(value) else Count, int | str)] = None
    pool: Count = Field(20_000, le=limits.POINTS)
    sampling: Literal["halton", "sobol", "grid", "random"] = "halton"


@dataclass
class Setting:
    """What a strategy is told once."""

    domain: Domain
    seed: int
    rows: Array | None = None  # the only points that can be asked, if there are such
    hints: Callable[[], Array] | None = None  # points in the target, where a first inside is likeliest
    spread: Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]] = lambda task, items: list(map(task, items))


@dataclass
class Knowledge:
    samples: Samples
    model: Model | None = None  # None until both classes have been seen
    survey: Survey | None = None


class Strategy:
    Options: type[SelectionOptions] = SelectionOptions
    takes_probes = True

    def __init__(self, options: Any, setting: Setting) -> None:
        self.options, self.setting, self.domain = options, setting, setting.domain

    def choose(self, known: Knowledge, model: Model, count: int, rng: Rng) -> Array:
        """By default, `rank` picks from the pool's unasked points."""
        pool = self.candidates(known.samples, count)
        return pool if len(pool) <= count else pool[self.rank(pool, known.samples, model, count, rng)]

    def rank(self, pool: Array, samples: Samples, model: Model, count: int, rng: Rng) -> Any:
        """The rows of `count` distinct points of the pool."""
        raise NotImplementedError

    def batch_size(self, samples: int) -> int:
        return self.options.batch or max(50, samples // 10)

    def first_size(self, budget: int) -> int:
        wanted = self.options.initial
        return min(wanted, budget) if isinstance(wanted, int) else min(100, max(budget // 3, 1))

    def propose(self, known: Knowledge, count: int, rng: Rng) -> Array:
        """Up to `count` points, none of them asked before; fewer only when a table runs out."""
        model, samples = known.model, known.samples
        if model is None:
            return self.search(samples, count, rng)
        free = self.takes_probes and self.setting.rows is None
        probes = model.probes.reshape(-1, self.domain.size)[: (count * 4 // 5) * free]
        points = unasked(np.vstack([probes, self.choose(known, model, count - len(probes), rng)]), samples)
        if len(points) < count and self.setting.rows is None:
            points = np.vstack([points, self.domain.uniform(rng, count - len(points))])
        return points

    @cached_property
    def pool(self) -> Array:
        from scipy.stats import qmc

        if self.setting.rows is not None:
            return self.setting.rows
        domain, size, rng = self.domain, self.options.pool, stream(self.setting.seed, "pool")
        if self.options.sampling == "grid":
            side = int(size ** (1 / domain.size) + 1e-9)
            return grid(domain.low, domain.high, side) if side > 1 else domain.centre[None]
        if self.options.sampling == "halton":
            return domain.from_unit(qmc.Halton(domain.size, rng=rng).random(size))
        return domain.sobol(rng, size) if self.options.sampling == "sobol" else domain.uniform(rng, size)

    def candidates(self, samples: Samples, count: int) -> Array:
        return unasked(self.pool, samples)

    def search(self, samples: Samples, count: int, rng: Rng) -> Array:
        """Until both classes are known: fill the space, try the target, and follow the margins."""
        domain = self.domain
        if self.setting.rows is not None:
            return rng.permutation(unasked(self.setting.rows, samples))[:count]
        guesses = [np.empty((0, domain.size))]
        if len(samples) and not samples.inside.any() and self.setting.hints:
            guesses.append(unasked(self.setting.hints(), samples)[: count // 3 + 1])
        if len(np.unique(samples.margins[np.isfinite(samples.margins)])) > 1:
            from reachlearn.evolution import toward_least

            lean = -samples.margins if not samples.inside.any() else samples.margins
            guesses.append(toward_least(samples.points, lean, domain.low, domain.high, count // 3, rng))
        found = unasked(np.vstack(guesses), samples)[:count]
        filling = domain.sobol(stream(self.setting.seed, "filling"), count - len(found), skip=len(samples))
        return np.vstack([found, filling])


def unasked(points: Array, samples: Samples) -> Array:
    """The distinct points that are not among the samples, in their order."""
    both = np.ascontiguousarray(np.vstack([samples.points, points]) + 0.0)
    weights = np.random.default_rng(0).integers(2**63, size=both.shape[1], dtype=np.uint64) * np.uint64(2) + np.uint64(
        1
    )
    bits = both.view(np.uint64)
    first = np.unique((bits ^ (bits >> np.uint64(29))) @ weights, return_index=True)[1]
    return both[np.sort(first[first >= len(samples)])]


def entropy(probabilities: Array) -> Array:
    """In bits."""
    from scipy.special import entr

    return (entr(probabilities) + entr(1 - probabilities)) / np.log(2)
