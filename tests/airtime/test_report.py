import csv
import json
import time
from zoneinfo import ZoneInfo

import pytest

from streamgenre import Segment
from streamgenre.airtime.ledger import DAY, Alarm, Ledger
from streamgenre.airtime.periods import parse_time
from streamgenre.errors import ConfigError
from tests.support.airtime import at, fill
from tests.support.commands import assert_one_line_error, streamgenre

TITLE = '=1+1;=2 "<script>alert(1)</script>'
SIX = at("2026-06-01T06:00Z")  # a Monday
NOW = at("2026-12-01T12:00Z")


@pytest.fixture(autouse=True)
def fixed_clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)


@pytest.fixture
def morning(tmp_path):
    segments = [
        Segment(SIX, SIX + 1800, "music", "jazz", TITLE),
        Segment(SIX + 1800, SIX + 2700, "speech", "none"),
        Segment(SIX + 3600, SIX + 7200, "music", "pop"),
    ]
    fill(tmp_path, segments, alarms=[Alarm("clipping", SIX + 60, SIX + 150, TITLE, "cleared")])


@pytest.fixture
def objects(report):
    return lambda *options: json.loads(report("--json", *options))


def nonzero(counts):
    return {name: count for name, count in counts.items() if count}


def test_each_format_gives_the_same_shares_and_shows_the_gap(report, objects, morning):
    first, second = objects("--by", "hour")
    assert (first["start"], first["seconds"]) == ("2026-06-01T06:00:00+00:00", 3600)
    assert nonzero(first["states"]) == {"music": 1800, "speech": 900, "gap": 900}
    assert (first["genres"]["jazz"], second["genres"]["pop"]) == (1800, 3600)
    (day,) = csv.DictReader(report("--format", "csv").splitlines())
    shares = [day[f"{x} %"] for x in ("music", "speech", "gap", "jazz", "pop")]
    assert shares == ["75.0", "12.5", "12.5", "25.0", "50.0"]
    assert report().splitlines()[1].split() == list(day.values())
    total = report("--by", "hour").splitlines()[-1].split()
    assert total == list((day | {"start": "total"}).values())
    segments = objects("--segments")
    assert [(x["state"], x["seconds"]) for x in segments][1:3] == [("speech", 900), ("gap", 900)]


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25)])
def test_a_day_on_which_the_clocks_change_adds_up(day, hours, objects, tmp_path):
    noon = at(f"{day}T12:00Z")
    fill(tmp_path, [Segment(noon - 200_000, noon + 200_000, "music", "pop")])
    span = ("--timezone", "Europe/Berlin", "--from", day, "--to", day)
    (whole,) = objects(*span)
    assert whole["genres"] == {"pop": hours * 3600}
    rows = objects(*span, "--by", "hour")
    assert [row["seconds"] for row in rows] == [3600] * hours
    twos = [row["start"][11:] for row in rows if row["start"][11:13] == "02"]
    assert twos == ([] if hours == 23 else ["02:00:00+02:00", "02:00:00+01:00"])
    assert objects(*span, "--hours", "01:00-05:00")[0]["seconds"] == (hours - 20) * 3600


def test_periods_are_local_even_at_an_odd_offset(objects, tmp_path):
    fill(tmp_path, [Segment(SIX, SIX + 1800, "music", "jazz")], retired=False)
    options = ("--timezone", "Asia/Kathmandu", "--by")
    rows = objects(*options, "hour", "--to", "2026-06-01")
    jazz = [(row["start"][11:], row["genres"]["jazz"]) for row in rows[:2]]
    assert jazz == [("11:00:00+05:45", 900), ("12:00:00+05:45", 900)]
    weeks = objects(*options, "week", "--to", "2026-06-14")
    assert [row["start"][:10] for row in weeks] == ["2026-06-01", "2026-06-08"]
    assert weeks[1]["states"]["gap"] == 7 * DAY
    months = objects(*options, "month")
    assert [row["seconds"] / DAY for row in months[1:-1]] == [31, 31, 30, 31, 30]
    assert months[-1]["start"] == "2026-12-01T00:00:00+05:45"
    assert [row["seconds"] for row in objects(*options, "total")] == [NOW - SIX]


