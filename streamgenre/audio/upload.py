"""Decodes an uploaded file, which may open nothing else and has a limit on its length."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Self

import av
from av.container import InputContainer

from streamgenre.audio.decode import Block, open_file, read_file
from streamgenre.audio.tags import tags_of
from streamgenre.errors import AudioError, TooLargeError

# No format here is a playlist, or can name another file.
MEDIA_TYPES = {
    "aac": "audio/aac", "ac3": "audio/ac3", "aiff": "audio/aiff", "amr": "audio/amr",
    "ape": "audio/x-ape", "asf": "audio/x-ms-wma", "au": "audio/basic", "caf": "audio/x-caf",
    "eac3": "audio/eac3", "flac": "audio/flac", "flv": "video/x-flv", "matroska": "audio/webm",
    "mov": "audio/mp4", "mp3": "audio/mpeg", "mpeg": "video/mpeg", "mpegts": "video/mp2t",
    "ogg": "audio/ogg", "w64": "audio/x-w64", "wav": "audio/wav", "wv": "audio/x-wavpack",
}  # fmt: skip
_FORMATS = ",".join(MEDIA_TYPES)
# A small file can hold hours of 64 silent channels. Past this, a second counts as several.
_SAMPLES_PER_SECOND = 2 * 192_000


class Upload:
    """An upload's tags, media type and audio. `file` must stay open while this is in use."""

    def __init__(self, file: IO[bytes], max_seconds: int) -> None:
        self._max_seconds = max_seconds
        if not file.seek(0, os.SEEK_END):
            raise AudioError("the upload is empty")
        with contextlib.ExitStack() as opened:
            self._path = _path_of(file, opened)
            with self._open() as container:
                if not container.streams.audio:
                    raise AudioError("it has no audio track")
                self.artist, self.title, self.genre = tags_of(container)
                self.media_type = MEDIA_TYPES[container.format.name.partition(",")[0]]
                # An MP3's duration is a guess, and a cut-off file's is wrong.
                if (container.duration or 0) / av.time_base > max_seconds:
                    self._check_packets(container)
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def blocks(self) -> Iterator[Block]:
        seconds = 0.0
        for block in read_file(self._path, _FORMATS):
            seconds += max(block.seconds, block.samples.size / _SAMPLES_PER_SECOND)
            self._check(seconds)
            yield block

    def _open(self) -> InputContainer:
        try:
            return open_file(self._path, _FORMATS)
        except AudioError as error:
            raise AudioError(
                f"{error}; the formats that are accepted include WAV, MP3, FLAC, Ogg and M4A"
            ) from None

    def _check_packets(self, container: InputContainer) -> None:
        """Check the duration by adding up the packets', which is much quicker than decoding."""
        stream, ticks = container.streams.audio[0], 0
        tick_seconds = float(stream.time_base or 0)
        try:
            for packet in container.demux(stream):
                ticks += packet.duration or 0
                self._check(ticks * tick_seconds)
        except av.FFmpegError:
            pass  # decoding will stop there too

    def _check(self, seconds: float) -> None:
        if seconds > self._max_seconds + 0.5:  # encoders pad a little
            raise TooLargeError(
                f"the audio is longer than the limit of {self._max_seconds // 60} minutes"
            )


def _path_of(file: IO[bytes], opened: contextlib.ExitStack) -> str:
    """A path to the content that lacks the sender's file name, from which FFmpeg would guess."""
    file.seek(0)
    with contextlib.suppress(OSError):  # a file in memory has no descriptor
        if os.access(path := f"/proc/self/fd/{file.fileno()}", os.R_OK):
            file.flush()
            return path
    copy = opened.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.flush()
    return copy.name
