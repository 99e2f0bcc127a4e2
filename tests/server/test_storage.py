"""One suite for both kinds of storage, and then the faults that only one of them can have."""

import contextlib
import dataclasses
import hashlib
import io
import json
import sqlite3
import subprocess
import sys

import httpx
import msgspec
import pytest

from streamgenre.config.load import load_settings
from streamgenre.errors import StorageError
from streamgenre.server.classifiers import in_process
from streamgenre.server.library import search_index
from streamgenre.server.library.local import LocalStorage
from streamgenre.server.library.records import Record, SearchQuery, TrackSegment, search_terms
from streamgenre.server.library.storage import open_storage
from streamgenre.server.library.tracks import Library
from tests.support.aws import on_aws
from tests.support.commands import assert_one_line_error, streamgenre
from tests.support.needs import ROOT, program

STATES = ("speech", "noise", "silence")
TIMELINE = [TrackSegment(0, 20, "music", "jazz"), TrackSegment(20, 30, "speech", "none")]


def record(number, title="", artist="", genre="jazz", confidence=0.7):
    return Record(
        file=f"{number}.mp3",
        state="music",
        genre=genre,
        confidence=confidence,
        probabilities={genre: confidence, "other": 1e-6},
        duration_seconds=30.1,
        short=False,
        id=hashlib.sha256(str(number).encode()).hexdigest(),
        title=title,
        artist=artist,
        added=f"2027-01-02T12:00:{number // 3 % 60:02}.000Z",  # some share a time
        model="default 0",
        media_type="audio/mpeg",
    )


def put(storage, *records):
    for one in records:
        storage.put_audio(one.id, io.BytesIO(b"audio"), one.media_type)
        storage.put(one, TIMELINE)


def found(storage, text="", **query):
    return sorted(
        int(x.file[:-4]) for x in storage.search(SearchQuery(search_terms(text), **query))
    )


def opened(tmp_path):
    return open_storage(load_settings(None, {"state_dir": str(tmp_path)}))


@pytest.fixture(params=["local", pytest.param("aws", marks=on_aws)])
def storage(request, tmp_path):
    if request.param == "aws":
        request.getfixturevalue("aws")
    return opened(tmp_path)


def search_api(aws):
    return httpx.Client(
        base_url=f"{aws['STREAMGENRE_AWS_SEARCH_URL']}/{aws['STREAMGENRE_AWS_TABLE']}",
        trust_env=False,
    )


def audio_bytes(storage, one):
    place = storage.audio(one)
    if isinstance(place, str):
        response = httpx.get(place, trust_env=False)
        return response.content if response.is_success else None
    return place.read_bytes() if place.exists() else None


def test_a_track_comes_back_whole_and_goes_whole(storage, tmp_path):
    long_timeline = [TrackSegment(n, n + 1, "music", "x" * 40) for n in range(7200)]  # past 400 KB
    one = record(1, "Título 東京", confidence=0.1 + 0.2)
    put(storage, one)
    storage.put(one, long_timeline)
    assert opened(tmp_path).get(one.id) == (one, long_timeline)
    assert storage.search(SearchQuery()) == [one]
    assert audio_bytes(storage, one) == b"audio"
    assert [storage.delete(one.id), storage.delete(one.id)] == [True, False]
    assert (storage.get(one.id), storage.search(SearchQuery()), audio_bytes(storage, one)) == (
        None,
        [],
        None,
    )


def test_putting_again_replaces(storage):
    put(storage, record(1, "Old"), record(1, "New"))
    assert (found(storage), found(storage, "old"), found(storage, "new")) == ([1], [], [1])


def test_search_by_text_genre_and_confidence(storage):
    put(
        storage,
        record(1, "Don't Stop", "Beyoncé", "pop", 0.9),
        record(2, "Straße der Nacht", "AC/DC", "Späte Stunde", 0.5),
        record(3, "東京事変 live", 'The "OR" NEAR(s)', "pop", 0.3),
    )
    for text, numbers in {
        "BEYONCE": [1], "dont sto": [1], "don\u2019t": [1], "strasse ac dc": [2], "事変": [3],
        "stop nacht": [], "top": [], '"or" near(': [3], "title:x OR *": [], "2.mp3": [2],
    }.items():  # fmt: skip
        assert found(storage, text) == numbers, text
    assert found(storage, genre="späte STUNDE") == [2]
    assert found(storage, min_confidence=0.5) == [1, 2]
    assert found(storage, genre="pop", max_confidence=0.3) == [3]
    assert found(storage, "live", genre="pop", min_confidence=0.31) == []


