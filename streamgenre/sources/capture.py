"""Checks a source's settings, and starts the right kind of capture for them."""

import functools
import os
import resource
import threading
import time
from collections.abc import Callable

from streamgenre.config.settings import SourceSettings
from streamgenre.config.values import is_path, kind_of, redacted
from streamgenre.errors import AudioError, ConfigError
from streamgenre.sources import file, portaudio
from streamgenre.sources.feed import Feed
from streamgenre.sources.sound_cards import SoundCards
from streamgenre.util.tls import client_context

_SCHEMES = ("http", "https", "rtp", "rtsp", "rtsps", "rtmp", "rtmps", "udp", "tcp", "mmsh", "mmst")
_TRY_STREAM_SECONDS = 20
_MAX_OPEN_FILES = 65_536


def check_source(settings: SourceSettings) -> None:
    """Raise for what no retry would fix. A sound card or a server that is away may yet come."""
    match kind_of(settings.input):
        case "file":
            file.check_file(settings)
        case "card":
            portaudio.library()
        case "stream" if is_path(settings.input):
            if not os.access(settings.input, os.R_OK):
                name = redacted(settings.input)
                raise ConfigError(f"{name}: no such file, or no right to read it")
        case "stream":
            if (scheme := settings.input.partition(":")[0].lower()) not in _SCHEMES:
                known = ", ".join(_SCHEMES)
                raise ConfigError(f"source {settings.name}: {scheme}:// is not one of {known}")
    if settings.ca_file and kind_of(settings.input) == "stream":
        client_context(settings.ca_file)


def try_stream(settings: SourceSettings) -> None:
    """Raise AudioError unless the stream delivers a second of audio."""
    feed = Feed(settings.channels, lambda: None)
    threading.Thread(target=_stream(settings, feed, fast=False), daemon=True).start()
    deadline = time.monotonic() + _TRY_STREAM_SECONDS
    while not (feed.waiting or feed.problem) and time.monotonic() < deadline:
        time.sleep(0.02)
    problem = feed.problem or "it sends no audio"
    feed.stop()
    if not feed.waiting:
        raise AudioError(problem)


class Capture:
    """Starts sources. Each runs until its feed is stopped."""

    def __init__(self, *, fast: bool, repeat_demo: bool = False) -> None:
        self._fast, self._repeat_demo = fast, repeat_demo
        self._sound_cards: SoundCards | None = None
        _allow_many_open_files()

    def start(self, sources: dict[Feed, SourceSettings]) -> None:
        cards = {feed: x.input for feed, x in sources.items() if kind_of(x.input) == "card"}
        if cards:
            self._sound_cards = self._sound_cards or SoundCards()
            self._sound_cards.add(cards)
        for feed, settings in sources.items():
            if feed not in cards:
                self._start_thread(settings, feed)

    def _start_thread(self, settings: SourceSettings, feed: Feed) -> None:
        if kind_of(settings.input) == "stream":
            run = _stream(settings, feed, fast=self._fast)
        else:
            repeat = self._repeat_demo and settings.input == "demo"
            run = functools.partial(file.play, settings, feed, fast=self._fast, repeat=repeat)
        threading.Thread(target=run, name=f"source {settings.name}", daemon=True).start()


def _stream(settings: SourceSettings, feed: Feed, *, fast: bool) -> Callable[[], None]:
    # Imported late, so that a daemon without streams does not hold the HTTP libraries in memory.
    from streamgenre.sources.stream import Stream

    return Stream(settings, feed, fast=fast).run


def _allow_many_open_files() -> None:
    """A stream holds four file descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
