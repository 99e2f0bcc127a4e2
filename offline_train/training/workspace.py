"""Files that let an interrupted run go on where it stopped."""

import hashlib
from pathlib import Path

import torch


def save_whole(value: object, path: Path) -> None:
    """Write under another name first, so that a kill leaves no half file."""
    partial = path.with_suffix(".partial")
    torch.save(value, partial)
    partial.replace(path)


def fingerprint(*inputs: object) -> str:
    """Part of a cache's name, so that changed inputs never meet an old result."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
