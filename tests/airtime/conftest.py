import io
import logging
import sys

import pytest

from streamgenre.cli.main import main


@pytest.fixture
def report(tmp_path, monkeypatch, caplog):
    """Runs `streamgenre report` on the test's folder, in this process, and returns its output."""

    def run(*options):
        out = io.TextIOWrapper(io.BytesIO(), "utf-8")
        with monkeypatch.context() as patch, caplog.at_level(logging.INFO, "streamgenre"):
            patch.setattr(sys, "stdout", out)
            usual = ["report", "--state-dir", tmp_path, "--timezone", "UTC"]
            assert main([*map(str, usual), *map(str, options)]) == 0
        return out.buffer.getvalue().decode()

    return run
