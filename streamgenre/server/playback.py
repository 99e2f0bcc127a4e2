"""Serves any audio as a WAV that is decoded as it is read.

Browsers play few of the accepted formats, and misjudge positions in some. In a WAV each byte has
a known time, so a request for a range is an exact seek, and nothing has to be stored.
"""

import itertools
import re
import struct
from collections.abc import Callable, Generator, Iterable, Iterator

import numpy as np
import soxr
from fastapi import HTTPException, Request
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from streamgenre.audio.decode import Block
from streamgenre.errors import TooLargeError
from streamgenre.util.arrays import Floats

MAX_SECONDS = 6 * 3600  # a WAV holds 4 GiB

_RATE, _FRAME_BYTES = 48_000, 4  # 16 bits in stereo
_SECOND_BYTES = _RATE * _FRAME_BYTES
_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")
_LAMBDA_BYTES = 4 << 20  # a function's answer may have 6 MB, in base64
_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})")

# Opens the audio at a whole second.
Reader = Callable[[int], Iterator[Block]]


class AudioStream(StreamingResponse):
    """Audio that is made as it is sent. A player often hangs up early, which closes the source."""

    def __init__(
        self, chunks: Iterator[bytes], status: int, headers: dict[str, str], media_type: str
    ) -> None:
        self._chunks = chunks
        first = next(chunks, b"")  # so that audio which does not open gets an error status
        super().__init__(itertools.chain([first], chunks), status, headers, media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            if isinstance(self._chunks, Generator):
                self._chunks.close()


def wav_response(request: Request, seconds: float, read_from: Reader) -> AudioStream:
    """The whole WAV, or the range that the request asks for."""
    if seconds > MAX_SECONDS:
        raise TooLargeError(f"a WAV holds at most {MAX_SECONDS // 3600} hours; choose MP3 or Opus")
    data_bytes = round(seconds * _RATE) * _FRAME_BYTES
    size = _HEADER.size + data_bytes
    start, end, status, headers = 0, size, 200, {"Accept-Ranges": "bytes"}
    if (asked := _RANGE.fullmatch(request.headers.get("range", ""))) and any(asked.groups()):
        if asked[1]:
            start, end = int(asked[1]), min(size, int(asked[2] or size) + 1)
        else:
            start = max(0, size - int(asked[2]))
        if start >= end:
            raise HTTPException(416, "no such range", {"Content-Range": f"bytes */{size}"})
        if "aws.event" in request.scope:
            end = min(end, start + _LAMBDA_BYTES)
        status, headers["Content-Range"] = 206, f"bytes {start}-{end - 1}/{size}"
    headers["Content-Length"] = str(end - start)
    return AudioStream(_wav_bytes(data_bytes, read_from, start, end), status, headers, "audio/wav")


def skipping(blocks: Iterable[Block], seconds: float) -> Iterator[Block]:
    """The blocks without their first `seconds`."""
    for samples, rate in blocks:
        if (first := max(0, round(seconds * rate))) < samples.shape[1]:
            yield Block(samples[:, first:], rate)
        seconds -= samples.shape[1] / rate


def _wav_bytes(data_bytes: int, read_from: Reader, start: int, end: int) -> Iterator[bytes]:
    header = _HEADER.pack(
        *(b"RIFF", _HEADER.size - 8 + data_bytes, b"WAVEfmt ", 16),
        *(1, 2, _RATE, _SECOND_BYTES, _FRAME_BYTES, 16, b"data", data_bytes),
    )
    second = max(0, start - _HEADER.size) // _SECOND_BYTES
    # Silence makes up the promised length if the audio falls short of it.
    chunks = itertools.chain(_pcm(read_from(second)), itertools.repeat(bytes(_SECOND_BYTES)))
    position = _HEADER.size + second * _SECOND_BYTES
    if not second:
        chunks, position = itertools.chain([header + next(chunks)], chunks), 0
    while position < end:
        chunk = next(chunks)
        if part := chunk[max(0, start - position) : end - position]:
            yield part
        position += len(chunk)


def _pcm(blocks: Iterator[Block]) -> Iterator[bytes]:
    for rate, run in itertools.groupby(blocks, lambda block: block.sample_rate):
        resampler = soxr.ResampleStream(rate, _RATE, 2)
        for block in run:
            stereo = _in_stereo(block.samples)
            yield _as_bytes(stereo if rate == _RATE else resampler.resample_chunk(stereo))
        yield _as_bytes(resampler.resample_chunk(np.zeros((0, 2), np.float32), last=True))


def _in_stereo(samples: Floats) -> Floats:
    """Convert to (frames, 2). Any number of channels but two is mixed to mono first."""
    if len(samples) != 2:
        samples = np.tile(samples.sum(0) / len(samples) ** 0.5, (2, 1))
    return np.ascontiguousarray(np.nan_to_num(samples.T), np.float32)


def _as_bytes(samples: Floats) -> bytes:
    return bytes((samples.clip(-1, 1) * 32767).round().astype("<i2").tobytes())
