"""Records in DynamoDB, audio and timelines in S3, and a search index that follows the records."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import msgspec

from streamgenre.config.settings import AwsSettings
from streamgenre.errors import ConfigError, StorageError
from streamgenre.server.library.aws_clients import aws_errors, client
from streamgenre.server.library.bucket import Bucket
from streamgenre.server.library.records import Record, SearchQuery, TrackSegment
from streamgenre.server.library.search_index import SearchIndex

FORMAT_VERSION = 1


class AwsStorage:
    """The library on AWS. A record is written after its files and removed before them."""

    def __init__(self, settings: AwsSettings) -> None:
        if not (settings.bucket and settings.table and settings.search_url):
            raise ConfigError(
                "storage on AWS needs all of aws.bucket, aws.table and aws.search_url"
            )
        self._bucket, self._table = Bucket(settings.bucket), settings.table
        self._dynamodb = client("dynamodb")
        self._index = SearchIndex(settings.search_url, settings.table.lower())

    def put_audio(self, track_id: str, audio: IO[bytes], media_type: str) -> None:
        self._bucket.write(f"audio/{track_id}", audio, media_type)

    def put(self, record: Record, timeline: Sequence[TrackSegment]) -> None:
        # A long timeline would pass DynamoDB's 400 KB.
        self._bucket.write_bytes(f"timelines/{record.id}.json", msgspec.json.encode(timeline))
        text = msgspec.json.encode(record).decode()  # as text, its numbers come back exact
        item = _key(record.id) | {"format": {"N": str(FORMAT_VERSION)}, "record": {"S": text}}
        with aws_errors("DynamoDB"):
            self._dynamodb.put_item(TableName=self._table, Item=item)
        self._index.add(record)

    def get(self, track_id: str) -> tuple[Record, list[TrackSegment]] | None:
        with aws_errors("DynamoDB"):
            reply = self._dynamodb.get_item(
                TableName=self._table, Key=_key(track_id), ConsistentRead=True
            )
        if "Item" not in reply:
            return None
        record = _record(reply["Item"])
        timeline = self._bucket.read_bytes(f"timelines/{track_id}.json")
        return record, msgspec.json.decode(timeline, type=list[TrackSegment])

    def audio(self, record: Record) -> str:
        return self._bucket.url(f"audio/{record.id}")

    @contextlib.contextmanager
    def open_audio(self, record: Record) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile() as file:
            self._bucket.download(f"audio/{record.id}", file)
            file.seek(0)
            yield file

    def delete(self, track_id: str) -> bool:
        self._index.remove(track_id)
        with aws_errors("DynamoDB"):
            reply = self._dynamodb.delete_item(
                TableName=self._table, Key=_key(track_id), ReturnValues="ALL_OLD"
            )
        self._bucket.delete(f"audio/{track_id}")
        self._bucket.delete(f"timelines/{track_id}.json")
        return bool(reply.get("Attributes"))

    def search(self, query: SearchQuery) -> list[Record]:
        if (found := self._index.search(query)) is None:  # a new domain, or a lost index
            self.reindex()
            found = self._index.search(query)
        return found or []

    def reindex(self) -> int:
        return self._index.rebuild(self._records())

    def _records(self) -> Iterator[Record]:
        with aws_errors("DynamoDB"):
            pages = self._dynamodb.get_paginator("scan")
            for page in pages.paginate(TableName=self._table, ConsistentRead=True):
                yield from map(_record, page["Items"])


def _key(track_id: str) -> dict[str, dict[str, str]]:
    return {"id": {"S": track_id}}


def _record(item: dict[str, Any]) -> Record:
    if (version := int(item["format"]["N"])) > FORMAT_VERSION:
        raise StorageError(f"library format {version} needs a newer streamgenre")
    return msgspec.json.decode(item["record"]["S"], type=Record)
