"""The 23 functions of Yao, Liu and Lin (1999). Each maps (points, dimensions) to a value each."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, pi, sin, sqrt
from scipy.optimize import rosen

_N = 30
_RANKS = np.arange(1, _N + 1)
_FOXHOLES = np.array([(x, y) for y in range(-32, 33, 16) for x in range(-32, 33, 16)])
_KOWALIK = np.array([1957, 1947, 1735, 1600, 844, 627, 456, 342, 323, 235, 246]) / 1e4
_KOWALIK_RATES = 1 / np.array([0.25, 0.5, 1, 2, 4, 6, 8, 10, 12, 14, 16])
_HARTMANN_3 = (
    [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381.5, 5743, 8828]],
)
_HARTMANN_6 = (
    [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14],
     [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]],
    [[1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991],
     [2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381]],
)  # fmt: skip
_SHEKEL_CENTRES = np.array(
    [[4, 4, 4, 4], [1, 1, 1, 1], [8, 8, 8, 8], [6, 6, 6, 6], [3, 7, 3, 7],
     [2, 9, 2, 9], [5, 5, 3, 3], [8, 1, 8, 1], [6, 2, 6, 2], [7, 3.6, 7, 3.6]]
)  # fmt: skip
_SHEKEL_WIDTHS = np.array([1, 2, 2, 4, 4, 6, 3, 7, 5, 5]) / 10


class Problem(NamedTuple):
    name: str
    function: Callable[[np.ndarray], np.ndarray]
    low: np.ndarray
    high: np.ndarray
    best_point: np.ndarray
    best_value: float

    def shifted(self, rng: np.random.Generator) -> Problem:
        """The same landscape and box, moved by up to half the box's width along each axis."""
        offset = rng.uniform(-0.5, 0.5, len(self.low)) * (self.high - self.low)
        low, high, best_point = (x + offset for x in (self.low, self.high, self.best_point))
        return Problem(
            self.name, lambda x: self.function(x - offset), low, high, best_point, self.best_value
        )


def _noisy_quartic(x: np.ndarray) -> np.ndarray:
    noise = np.random.default_rng(list(x[0].tobytes()[:16])).random(len(x))  # seeded by the input
    return x**4 @ _RANKS + noise


def _ackley(x: np.ndarray) -> np.ndarray:
    return 20 + np.e - 20 * exp(-0.2 * sqrt((x**2).mean(1))) - exp(cos(2 * pi * x).mean(1))


def _penalty(x: np.ndarray, edge: float) -> np.ndarray:
    return 100 * (np.maximum(abs(x) - edge, 0) ** 4).sum(1)


def _penalised_1(x: np.ndarray) -> np.ndarray:
    y = (x + 1) / 4
    waves = 10 * sin(pi * (y + 1)) ** 2
    inner = waves[:, 0] + (y[:, :-1] ** 2 * (1 + waves[:, 1:])).sum(1) + y[:, -1] ** 2
    return pi / _N * inner + _penalty(x, 10)


def _penalised_2(x: np.ndarray) -> np.ndarray:
    waves, gaps = sin(3 * pi * x) ** 2, (x - 1) ** 2
    last = gaps[:, -1] * (1 + sin(2 * pi * x[:, -1]) ** 2)
    return 0.1 * (waves[:, 0] + (gaps[:, :-1] * (1 + waves[:, 1:])).sum(1) + last) + _penalty(x, 5)


def _foxholes(x: np.ndarray) -> np.ndarray:
    depths = np.arange(1, 26) + ((x[:, None] - _FOXHOLES) ** 6).sum(2)
    return 1 / (1 / 500 + (1 / depths).sum(1))


def _kowalik(x: np.ndarray) -> np.ndarray:
    (x1, x2, x3, x4), b = x.T[..., None], _KOWALIK_RATES
    return ((_KOWALIK - x1 * (b**2 + b * x2) / (b**2 + b * x3 + x4)) ** 2).sum(1)


def _camel(points: np.ndarray) -> np.ndarray:
    x, y = points.T
    return 4 * x**2 - 2.1 * x**4 + x**6 / 3 + x * y - 4 * y**2 + 4 * y**4


