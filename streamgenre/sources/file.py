"""Captures files, the demo and standard input: sources that end, and lose nothing by waiting."""

import functools
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from streamgenre.analysis.analyzer import SECONDS_PER_CALL
from streamgenre.audio.decode import CHUNK_BYTES, Block, NotAudioError, read_bytes, read_file
from streamgenre.audio.preprocessing import SecondCutter
from streamgenre.config.settings import SourceSettings
from streamgenre.config.values import redacted
from streamgenre.errors import AudioError
from streamgenre.sources.feed import Feed

DEMO = Path(__file__).with_name("demo.opus")


def check_file(settings: SourceSettings) -> None:
    """Raise now for a file that could only fail later. A named pipe must not be read twice."""
    path = _path(settings)
    if path.is_fifo():
        return
    try:
        samples, sample_rate = next(read_file(path))
        if samples.shape[1] < sample_rate:
            raise AudioError("too short: 1 s is needed")
        Feed(settings.channels, lambda: None).check_channels(len(samples))
    except AudioError as error:
        raise AudioError(f"{redacted(settings.input)}: {error}") from None


def play(settings: SourceSettings, feed: Feed, *, fast: bool, repeat: bool = False) -> None:
    """Fill the feed from a file, in real time unless `fast`, or from standard input as it comes."""
    is_stdin, path = settings.input == "-", _path(settings)
    feed.live = is_stdin or path.is_fifo()
    blocks = _standard_input() if is_stdin else read_file(path)
    if repeat:
        blocks = itertools.chain.from_iterable(map(read_file, itertools.repeat(path)))
    due = time.monotonic()
    try:
        for second in SecondCutter().cut(blocks):
            due += 1
            if feed.stopped.wait(0 if is_stdin or fast else max(0, due - time.monotonic())):
                return
            feed.put(second, max_waiting=SECONDS_PER_CALL if fast else 2, timeout=None)
    except AudioError as error:
        feed.fail(str(error))
    finally:
        feed.end()


def _path(settings: SourceSettings) -> Path:
    return DEMO if settings.input == "demo" else Path(settings.input)


def _standard_input() -> Iterator[Block]:
    if os.isatty(0):
        raise AudioError("standard input is a terminal; pipe audio into it")
    try:
        yield from read_bytes(iter(functools.partial(os.read, 0, CHUNK_BYTES), b""))
    except NotAudioError:
        raise AudioError("standard input is not audio with a header, such as WAV or MP3") from None
    except OSError as error:
        raise AudioError(f"standard input cannot be read: {error.strerror}") from None
