"""Writes genres into audio files. It tags a copy, checks it, and only then replaces the file."""

import contextlib
import hashlib
import os
import shutil
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from streamgenre.analysis.estimate import MUSIC, UNKNOWN
from streamgenre.audio.decode import open_file
from streamgenre.batch.task import Classified
from streamgenre.errors import AudioError
from streamgenre.util.atomic import atomic_write

DEFAULT_MIN_CONFIDENCE = 0.7

_CHUNK = struct.Struct("<4sI")
_BAD_WAV = "its WAV header is damaged or unfinished"


class Tagger(NamedTuple):
    min_confidence: float
    replace: bool
    dry_run: bool

    def tag(self, classified: Classified) -> str:
        """Write the genre if the rules allow it, and say what was done.

        Raises AudioError if the file should be tagged but cannot be. It is then unchanged.
        """
        import mediafile

        result, path = classified.result, os.path.realpath(classified.file)
        if result.state != MUSIC:
            return "skipped: not music"
        if result.genre == UNKNOWN or result.confidence < self.min_confidence:
            return "skipped: low confidence"
        if classified.tags.genre and not self.replace:
            return f"kept: {classified.tags.genre}"
        try:
            if not os.path.isfile(path):
                raise AudioError("it is not an ordinary file")
            # Each library sees some kinds of tag that the other does not.
            old = classified.tags.genre or (mediafile.MediaFile(path).genre or "").strip()
            if old and (not self.replace or old.casefold() == result.genre.casefold()):
                return f"kept: {old}"
            mediafile.MediaFile(path)  # a dry run finds an unsupported format too
            _check_replaceable(path)
            if not self.dry_run:
                _write_genre(path, result.genre)
        except mediafile.FileTypeError:
            raise AudioError("tags cannot be written in this format") from None
        except OSError as error:
            raise AudioError(str(error.strerror or error).lower()) from None
        except AudioError:
            raise
        except Exception as error:  # a damaged tag can fail anywhere in its parser
            raise AudioError(f"its tags cannot be changed: {error}") from None
        if self.dry_run:
            return f"would replace: {old}" if old else "would write"
        return f"replaced: {old}" if old else "written"


def _check_replaceable(path: str) -> None:
    status = os.stat(path)
    if not (
        status.st_mode & 0o222 and all(os.access(x, os.W_OK) for x in (path, os.path.dirname(path)))
    ):
        raise AudioError("the file or its folder is read-only")
    if status.st_nlink > 1:
        raise AudioError("it has other hard links, which a new copy would break")


def _write_genre(path: str, genre: str) -> None:
    version = _version(path)
    with open(path, "rb") as original, atomic_write(path, durable=True) as copy:
        shutil.copyfileobj(original, copy)
        copy.flush()
        _set_wav_info(original, copy, genre)
        _copy_attributes(path, copy.name)
        _set_genre(copy.name, genre)
        if _audio_digest(copy.name) != _audio_digest(path):
            raise AudioError("a tag would change its audio, so the file is probably damaged")
        if _version(path) != version:
            raise AudioError("another program changed it meanwhile")


def _set_genre(path: str, genre: str) -> None:
    import mediafile

    media = mediafile.MediaFile(path)
    id3_version = getattr(media.mgfile.tags, "version", None)
    options: dict[str, Any] = {}
    if id3_version == (2, 3, 0):
        # By default these tags become version 2.4, which loses frames and which Windows misreads.
        media.mgfile.load(path, translate=False, v2_version=3)
        options = {"v2_version": 3, "v23_sep": None}
    elif id3_version and (id3_version < (2, 3) or not media.mgfile.tags):
        media.id3v23 = True
    media.genre = genre
    media.save(**options)


def _set_wav_info(original: BinaryIO, copy: BinaryIO, genre: str) -> None:
    """Put the genre into a WAV's INFO list, if it has one: many programs then read only that."""
    original.seek(0)
    header = original.read(12)
    if header[:4] != b"RIFF" or header[8:] != b"WAVE":
        return
    length, size = os.fstat(original.fileno()).st_size, _CHUNK.unpack_from(header)[1]
    if abs(_CHUNK.size + size - length) > 1:  # tags would land in the middle of its audio
        raise AudioError(_BAD_WAV)
    for name, start, end in _chunks(original, 12, length):
        if name == b"LIST" and original.read(4) == b"INFO":
            items = b"INFO"
            for item, first, last in _chunks(original, start + 12, end):
                if item != b"IGNR":
                    original.seek(first)
                    items += original.read(last - first).ljust(last - first, b"\0")
            info = _chunk(b"LIST", items + _chunk(b"IGNR", genre.encode() + b"\0"))
            size += len(info) - (end - start)
            copy.seek(0)
            copy.write(_CHUNK.pack(b"RIFF", size))
            copy.seek(start)
            copy.write(info)
            original.seek(end)
            shutil.copyfileobj(original, copy)
            copy.truncate()
            return


def _chunks(file: BinaryIO, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Each RIFF chunk's name, start and end, with the file positioned at its content."""
    while start + _CHUNK.size <= end:
        file.seek(start)
        name, size = _CHUNK.unpack(file.read(_CHUNK.size))
        following = start + _CHUNK.size + size + size % 2
        if following > end + 1:
            raise AudioError(_BAD_WAV)
        yield name, start, following
        start = following


def _chunk(name: bytes, content: bytes) -> bytes:
    return _CHUNK.pack(name, len(content)) + content + bytes(len(content) % 2)


def _copy_attributes(source: str, target: str) -> None:
    """Keep extended attributes and access lists, where the file system has them."""
    with contextlib.suppress(OSError):
        shutil.copystat(source, target)


def _audio_digest(path: str) -> bytes:
    digest = hashlib.sha256()
    with open_file(path) as container:
        for packet in container.demux(*container.streams.audio):
            digest.update(packet)
    return digest.digest()


def _version(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns
