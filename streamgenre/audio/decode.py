"""Decodes files, byte streams and FFmpeg containers into blocks of float samples.

There are two ways through FFmpeg. `decode` takes one frame at a time, and handles any format. But
PyAV takes and releases Python's global lock several times a frame, so threads that use it hold each
other up. The common compressed formats therefore go through `_whole_seconds`, in which FFmpeg
reads and decodes a second in one call.
"""

import contextlib
import functools
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, cast

import av
import av.filter
import numpy as np
from av.audio.codeccontext import AudioCodecContext
from av.audio.stream import AudioStream
from av.container import InputContainer

from streamgenre.audio import formats
from streamgenre.audio.pipe import piped
from streamgenre.errors import AudioError
from streamgenre.util.arrays import Floats

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 4_000, 768_000
MAX_CHANNELS = 64
CHUNK_BYTES = 1 << 16
# Start quickly. Nothing seeks in live input, yet FFmpeg would index its frames, in up to 1 MiB.
LIVE_OPTIONS = {"probesize": "8192", "analyzeduration": "100000", "indexmem": "4096"}
# Bytes from outside are only ever decoded: formats that name other inputs are left out.
_PIPE_OPTIONS = {
    "protocol_whitelist": "pipe,crypto",
    "format_whitelist": ",".join(av.formats_available - {"concat", "dash", "hls", "imf", "sdp"}),
}

# A playlist in a file may not reach the network.
_FILE_OPTIONS = {"protocol_whitelist": "file", "probesize": "262144"}
# Large packets save Python calls, and FFmpeg's search for hidden surround codecs takes longer than
# a jingle's analysis.
_WAV_OPTIONS = {"max_size": "65536", "max_probe_packets": "1"}
# FFmpeg's `amovie` filter needs one frame in each packet, which these codecs guarantee.
_WHOLE_SECOND_CODECS = ("mp3float", "mp2", "aac", "flac")
_WHOLE_SECOND_FORMATS = ("mp3", "aac", "flac", "mov")
_MAX_BAD_PACKETS_IN_A_ROW = 500
_MAX_EMPTY_OGG_LINKS = 100
_SOUND_PEAK = 0.003  # -50 dBFS
_TRACK_SEARCH_SECONDS = 60  # how much later than another a preferred track's sound may start
_TRACK_SEARCH_SAMPLES = 16 * 600 * 48_000

# A stream's options are chosen before its format is known, so some of them do not apply.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=r"streamgenre\.")


class NotAudioError(AudioError):
    def __init__(self, message: str = "it is not audio that can be decoded") -> None:
        super().__init__(message)


class Block(NamedTuple):
    """Samples of shape (channels, frames), at most one second of them, in the range ±1."""

    samples: Floats
    sample_rate: int

    @property
    def seconds(self) -> float:
        return float(self.samples.shape[1] / self.sample_rate)


def read_file(path: str | os.PathLike[str], format_names: str = "") -> Iterator[Block]:
    """Decode all of a file's audio, or raise AudioError. A cut-off file ends where it was cut.

    `format_names` lists the FFmpeg formats to accept, with commas. By default, all are.
    """
    try:
        with open(path, "rb", buffering=0) as file:
            chunks = iter(functools.partial(file.read, CHUNK_BYTES), b"")
            if not file.seekable():
                yield from read_bytes(chunks)
                return
            is_ogg = file.read(4) == b"OggS"
            file.seek(0)
            yield from read_bytes(chunks) if is_ogg else _not_empty(_read(path, format_names))
    except OSError as error:
        raise AudioError(str(error.strerror).lower()) from None


def open_file(path: str | os.PathLike[str], format_names: str = "") -> InputContainer:
    """Open a file in FFmpeg, or raise AudioError. `format_names` is as for `read_file`."""
    options = _FILE_OPTIONS | ({"format_whitelist": format_names} if format_names else {})
    try:
        with open(path, "rb") as file:
            if not file.peek(1):
                raise AudioError("the file is empty")
            is_wav = file.peek(12)[8:12] == b"WAVE"
            is_stale = file.seekable() and formats.has_stale_length(file)
        if is_stale and not is_wav:  # only FFmpeg's WAV reader can ignore a length
            raise AudioError(
                "its header covers only part of its audio; repair it in an audio editor"
            )
        if is_wav:
            options |= _WAV_OPTIONS | ({"ignore_length": "1", "seekable": "0"} if is_stale else {})
        # The prefix keeps a name with a colon from being read as a protocol.
        return av.open(f"file:{Path(path)}", container_options=options)
    except OSError as error:
        raise AudioError(str(error.strerror).lower()) from None
    except av.FFmpegError:
        raise AudioError("not an audio file, or too damaged to open") from None


