"""The interface of local and AWS storage. Both raise `StorageError` for every failure."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Protocol

from streamgenre.config.settings import Settings
from streamgenre.config.values import state_folder
from streamgenre.errors import require_extra
from streamgenre.server.library.local import LocalStorage
from streamgenre.server.library.records import Record, SearchQuery, TrackSegment


class Storage(Protocol):
    def put_audio(self, track_id: str, audio: IO[bytes], media_type: str) -> None:
        """Store the audio. Call this before `put`, so that no record lacks its audio."""

    def put(self, record: Record, timeline: Sequence[TrackSegment]) -> None:
        """Add or replace a record durably. A call that failed is safe to repeat."""

    def get(self, track_id: str) -> tuple[Record, list[TrackSegment]] | None: ...

    def audio(self, record: Record) -> Path | str:
        """A file, or a URL that is good for an hour."""

    def open_audio(self, record: Record) -> AbstractContextManager[IO[bytes]]: ...

    def delete(self, track_id: str) -> bool:
        """Remove a record and its audio. Returns False if there was no such record."""

    def search(self, query: SearchQuery) -> list[Record]: ...

    def reindex(self) -> int:
        """Make the search index agree with the records, and count them."""


def open_storage(settings: Settings) -> Storage:
    if settings.aws.bucket or settings.aws.table or settings.aws.search_url:
        require_extra("aws", "boto3", "opensearchpy")
        from streamgenre.server.library.aws import AwsStorage

        return AwsStorage(settings.aws)
    return LocalStorage(state_folder(settings.state_dir) / "library")
