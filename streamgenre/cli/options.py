"""Settings as a subcommand's options give them."""

import argparse

from streamgenre.config.load import load_settings
from streamgenre.config.settings import Settings

_SETTINGS = ("broker", "node", "metrics", "model", "provider", "state_dir", "timezone")


def settings_from(options: argparse.Namespace, *, require_sources: bool = False) -> Settings:
    given = vars(options)
    overrides = {name: given.get(name) for name in _SETTINGS}
    return load_settings(
        given.get("config"), overrides, given.get("sources", ()), require_sources=require_sources
    )
