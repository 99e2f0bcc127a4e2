"""Whatever FFmpeg decodes, as blocks of float samples."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from streamgenre.arrays import Floats
from streamgenre.errors import AudioError

log = logging.getLogger(__name__)

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 4_000, 768_000
MAX_CHANNELS = 64
# Nothing seeks in live input, yet FFmpeg would index its frames, in up to 1 MiB.
LIVE_INDEX_BYTES = "4096"
# A playlist in a file may not reach the network, and large WAV packets save Python calls.
_FILE_OPTIONS = {"protocol_whitelist": "file", "max_size": "65536", "probesize": "262144"}
# FFmpeg searches a WAV for hidden surround codecs, which takes longer than a jingle's analysis.
_WAV_OPTIONS = _FILE_OPTIONS | {"max_probe_packets": "1"}
_MAX_BAD_PACKETS_IN_A_ROW = 500


class Block(NamedTuple):
    """Samples of shape (channels, frames), at most one second of them, in the range ±1."""

    samples: Floats
    sample_rate: int


def read_file(path: str | os.PathLike[str]) -> Iterator[Block]:
    """Decode a file's audio, as far as it decodes."""
    with open_file(path) as container:
        yield from read_container(container)


def open_file(path: str | os.PathLike[str]) -> InputContainer:
    path = Path(path)
    options = _WAV_OPTIONS if path.suffix.lower() == ".wav" else _FILE_OPTIONS
    try:
        if path.is_file() and path.stat().st_size == 0:
            raise AudioError("the file is empty")
        # The prefix keeps a name with a colon from being read as a protocol.
        return av.open(f"file:{path}", container_options=options, metadata_errors="surrogateescape")
    except OSError as error:
        raise AudioError(str(error.strerror).lower()) from None
    except av.FFmpegError:
        raise AudioError("not an audio file, or too damaged to open") from None


def read_container(container: InputContainer) -> Iterator[Block]:
    decoded = False
    try:
        for block in decode(container):
            decoded = True
            yield block
    except av.FFmpegError as error:
        log.debug("%s ends early: %s", container.name, error.strerror)
    if not decoded:
        raise AudioError("no audio could be decoded")


def tag_of(container: InputContainer, name: str) -> str:
    """Ogg keeps its tags in the stream, and other formats in the container."""
    tags = container.metadata | container.streams.audio[0].metadata
    return next((text for key, text in tags.items() if key.lower() == name), "")


def decode(container: InputContainer) -> Iterator[Block]:
    """Yield each second as soon as it is complete, and the remainder at an end or format change."""
    fifo, sample_rate = av.AudioFifo(), 0
    try:
        for frame in _frames(container):
            frame.pts = None  # the FIFO rejects the jumps that streams make
            if not (sample_rate and _accepts(fifo, frame)):
                yield from _take(fifo)
                fifo, sample_rate = av.AudioFifo(), frame.sample_rate
                check_format(sample_rate, frame.layout.nb_channels)
                fifo.write(frame)
            while fifo.samples >= sample_rate:
                yield from _take(fifo, sample_rate)
    except av.FFmpegError:
        yield from _take(fifo)
        raise
    yield from _take(fifo)


def check_format(sample_rate: int, channels: int) -> None:
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise AudioError(
            f"a sample rate of {sample_rate} Hz is outside {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}"
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioError(f"{channels} channels are outside the range of 1 to {MAX_CHANNELS}")


def to_float(samples: np.ndarray) -> Floats:
    """Scale integer PCM to ±1, in one contiguous array."""
    if samples.dtype.kind == "f":
        return np.ascontiguousarray(samples, np.float32)
    full_scale = 2.0 ** (8 * samples.itemsize - 1)
    scaled = samples.astype(np.float32, order="C")
    scaled *= 1 / full_scale
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    streams = container.streams.audio
    if not streams:
        raise AudioError("it has no audio track")
    stream = streams[0]
    if stream.codec_context is None:
        raise AudioError("its audio codec is not supported")
    bad_packets = 0
    for packet in container.demux(stream):
        try:
            yield from stream.decode(packet)
            bad_packets = 0
        except av.FFmpegError:
            bad_packets += 1
            if bad_packets > _MAX_BAD_PACKETS_IN_A_ROW:
                raise


def _accepts(fifo: av.AudioFifo, frame: av.AudioFrame) -> bool:
    """Write the frame, unless its format is new. The FIFO tells that quicker than we could."""
    try:
        fifo.write(frame)
    except ValueError:
        return False
    return True


def _take(fifo: av.AudioFifo, frames: int = 0) -> Iterator[Block]:
    """Yield `frames` of the FIFO, or by default all that it holds, if it holds any."""
    if frame := fifo.read(frames):
        samples = frame.to_ndarray()
        if not frame.format.is_planar:
            samples = samples.reshape(frame.samples, -1).T
        yield Block(to_float(samples), frame.sample_rate)
