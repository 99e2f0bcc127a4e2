import csv
import json
from datetime import datetime
from html.parser import HTMLParser

import pytest

from streamgenre import Segment
from streamgenre.airtime.ledger import Ledger
from tests.support.commands import assert_one_line_error, streamgenre

TITLE = '=1+1;=2 "<script>alert(1)</script>'


def at(text):
    return int(datetime.fromisoformat(text).timestamp())


@pytest.fixture
def report(tmp_path):
    def run(segments, *options):
        if segments:
            Ledger(tmp_path, write=True).add({"radio": segments})
        result = streamgenre("report", "--state-dir", tmp_path, "--timezone", "UTC", *options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture
def morning():
    start = at("2026-06-01T06:00Z")
    return [
        Segment(start, start + 1800, "music", "jazz", TITLE),
        Segment(start + 1800, start + 2700, "speech", "none"),
        Segment(start + 3600, start + 7200, "music", "pop"),
    ]


def test_each_format_gives_the_same_shares_and_shows_the_gap(report, morning):
    first, second = json.loads(report(morning, "--by", "hour", "--json"))
    assert (first["start"], first["seconds"]) == ("2026-06-01T06:00:00+00:00", 3600)
    assert {x: n for x, n in first["states"].items() if n} == {
        "music": 1800,
        "speech": 900,
        "gap": 900,
    }
    assert (first["genres"]["jazz"], second["genres"]["pop"]) == (1800, 3600)
    (day,) = csv.DictReader(report([], "--format", "csv").splitlines())
    assert [day[f"{x} %"] for x in ("music", "speech", "gap", "jazz", "pop")] == [
        "75.0",
        "12.5",
        "12.5",
        "25.0",
        "50.0",
    ]
    assert report([]).splitlines()[1].split() == list(day.values())
    segments = json.loads(report([], "--segments", "--json"))
    assert [(x["state"], x["seconds"]) for x in segments][1:3] == [("speech", 900), ("gap", 900)]


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25)])
def test_a_day_on_which_the_clocks_change_adds_up(day, hours, report):
    noon = at(f"{day}T12:00Z")
    span = ("--json", "--timezone", "Europe/Berlin", "--from", day, "--to", day)
    (whole,) = json.loads(report([Segment(noon - 200_000, noon + 200_000, "music", "pop")], *span))
    assert whole["genres"] == {"pop": hours * 3600}
    rows = json.loads(report([], *span, "--by", "hour"))
    assert [row["seconds"] for row in rows] == [3600] * hours
    twos = [row["start"][11:] for row in rows if row["start"][11:13] == "02"]
    assert twos == ([] if hours == 23 else ["02:00:00+02:00", "02:00:00+01:00"])


def test_hours_and_weeks_are_local_even_at_an_odd_offset(report, morning):
    options = ("--json", "--timezone", "Asia/Kathmandu", "--by")
    rows = json.loads(report(morning, *options, "hour"))
    assert [(row["start"][11:], row["genres"]["jazz"]) for row in rows[:2]] == [
        ("11:00:00+05:45", 900),
        ("12:00:00+05:45", 900),
    ]
    weeks = json.loads(report([], *options, "week", "--to", "2026-06-14"))
    assert [row["start"][:10] for row in weeks] == ["2026-06-01", "2026-06-08"]
    assert weeks[1]["states"]["gap"] == 7 * 86_400


def test_titles_stay_text(report, morning, tmp_path):
    rows = list(csv.DictReader(report(morning, "--segments", "--format", "csv").splitlines()))
    assert rows[0]["title"] == "'" + TITLE
    report([], "--output", tmp_path / "page.html")
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "page.html").read_text())
    assert TITLE in map(str.strip, texts)
    assert [own["width"] for tag, own in tags if tag == "rect"] == [
        "6.25",
        "3.125",
        "3.125",
        "12.5",
    ]
    assert not any(tag == "script" or {"src", "href"} & own.keys() for tag, own in tags)


def test_a_long_span_is_drawn_as_columns(report):
    start = at("2026-06-01T00:00Z")
    songs = [
        Segment(start + 200 * n, start + 200 * (n + 1), "music", "ab"[n % 2]) for n in range(4320)
    ]
    assert report(songs, "--format", "html").count("<rect") == 20


@pytest.mark.parametrize("form", ["table", "csv", "json", "html"])
def test_a_span_before_the_record_is_empty(form, report, morning):
    assert "radio" not in report(
        morning, "--from", "2020-01-01", "--to", "2020-01-02", "--format", form
    )


def test_mistakes_get_one_line(report, morning, tmp_path):
    def attempt(*options):
        return streamgenre("report", "--state-dir", tmp_path, *options)

    assert_one_line_error(attempt(), "no ledger")
    report(morning)
    assert_one_line_error(attempt("--source", "raido"), "did you mean 'radio'")
    assert_one_line_error(attempt("--from", "01/02/2026"), "2027-01-31")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/ledger.sqlite").write_text("not a database" * 100)
    assert_one_line_error(attempt("--state-dir", tmp_path / "other"), "cannot read the ledger")
