"""FGLGO over a system's settings. Each candidate is a run, so a stopped search resumes."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from offline_train.optimise.geese import minimise
from offline_train.training.crossval import Experiment, Run, run_folds
from streamgenre.batch.executor import Executor

log = logging.getLogger(__name__)


class Candidate(NamedTuple):
    settings: dict[str, Any]
    accuracy: float


def tune(
    experiment: Experiment,
    run_of: Callable[[Experiment], Run],
    executor: Executor,
    *,
    geese: int,
    iterations: int,
) -> list[Candidate]:
    """Every candidate that was tried. The first has the experiment's own settings."""
    system = experiment.system
    ranges = system.tunable
    given = {name: system.settings[name] for name in ranges}
    # Logarithms of ratios to the given settings put those at the origin, where the geese drift.
    origin = np.array([given[name] or low for name, (low, _) in ranges.items()])
    low, high = np.log(np.array(list(ranges.values())).T / origin)
    tried: dict[str, Candidate] = {}

    def settings_at(point: np.ndarray) -> dict[str, Any]:
        values = zip(given.items(), origin * np.exp(point), strict=True)
        moved = {
            name: round(x) if type(old) is int else float(f"{x:.2g}") for (name, old), x in values
        }
        return moved if point.any() else given

    def errors(flock: np.ndarray) -> list[float]:
        wanted = list(map(settings_at, flock))
        new = {repr(x): x for x in wanted if repr(x) not in tried}
        runs = [run_of(replace(experiment, system=system.with_settings(x))) for x in new.values()]
        run_folds(runs, executor)
        for (key, settings), run in zip(new.items(), runs, strict=True):
            tried[key] = Candidate(settings, run.accuracy()[0])
        log.info(
            "%d tried; the best has %.1f %%",
            len(tried),
            100 * max(x.accuracy for x in tried.values()),
        )
        return [1 - tried[repr(x)].accuracy for x in wanted]

    start = np.zeros(len(given))
    minimise(
        errors, low, high, geese=geese, iterations=iterations, seed=experiment.seed, start=start
    )
    return list(tried.values())
