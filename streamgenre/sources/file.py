"""Files, the demo and standard input: sources that end, and that lose nothing by waiting."""

import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path

import av

from streamgenre.analysis.analyzer import SECONDS_PER_CALL
from streamgenre.audio.decode import LIVE_INDEX_BYTES, Block, decode, read_file
from streamgenre.config.settings import SourceSettings
from streamgenre.config.values import redacted
from streamgenre.errors import AudioError
from streamgenre.sources.feed import Feed

log = logging.getLogger(__name__)

DEMO = Path(__file__).with_name("demo.opus")


def check_file(settings: SourceSettings) -> None:
    """Refuse at the start what could only fail later. A named pipe must not be read twice."""
    path = _path(settings)
    if path.is_fifo():
        return
    try:
        samples, sample_rate = next(read_file(path))
        if samples.shape[1] < sample_rate:
            raise AudioError("too short: 1 s is needed")
        Feed(settings.channels, lambda: None).prepare(sample_rate, len(samples), 1)
    except AudioError as error:
        raise AudioError(f"{redacted(settings.input)}: {error}") from None


def play(settings: SourceSettings, feed: Feed, *, fast: bool) -> None:
    """A file plays in real time unless `fast`. Standard input comes at its writer's pace."""
    feed.live = settings.input == "-" or _path(settings).is_fifo()
    paced = settings.input != "-" and not fast
    due = time.monotonic()
    try:
        for block in _standard_input() if settings.input == "-" else read_file(_path(settings)):
            due += block.samples.shape[1] / block.sample_rate
            if feed.stopped.wait(max(0, due - time.monotonic()) if paced else 0):
                return
            if block.samples.shape[1] == block.sample_rate:
                feed.put(block, ring_seconds=SECONDS_PER_CALL if fast else 2, patience=None)
    except AudioError as error:
        feed.fail(str(error))
    finally:
        feed.end()


def _path(settings: SourceSettings) -> Path:
    return DEMO if settings.input == "demo" else Path(settings.input)


def _standard_input() -> Iterator[Block]:
    if os.isatty(0):
        raise AudioError("standard input is a terminal; pipe audio into it")
    options = {
        "protocol_whitelist": "pipe",
        "probesize": "8192",
        "ignore_length": "1",
        "indexmem": LIVE_INDEX_BYTES,
    }
    try:
        container = av.open("pipe:0", container_options=options, metadata_errors="replace")
    except av.FFmpegError:
        raise AudioError("standard input is not audio with a header, such as WAV or MP3") from None
    with container:
        try:
            yield from decode(container)
        except av.FFmpegError as error:
            log.debug("standard input ends early: %s", error.strerror)
