import contextlib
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
from streamgenre.airtime.clock import AirtimeClock
from streamgenre.airtime.ledger import DAY, Ledger
from streamgenre.airtime.recorder import Recorder
from streamgenre.airtime.shares import shares_of
from streamgenre.errors import LedgerError

START = 20_000 * DAY


@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.integers(1, 60_000), st.sampled_from("ab")),
        min_size=1,
        max_size=12,
    )
)
def test_totals_and_segments_both_add_up_to_what_was_played(plays):
    played, position = Counter(), START
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Ledger(Path(folder), write=True)) as ledger,
    ):
        for pause, length, genre in plays:
            ledger.add(
                {
                    "x": [
                        Segment(
                            position + pause, position := position + pause + length, "music", genre
                        )
                    ]
                }
            )
            played[genre] += length
        edges = list(range(START, position + 2700, 2700))
        shares = shares_of(ledger, "x", edges, position)
        assert {genre: seconds.sum() for genre, seconds in shares.genres.items()} == played
        assert shares.states["gap"].sum() == sum(pause for pause, *_ in plays[1:])
        for span, seconds in zip(pairwise(edges), shares.states["music"], strict=True):
            assert sum(x.end - x.start for x in ledger.segments("x", *span)) == seconds


def test_a_song_that_spans_several_writes_is_one_segment(tmp_path):
    ledger = Ledger(tmp_path, write=True)
    for start, title in ((0, "a"), (5, "a"), (10, "b")):
        ledger.add({"x": [Segment(START + start, START + start + 5, "music", "pop", title)]})
    stored = [(x.end - x.start, x.title) for x in ledger.segments("x", START, START + DAY)]
    assert stored == [(10, "a"), (5, "b")]


@pytest.mark.parametrize(("days", "kept"), [(0, 3), (30, 2)])
def test_retention_drops_only_what_is_older(days, kept, tmp_path):
    noons = [(int(time.time()) // DAY - age) * DAY + DAY // 2 for age in (32, 30, 1)]
    Ledger(tmp_path, write=True).add({"x": [Segment(x, x + 9, "speech", "none") for x in noons]})
    Recorder(tmp_path, days).stop()
    ledger = Ledger(tmp_path)
    assert len(list(ledger.segments("x", 0, 2**32))) == len(ledger.totals("x", 0, 2**32)) == kept


def test_a_newer_format_is_neither_read_nor_touched(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "ledger.sqlite").read_bytes()
    with pytest.raises(LedgerError, match="format 99 needs a newer"):
        Ledger(tmp_path, write=True)
    assert (tmp_path / "ledger.sqlite").read_bytes() == before


@pytest.mark.parametrize("error", [200e-6, -200e-6])
def test_a_day_on_a_drifting_card_stays_with_the_hosts_clock(error):
    clock = AirtimeClock(max_behind=2, max_ahead=2)
    times = [START + second * (1 + error) for second in range(DAY)]
    spans = [clock.advance(1, now) for now in times]
    assert max(abs(end - now) for (_, end), now in zip(spans, times, strict=True)) <= 2
    assert 5 < sum(before[1] != after[0] for before, after in pairwise(spans)) < 12


def test_a_burst_is_laid_end_to_end_and_an_outage_follows_it():
    clock = AirtimeClock(max_behind=10, max_ahead=35)
    assert [clock.advance(1, 100) for _ in range(3)] == [(99, 100), (100, 101), (101, 102)]
    assert [clock.idle_until(now) for now in (101, 112, 9999)] == [None, (102, 112), None]
