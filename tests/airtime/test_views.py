import json
import time
from zoneinfo import ZoneInfo

from streamgenre import Segment
from streamgenre.airtime import views
from streamgenre.airtime.ledger import DAY, Alarm, Ledger
from tests.support.airtime import at, fill


def test_the_last_hour_shows_an_outage_but_no_retired_source(tmp_path):
    assert (views.sources(tmp_path), views.last_hour(tmp_path)["sources"]) == ([], {})
    start = int(time.time()) - 5000
    alarm = Alarm("dead_air", start + 10, start + 2000, "", "cleared")
    fill(tmp_path, [Segment(start, start + 2000, "silence", "none")], alarms=[alarm], retired=False)
    fill(tmp_path, [Segment(start, start + 9, "speech", "none")], "old")
    hour = views.last_hour(tmp_path)
    assert list(hour["sources"]) == ["radio"]
    assert [(x["label"], x["start"], x["end"]) for x in hour["sources"]["radio"]] == [
        ("silence", hour["end"] - 3600, start + 2000),
        ("gap", start + 2000, hour["end"]),
    ]
    assert hour["alarms"] == {"old": [], "radio": [alarm._asdict()]}
    assert {x["name"]: x["retired"] for x in views.sources(tmp_path)} == {
        "old": True,
        "radio": False,
    }


def test_a_day_has_its_hours_totals_and_titles(tmp_path):
    midnight = at("2026-06-01T00:00Z")
    fill(tmp_path, [Segment(midnight - 50, midnight + 4000, "music", "jazz", "So What")])
    day = json.loads(
        json.dumps(views.span(tmp_path, "radio", midnight, midnight + DAY, ZoneInfo("UTC")))
    )
    assert [x["seconds"] for x in day["hours"]] == [{"jazz": 3600}, {"jazz": 400}] + [{}] * 22
    assert (day["totals"], day["recorded"]) == ({"jazz": 4000}, [])
    assert [(x["title"], x["label"]) for x in day["plays"]] == [("So What", "jazz")]


def test_a_new_demo_is_shown_although_the_first_release_logged_one(tmp_path, report):
    now = int(time.time())
    with Ledger(tmp_path, write=True) as ledger:
        ledger.add({"demo": [Segment(now - 9 * DAY, now - 9 * DAY + 1, "music", "jazz")]})
    fill(tmp_path, [Segment(now - 1, now, "music", "rock")], "demo", kind="trial")
    assert [x["label"] for x in views.last_hour(tmp_path)["sources"]["demo"]] == ["rock"]
    assert views.span(tmp_path, "demo", now - 60, now, None)["totals"] == {"rock": 1}
    listed = [(x["source"], x["genres"]) for x in json.loads(report("--json"))]
    assert listed == [("demo", {"jazz": 1}), ("replay/demo", {"rock": 1})]
