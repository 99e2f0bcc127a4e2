"""Files that let an interrupted run go on where it stopped."""

import hashlib
from pathlib import Path

import torch

from streamgenre.saving import written_whole


def save_whole(value: object, path: Path) -> None:
    with written_whole(path) as file:
        torch.save(value, file)


def fingerprint(*inputs: object) -> str:
    """Part of a cache's name, so that changed inputs never meet an old result."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