def read_bytes(chunks: Iterator[bytes]) -> Iterator[Block]:
    """Decode audio that arrives in chunks and cannot be rewound, such as a stream or a pipe."""
    kind, chunks = formats.sniff(chunks)
    return _not_empty(_read_ogg(chunks) if kind == "ogg" else _read_piped(chunks, kind))


def open_pipe(url: str, format_name: str | None = None, **options: str) -> InputContainer:
    """Open a URL from `piped`."""
    options |= _PIPE_OPTIONS
    try:
        return av.open(url, "r", format_name, container_options=options)
    except av.FFmpegError:
        raise NotAudioError from None


def read_container(container: InputContainer) -> Iterator[Block]:
    """Decode an open file's default track from where it stands, such as after a seek."""
    return _not_empty(_read_track(container, audio_tracks(container)[0]))


def decode(container: InputContainer) -> Iterator[Block]:
    """Decode a container's default audio track, one frame at a time."""
    track = audio_tracks(container)[0]
    return to_blocks(decode_packets(container.demux(track), track.codec_context))


def audio_tracks(container: InputContainer) -> list[AudioStream]:
    """The tracks that can be decoded, with those marked as default first."""
    if not container.streams.audio:
        raise AudioError("it has no audio track")
    if not (tracks := [x for x in container.streams.audio if x.codec_context is not None]):
        raise AudioError("its audio codec is not supported")
    return sorted(tracks, key=lambda track: not track.disposition & av.stream.Disposition.default)


def decode_packets(
    packets: Iterable[av.Packet[AudioStream]], decoder: AudioCodecContext
) -> Iterator[av.AudioFrame]:
    """Decode packets into frames. Damaged ones are skipped, unless nothing else comes."""
    bad_packets = 0
    for packet in packets:
        try:
            yield from decoder.decode(packet)
            bad_packets = 0
        except av.FFmpegError:
            bad_packets += 1
            if bad_packets > _MAX_BAD_PACKETS_IN_A_ROW:
                raise


def to_blocks(frames: Iterable[av.AudioFrame]) -> Iterator[Block]:
    """Yield each second as soon as it is complete, and the remainder at an end or format change."""
    fifo, sample_rate = av.AudioFifo(), 0
    try:
        for frame in frames:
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


def _read(path: str | os.PathLike[str], format_names: str) -> Iterator[Block]:
    with contextlib.ExitStack() as opened:
        container = opened.enter_context(open_file(path, format_names))
        tracks = audio_tracks(container)
        track = tracks[0]
        if len(tracks) > 1:
            index = _track_with_sound(container, tracks).index
            container = opened.enter_context(open_file(path, format_names))
            track = next(x for x in container.streams.audio if x.index == index)

        done_blocks, done_seconds = 0, 0.0
        format_name = container.format.name.partition(",")[0]
        if (
            format_name in _WHOLE_SECOND_FORMATS
            and track.codec_context.name in _WHOLE_SECOND_CODECS
        ):
            with contextlib.suppress(av.FFmpegError):
                # By descriptor, because a filter's options cannot hold every file name.
                descriptor = opened.enter_context(open(path, "rb")).fileno()
                options = _FILE_OPTIONS | {"protocol_whitelist": "fd", "fd": str(descriptor)}
                for block in _whole_seconds("fd:", format_name, options, track.index):
                    done_blocks, done_seconds = done_blocks + 1, done_seconds + block.seconds
                    yield block
                if done_seconds > (container.duration or 0) / av.time_base - 1:
                    return
        # This also takes over where the quick way stopped, such as at a change of sample rate.
        yield from itertools.islice(_read_track(container, track), done_blocks, None)


def _read_track(container: InputContainer, track: AudioStream) -> Iterator[Block]:
    position, seconds = 0, 0.0

    def packets() -> Iterator[av.Packet[AudioStream]]:
        nonlocal position
        for packet in container.demux(track):
            position = packet.pos or position
            yield packet

    try:
        for block in to_blocks(decode_packets(packets(), track.codec_context)):
            seconds += block.seconds
            yield block
    except av.FFmpegError as error:
        # An error in the last tenth is a cut-off end, or a tag that FFmpeg does not know.
        if isinstance(error, OSError) or position + CHUNK_BYTES < 0.9 * (container.size or 0):
            raise AudioError(f"it is damaged, and cannot be read past {seconds:.0f} s") from None


