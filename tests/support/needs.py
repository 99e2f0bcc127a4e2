"""What a test may need of the machine. Without it the test skips, except in CI, where it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    path = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    require(path, f"{name} is not installed")
    return path


def shared(name):
    require((SHARED / name).exists(), f"../shared/{name} is not there")
    return SHARED / name
