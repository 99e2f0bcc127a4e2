"""What a daemon logs, on a simulated clock."""

import contextlib
import json
import sqlite3
import subprocess
import sys
import time
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from streamgenre import Segment
from streamgenre.airtime import views
from streamgenre.airtime.ledger import DAY, Alarm
from streamgenre.airtime.logbook import Logbook
from streamgenre.airtime.source_log import AirtimeClock
from streamgenre.audio.decode import Block
from streamgenre.config.settings import SourceSettings
from streamgenre.errors import ConfigError
from tests.support.airtime import at, fill
from tests.support.audio import tone
from tests.support.waiting import until

START = at("2026-06-01T10:00Z")
STREAM = SourceSettings("http://127.0.0.1/live", "studio")
OTHER = SourceSettings("http://127.0.0.1/other", "other")
AUDIO = Block(tone(440, 1)[None], 48_000)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=float(START))
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock


@pytest.fixture
def daemon(tmp_path):
    @contextlib.contextmanager
    def run(*sources, fast=False, node="test"):
        logbook = Logbook(tmp_path, node, fast=fast)
        logbook.configure(sources, 0)
        logs = [logbook.source(source.name) for source in sources]
        yield logs[0] if len(logs) == 1 else logs
        assert logbook.stop()

    return run


@pytest.fixture
def play(clock):
    def run(log, seconds, genre="pop", *, pace=1.0, audio=AUDIO):
        for _ in range(seconds):
            clock.now += pace
            log.add(audio, clock.now, SimpleNamespace(state="music", genre=genre), "")
            log.tick(clock.now, lost=False)

    return run


@pytest.fixture
def rows(report):
    def listed(*options):
        return [
            (at(x["start"]) - START, at(x["end"]) - START, x["genre"].replace("none", x["state"]))
            for x in json.loads(report("--segments", "--json", *options))
        ]

    return listed


@pytest.mark.parametrize("error", [200e-6, -200e-6])
@pytest.mark.parametrize(("behind", "ahead"), [(2, 2), (10, 40)])
def test_a_day_of_a_drifting_source_stays_with_the_hosts_clock(error, behind, ahead):
    clock = AirtimeClock(START, max_behind=behind, max_ahead=ahead)
    times = [START + second * (1 + error) for second in range(1, DAY)]
    starts = [clock.advance(now) for now in times]
    assert max(abs(start + 1 - now) for start, now in zip(starts, times, strict=True)) < 2.2
    assert 5 < sum(a + 1 != b for a, b in pairwise(starts)) < 18


@pytest.mark.parametrize(
    ("pause", "after"), [(3, [(20, 33, "rock")]), (15, [(20, 27, "gap"), (27, 45, "rock")])]
)
def test_a_burst_after_a_restart_fills_the_pause_once(pause, after, daemon, play, rows, clock):
    with daemon(STREAM) as log:
        play(log, 8, pace=0.01)
        play(log, 20)
    clock.now += pause
    with daemon(STREAM) as log:
        play(log, 8, "rock", pace=0.01)
        play(log, 10, "rock")
    assert rows() == [(-8, 20, "pop"), *after]


def test_a_burst_that_a_busy_daemon_takes_slowly_is_dated_back_too(daemon, play, rows):
    with daemon(STREAM) as log:
        play(log, 30, pace=0.3)
        play(log, 11)
    assert rows() == [(-21, 20, "pop")]


def test_a_lost_source_is_unavailable_and_dropped_audio_is_a_gap(daemon, play, rows, clock):
    with daemon(STREAM) as log:
        play(log, 10)
        for waited in range(30):
            clock.now += 1
            log.tick(clock.now, lost=waited > 10)
        play(log, 8, "rock", pace=0.01)
        play(log, 10, "rock")
        clock.now += 3
        log.skip(3)
        play(log, 5, "jazz")
    assert rows() == [
        (0, 10, "pop"),
        (10, 40, "unavailable"),
        (40, 50, "rock"),
        (50, 53, "gap"),
        (53, 58, "jazz"),
    ]


