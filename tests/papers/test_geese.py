import numpy as np
import pytest

from benchmarks.objectives import PROBLEMS
from offline_train.optimise.geese import memory_weights, minimise


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_each_function_has_its_known_minimum_also_when_shifted(problem):
    rng, noise = np.random.default_rng(0), "noisy" in problem.name
    for _, function, low, high, point, value in (problem, problem.shifted(rng)):
        assert function(point[None])[0] == pytest.approx(value, rel=2e-5, abs=noise + 1e-6)
        assert function(rng.uniform(low, high, (500, len(low)))).min() > value
        assert np.all((low <= point) & (point <= high))


def test_the_memory_has_the_papers_weights_and_order_one_has_none():
    a = 0.6
    expected = [a, a * (1 - a) / 2, a * (1 - a) * (2 - a) / 6, a * (1 - a) * (2 - a) * (3 - a) / 24]
    np.testing.assert_allclose(memory_weights(a), expected)
    np.testing.assert_allclose(memory_weights(1), [1, 0, 0, 0])


@pytest.mark.parametrize("order", [0.7, 1])
def test_the_flock_keeps_its_box_and_budget_and_finds_a_minimum_off_the_origin(order):
    seen, target = [], np.array([3.0, -2.0, 4.0])

    def distance(points):
        seen.extend(points)
        return np.where(points[:, 0] < -4, np.nan, ((points - target) ** 2).sum(1))

    box = np.full(3, -5.0), np.full(3, 5.0)
    found = minimise(distance, *box, geese=20, iterations=150, order=order)
    assert found.evaluations == len(seen) == 3000
    assert np.abs(seen).max() <= 5
    assert found.value == ((np.array(seen) - target) ** 2).sum(1).min() < 1e-3
    assert minimise(distance, *box, geese=20, iterations=150, order=order).value == found.value
    assert minimise(distance, *box, geese=3, iterations=1, start=target).value == 0
