"""Moved to helpers.py."""

from streamgenre.cli.helpers import Parser, at_least_one, output, output_format, run_command

__all__ = ["Parser", "at_least_one", "output", "output_format", "run_command"]