def test_other_spellings_are_found(storage):
    put(
        storage,
        record(1, "L'amour", "AC/DC"),
        record(2, "Łódź nocą", "R.E.M."),
        record(3, "Группа крови", "Jay Z"),
        record(4, "Cœur", "Røyksopp"),
    )
    for number, texts in {
        1: ("amour", "lamour", "l\u2019amour", "acdc", "ac/dc", "ac dc"),
        2: ("lodz", "ŁÓDŹ", "rem", "r.e.m"),
        3: ("груп", "gruppa", "jay-z"),
        4: ("coeur", "royk"),
    }.items():
        assert [found(storage, text) for text in texts] == [[number]] * len(texts), texts
    assert found(storage, "mour") == []


def test_what_is_not_music_is_found_by_its_state_and_has_no_confidence(storage):
    others = (dataclasses.replace(record(n, genre="none"), state=x) for n, x in enumerate(STATES))
    put(storage, *others, record(9))
    assert [found(storage, genre=x) for x in (*STATES, "music")] == [[0], [1], [2], [9]]
    assert found(storage, genre="none") == [0, 1, 2]
    assert found(storage, min_confidence=0.1) == found(storage, max_confidence=0.9) == [9]


def test_pages_miss_nothing_while_tracks_come_and_go(storage):
    records = [record(n) for n in range(23)]
    put(storage, *records)
    seen = storage.search(SearchQuery(limit=5))
    storage.delete(seen[-1].id)
    put(storage, record(99))
    while page := storage.search(SearchQuery(limit=5, after=seen[-1].position)):
        seen += page
    assert seen == sorted(records, key=lambda x: (x.added, x.id), reverse=True)


def test_the_index_is_rebuilt_from_the_records(storage, tmp_path, request):
    put(storage, record(1, "One"), record(2, "Two"))
    assert found(storage, "two") == [2]
    if isinstance(storage, LocalStorage):
        with contextlib.closing(sqlite3.connect(tmp_path / "library/library.sqlite")) as db, db:
            db.execute("UPDATE search SET words = 'one'")
        variables = {}
    else:
        search = search_api(variables := request.getfixturevalue("aws"))
        search.delete(f"_doc/{record(2).id}?refresh").raise_for_status()
        search.put(
            "_doc/ghost?refresh", json=search_index._document(record(3, "One"))
        ).raise_for_status()
    assert found(storage, "two") == []
    assert "2 tracks" in streamgenre("reindex", "--state-dir", tmp_path, env=variables).stdout
    assert (found(storage, "one"), found(storage, "two")) == ([1], [2])


def test_a_library_of_a_newer_format_is_left_alone(tmp_path):
    assert_one_line_error(streamgenre("reindex", "--state-dir", tmp_path), "no library")
    opened(tmp_path).close()
    with contextlib.closing(sqlite3.connect(tmp_path / "library/library.sqlite")) as db:
        db.execute("PRAGMA user_version = 3")
    assert_one_line_error(streamgenre("reindex", "--state-dir", tmp_path), "format 3 needs a newer")


def write_format_1(folder, *records):
    """A library as the first release left it, with its spellings and without a reserve."""
    with contextlib.closing(opened(folder)) as storage:
        put(storage, *records)
    with contextlib.closing(sqlite3.connect(folder / "library/library.sqlite")) as db:
        db.executescript("UPDATE search SET words = 'łodz'; PRAGMA user_version = 1")
    (folder / "library/reserve").unlink()


def test_the_index_of_format_1_is_upgraded(tmp_path):
    write_format_1(tmp_path, one := record(1, "Łódź"))
    with contextlib.closing(opened(tmp_path)) as storage:
        assert (found(storage, "lodz"), storage.get(one.id)) == ([1], (one, TIMELINE))


def fill(disk):
    with contextlib.suppress(OSError), (disk / "filler").open("ab", 0) as file:
        while file.write(bytes(4096)):
            pass


def delete_on_a_full_disk(disk, version):
    """Runs in a process that has a small disk of its own."""
    records = [record(n, f"title {n}") for n in range(40)]
    if version == 1:
        write_format_1(disk, *records)
        (disk / "library/audio" / records[0].id).write_bytes(bytes(500_000))
    else:
        with contextlib.closing(opened(disk)) as storage:
            put(storage, *records)
    fill(disk)
    storage = opened(disk)
    with pytest.raises(StorageError):
        put(storage, record(99))
    for one in records:
        fill(disk)
        assert storage.delete(one.id)
    assert found(storage) == []


