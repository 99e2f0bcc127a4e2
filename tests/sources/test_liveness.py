"""Replays and slow streams, on a simulated clock."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgenre.audio.decode import Block
from streamgenre.sources.liveness import RateCheck, ReplayFilter

RATE = 4000
PROGRAMME = np.random.default_rng(0).normal(0, 0.1, 100 * RATE).astype("f4")
SILENCE = np.zeros(100 * RATE, "f4")


def connect(replays, audio, start, seconds, *, burst):
    """How many seconds pass, of a connection whose first `burst` seconds come at once."""
    first = int(start * RATE)
    blocks = audio[first : first + seconds * RATE].reshape(seconds, 1, RATE)
    waits = (0.01 if n < burst else 1 for n in itertools.count())
    passed = sum(replays.accept(Block(x, RATE), next(waits)) for x in blocks)
    replays.end_connection()
    return passed


@pytest.mark.parametrize("pause", [False, True])
@pytest.mark.parametrize(("burst", "expected"), [(8, [8, 0, 0, 0]), (0, [8, 5, 0, 0])])
def test_a_frozen_server_is_silenced_until_it_sends_something_new(burst, expected, pause):
    replays, audio = ReplayFilter(), PROGRAMME.copy()
    audio[int(2.5 * RATE) : 5 * RATE] *= not pause
    assert [connect(replays, audio, 0, 8, burst=burst) for _ in range(4)] == expected
    assert connect(replays, audio, 0, 20, burst=burst) == 12
    assert connect(replays, audio, 40, 8, burst=burst) == 8


@given(st.integers(0, 8 * RATE))
def test_an_overlap_is_dropped_wherever_it_starts(overlap):
    replays = ReplayFilter()
    connect(replays, PROGRAMME, 0, 20, burst=8)
    dropped = 15 - connect(replays, PROGRAMME, 20 - overlap / RATE, 15, burst=9)
    assert abs(dropped - overlap / RATE) <= 1


def test_a_burst_that_stumbles_is_still_a_burst():
    replays = ReplayFilter()
    connect(replays, PROGRAMME, 0, 8, burst=8)
    seconds = (Block(x, RATE) for x in PROGRAMME.reshape(-1, 1, RATE))
    assert not any(map(replays.accept, seconds, [2, 0.9, 0, 0, 0.3, 0, 0, 5], strict=False))


def test_a_connection_that_holds_only_an_overlap_is_a_replay():
    replays = ReplayFilter()
    connect(replays, PROGRAMME, 0, 20, burst=8)
    for second in PROGRAMME[12 * RATE : 20 * RATE].reshape(-1, 1, RATE):
        assert not replays.accept(Block(second, RATE), 0)
    assert replays.end_connection()


def test_a_long_file_is_live_only_once():
    replays = ReplayFilter()
    assert [connect(replays, PROGRAMME, 0, 100, burst=100) for _ in range(3)] == [100, 0, 0]


def test_a_loop_that_outruns_real_time_loses_at_most_a_minute():
    replays, loop = ReplayFilter(), np.tile(PROGRAMME[: 7 * RATE], 40)
    connect(replays, loop, 0, 100, burst=100)
    assert connect(replays, loop, 100, 100, burst=100) >= 40


def test_a_silent_station_with_a_bad_link_stays_live():
    replays = ReplayFilter()
    assert [connect(replays, SILENCE, 0, 10, burst=4) for _ in range(4)] == [10, 6, 6, 6]


def test_a_jingle_that_the_station_repeats_stays_live():
    replays, loop = ReplayFilter(), np.tile(PROGRAMME[: 5 * RATE], 20)
    assert connect(replays, loop, 0, 30, burst=4) == 30
    assert all(connect(replays, loop, start, 12, burst=0) >= 9 for start in (31, 43.5, 57))


def test_an_intro_on_each_connection_stays_live():
    replays = ReplayFilter()
    for start in (20, 40, 60):
        audio = np.concatenate([PROGRAMME[: 15 * RATE], PROGRAMME[start * RATE :]])
        assert connect(replays, audio, 0, 25, burst=0) >= 22


def verdicts(*waits):
    """When each second arrives, and whether it passes."""
    check = RateCheck()
    return [(now, check.accept(now)) for now in itertools.accumulate(itertools.chain(*waits))]


@given(st.floats(0.11, 0.5), st.sampled_from([[0], [0] * 30, [1] * 100]))
def test_under_half_of_real_time_is_refused_in_time_and_for_good(rate, before):
    passed = [now for now, ok in verdicts(before, [1 / rate] * 200) if ok]
    assert max(passed) - sum(before) < 46  # and `source_lost` follows 10 s later


@pytest.mark.parametrize("rate", [0.65, 0.8, 0.97])
def test_a_stream_that_is_only_a_little_slow_is_still_analysed(rate):
    assert all(ok for _, ok in verdicts([1 / rate] * 200))


def test_a_slow_stream_passes_again_once_it_keeps_up():
    assert all(ok for _, ok in verdicts([4] * 30, [1] * 60)[45:])


@given(st.integers(0, 200), st.integers(1, 9))
def test_one_outage_and_uneven_arrival_are_not_slowness(outage, chunk):
    uneven = ([chunk] + [0] * (chunk - 1)) * 20
    assert all(ok for _, ok in verdicts([1] * 50, [outage], [1] * 50, uneven))
