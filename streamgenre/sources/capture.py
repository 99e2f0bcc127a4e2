"""Starts the right kind of capture for a source's settings."""

import functools
import os
import threading
from collections.abc import Callable

from streamgenre.config.settings import SourceSettings
from streamgenre.config.values import is_path, kind_of
from streamgenre.errors import ConfigError
from streamgenre.sources import file, portaudio
from streamgenre.sources.cards import Cards
from streamgenre.sources.feed import Feed
from streamgenre.sources.stream import Stream
from streamgenre.tls import client_context

_SCHEMES = ("http", "https", "rtp", "rtsp", "rtsps", "rtmp", "rtmps", "udp", "tcp", "mmsh", "mmst")


def check_source(settings: SourceSettings) -> None:
    """Raise for what no retry would mend. A card or a server that is away may yet come."""
    match kind_of(settings.input):
        case "file":
            file.check_file(settings)
        case "card":
            portaudio.library()
        case "stream" if is_path(settings.input):
            if not os.access(settings.input, os.R_OK):
                raise ConfigError(f"{settings.input}: no such file, or no right to read it")
        case "stream":
            if (scheme := settings.input.partition(":")[0].lower()) not in _SCHEMES:
                known = ", ".join(_SCHEMES)
                raise ConfigError(f"source {settings.name}: {scheme}:// is not one of {known}")
            if settings.ca_file:
                client_context(settings.ca_file)


class Capture:
    def __init__(self, *, fast: bool) -> None:
        self._fast = fast
        self._cards: Cards | None = None

    def start(self, sources: dict[Feed, SourceSettings]) -> None:
        cards = {feed: x.input for feed, x in sources.items() if kind_of(x.input) == "card"}
        if cards:
            self._cards = self._cards or Cards()
            self._cards.add(cards)
        for feed, settings in sources.items():
            if feed not in cards:
                self._start_thread(settings, feed)

    def _start_thread(self, settings: SourceSettings, feed: Feed) -> None:
        run: Callable[[], None] = functools.partial(file.play, settings, feed, fast=self._fast)
        if kind_of(settings.input) == "stream":
            run = Stream(settings, feed, fast=self._fast).run
        threading.Thread(target=run, name=f"source {settings.name}", daemon=True).start()
