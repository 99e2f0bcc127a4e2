"""One file for each paper, which declares its `PAPER`. A new file here is found by itself."""

import functools
import pkgutil
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

from offline_train.systems.paper import PaperSystem


class Trial(NamedTuple):
    """A row of a paper's results, with the accuracy that the paper gives for it."""

    system: PaperSystem
    augment: str = "S1"
    reported: float | None = None


@dataclass(frozen=True, kw_only=True)
class Paper:
    title: str
    data: str
    protocol: str
    main: tuple[Trial, ...]
    others: tuple[Trial, ...] = ()
    caveat: str = ""

    @property
    def systems(self) -> dict[str, PaperSystem]:
        return {trial.system.name: trial.system for trial in self.main + self.others}


@functools.cache
def papers() -> dict[str, Paper]:
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return {x.replace("_", "-"): import_module(f"{__name__}.{x}").PAPER for x in modules}


def systems() -> dict[str, PaperSystem]:
    return {name: system for paper in papers().values() for name, system in paper.systems.items()}
