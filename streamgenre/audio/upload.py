"""Audio from someone we do not trust. It opens nothing else, and has a limit on its length."""

from collections.abc import Iterator
from typing import IO, Self

import av
from av.container import InputContainer

from streamgenre.audio.decode import Block, read_container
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
_OPTIONS = {
    "format_whitelist": ",".join(MEDIA_TYPES),
    "protocol_whitelist": "none",
    "max_size": "65536",
    "max_probe_packets": "1",
}
# A small file can hold hours of 64 silent channels. Past this, a second counts as several.
_SAMPLES_PER_SECOND = 2 * 192_000


class _Nameless:
    """A file without its name, which FFmpeg would use. A bad seek is the data's fault."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.read, self.tell = file, file.read, file.tell

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1


class Upload:
    def __init__(self, file: IO[bytes], max_seconds: int) -> None:
        self._file, self._max_seconds = file, max_seconds
        self._container = self._open()
        claimed = (self._container.duration or 0) / av.time_base
        if claimed > max_seconds:  # an MP3's is a guess, and a cut-off file's is wrong
            with self._container:
                self._check_packets()
            self._container = self._open()
        self.artist, self.title, self.genre = tags_of(self._container)
        self.media_type = MEDIA_TYPES[self._container.format.name.partition(",")[0]]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def blocks(self) -> Iterator[Block]:
        seconds = 0.0
        for block in read_container(self._container):
            samples, rate = block
            seconds += max(samples.shape[1] / rate, samples.size / _SAMPLES_PER_SECOND)
            self._check(seconds)
            yield block

    def _open(self) -> InputContainer:
        self._file.seek(0)
        if not self._file.read(1):
            raise AudioError("the upload is empty")
        self._file.seek(0)
        try:
            container = av.open(
                _Nameless(self._file),
                "r",
                container_options=_OPTIONS,
                metadata_errors="surrogateescape",
                buffer_size=1 << 16,
            )
        except av.FFmpegError:
            raise AudioError(
                "not audio in a format that is accepted, such as WAV, MP3, FLAC, Ogg or M4A, "
                "or too damaged to open"
            ) from None
        if not container.streams.audio:
            container.close()
            raise AudioError("it has no audio track")
        return container

    def _check_packets(self) -> None:
        """Adding up their lengths takes a small part of the time that decoding does."""
        stream, ticks = self._container.streams.audio[0], 0
        tick_seconds = float(stream.time_base or 0)
        try:
            for packet in self._container.demux(stream):
                ticks += packet.duration or 0
                self._check(ticks * tick_seconds)
        except av.FFmpegError:
            pass  # decoding will stop there too

    def _check(self, seconds: float) -> None:
        if seconds > self._max_seconds + 0.5:  # encoders pad a little
            raise TooLargeError(
                f"the audio is longer than the limit of {self._max_seconds // 60} minutes"
            )