def _branin(points: np.ndarray) -> np.ndarray:
    x, y = points.T
    return (y - 5.1 * (x / 2 / pi) ** 2 + 5 * x / pi - 6) ** 2 + 10 * (1 - 1 / 8 / pi) * cos(x) + 10


def _goldstein_price(points: np.ndarray) -> np.ndarray:
    u, v = points.sum(1), points @ (2, -3)
    return (1 + (u + 1) ** 2 * (19 - 14 * u + 3 * u**2)) * (30 + v**2 * (18 - 16 * v + 3 * v**2))


def _hartmann(table: tuple[object, object], x: np.ndarray) -> np.ndarray:
    slopes, centres = map(np.array, table)
    return -exp(-(slopes * (x[:, None] - centres / 1e4) ** 2).sum(2)) @ (1, 1.2, 3, 3.2)


def _shekel(count: int, x: np.ndarray) -> np.ndarray:
    return -(1 / (((x[:, None] - _SHEKEL_CENTRES) ** 2).sum(2) + _SHEKEL_WIDTHS))[:, :count].sum(1)


def _problem(
    name: str,
    function: Callable[[np.ndarray], np.ndarray],
    box: float | tuple[object, object],
    best_point: float | tuple[float, ...] = 0,
    best_value: float = 0,
) -> Problem:
    point = np.array(best_point) if isinstance(best_point, tuple) else np.full(_N, best_point)
    low, high = (
        np.full(len(point), x, float) for x in (box if isinstance(box, tuple) else (-box, box))
    )
    return Problem(name, function, low, high, point.astype(float), best_value)


PROBLEMS = (
    _problem("sphere", lambda x: (x**2).sum(1), 100),
    _problem("Schwefel 2.22", lambda x: abs(x).sum(1) + abs(x).prod(1), 10),
    _problem("Schwefel 1.2", lambda x: (x.cumsum(1) ** 2).sum(1), 100),
    _problem("Schwefel 2.21", lambda x: abs(x).max(1), 100),
    _problem("Rosenbrock", lambda x: rosen(x.T), 30, 1),
    _problem("step", lambda x: (np.floor(x + 0.5) ** 2).sum(1), 100),
    _problem("noisy quartic", _noisy_quartic, 1.28),
    _problem("Schwefel 2.26", lambda x: -(x * sin(sqrt(abs(x)))).sum(1), 500, 420.9687, -12569.487),
    _problem("Rastrigin", lambda x: (x**2 - 10 * cos(2 * pi * x) + 10).sum(1), 5.12),
    _problem("Ackley", _ackley, 32),
    _problem("Griewank", lambda x: (x**2).sum(1) / 4000 - cos(x / sqrt(_RANKS)).prod(1) + 1, 600),
    _problem("penalised 1", _penalised_1, 50, -1),
    _problem("penalised 2", _penalised_2, 50, 1),
    _problem("foxholes", _foxholes, 65.536, (-32, -32), 0.998004),
    _problem("Kowalik", _kowalik, 5, (0.1928, 0.1908, 0.1231, 0.1358), 0.0003075),
    _problem("six-hump camel", _camel, 5, (0.08984, -0.71266), -1.0316285),
    _problem("Branin", _branin, ((-5, 0), (10, 15)), (pi, 2.275), 0.397887),
    _problem("Goldstein-Price", _goldstein_price, 2, (0, -1), 3),
    _problem(
        "Hartmann 3", partial(_hartmann, _HARTMANN_3), (0, 1), (0.1146, 0.5556, 0.8525), -3.86278
    ),
    _problem(
        "Hartmann 6",
        partial(_hartmann, _HARTMANN_6),
        (0, 1),
        (0.2017, 0.15, 0.4769, 0.2753, 0.3117, 0.6573),
        -3.32237,
    ),
    _problem("Shekel 5", partial(_shekel, 5), (0, 10), (4, 4, 4, 4), -10.1532),
    _problem("Shekel 7", partial(_shekel, 7), (0, 10), (4, 4, 4, 4), -10.4029),
    _problem("Shekel 10", partial(_shekel, 10), (0, 10), (4, 4, 4, 4), -10.5364),
)