def _track_with_sound(container: InputContainer, tracks: list[AudioStream]) -> AudioStream:
    """The first of `tracks` that is not silent. Broadcast files often leave some empty."""
    with_sound: dict[int, float] = {}
    searched = 0
    with contextlib.suppress(av.FFmpegError):
        for packet in container.demux(*tracks):
            now = float((packet.pts or 0) * (packet.time_base or 0))
            with contextlib.suppress(av.FFmpegError):
                for frame in packet.decode():
                    assert isinstance(frame, av.AudioFrame)
                    samples = _as_block(frame).samples
                    searched += samples.size
                    if np.abs(samples).max() > _SOUND_PEAK:
                        with_sound.setdefault(packet.stream_index, now)
            waited = now - min(with_sound.values(), default=now)
            is_over = waited > _TRACK_SEARCH_SECONDS or searched > _TRACK_SEARCH_SAMPLES
            if tracks[0].index in with_sound or is_over:
                break
    return next((track for track in tracks if track.index in with_sound), tracks[0])


def _read_ogg(chunks: Iterator[bytes]) -> Iterator[Block]:
    seconds = 0.0
    for count, link in enumerate(formats.ogg_links(chunks)):
        if count > _MAX_EMPTY_OGG_LINKS + seconds:  # each link costs time, however small it is
            raise AudioError("it is a chain of Ogg tracks that hold almost no audio")
        for block in _read_piped(link, "ogg"):
            seconds += block.seconds
            yield block


def _read_piped(chunks: Iterator[bytes], kind: str | None) -> Iterator[Block]:
    # Small reads, because what FFmpeg has read ahead is lost when the slow way takes over.
    options = LIVE_OPTIONS | {"blocksize": "2048"}
    with piped(chunks) as url, contextlib.suppress(av.FFmpegError):
        if kind in ("mp3", "aac", "ogg"):
            try:
                yield from _whole_seconds(url, kind, options)
            except av.PatchWelcomeError:
                yield from _read_pipe_by_frames(url, kind)
        else:
            yield from _read_pipe_by_frames(url, "mp3" if kind == "mp2" else None)
    # An error at the end is only a cut-off frame, since a pipe's writer may stop at any byte.
    if next(chunks, None):
        raise AudioError("a part of it is too damaged to decode")


def _read_pipe_by_frames(url: str, format_name: str | None) -> Iterator[Block]:
    with open_pipe(url, format_name, ignore_length="1", **LIVE_OPTIONS) as container:
        is_empty = True
        with contextlib.suppress(av.FFmpegError):
            for block in decode(container):
                is_empty = False
                yield block
        if is_empty and container.format.name.startswith("mov"):
            raise AudioError(
                "an M4A or MP4 with its index at the end cannot be read from a pipe or stream; "
                "give the file's name, or write it with FFmpeg's -movflags +faststart"
            )


def _whole_seconds(
    url: str, format_name: str, options: dict[str, str], track: int = -1
) -> Iterator[Block]:
    """Decode with one FFmpeg call a second. A change of format raises av.PatchWelcomeError."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "amovie",
        filename=url,
        format_name=format_name,
        stream_index=str(track),
        format_opts=":".join(f"{name}={value}" for name, value in options.items()),
    )
    # Each link has one size of buffer. Without `anull`, every frame would get a second's.
    graph.link_nodes(source, graph.add("anull"), graph.add("abuffersink")).configure()
    blocks = map(_as_block, _pull(graph))
    # The first frame tells the sample rate, and so how much completes the first second.
    if not (first := next(blocks, None)):
        return
    start, sample_rate = first
    check_format(sample_rate, len(start))
    if start.shape[1] >= sample_rate:
        raise av.PatchWelcomeError(0, "a frame is longer than a second")
    graph.set_audio_frame_size(sample_rate - start.shape[1])
    rest = (block.samples for block in itertools.islice(blocks, 1))
    yield Block(np.concatenate([start, *rest], axis=1), sample_rate)
    graph.set_audio_frame_size(sample_rate)
    yield from blocks


def _pull(graph: av.filter.Graph) -> Iterator[av.AudioFrame]:
    bad_packets = 0
    while True:
        try:
            yield cast(av.AudioFrame, graph.pull())
            bad_packets = 0
        except av.EOFError:
            return
        except av.FFmpegError as error:
            bad_packets += 1
            if isinstance(error, av.PatchWelcomeError) or bad_packets > _MAX_BAD_PACKETS_IN_A_ROW:
                raise


def _not_empty(blocks: Iterator[Block]) -> Iterator[Block]:
    if not (first := next(blocks, None)):
        raise AudioError("no audio could be decoded")
    yield first
    del first
    yield from blocks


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
        yield _as_block(frame)


def _as_block(frame: av.AudioFrame) -> Block:
    samples: np.ndarray
    if frame.format.name == "s64":  # which PyAV does not convert
        count = frame.samples * frame.layout.nb_channels
        samples = np.frombuffer(memoryview(frame.planes[0]), np.int64, count)
    else:
        samples = frame.to_ndarray()
    if not frame.format.is_planar:
        samples = samples.reshape(frame.samples, -1).T
    return Block(to_float(samples), frame.sample_rate)
