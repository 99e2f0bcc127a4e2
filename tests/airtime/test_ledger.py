import contextlib
import os
import shutil
import sqlite3
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgenre import Segment
from streamgenre.airtime.history import histories, select
from streamgenre.airtime.ledger import DAY, Alarm, Ledger, check_ledger
from streamgenre.airtime.spans import merged, within, without
from streamgenre.airtime.writer import LedgerWriter
from streamgenre.errors import LedgerError
from tests.support.airtime import fill
from tests.support.needs import ROOT

START = 20_000 * DAY
NOBODY = 65534

small_spans = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30))).map(merged)


def seconds_of(spans):
    return [second for span in spans for second in range(*span[:2])]


@given(small_spans, small_spans)
def test_span_operations_agree_with_sets(a, b):
    own, other = set(seconds_of(a)), set(seconds_of(b))
    assert seconds_of(within(a, b)) == sorted(own & other)
    assert seconds_of(without(a, b)) == sorted(own - other)
    assert seconds_of(merged(a + b)) == sorted(own | other)


@given(
    st.lists(
        st.tuples(st.integers(-3000, 3000), st.integers(1, 2000), st.sampled_from("ab")),
        min_size=1,
        max_size=10,
    ),
    st.sets(st.integers(-3500, 5500), min_size=2, max_size=8),
    st.integers(1, 10),
)
def test_the_first_row_for_a_second_stays_and_any_span_adds_up(writes, cuts, batch):
    segments = [Segment(START + a, START + a + length, "music", x) for a, length, x in writes]
    truth = {second: x.genre for x in reversed(segments) for second in range(x.start, x.end)}
    with tempfile.TemporaryDirectory() as folder, Ledger(Path(folder), write=True) as ledger:
        for first in range(0, len(segments), batch):
            ledger.add({"x": segments[first : first + batch]})
        ledger.retire(["x"], START + DAY)
        (history,) = select(histories(ledger), ["x"])
        truth = {x: truth.get(x, "none") for x in range(min(truth), max(truth) + 1)}
        rows = list(history.segments([(0, 2 * START)]))
        assert [(n, x.genre) for x in rows for n in range(x.start, x.end)] == list(truth.items())
        spans = list(pairwise(sorted(START + cut for cut in cuts)))
        seconds = history.seconds(spans)
        for index, span in enumerate(spans):
            found = {genre: own[index] for (_, genre), own in seconds.items() if own[index]}
            assert found == Counter(truth[x] for x in range(*span) if x in truth)


def test_a_song_that_spans_several_writes_is_one_segment(tmp_path):
    with Ledger(tmp_path, write=True) as ledger:
        for start, title in ((0, "a"), (5, "a"), (10, "b")):
            ledger.add({"x": [Segment(START + start, START + start + 5, "music", "pop", title)]})
        stored = [(x.end - x.start, x.title) for x in ledger.segments("x", START, START + DAY)]
    assert stored == [(10, "a"), (5, "b")]


@pytest.mark.parametrize(("days", "kept"), [(0, 3), (30, 2)])
def test_retention_drops_only_what_is_older(days, kept, tmp_path):
    noons = [(int(time.time()) // DAY - age) * DAY + DAY // 2 for age in (32, 30, 1)]
    alarms = [Alarm("dead_air", x, x + 9, "", "cleared") for x in noons]
    fill(tmp_path, [Segment(x, x + 9, "silence", "none") for x in noons], "x", alarms=alarms)
    writer = LedgerWriter(tmp_path, "test")
    writer.retention_days = days
    writer.stop()
    with Ledger(tmp_path) as ledger:
        queries = ledger.segments, ledger.totals, ledger.alarms
        assert [len(list(query("x", 0, 2**32))) for query in queries] == [kept] * 3


def test_a_newer_format_is_neither_read_nor_touched(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "ledger.sqlite").read_bytes()
    for write in (True, False):
        with pytest.raises(LedgerError, match="format 99 needs a newer"):
            Ledger(tmp_path, write=write)
    assert (tmp_path / "ledger.sqlite").read_bytes() == before


def test_the_migration_keeps_every_row_even_those_that_overlap(tmp_path, report):
    path = shutil.copy(ROOT / "tests/formats/1/ledger.sqlite", tmp_path)

    def query(text):
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            return database.execute(text).fetchall()

    query("INSERT INTO segments SELECT source, start + 5, end + 5, state, 'x', '' FROM segments")
    rows = query("SELECT * FROM segments"), query("SELECT * FROM totals")
    listed = report("--segments", "--to", "2027-01-02")
    assert query("PRAGMA user_version") == [(1,)]
    Ledger(tmp_path, write=True).close()
    assert query("PRAGMA user_version") == [(2,)]
    assert (query("SELECT * FROM segments"), query("SELECT * FROM totals")) == rows
    assert report("--segments", "--to", "2027-01-02") == listed
    assert listed.count(" x") == len(rows[0]) / 2


@pytest.mark.parametrize("origin", ["format 1", "stopped", "running"])
def test_a_copy_in_a_read_only_folder_is_read(origin, tmp_path, cleanup):
    if origin == "format 1":
        shutil.copy(ROOT / "tests/formats/1/ledger.sqlite", tmp_path)
    else:
        writer = cleanup.enter_context(Ledger(tmp_path, write=True))
        writer.add({"x": [Segment(START, START + 240, "speech", "none")]})
        if origin == "stopped":
            writer.close()
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    for file in {*tmp_path.iterdir()} - {tmp_path / "ledger.sqlite-shm"}:
        os.chmod(shutil.copy(file, copy), 0o444)
    copy.chmod(0o555)
    with contextlib.ExitStack() as stack:
        if os.geteuid() == 0:  # root may write anywhere
            os.seteuid(NOBODY)
            stack.callback(os.seteuid, 0)
        ledger = stack.enter_context(Ledger(copy))
        (key,) = ledger.keys()
        assert len(seconds_of(ledger.segments(key, 0, 2**32))) == 240
        assert ledger.alarms(key, 0, 2**32) == []


def test_damage_is_found_wherever_it_is(tmp_path):
    assert check_ledger(tmp_path) == "no ledger yet"
    fill(tmp_path, [Segment(START + n, START + n + 1, "music", "pop", str(n)) for n in range(900)])
    assert check_ledger(tmp_path) == "format 2, 1 source"
    whole = (tmp_path / "ledger.sqlite").read_bytes()
    zeroed = [whole[:x] + bytes(4096) + whole[x + 4096 :] for x in range(0, len(whole), 4096)]
    for damaged in [*zeroed, whole[:-4096]]:
        (tmp_path / "ledger.sqlite").write_bytes(damaged)
        with pytest.raises(LedgerError, match="cannot read the ledger"):
            check_ledger(tmp_path)