def test_a_span_may_begin_and_end_at_any_second(objects, morning):
    (row,) = objects("--from", "2026-06-01 06:29:50", "--to", "2026-06-01 7:00:07")
    assert (row["start"][11:19], row["end"][11:19]) == ("06:29:50", "07:00:07")
    assert nonzero(row["states"]) == {"music": 17, "speech": 900, "gap": 900}


@pytest.mark.parametrize(
    ("options", "talk", "music"),
    [
        (("--days", "weekdays", "--hours", "06:00-18:00"), 5 * 6, 5 * 6),
        (("--days", "Sat, sun"), 2 * 12, 2 * 12),
        (("--hours", "11:50-12:20"), 7 / 6, 7 / 3),
        (("--days", "fri", "--hours", "22-03"), 3, 2),
    ],
)
def test_only_the_chosen_days_and_hours_count(options, talk, music, objects, tmp_path):
    halves = range(SIX - DAY // 4, SIX + 27 * DAY // 4, DAY // 2)
    kinds = [("speech", "none"), ("music", "pop")] * 7
    fill(tmp_path, [Segment(x, x + DAY // 2, *kind) for x, kind in zip(halves, kinds, strict=True)])
    (row,) = objects("--by", "total", *options)
    assert nonzero(row["states"]) == {"speech": round(talk * 3600), "music": round(music * 3600)}
    assert sum(x["seconds"] for x in objects("--segments", *options)) == row["seconds"]


@pytest.mark.parametrize("wrong", [10, at("2000-01-01T00:00Z"), at("2099-01-01T00:00Z")])
def test_a_wrong_clock_adds_only_its_own_period(wrong, objects, tmp_path):
    segments = [Segment(wrong, wrong + 8, "noise", "none"), Segment(NOW - 60, NOW, "noise", "none")]
    fill(tmp_path, sorted(segments), retired=False)
    for options in (("--by", "hour"), ("--segments",)):
        assert sorted(row["seconds"] for row in objects(*options)) == [8, 60]


def test_in_a_ledger_of_format_1_a_source_left_behind_is_retired(objects, tmp_path):
    with Ledger(tmp_path, write=True) as ledger:
        for name, end in (("old", NOW - 9 * DAY), ("a", NOW - 3 * DAY), ("b", NOW - 3 * DAY - 9)):
            ledger.add({name: [Segment(end - 60, end, "speech", "none")]})
    span = ("--from", "2026-11-30", "--to", "2026-11-30")
    assert {x["source"]: x["states"]["gap"] for x in objects(*span)} == {"a": DAY, "b": DAY}
    assert [(x["state"], x["seconds"]) for x in objects(*span, "--segments")] == [("gap", DAY)] * 2


def test_alarms_are_listed_whole_if_they_reach_into_the_span(report, objects, tmp_path):
    alarms = [
        Alarm("clipping", NOW - 900, NOW - 800, "", "cleared"),
        Alarm("stuck", NOW - 700, NOW - 500, "", "active"),  # its daemon was killed
        Alarm("dead_air", NOW - 100, NOW - 3, "under -55 dBFS", "active"),
    ]
    fill(tmp_path, [Segment(NOW - 999, NOW - 3, "silence", "none")], alarms=alarms, retired=False)
    stuck, dead_air = objects("--alarms", "--from", "2026-12-01 11:50")
    assert (stuck["start"][11:19], stuck["duration_seconds"]) == ("11:48:20", 200)
    assert (stuck["ending"], dead_air["ending"], dead_air["end"]) == ("stopped", "active", None)
    assert [x["kind"] for x in objects("--alarms", "--hours", "11:40-11:47")] == ["clipping"]
    for form in ("table", "csv", "html"):
        assert "under -55 dBFS" in report("--alarms", "--format", form)


def test_the_play_log_has_a_row_for_each_title(objects, tmp_path):
    start = at("2026-06-01T23:58Z")
    parts = [
        (10, "music", "rock", "A"),
        (140, "music", "unknown", "A"),  # across midnight
        (15, "unavailable", "none", ""),
        (50, "music", "jazz", "A"),
        (5, "music", "jazz", "News"),
        (60, "speech", "none", "News"),
        (30, "music", "jazz", "A"),
    ]
    fill(tmp_path, [Segment(start, start := start + length, *rest) for length, *rest in parts])
    found = [(x["title"], x["seconds"], x["genre"]) for x in objects("--plays")]
    assert found == [("A", 215, "jazz"), ("News", 65, "speech"), ("A", 30, "jazz")]


@pytest.mark.parametrize(
    ("listing", "column"), [("--segments", "title"), ("--plays", "title"), ("--alarms", "message")]
)
def test_titles_stay_text_in_a_spreadsheet(listing, column, report, morning):
    first, *_ = csv.DictReader(report(listing, "--format", "csv").splitlines())
    assert first[column] == "'" + TITLE


@pytest.mark.parametrize("form", ["table", "csv", "json", "html"])
def test_a_span_with_no_record_says_so(form, report, morning, caplog):
    assert "radio" not in report("--from", "2020-01-01", "--to", "2020-01-01", "--format", form)
    assert "nothing was recorded on 2020-01-01" in caplog.text


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2026-06-01 14:10", "2026-06-01T12:10Z"),
        (" 2026/6/1  at 14.10 ", "2026-06-01T12:10Z"),
        ("2026-06-01, 2:10:05 PM", "2026-06-01T12:10:05Z"),
        ("2026-06-01 12am", "2026-05-31T22:00Z"),
        ("2026-06-01T24:00", "2026-06-01T22:00Z"),
        ("2026-06-01T06", "2026-06-01T04:00Z"),
        ("2026-06-01t14:10:00.5z", "2026-06-01T14:10Z"),
        ("2026-10-25T02:30+01:00", "2026-10-25T01:30Z"),
        ("2026-06-01", "2026-06-01T22:00Z"),
        ("20260601", "2026-06-01T22:00Z"),
    ],
)
def test_times_as_people_type_them(typed, meant):
    assert parse_time(typed, ZoneInfo("Europe/Berlin"), "--to", end_of_day=True) == at(meant)


def test_yesterday_and_today_take_a_time_and_a_repeated_time_is_pointed_out(caplog):
    def parsed(text):
        return parse_time(text, ZoneInfo("UTC"), "--from")

    assert parsed("Yesterday 14:10") == parsed("yesterday") + 51_000 == parsed("14:10") - DAY
    assert 0 <= parsed("now") - parsed("today") < DAY
    assert not caplog.text
    assert parse_time("2026-10-25 02:30", ZoneInfo("Europe/Berlin"), "") == at("2026-10-25T00:30Z")
    assert "2026-10-25T02:30:00+01:00" in caplog.text
    for text in ("", "01/02/2026", "2026-02-30", "yesterday 25:00", "14", "soon"):
        with pytest.raises(ConfigError, match="is not a date or time"):
            parsed(text)


def test_mistakes_get_one_line(morning, tmp_path):
    def attempt(*options):
        return streamgenre("report", "--state-dir", tmp_path, *options)

    (other := tmp_path / "other").mkdir()
    assert_one_line_error(attempt("--state-dir", other), "no ledger")
    assert_one_line_error(attempt("--by", "horu"), "you meant 'hour'")
    assert_one_line_error(attempt("--windows"), "--windows (see --help)")  # that is classify's
    assert_one_line_error(attempt("--source", "raido"), "did you mean 'radio'")
    assert_one_line_error(attempt("--output", tmp_path / "ledger.sqlite"), "streamgenre's ledger")
    (other / "ledger.sqlite").write_text("not a database" * 100)
    assert_one_line_error(attempt("--state-dir", other), "cannot read the ledger")
