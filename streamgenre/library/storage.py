"""The interface that both kinds of storage have. Their faults are all `StorageError`."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Protocol

from streamgenre.config.settings import Settings
from streamgenre.config.values import state_folder
from streamgenre.errors import require_extra
from streamgenre.library.local import LocalStorage
from streamgenre.library.records import Query, Record, Span


class Storage(Protocol):
    def put_audio(self, track_id: str, audio: IO[bytes], media_type: str) -> None:
        """Before `put`, so that no record lacks its audio."""

    def put(self, record: Record, timeline: Sequence[Span]) -> None:
        """Add or replace. All is safe once it returns, and a repeat mends one that failed."""

    def get(self, track_id: str) -> tuple[Record, list[Span]] | None: ...

    def audio(self, record: Record) -> Path | str:
        """A file, or a URL that is good for an hour."""

    def delete(self, track_id: str) -> bool:
        """False if there was no such record. The audio goes either way."""

    def search(self, query: Query) -> list[Record]: ...

    def reindex(self) -> int:
        """Make the search index agree with the records, and count them."""


def open_storage(settings: Settings) -> Storage:
    if settings.aws.bucket or settings.aws.table or settings.aws.search_url:
        require_extra("aws", "boto3", "opensearchpy")
        from streamgenre.library.aws import AwsStorage

        return AwsStorage(settings.aws)
    return LocalStorage(state_folder(settings.state_dir) / "library")