def test_a_stream_that_starves_is_unavailable_and_not_a_gap(daemon, play, report):
    with daemon(STREAM) as log:
        play(log, 100, pace=4)
    (states,) = (x["states"] for x in json.loads(report("--json")))
    assert (states["music"], states["gap"]) == (100, 0)
    assert states["unavailable"] == pytest.approx(300, abs=12)


@pytest.mark.parametrize(
    ("given", "fast", "pace"),
    [("demo", False, 1), ("a.flac", False, 1), ("a.flac", True, 0.001), ("-", False, 0.001)],
)
def test_a_replay_never_changes_the_live_record(given, fast, pace, daemon, play, rows, clock):
    with daemon(STREAM) as log:
        play(log, 10)
    for genre, seconds in (("jazz", 300), ("rock", 30)):  # the second replaces the first
        clock.now = START + 10
        with daemon(SourceSettings(given, "studio"), fast=fast) as log:
            play(log, seconds, genre, pace=pace)
            log.end()
    clock.now = START + 10
    with daemon(STREAM) as log:
        play(log, 10)
    assert rows() == [(0, 20, "pop")]
    seconds = {genre: end - start for start, end, genre in rows("--source", "replay/studio")}
    assert seconds == {"rock": 30}


def test_the_demo_is_reported_until_there_is_live_airtime(daemon, play, report, clock, tmp_path):
    with daemon(SourceSettings("demo", "demo"), fast=True) as log:
        play(log, 60, "classical", pace=0.001)
    clock.now += 2 * DAY
    assert [(x["source"], x["seconds"]) for x in json.loads(report("--json"))] == [("demo", 60)]
    with daemon(STREAM) as log:
        play(log, 10)
    assert "classical" not in report()
    assert "classical" in report("--source", "demo")
    assert views.span(tmp_path, "demo", START - DAY, START + DAY, None)["totals"] == {
        "classical": 60
    }


def test_a_dead_daemon_is_an_outage_and_a_retired_source_is_not(daemon, play, report, clock):
    with daemon(SourceSettings("-", "third"), node="second") as log:
        play(log, 10)
    with daemon(STREAM, OTHER) as logs:
        for log in logs:
            play(log, 10)
    with daemon(STREAM) as log:
        play(log, 10)
    with daemon(SourceSettings("demo", "demo")) as log:
        play(log, 10)
    clock.now += 2 * DAY

    def gaps(day):
        found = json.loads(report("--json", "--from", day, "--to", day))
        return {x["source"]: x["states"]["gap"] for x in found}

    assert gaps("2026-06-02") == {"studio": DAY, "third": DAY}
    with daemon(OTHER) as log:
        play(log, 10)
    assert "other" not in gaps("2026-06-02")
    assert gaps("2026-06-03")["other"] == 0


def test_alarms_are_kept_with_how_they_ended(daemon, play, report, clock):
    with daemon(STREAM) as log:
        play(log, 10)
        log.alarm("dead_air", True, "under -55 dBFS")
        play(log, 25)
        log.alarm("dead_air", False, "back to normal")
        log.alarm("clipping", True, "clipping")
        play(log, 5)
        log.alarm("source_lost", True, "refused")
    found = json.loads(report("--alarms", "--json"))
    assert [(x["kind"], at(x["start"]) - START, x["duration_seconds"]) for x in found] == [
        ("dead_air", 10, 25),
        ("clipping", 35, 5),
        ("source_lost", 40, 0),
    ]
    assert [x["ending"] for x in found] == ["cleared", "stopped", "stopped"]
    assert found[0]["message"] == "under -55 dBFS"


def test_a_quick_restart_ends_the_alarms_of_a_killed_daemon(daemon, play, report, tmp_path):
    alarm = Alarm("dead_air", START - 50, START - 2, "", "active")
    fill(tmp_path, [Segment(START - 60, START, "silence", "none")], "studio", alarms=[alarm])
    with daemon(STREAM) as log:
        play(log, 3)
    assert [x["ending"] for x in json.loads(report("--alarms", "--json"))] == ["stopped"]


