"""FGLGO and GGO beside differential evolution and random search, at equal evaluations."""

import argparse
import sys

import numpy as np
from scipy.optimize import differential_evolution
from scipy.stats import rankdata

from benchmarks.objectives import PROBLEMS, Problem
from offline_train.optimise.geese import FRACTIONAL_ORDER, minimise
from streamgenre.util.tables import write_table

METHODS = ("FGLGO", "GGO", "DE", "random")
SOLVED = 1e-4  # the known minima have about this precision, so smaller errors are ties


def errors(problem: Problem, population: int, iterations: int, seed: int) -> list[float]:
    _, function, low, high, _, best = problem
    rng = np.random.default_rng(seed)
    geese = (
        minimise(
            function, low, high, geese=population, iterations=iterations, order=x, seed=seed
        ).value
        for x in (FRACTIONAL_ORDER, 1)
    )
    evolved = differential_evolution(
        lambda points: function(points.T),
        np.column_stack([low, high]),
        maxiter=iterations - 1,
        init=rng.uniform(low, high, (population, len(low))),
        tol=0,
        polish=False,
        updating="deferred",
        vectorized=True,
        rng=seed,
    )
    drawn = function(rng.uniform(low, high, (population * iterations, len(low)))).min()
    return [max(value - best, SOLVED) for value in (*geese, evolved.fun, drawn)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--population", type=int, default=200)
    parser.add_argument("--iterations", type=int, default=200)
    parser.add_argument("--runs", type=int, default=30)
    options = parser.parse_args()
    medians = np.zeros((len(PROBLEMS), 2, len(METHODS)))
    for problem, row in zip(PROBLEMS, medians, strict=True):
        runs = [
            [
                errors(x, options.population, options.iterations, seed)
                for x in (problem, problem.shifted(np.random.default_rng([seed, 1])))
            ]
            for seed in range(options.runs)
        ]
        row[:] = np.median(runs, 0)
    rows = [
        [f"F{n} {problem.name}", *("0" if x <= SOLVED else f"{x:.2g}" for x in row.ravel())]
        for n, (problem, row) in enumerate(zip(PROBLEMS, medians, strict=True), 1)
    ]
    rows.append(["mean rank", *(f"{x:.2f}" for x in rankdata(medians, axis=2).mean(0).ravel())])
    rows.append(["solved", *map(str, (medians <= SOLVED).sum(0).ravel())])
    write_table(sys.stdout, ("median error", *METHODS, *(f"shifted {x}" for x in METHODS)), rows)


if __name__ == "__main__":
    main()
