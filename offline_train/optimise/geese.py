"""Greylag goose optimisation (GGO), and its fractional-order form (FGLGO), as a minimiser."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import binom

FRACTIONAL_ORDER = 0.7

_MEMORY = 4
_SENTRIES = 3
_PATIENCE = 3  # iterations without a better leader, after which half the flock explores again


class Minimum(NamedTuple):
    point: np.ndarray
    value: float
    evaluations: int


def minimise(
    function: Callable[[np.ndarray], ArrayLike],
    low: np.ndarray,
    high: np.ndarray,
    *,
    geese: int = 30,
    iterations: int = 200,
    order: float = FRACTIONAL_ORDER,
    seed: int = 0,
    start: np.ndarray | None = None,
) -> Minimum:
    """Search a box for the lowest value of a function.

    `function` maps (geese, dimensions) to a value each, and is called `iterations` times.

    An `order` of 1 has no memory, which is plain GGO. Several moves scale with the distance from
    the origin, so put the origin at the best guess. `start` joins the first flock.
    """
    if geese < _SENTRIES or iterations < 1 or not 0 < order <= 1 or np.any(low > high):
        raise ValueError("need 3 geese, 1 iteration, an order in (0, 1], and low <= high")
    rng = np.random.default_rng(seed)
    flock = rng.uniform(low, high, (geese, len(low)))
    if start is not None:
        flock[0] = start
    weights, past = memory_weights(order), deque([flock] * _MEMORY, _MEMORY)
    sentries, scores = flock[:0], np.zeros(0)
    stalled = 0
    for iteration in range(iterations):
        values = np.nan_to_num(np.asarray(function(flock), float), nan=np.inf)
        stalled = 0 if not len(scores) or values.min() < scores[0] else stalled + 1
        scores = np.concatenate([scores, values])
        best = np.argsort(scores, kind="stable")[:_SENTRIES]
        sentries, scores = np.concatenate([sentries, flock])[best], scores[best]

        moves = _Moves(rng, flock, sentries, progress=iteration / iterations)
        if iteration % 2:
            remembered = sum(w * positions for w, positions in zip(weights, past, strict=True))
            flock = remembered + moves.around_leader()
        else:
            share = 0.5 if stalled >= _PATIENCE else 0.5 * (1 - iteration / iterations)
            explores = rng.permutation(geese) < share * geese
            flock = np.where(explores[:, None], moves.explore(), moves.follow_sentries())
        flock = flock.clip(low, high)
        past.appendleft(flock)
    return Minimum(sentries[0], float(scores[0]), geese * iterations)


def memory_weights(order: float) -> np.ndarray:
    """The Grünwald-Letnikov weights of the last positions, newest first (the paper's Eq. 33)."""
    ages = np.arange(1, _MEMORY + 1)
    return np.asarray(-((-1.0) ** ages) * binom(order, ages))


class _Moves:
    """The paper's Eqs. 19 to 25, for the whole flock at once."""

    def __init__(
        self, rng: np.random.Generator, flock: np.ndarray, sentries: np.ndarray, progress: float
    ) -> None:
        self._rng, self._flock, self._sentries = rng, flock, sentries
        self._reach, self._fading = 2 * (1 - progress), 1 - progress**2

    def explore(self) -> np.ndarray:
        flock, leader, fading = self._flock, self._sentries[0], self._fading
        s1, s2, s3, s4 = self._rng.uniform(0, 2, (4, len(flock), 1))
        r3, r4, r5, turn = self._rng.random((4, len(flock), 1))
        first, second, third = flock[self._rng.integers(len(flock), size=(3, len(flock)))]
        paddling = s1 * first + fading * s2 * (second - third) + (1 - fading) * s3 * (flock - first)
        turn = 2 * turn - 1
        spiral = s4 * np.abs(leader - flock) * np.exp(turn) * np.cos(2 * np.pi * turn)
        step = self._step()
        towards = np.where(np.abs(step) < 1, self._towards(leader, step), paddling)
        return np.where(r3 < 0.5, towards, spiral + 2 * s1 * (r4 + r5) * leader)

    def follow_sentries(self) -> np.ndarray:
        return np.mean([self._towards(sentry, self._step()) for sentry in self._sentries], 0)

    def around_leader(self) -> np.ndarray:
        scale = self._rng.random((len(self._flock), 1))
        return self._step() * (1 + self._fading) * scale * (self._flock - self._sentries[0])

    def _step(self) -> np.ndarray:
        return self._rng.uniform(-self._reach, self._reach, self._flock.shape)

    def _towards(self, guide: np.ndarray, step: np.ndarray) -> np.ndarray:
        return guide - step * np.abs(self._rng.uniform(0, 2, step.shape) * guide - self._flock)