@pytest.mark.parametrize("version", [1, 2])
def test_on_a_full_disk_the_library_opens_and_tracks_are_deleted(version, tmp_path):
    script = 'mount -t tmpfs -o size=8m small "$0" && exec "$@"'
    with_disk = [program("unshare"), "-rm", "sh", "-c", script, tmp_path]
    if subprocess.run([*with_disk, "true"], capture_output=True).returncode:
        pytest.skip("this user may not mount a file system in a namespace of its own")
    code = (
        "from pathlib import Path; from tests.server.test_storage import delete_on_a_full_disk;"
        f"delete_on_a_full_disk(Path({str(tmp_path)!r}), {version})"
    )
    subprocess.run([*with_disk, sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.parametrize("failing", ["classifier", "record"])
def test_no_failure_leaves_an_uploads_audio(failing, model, music_mp3, tmp_path, monkeypatch):
    def fail(*_):
        raise KeyError

    storage, classifier = opened(tmp_path), in_process(model)
    if failing == "record":
        monkeypatch.setattr(storage, "put", fail)
    else:
        classifier = dataclasses.replace(classifier, run=fail)
    with music_mp3.open("rb") as file, pytest.raises(KeyError):
        Library(storage, classifier, 60).add(file, "song")
    assert not list((tmp_path / "library/audio").iterdir())


def test_a_failed_copy_leaves_no_file(tmp_path):
    class Failing(io.BytesIO):
        def read(self, *_):
            raise OSError(28, "No space left on device")

    storage = opened(tmp_path)
    with pytest.raises(StorageError, match="No space"):
        storage.put_audio(record(1).id, Failing(), "audio/mpeg")
    assert not list((tmp_path / "library/audio").iterdir())


@on_aws
def test_a_lost_index_returns_from_several_pages_of_the_table(aws, aws_services, tmp_path):
    storage, table = opened(tmp_path), aws_services.client("dynamodb")
    put(storage, record(0))
    assert found(storage) == [0]
    for number in range(1, 13):
        large = dataclasses.replace(record(number), model="x" * 200_000)
        item = {
            "id": {"S": large.id},
            "format": {"N": "1"},
            "record": {"S": msgspec.json.encode(large).decode()},
        }
        table.put_item(TableName=aws["STREAMGENRE_AWS_TABLE"], Item=item)
    assert "LastEvaluatedKey" in table.scan(TableName=aws["STREAMGENRE_AWS_TABLE"])
    search_api(aws).delete("").raise_for_status()
    put(storage, record(13))  # which must not pass for a whole index
    assert found(storage) == list(range(14))


@on_aws
def test_a_record_outlives_a_refusal_by_the_index(aws, tmp_path):
    storage, search = opened(tmp_path), search_api(aws)
    put(storage, record(1))
    assert found(storage) == [1]
    search.put("_settings", json={"index.blocks.write": True}).raise_for_status()
    for action in (lambda: put(storage, record(2)), lambda: storage.delete(record(1).id)):
        with pytest.raises(StorageError, match="OpenSearch"):
            action()
    with pytest.raises(StorageError, match="refused 2 of 2 records"):
        storage.reindex()
    search.put("_settings", json={"index.blocks.write": False}).raise_for_status()
    assert storage.reindex() == 2
    assert found(storage) == [1, 2]


@on_aws
def test_a_bulk_request_that_fails_in_part_is_retried_or_reported(aws, tmp_path, monkeypatch):
    storage = opened(tmp_path)
    put(storage, *map(record, range(4)))
    search_api(aws).delete("").raise_for_status()
    client, sizes = storage._index._client, []
    real = client.bulk

    def busy_at_first(body, **options):
        lines = body.splitlines()
        sizes.append(len(lines) // 2)
        if len(sizes) > 1:
            return real(body=body, **options)
        reply = real(body="\n".join(lines[:4]) + "\n", **options)
        busy = [{"index": json.loads(x)["index"] | {"status": 429}} for x in lines[4::2]]
        return reply | {"errors": True, "items": reply["items"] + busy}

    monkeypatch.setattr(client, "bulk", busy_at_first)
    assert (found(storage), sizes) == ([0, 1, 2, 3], [4, 2])
    document = search_index._document
    monkeypatch.setattr(
        search_index,
        "_document",
        lambda x: document(x) | ({"confidence": "?"} if x.file == "2.mp3" else {}),
    )
    with pytest.raises(StorageError, match=f"refused 1 of 4 records, such as {record(2).id}"):
        storage.reindex()


@on_aws
@pytest.mark.parametrize(("setting", "service"), [("BUCKET", "S3"), ("TABLE", "DynamoDB")])
def test_a_failing_service_is_named_and_leaves_no_record(
    setting, service, aws, tmp_path, monkeypatch
):
    working = opened(tmp_path)
    monkeypatch.setenv(f"STREAMGENRE_AWS_{setting}", "absent")
    with pytest.raises(StorageError, match=service):
        put(opened(tmp_path), record(1))
    assert (working.get(record(1).id), found(working)) == (None, [])
