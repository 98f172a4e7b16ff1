"""Step-size control for a batch in which every run has its own step, error and scheme."""

from typing import Protocol

import numpy as np

from reachlearn.arrays import Array
from reachlearn.systems.schemes import Rate, Step, dormand_prince, rodas
from reachlearn.systems.stepping import DIVERGED

_FLOOR = 1e-3  # of a state's largest size so far; below it the tolerance is absolute
_STIFFNESS_EVERY, _STIFF_STRIKES = 8, 3
_WINDOW = 256  # attempts between two looks at a run's progress
_SLOW = 50_000  # steps over the horizon, at the present pace, beyond which a run is looked at
_MOST_WINDOWS = 1000
_MAX_ROTATION = 2.0  # radians in one step; whole turns between the monitor's samples would hide an arc


class Motion(Protocol):
    running: Array
    observes: bool
    monitored_angles: list[int]  # indexes of states

    def rate(self, rows: Array) -> Rate: ...
    def accept(self, rows: Array, step: Step, columns: Array) -> None: ...
    def give_up(self, row: int, reason: str | None) -> None: ...


class Integrator:
    """Runs start on the explicit scheme, and move to the implicit one for good when they prove stiff."""

    def __init__(self, x: Array, tolerance: float, longest_step: float, horizon: float) -> None:
        self.tolerance, self.longest_step, self.horizon = tolerance, longest_step, horizon
        size = np.abs(x)
        smallest = np.where(size > 0, size, 1.0).min(0, initial=1.0)
        self.peak = np.where(size > 0, size, 1e-3 * smallest)
        self.unscaled = size.max(0) == 0
        self.h = np.full(x.shape[1], float(longest_step))
        self.floor = np.full(x.shape[1], _FLOOR)
        self.stiff = np.zeros(x.shape[1], bool)
        self.strikes = np.zeros(x.shape[1], int)

    def advance(self, motion: Motion, x: Array, t: Array, rows: Array, ends: Array) -> None:
        """Bring `rows` of `x` and `t` to their times in `ends`, or to where they stop."""
        for implicit in (False, True):
            chosen = rows[(self.stiff[rows] == implicit) & (t[rows] < ends[rows]) & motion.running[rows]]
            if len(chosen):
                self._march(motion, x, t, chosen, ends[chosen], implicit)

    def _march(self, motion: Motion, all_x: Array, all_t: Array, rows: Array, end: Array, implicit: bool) -> None:
        scheme, exponent = (rodas, -1 / 4) if implicit else (dormand_prince, -1 / 5)
        x, peak = all_x.take(rows, 1), self.peak.take(rows, 1)  # indexing would leave each state's row strided
        t, h, floor = all_t[rows], self.h[rows], self.floor[rows]
        rate = motion.rate(rows)
        slope = rate(t, x)
        if (fresh := self.unscaled[rows] & slope.any(0)).any():  # from the origin, only the slope hints at the units
            peak[:, fresh] *= np.fmin(np.abs(slope[:, fresh]).max(0) * self.longest_step, 1)
            self.unscaled[rows[fresh]] = False
        marked, marked_x, rejections = t.copy(), x, np.zeros(len(rows), int)
        attempt = 0
        while True:
            attempt += 1
            last = h >= (end - t) * (1 - 1e-9)
            tried = np.where(last, end - t, h)
            scale = np.maximum(np.abs(x), floor * peak)
            step = scheme(rate, t, tried, x, slope, scale)
            size = np.abs(step.x)
            error = (np.abs(step.error) / np.maximum(scale, size)).max(0) / self.tolerance
            if angles := motion.monitored_angles:
                rotation = abs(step.x - x)[angles].max(0)
                error = np.maximum(error, (rotation / _MAX_ROTATION) ** (-1 / exponent))
            good = error <= 1
            proposed = tried * np.fmin(np.fmax(0.9 * error**exponent, 0.1), 10)
            h = np.minimum(np.where(last & good, np.maximum(h, proposed), proposed), self.longest_step)
            if motion.observes and len(columns := np.flatnonzero(good)):
                motion.accept(rows[columns], step, columns)
            if not implicit and attempt % _STIFFNESS_EVERY == 0:
                strikes = np.maximum(self.strikes[rows] + np.where(step.stiffness(scale) > 2.5, 1, -1), 0)
                self.strikes[rows], self.stiff[rows] = strikes, strikes >= _STIFF_STRIKES
            bad = np.flatnonzero(~good)
            step.x[:, bad], step.slope[:, bad], size[:, bad] = x[:, bad], slope[:, bad], 0
            x, slope = step.x, step.slope
            t = np.where(good, np.where(last, end, t + tried), t)
            np.maximum(peak, size, out=peak)
            rejections[bad] += 1

            leaving = (t >= end) | ~motion.running[rows]
            trouble = self._trouble(x, t, h, slope, error, leaving) if attempt % 4 == 1 else {}
            leaving |= self.stiff[rows] != implicit
            if attempt % _WINDOW == 0:
                slow = ~leaving & ((t - marked) * _SLOW < _WINDOW * self.horizon)
                # At a crawl, many rejections mean a switching surface, and so does an error that comes from a state
                # at rest. Only a looser tolerance can slide along one.
                limiting = np.abs(step.error) > 0.01 * self.tolerance * scale
                resting = np.abs(x - marked_x) < 100 * self.tolerance * scale
                sliding = slow & ((rejections > _WINDOW / 8) | ((limiting & resting).any(0) & (not implicit)))
                hopeless = sliding & (floor > 1e-4 / self.tolerance) | (attempt >= _WINDOW * _MOST_WINDOWS)
                floor = np.where(sliding, np.maximum(10 * floor, 1e-6 / self.tolerance), floor)
                reason = "the integrator makes no headway (raise system.tolerance, or hold the input over a period)"
                trouble |= dict.fromkeys(np.flatnonzero(hopeless & ~leaving), reason)
                marked, marked_x, rejections = t.copy(), x, np.zeros_like(rejections)
            leaving[list(trouble)] = True
            if leaving.any():
                gone, stay = rows[leaving], ~leaving
                all_x[:, gone], all_t[gone], self.h[gone] = x[:, leaving], t[leaving], h[leaving]
                self.peak[:, gone], self.floor[gone] = peak[:, leaving], floor[leaving]
                for column, cause in trouble.items():
                    motion.give_up(rows[column], cause)
                if not stay.any():
                    return
                rows, t, end, h, floor = (a[stay] for a in (rows, t, end, h, floor))
                marked, rejections = marked[stay], rejections[stay]
                x, marked_x, slope, peak = (np.compress(stay, a, 1) for a in (x, marked_x, slope, peak))
                rate = motion.rate(rows)

    def _trouble(self, x: Array, t: Array, h: Array, slope: Array, error: Array, done: Array) -> dict[int, str | None]:
        """The columns that cannot go on, with the reason; None is divergence."""
        huge = np.abs(x).max(0) > DIVERGED
        undefined = ~np.isfinite(np.abs(slope).max(0))
        stuck = h < np.maximum(4e-15 * t, 1e-25 * self.horizon)
        found: dict[int, str | None] = {}
        for column in np.flatnonzero((huge | undefined | stuck) & ~done).tolist():
            growth = slope[:, column] / x[:, column] * t[column]
            if huge[column] or (not undefined[column] and (growth[np.isfinite(growth)] > 1e9).any()):
                found[column] = None
            else:
                found[column] = "the step size vanishes" if np.isfinite(error[column]) else "the derivative is NaN"
        return found
