"""Moved to helpers.py."""

from streamgenre.cli.helpers import settings_from

__all__ = ["settings_from"]
