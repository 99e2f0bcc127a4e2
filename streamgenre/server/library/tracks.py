"""Classifies uploads and adds them to the library, each file once."""

import contextlib
import hashlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import IO, Any
from weakref import WeakValueDictionary

import msgspec

from streamgenre.audio.upload import Upload
from streamgenre.outputs.payloads import utc_text
from streamgenre.server.library.records import Record, TrackSegment
from streamgenre.server.library.storage import Storage
from streamgenre.util.tables import printable

_MAX_TEXT = 300


@dataclass(frozen=True)
class TrackClassifier:
    """Classifies an upload. `run` returns the object that `classify --timeline` prints."""

    model: str
    run: Callable[[IO[bytes], Upload], dict[str, Any]]


class Library:
    """Adds and deletes tracks. Work on one track waits for any other work on it."""

    def __init__(self, storage: Storage, classifier: TrackClassifier, max_seconds: int) -> None:
        self.storage, self._classifier, self._max_seconds = storage, classifier, max_seconds
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._making_lock = threading.Lock()

    def add(self, file: IO[bytes], name: str) -> tuple[Record, list[TrackSegment], bool]:
        """Store a file, and return its record, its timeline and whether it is new.

        A known file is classified again only by a new model.
        """
        file.seek(0)
        track_id = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        with self._lock(track_id), Upload(file, self._max_seconds) as upload:
            known = self.storage.get(track_id)
            try:
                with self._storing(track_id, file, upload.media_type):
                    if known and known[0].model == self._classifier.model:
                        record, timeline = known
                    else:
                        record, timeline = self._analysed(file, upload, track_id, name)
                if known:
                    record = replace(record, file=known[0].file, added=known[0].added)
                self.storage.put(record, timeline)
            except BaseException:
                if not self.storage.get(track_id):  # another server may have added it meanwhile
                    self.storage.delete(track_id)
                raise
        return record, timeline, known is None

    def delete(self, track_id: str) -> bool:
        with self._lock(track_id):
            return self.storage.delete(track_id)

    def _lock(self, track_id: str) -> threading.Lock:
        with self._making_lock:
            return self._locks.setdefault(track_id, threading.Lock())

    @contextlib.contextmanager
    def _storing(self, track_id: str, file: IO[bytes], media_type: str) -> Iterator[None]:
        """Store the audio while the body runs, because that waits on a disk or network."""
        descriptor = file.fileno()
        file.flush()
        # Opened anew, it has a position of its own.
        with open(f"/proc/self/fd/{descriptor}", "rb") as audio, ThreadPoolExecutor(1) as thread:
            stored = thread.submit(self.storage.put_audio, track_id, audio, media_type)
            yield
            stored.result()

    def _analysed(
        self, file: IO[bytes], upload: Upload, track_id: str, name: str
    ) -> tuple[Record, list[TrackSegment]]:
        fields = self._classifier.run(file, upload) | {
            **tag_fields(upload),
            "id": track_id,
            "file": file_name(name),
            "added": utc_text(time.time()),
            "model": self._classifier.model,
            "media_type": upload.media_type,
        }
        return msgspec.convert(fields, Record), msgspec.convert(
            fields["segments"], list[TrackSegment]
        )


def tag_fields(upload: Upload) -> dict[str, str]:
    return {"artist": _tidy(upload.artist), "title": _tidy(upload.title)}


def file_name(name: str) -> str:
    """The name to show and search, never used as a path. Some browsers send a whole path."""
    return _tidy(re.split(r"[/\\]", name)[-1]) or "upload"


def _tidy(text: str) -> str:
    return printable(" ".join(text.split()))[:_MAX_TEXT]
