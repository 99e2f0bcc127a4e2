"""The cache on disk: decoded audio, features, embeddings, and whatever a system wants to keep."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np

from streamgenre import __version__
from streamgenre.util.atomic import atomic_write


def fingerprint(*values: object) -> str:
    """A short name for `values`, whose `repr` must be the same in every process."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


@functools.cache
def source_digest(*modules: ModuleType) -> str:
    """For a cache key, so that changing a module's constants makes its old results unused."""
    return fingerprint(*map(inspect.getsource, modules))


class Cache:
    """Each entry is named by a key of everything that it depends on, so none is ever stale."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    def path(self, kind: str, *key: object) -> Path:
        """An entry's path, without a suffix. Its parent folder exists."""
        (self.folder / kind).mkdir(parents=True, exist_ok=True)
        return self.folder / kind / fingerprint(__version__, *key)

    def array(
        self, kind: str, key: tuple[object, ...], compute: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """An entry, computed if it is missing, as a read-only memory map."""
        path = self.path(kind, *key).with_suffix(".npy")
        if not path.exists():
            save_array(compute(), path)
        return np.load(path, mmap_mode="r")


def save_array(values: np.ndarray, path: Path) -> None:
    with atomic_write(path) as file:
        np.save(file, values)
