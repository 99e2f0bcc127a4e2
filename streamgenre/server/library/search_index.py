"""The records in OpenSearch. Each has its own id there, so any write is safe to repeat."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import boto3
import msgspec
from opensearchpy import OpenSearch, Urllib3AWSV4SignerAuth, helpers
from opensearchpy.exceptions import NotFoundError, OpenSearchException

from streamgenre.analysis.estimate import MUSIC
from streamgenre.config.values import redacted, url_host
from streamgenre.errors import StorageError
from streamgenre.server.library.aws_clients import aws_errors
from streamgenre.server.library.records import Record, SearchQuery

_DOCUMENT_VERSION = 2
_KEYWORD = {"type": "keyword"}
_MAPPINGS = {
    "dynamic": False,
    "properties": {
        "words": _KEYWORD,
        "genre": _KEYWORD,
        "position": _KEYWORD,
        "confidence": {"type": "double"},
    },
}
_RETRIES, _FIRST_PAUSE_SECONDS = 5, 0.5


class SearchIndex:
    """The search index. Searches go through an alias that exists only once it is complete.

    The alias carries the version of the documents, so an index of an older one is rebuilt.
    """

    def __init__(self, url: str, name: str) -> None:
        logging.getLogger("opensearch").setLevel(logging.ERROR)  # it logs each request's URL
        self._name, self._alias = name, f"{name}-complete-{_DOCUMENT_VERSION}"
        signing = {}
        if url_host(url, "aws.search_url").endswith((".amazonaws.com", ".on.aws")):
            with _storage_errors():
                session = boto3.Session()
                signing["http_auth"] = Urllib3AWSV4SignerAuth(
                    session.get_credentials(), session.region_name
                )
        self._client = OpenSearch(url, pool_maxsize=40, timeout=20, **signing)

    def add(self, record: Record) -> None:
        with _storage_errors():
            self._create()
            self._client.index(index=self._name, id=record.id, body=_document(record), refresh=True)

    def remove(self, track_id: str) -> None:
        with _storage_errors(), contextlib.suppress(NotFoundError):
            self._client.delete(index=self._name, id=track_id, refresh=True)

    def search(self, query: SearchQuery) -> list[Record] | None:
        """The matching records, or None if the index has yet to be built."""
        filters: list[dict[str, Any]] = [
            {"range": {"confidence": {"gte": query.min_confidence, "lte": query.max_confidence}}},
            *map(_matching, query.terms),
        ]
        if query.filters_confidence:
            filters.append({"term": {"genre": MUSIC}})
        if query.genre:
            filters.append({"term": {"genre": query.genre.casefold()}})
        if query.after:
            filters.append({"range": {"position": {"lt": query.after}}})
        body = {
            "query": {"bool": {"filter": filters}},
            "sort": {"position": "desc"},
            "size": query.limit,
        }
        with _storage_errors():
            try:
                reply = self._client.search(
                    index=self._alias, body=body, allow_partial_search_results=False
                )
            except NotFoundError:
                return None
        return [msgspec.convert(hit["_source"]["record"], Record) for hit in reply["hits"]["hits"]]

    def rebuild(self, records: Iterable[Record]) -> int:
        count = 0

        def actions(stale: set[str]) -> Iterator[dict[str, Any]]:
            nonlocal count
            for record in records:
                count += 1
                stale.discard(record.id)
                yield {"_id": record.id, "_source": _document(record)}
            yield from ({"_op_type": "delete", "_id": track_id} for track_id in stale)

        with _storage_errors():
            self._create()
            known = {
                x["_id"] for x in helpers.scan(self._client, {"_source": False}, index=self._name)
            }
            # The helper retries what the server was too busy for only if it may not raise.
            _, refused = helpers.bulk(
                self._client,
                actions(known),
                index=self._name,
                raise_on_error=False,
                max_retries=_RETRIES,
                initial_backoff=_FIRST_PAUSE_SECONDS,
            )
            self._client.indices.refresh(index=self._name)
            if failed := [x for item in refused for x in item.values() if x["status"] != 404]:
                raise StorageError(
                    f"OpenSearch refused {len(failed)} of {count} records, "
                    f"such as {failed[0]['_id']}: {failed[0].get('error')}"
                )
            self._client.indices.put_alias(index=self._name, name=self._alias)
        return count

    def _create(self) -> None:
        """Create a missing index, which a write would otherwise do with guessed types."""
        if not self._client.indices.exists(index=self._name):
            self._client.indices.create(index=self._name, body={"mappings": _MAPPINGS}, ignore=400)


def _matching(term: list[str]) -> dict[str, Any]:
    each = {"bool": {"filter": [{"prefix": {"words": word}} for word in term]}}
    return {"bool": {"should": [{"prefix": {"words": "".join(term)}}, each]}}


def _document(record: Record) -> dict[str, Any]:
    return {
        "words": record.words,
        "genre": [record.genre.casefold(), record.state],
        "position": record.position,
        "confidence": record.confidence,
        "record": msgspec.to_builtins(record),
    }


@contextlib.contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        with aws_errors("OpenSearch"):
            yield
    except OpenSearchException as error:
        raise StorageError(f"OpenSearch: {redacted(str(error))}") from None