def test_an_alarm_is_listed_even_if_its_source_never_had_a_segment(daemon, report):
    with daemon(STREAM) as log:
        log.alarm("source_lost", True, "no such host")
        log.end()
    for form in ("csv", "html"):
        assert "no such host" in report("--alarms", "--format", form)
    assert "no such host" in report("--format", "html")
    assert json.loads(report("--json")) == []


def test_setting_the_clock_makes_no_long_alarm_or_outage(daemon, play, report, rows, clock):
    clock.now = 100
    with daemon(STREAM) as log:
        log.alarm("clipping", True, "")
        play(log, 8)
        clock.now = START
        play(log, 6)
    assert [x["duration_seconds"] for x in json.loads(report("--alarms", "--json"))] == [8, 5]
    assert rows() == [(100 - START, 108 - START, "pop"), (0, 6, "pop")]


def test_airtime_outlives_a_stop_while_the_ledger_is_locked(daemon, play, rows, tmp_path, caplog):
    with daemon(STREAM) as log:
        play(log, 4)
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        logbook = Logbook(tmp_path, "test")
        logbook.configure([STREAM], 0)
        play(logbook.source("studio"), 22, "rock")
        assert not logbook.stop()
        assert "22 s of airtime could not be written" in caplog.text
    until(lambda: list(tmp_path.glob("ledger-unsaved-*")))
    with daemon(STREAM) as log:
        play(log, 4)
    assert rows() == [(0, 4, "pop"), (4, 26, "rock"), (26, 30, "pop")]
    assert not list(tmp_path.glob("ledger-unsaved-*"))


def test_a_live_name_belongs_to_one_daemon_at_a_time(tmp_path):
    code = f"""
import pathlib, sys
from streamgenre.airtime.logbook import Logbook, SourceSettings
Logbook(pathlib.Path({str(tmp_path)!r}), "a").claim([SourceSettings("default", "studio")])
print(flush=True)
sys.stdin.read()"""
    logbook, pipes = Logbook(tmp_path, "b"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as first:
        first.stdout.readline()
        logbook.claim([OTHER, SourceSettings("demo", "studio")])
        with pytest.raises(ConfigError, match="another daemon is logging a source named 'studio'"):
            logbook.claim([STREAM])
    logbook.claim([STREAM])
    logbook.stop()


def test_the_recording_has_each_second_where_the_ledger_has_it(daemon, play, rows, clock, tmp_path):
    recorded = SourceSettings(STREAM.input, "studio", record_days=1)
    pitches = {"pop": 400, "rock": 800, "jazz": 1600, "folk": 3200}
    for pause, burst, rest in ((0, "pop", "rock"), (3, "jazz", "folk"), (12, "pop", "jazz")):
        clock.now += pause
        with daemon(recorded) as log:
            for genre, seconds, pace in ((burst, 8, 0.01), (rest, 5, 1)):
                audio = Block(tone(pitches[genre], 1)[None], 48_000)
                play(log, seconds, genre, pace=pace, audio=audio)
    listed = rows()
    expected = [pitches.get(genre, 0) for start, end, genre in listed for _ in range(start, end)]
    clip = views.clip(tmp_path, "studio", START + listed[0][0], START + listed[-1][1])
    assert [np.abs(np.fft.rfft(x.samples[0])).argmax() for x in clip.seconds()] == expected
    assert clip.missing_seconds == expected.count(0) == 4


def test_a_later_replay_replaces_the_audio_of_an_earlier_one(daemon, play, clock, tmp_path):
    for start, pitch in ((0, 400), (3, 800)):
        clock.now = START + start + 1
        with daemon(SourceSettings("demo", "demo", record_days=1), fast=True) as log:
            play(log, 6, pace=0, audio=Block(tone(pitch, 1)[None], 48_000))
    seconds = views.clip(tmp_path, "demo", START, START + 9).seconds()
    assert [np.abs(np.fft.rfft(x.samples[0])).argmax() for x in seconds] == [400] * 3 + [800] * 6
