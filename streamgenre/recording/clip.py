"""Reads any span of a source's recordings as one continuous piece of audio."""

import contextlib
import functools
import io
import itertools
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np

from streamgenre.audio.decode import Block
from streamgenre.errors import AudioError
from streamgenre.recording import store
from streamgenre.recording.encoding import AudioEncoder, AudioFormat
from streamgenre.recording.store import SAMPLE_RATE

MAX_DAYS = 31

_OPUS = AudioFormat("audio/ogg", "ogg", "libopus", 64_000, {"compression_level": "2"})
FORMATS = {
    ".wav": AudioFormat("audio/wav", "wav", "pcm_s16le", container_options={"rf64": "auto"}),
    ".flac": AudioFormat("audio/flac", "flac", "flac"),
    # At a constant rate LAME holds back 53 frames, and past 128 kbit/s they overflow FFmpeg's
    # buffer when the file is closed. A variable rate would make seeking inexact.
    ".mp3": AudioFormat("audio/mpeg", "mp3", "libmp3lame", 64_000, {"compression_level": "7"}),
    ".m4a": AudioFormat("audio/mp4", "ipod", "aac", 96_000, {"aac_coder": "fast"}),
    ".opus": _OPUS,
    ".ogg": _OPUS,
}


class RecordedPart(NamedTuple):
    """The seconds from `start` to `end`, and the file that holds them."""

    start: int
    end: int
    file: store.RecordedFile
    channels: int


def recorded_parts(root: Path, key: str, start: int, end: int) -> list[RecordedPart]:
    """What is recorded of a span, in order and without overlaps.

    Where two files overlap, the ledger has kept a live source's earlier rows and a replay's later
    ones. The same choice is made here.
    """
    folder = store.source_folder(root, key)
    files = list(itertools.takewhile(lambda x: x.start < end, store.files_in(folder, start)))
    is_replay = "/" in key
    parts, reached = [], start
    for file, following in itertools.zip_longest(files, files[1:]):
        limit = following.start if is_replay and following else end
        with contextlib.suppress(FileNotFoundError):  # it was pruned just now
            seconds, channels = _length_and_channels(file.path, file.path.stat().st_size)
            part = RecordedPart(
                max(reached, file.start), min(limit, file.start + seconds), file, channels
            )
            if part.start < part.end:
                parts.append(part)
                reached = part.end
    return parts


class RecordedSpan:
    """A span of a source's audio. Gaps are silence, so a position always tells the time."""

    def __init__(self, root: Path, key: str, start: int, end: int) -> None:
        if end - start > MAX_DAYS * 86_400:
            raise AudioError(f"a clip can be at most {MAX_DAYS} days long")
        self._key, self.start, self.end = key, start, end
        self._parts = recorded_parts(root, key, start, end)
        if not self._parts:
            raise AudioError("no audio was recorded in this span")
        self.channels = max(part.channels for part in self._parts)
        self.missing_seconds = end - start - sum(x.end - x.start for x in self._parts)

    def seconds(self) -> Iterator[Block]:
        """Each second in turn, at 48 kHz."""
        shape, reached = (self.channels, SAMPLE_RATE), self.start
        silence = Block(np.zeros(shape, np.float32), SAMPLE_RATE)
        for part in self._parts:
            yield from itertools.repeat(silence, part.start - reached)
            reached = part.start
            for samples in itertools.islice(_decode(part), part.end - part.start):
                yield Block(np.ascontiguousarray(np.broadcast_to(samples, shape)), SAMPLE_RATE)
                reached += 1
            self.missing_seconds += part.end - reached  # the file is damaged, or has gone
        yield from itertools.repeat(silence, self.end - reached)

    def write(self, file: BinaryIO, suffix: str) -> None:
        """Encode the clip into a file, in one of FORMATS."""
        with contextlib.closing(self._encoder(file, suffix)) as encoder:
            for second in self.seconds():
                encoder.write(second)

    def stream(self, suffix: str) -> Iterator[bytes]:
        """Encode the clip as it is read, in a format that needs no seeking: .mp3 or .opus."""
        pipe = _Pipe()
        with contextlib.closing(self._encoder(pipe, suffix)) as encoder:
            for second in self.seconds():
                encoder.write(second)
                if pipe.tell():
                    yield pipe.drain()
        yield pipe.drain()

    def _encoder(self, file: BinaryIO, suffix: str) -> AudioEncoder:
        title = f"{self._key} {datetime.fromtimestamp(self.start, UTC):%Y-%m-%d %H:%M:%S} UTC"
        return AudioEncoder(file, FORMATS[suffix], self.channels, {"title": title})


class _Pipe(io.BytesIO):
    def seekable(self) -> bool:
        return False

    def drain(self) -> bytes:
        content = self.getvalue()
        self.seek(0)
        self.truncate()
        return content


@functools.lru_cache(4096)
def _length_and_channels(path: Path, size: int) -> tuple[int, int]:
    """A file's whole seconds and channels. With `size` in the key, a growing file is read again."""
    with contextlib.suppress(av.InvalidDataError, av.EOFError), _open(path) as container:
        stream = container.streams.audio[0]
        # A resampler may leave the last second a few samples short.
        return (
            (stream.duration or 0) + SAMPLE_RATE // 100
        ) // SAMPLE_RATE, stream.codec_context.channels
    return 0, 0  # the daemon was killed before it had written any audio


def _open(path: Path) -> av.container.InputContainer:
    return av.open(f"file:{path}", "r", "ogg")


def _decode(part: RecordedPart) -> Iterator[np.ndarray]:
    """Yield (channels, 48,000) for each second from the part's start, placed by timestamps.

    So a damaged page leaves silence in its own place, and shifts nothing after it.
    """
    first = (part.start - part.file.start) * SAMPLE_RATE
    second = np.zeros((part.channels, SAMPLE_RATE), np.float32)
    started = False
    for position, samples in _frames(part.file.path, first):
        while samples.shape[1]:
            if position >= first + SAMPLE_RATE:
                yield second
                first, second, started = first + SAMPLE_RATE, np.zeros_like(second), False
                continue
            skipped, offset = max(0, first - position), max(0, position - first)
            used = samples[:, skipped : skipped + SAMPLE_RATE - offset]
            second[:, offset : offset + used.shape[1]] = used
            started |= bool(used.size)
            taken = skipped + used.shape[1]
            position, samples = position + taken, samples[:, taken:]
    if started:
        yield second


def _frames(path: Path, first: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each decoded frame's position and samples, from a little before sample `first`."""
    with contextlib.suppress(FileNotFoundError, av.InvalidDataError), _open(path) as container:
        stream = container.streams.audio[0]
        if first > SAMPLE_RATE:  # the decoder needs a moment of audio to settle
            container.seek(first - SAMPLE_RATE, stream=stream)
        for packet in container.demux(stream):
            with contextlib.suppress(av.InvalidDataError):
                yield from ((x.pts or 0, x.to_ndarray()) for x in stream.decode(packet))
