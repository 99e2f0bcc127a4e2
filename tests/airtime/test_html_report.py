"""The HTML report in a real browser: on a screen, on a phone and on paper."""

import re
import subprocess
import sys

import pypdfium2
import pytest
from playwright.sync_api import sync_playwright

from streamgenre import Segment
from streamgenre.airtime.ledger import DAY, Alarm
from streamgenre.html.palette import FIXED, colour
from streamgenre.html.timelines import write_timelines
from tests.support.airtime import at, fill
from tests.support.needs import program

MIDNIGHT = at("2026-06-01T00:00Z")
MARKUP = '"><img src=x onerror=document.title=1>'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def show(browser, report, cleanup):
    def load(*options, html=None):
        page = cleanup.enter_context(browser.new_page())
        page.set_content(html or report("--format", "html", *options))
        return page

    return load


def printed(page):
    document = pypdfium2.PdfDocument(page.pdf(format="A4"))
    return " ".join(" ".join(x.get_textpage().get_text_bounded() for x in document).split())


def fill_a_day(folder, genres):
    """In hour N there are N + 1 minutes of talk, and then the Nth genre."""
    segments = []
    for hour in range(24):
        start = MIDNIGHT + 3600 * hour
        talk_ends = start + 60 * (hour + 1)
        segments.append(Segment(start, talk_ends, "speech", "none"))
        segments.append(
            Segment(talk_ends, start + 3600, "music", genres[hour % len(genres)], MARKUP)
        )
    alarm = Alarm("dead_air", MIDNIGHT + 3700, MIDNIGHT + 3795, MARKUP, "cleared")
    fill(folder, segments, alarms=[alarm])


def test_the_printed_report_has_every_hour_the_legend_the_totals_and_the_alarms(show, tmp_path):
    fill_a_day(tmp_path, ["jazz", "rock"])
    text = printed(show("--by", "hour"))
    for hour in range(24):
        talk = 100 * (hour + 1) / 60
        assert f"2026-06-01 {hour:02}:00 1:00:00 {100 - talk:.1f} {talk:.1f}" in text
    for words in (
        "Airtime on 2026-06-01 Time zone UTC",
        "Music took 79.2 % of the time: 19:00:00 of 24:00:00",
        "jazz 40.0 % 9:36:00",
        "Total 24:00:00 79.2 20.8 0 0 0 0 40.0 39.2",
        "2026-06-01 01:01:40 dead_air 2026-06-01 01:03:15 0:01:35",
        "Page 1 of",
    ):
        assert words in text
    assert f"2026-06-01 23:24:00 0:36:00 rock {MARKUP}" in printed(show("--plays"))


@pytest.mark.parametrize("listing", [(), ("--segments",), ("--alarms",), ("--plays",)])
def test_many_odd_labels_stay_text_and_fit_phone_and_paper(listing, show, tmp_path):
    fill_a_day(tmp_path, [MARKUP, *(f"a rather long custom label {n}" for n in range(23))])
    page = show("--by", "hour", *listing)
    assert not page.locator("img, script, link, [src], [href]").count()
    assert MARKUP in page.inner_text("body")
    for media, width in (("screen", 360), ("print", 688)):  # A4, less its margins
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        right = "cells => Math.max(...cells.map(x => x.getBoundingClientRect().right))"
        assert page.eval_on_selector_all("td, th, li", right) <= width


def test_the_charts_are_drawn_to_scale_in_the_shared_colours(show, tmp_path):
    fill_a_day(tmp_path, ["jazz", "house"])
    page = show()
    plot = page.locator(".stacked .plot").bounding_box()
    bars = page.locator(f".stacked rect[fill='{colour('house')}']")
    last = bars.last.bounding_box()
    assert bars.count() == 12
    assert last["height"] / plot["height"] == pytest.approx(0.6, abs=0.01)
    assert last["y"] + last["height"] == pytest.approx(plot["y"] + plot["height"], abs=1)
    assert (last["x"] - plot["x"]) / plot["width"] == pytest.approx(23 / 24, abs=0.005)
    ticks = page.locator(".timeline text").all_text_contents()
    assert ticks == [f"{hour:02}:00" for hour in range(0, 24, 3)]


def test_an_empty_day_says_so_under_its_own_date(show, tmp_path):
    fill_a_day(tmp_path, ["jazz"])
    text = printed(show("--from", "2026-05-20", "--to", "2026-05-20"))
    assert "Airtime on 2026-05-20" in text
    assert "Nothing was recorded on 2026-05-20." in text


def test_a_long_span_is_drawn_as_a_column_for_each_day(report, tmp_path):
    starts = range(MIDNIGHT, MIDNIGHT + 10 * DAY, 200)
    fill(tmp_path, [Segment(x, x + 200, "music", "ab"[x // 200 % 2]) for x in starts])
    assert report("--format", "html").count("<rect") == 20


def test_the_repeated_hour_is_told_apart(report, tmp_path):
    night = at("2026-10-25T00:00Z")
    fill(tmp_path, [Segment(night, night + 7200, "speech", "none")])
    page = report("--format", "html", "--by", "hour", "--timezone", "Europe/Berlin")
    assert re.findall(r"<td>2026-10-25 02:00 (\w+)", page) == ["CEST", "CET"]


def test_a_timeline_page_lists_the_files_that_failed(show, tmp_path):
    with (tmp_path / "page.html").open("w") as out:
        write_timelines(
            out, [(MARKUP, [Segment(0, 90, "music", "jazz")]), ("b.mp3", "it is empty")]
        )
    page = show(html=(tmp_path / "page.html").read_text())
    assert page.locator("h2").all_text_contents() == [MARKUP, "b.mp3"]
    assert page.locator("rect").get_attribute("fill") == FIXED["jazz"]
    assert "it is empty" in page.inner_text(".warning")


def test_a_label_has_one_colour_in_every_process(model):
    code = "from streamgenre.html.palette import colour; print(colour('Schlager'), end='')"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == colour("schlager")
    assert set(model.genres) <= set(FIXED)
    assert len(set(FIXED.values())) == len(FIXED)
