"""The system's flow over a short stride, learned from the trajectories that answers carry."""

import numpy as np

from reachlearn.answers import UNKNOWN
from reachlearn.arrays import Array, Rng, wrap
from reachlearn.backward.estimators.training import Trainee
from reachlearn.backward.model import Motion, Samples
from reachlearn.backward.subsets import sample_reservoir

_STRIDE_LENGTH = 0.2  # how far a fast run moves in one stride, in units of the states' ranges
_MOST_STRIDES = 1000
_PAIRS_PER_RUN = 64
_SOFTNESS = 0.04  # of a margin's spread: the change in it that is worth one logit
_RESTING = 3e-3  # of a typical stride
_SURE = 6.0  # logits
_MOST_PAIRS = 100_000


class Flow:
    def __init__(self, motion: Motion, samples: Samples, rng: Rng) -> None:
        self.motion = motion
        runs = self._usable(samples, 0)
        self.steps = len(runs[0][1]) - 1
        self.low, self.high = np.full((2, runs[0][1].shape[1]), [[np.inf], [-np.inf]])
        self._widen(samples, runs)
        self.centre, self.half = (self.low + self.high) / 2, (self.high - self.low) / 2
        self.half = np.where(self.half > 0, self.half, 1.0)
        parameters = motion.start(samples.points)[1]
        self._parameter_centre, self._parameter_half = parameters.mean(0), 1.7 * parameters.std(0) + 1e-300
        speeds = np.concatenate([self._lengths(run) for _, run in runs])
        # The speed that a fifth of all the distance is covered above.
        ordered = np.sort(speeds)
        fast = ordered[np.searchsorted(np.cumsum(ordered), 0.8 * ordered.sum())] if len(ordered) else 0.0
        wanted = max(_STRIDE_LENGTH / max(fast, 1e-9), self.steps / _MOST_STRIDES)
        divisors = np.flatnonzero(self.steps % np.arange(1, self.steps + 1) == 0) + 1
        divisors = divisors[divisors <= max(1, self.steps / 10)]
        self.stride = int(divisors[np.abs(np.log(divisors / wanted)).argmin()])
        self.inputs, self.changes = (
            self._features(self.centre[None], parameters[:1])[:0],
            np.empty((0, len(self.centre))),
        )
        self.unit = np.ones(len(self.centre))
        self.network = Trainee([self.inputs.shape[1], 64, 64, len(self.centre)], rng, gain=1.5)
        self.seen = 0
        self._pair_count = 0  # of all runs so far, of which a uniform sample is stored
        self.leniency, self._target_unit = 0.0, 1.0
        self._path_units = self._spreads(parameters) * _SOFTNESS

    @staticmethod
    def applies(samples: Samples) -> bool:
        moving = [row for row, run in Flow._usable(samples, 0) if len(run) > 1 and np.isfinite(run[1]).all()]
        return len(moving) >= 8 and bool(samples.inside[moving].any()) and samples.points.shape[1] <= 16

    @staticmethod
    def _usable(samples: Samples, start: int) -> list[tuple[int, Array]]:
        runs = enumerate(samples.trajectories[start:], start)
        return [(row, run) for row, run in runs if run is not None and samples.labels[row] != UNKNOWN]

    def _widen(self, samples: Samples, runs: list[tuple[int, Array]]) -> None:
        """The range of the starts and of the successful runs. Going well beyond it counts as failure."""
        for row, run in runs:
            states = run if samples.inside[row] else run[:1]
            self.low, self.high = np.fmin(self.low, np.fmin.reduce(states)), np.fmax(self.high, np.fmax.reduce(states))

    def _spreads(self, parameters: Array) -> Array:
        """How much each constraint's margin varies over the range, as a column."""
        anywhere = np.random.default_rng(0).uniform(self.low, self.high, (len(parameters), len(self.low)))
        with np.errstate(all="ignore"):
            spreads = np.array(
                [
                    self.motion.constraints(anywhere, parameters, step).std(1)
                    for step in (0, self.steps // 2, self.steps)
                ]
            )
        spreads = np.where(spreads < 1e20, spreads, 0).max(0)
        return np.where(spreads > 0, spreads, 1.0)[:, None]

    def _in_range(self, states: Array) -> Array:
        reach = 0.75 * (self.high - self.low) + 1e-3 * self.half
        reach[self.motion.angles] = np.inf
        return (np.abs(states - (self.low + self.high) / 2) <= reach).all(1)

    def _unwrapped(self, run: Array) -> Array:
        with np.errstate(invalid="ignore"):
            inside = self._in_range(run)
        run = run[: len(run) if inside.all() else inside.argmin()].astype(float)
        run[:, self.motion.angles] = np.unwrap(run[:, self.motion.angles], axis=0)
        return run

    def _lengths(self, run: Array) -> Array:
        return np.linalg.norm(np.diff(self._unwrapped(run), axis=0) / self.half, axis=1)

    def _features(self, states: Array, parameters: Array) -> Array:
        features = (states - self.centre) / self.half
        if self.motion.angles or parameters.size:
            angles = states[:, self.motion.angles]
            features[:, self.motion.angles] = wrap(angles) / np.pi
            extra = (parameters - self._parameter_centre) / self._parameter_half
            features = np.hstack([features, np.sin(angles), np.cos(angles), extra])
        return features.astype(np.float32)

    def learn(self, samples: Samples, steps: int, rate: float, rng: Rng) -> None:
        self._add_pairs(samples, rng)
        if not len(self.inputs):
            return
        targets = (self.changes / self.unit).astype(np.float32)
        # Slow stretches decide where a run ends, so their errors count for more.
        weights = 1 / (np.linalg.norm(targets, axis=1, keepdims=True) + 0.5)

        def huber(outputs: Array, rows: Array) -> Array:
            return np.clip(outputs - targets.take(rows, 0), -0.01, 0.01) * weights.take(rows, 0)

        self.network.train(self.inputs, huber, steps, rate, rng)
        self._calibrate(samples)

    def _add_pairs(self, samples: Samples, rng: Rng) -> None:
        """Pairs are spread by distance covered, or the time that runs spend at rest would swamp them."""
        runs = self._usable(samples, self.seen)
        self._widen(samples, runs)
        parameters = self.motion.start(samples.points)[1]
        inputs, changes = [self.inputs], [self.changes]
        for row, whole in runs:
            run, lengths = self._unwrapped(whole), self._lengths(whole)
            if len(run) > self.stride:
                along = np.cumsum(lengths[: len(run) - self.stride] + 0.1 * lengths.mean() + 1e-12)
                marks = (np.arange(_PAIRS_PER_RUN) + rng.random()) * max(along[-1] / _PAIRS_PER_RUN, 0.02)
                starts = np.unique(np.r_[0, np.searchsorted(along, marks[marks < along[-1]])])
                inputs.append(self._features(run[starts], parameters[[row] * len(starts)]))
                changes.append(run[starts + self.stride] - run[starts])
        stored_count = len(self.inputs)
        self.inputs, self.changes = np.vstack(inputs), np.vstack(changes)
        new_count = len(self.inputs) - stored_count
        if len(self.inputs) > _MOST_PAIRS:
            rows = sample_reservoir(stored_count, self._pair_count, new_count, _MOST_PAIRS, rng)
            self.inputs, self.changes = self.inputs[rows], self.changes[rows]
        self._pair_count += new_count
        if not self.seen and len(self.changes):
            self.unit = np.maximum(np.sqrt(np.mean(self.changes**2, axis=0)), 1e-6 * self.half)
        self.seen = len(samples)

    def _calibrate(self, samples: Samples) -> None:
        """A learned resting point is a little off, which can miss a small target. Real answers say by how much."""
        rows = np.arange(len(samples))[-200:]
        path, final = self._roll_out(samples.points[rows])
        margins, inside = np.where(path >= 0, final, -np.inf), samples.inside[rows]
        misses = np.sort(-margins[np.isfinite(margins) & (margins < 0)])
        options = np.r_[0.0, np.minimum((misses + np.r_[misses[1:], np.inf]) / 2, 4 * misses)]
        errors = ((margins >= -options[:, None]) != inside).sum(1)
        self.leniency = float(options[np.argmin(errors - 1.5 * (options == 0))])
        self._target_unit = 0.1 * float(np.max(margins + self.leniency, initial=1e-300))

    def logits(self, points: Array) -> Array:
        """Positive for success. Near a constraint it grows with the margin, which tells a student how near."""
        path, final = self._roll_out(points)
        with np.errstate(over="ignore"):
            return np.clip(np.minimum(path, (final + self.leniency) / self._target_unit), -_SURE, _SURE)

    def _roll_out(self, points: Array) -> tuple[Array, Array]:
        """Each run's least constraint margin in logits, and its target margin; minus infinity if it is far off."""
        motion = self.motion
        states, parameters = motion.start(points)
        (path, final), rows = np.full((2, len(points)), -np.inf), np.arange(len(points))
        least = np.full(len(points), _SURE)
        earlier: list[Array] = []
        with np.errstate(all="ignore"):
            for stride, step in enumerate(range(0, self.steps + 1, self.stride)):
                margins = motion.constraints(states, parameters, step) / self._path_units
                between = len(earlier) == 2 and (motion.continuous or self.stride > 1)
                lowest = _dip(earlier[0], earlier[1], margins) if between else margins
                # A run that starts beside a constraint and moves away from it is in no doubt.
                earlier_margins: Array | int = np.maximum(earlier[0], 0) if earlier else 0
                is_receding = lowest >= earlier_margins
                lowest = np.where(is_receding, _SURE, lowest)
                least = np.minimum(least, lowest.min(0, initial=_SURE))
                earlier = [*earlier[-1:], margins]
                change = self.network(self._features(states, parameters))
                last = step == self.steps
                if last or motion.stops_at_target or stride % 4 == 0:
                    lost = ~(least > -_SURE) | ~self._in_range(states)
                    resting = np.abs(change).max(1) < _RESTING
                    reached = motion.target(states, parameters, step if motion.stops_at_target else self.steps)
                    over = last | (resting & (reached >= -self.leniency)) | (motion.stops_at_target & (reached >= 0))
                    counts = ~lost & (over | motion.stops_at_target)
                    path[rows[counts]], final[rows[counts]] = (
                        least[counts],
                        np.fmax(final[rows[counts]], reached[counts]),
                    )
                    path[rows[lost]] = -np.inf
                    going = ~(lost | over)
                    if not going.any():
                        break
                    rows, states, parameters, least, change = (
                        a[going] for a in (rows, states, parameters, least, change)
                    )
                    earlier = [margins[:, going] for margins in earlier]
                states = states + change * self.unit
        return path, final


def _dip(first: Array, second: Array, third: Array) -> Array:
    """The least of the parabola through three samples, over their span."""
    slope, curve = (third - first) / 2, first - 2 * second + third
    return np.where((np.abs(slope) < curve) & (curve < 1e20), np.minimum(second - slope**2 / (2 * curve), third), third)
