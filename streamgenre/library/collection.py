"""Adding tracks to a storage, each file once."""

import hashlib
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import IO, Any

import msgspec

from streamgenre.audio.upload import Upload
from streamgenre.library.records import Record, Span
from streamgenre.library.storage import Storage
from streamgenre.outputs.payloads import utc_text
from streamgenre.tables import printable

_MAX_TEXT = 300
_LOCKS = 64


@dataclass(frozen=True)
class Classifier:
    """`run` gives `classify --timeline`'s object for a file, which is open as that upload."""

    model: str
    run: Callable[[IO[bytes], Upload], dict[str, Any]]


class Collection:
    def __init__(self, storage: Storage, classifier: Classifier, max_seconds: int) -> None:
        self.storage, self._classifier, self._max_seconds = storage, classifier, max_seconds
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    def add(self, file: IO[bytes], name: str) -> tuple[Record, list[Span], bool]:
        """The flag is true for a new file. A known one is classified again only by a new model."""
        file.seek(0)
        track_id = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        found = self.storage.get(track_id)
        if found is None or found[0].model != self._classifier.model:
            found = self._analysed(file, track_id, name)
        record, timeline = found
        with self._lock(track_id):
            if known := self.storage.get(track_id):
                record = replace(record, file=known[0].file, added=known[0].added)
            self.storage.put(record, timeline, file)
        return record, timeline, known is None

    def delete(self, track_id: str) -> bool:
        with self._lock(track_id):
            return self.storage.delete(track_id)

    def _lock(self, track_id: str) -> threading.Lock:
        return self._locks[hash(track_id) % _LOCKS]

    def _analysed(self, file: IO[bytes], track_id: str, name: str) -> tuple[Record, list[Span]]:
        with Upload(file, self._max_seconds) as upload:
            fields = self._classifier.run(file, upload)
        fields |= {
            "id": track_id,
            "file": file_name(name),
            "title": _tidy(upload.title),
            "artist": _tidy(upload.artist),
            "added": utc_text(time.time()),
            "model": self._classifier.model,
            "media_type": upload.media_type,
        }
        return msgspec.convert(fields, Record), msgspec.convert(fields["segments"], list[Span])


def file_name(name: str) -> str:
    """Only ever shown and searched. Some browsers send the whole path."""
    return _tidy(re.split(r"[/\\]", name)[-1]) or "upload"


def _tidy(text: str) -> str:
    return printable(" ".join(text.split()))[:_MAX_TEXT]
