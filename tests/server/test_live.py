"""What the wall is told, with a simulated clock."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgenre.server.live import LiveState

ESTIMATE = json.dumps({"state": "music", "genre": "jazz", "confidence": 0.9, "level_dbfs": -20})


class Scene:
    def __init__(self):
        self.now = 0
        self.station = LiveState(lambda: self.now)
        self.station.connected()

    def hear(self, topic, text="{}", retained=False):
        self.station.handle_message(f"a/{topic}", text.encode(), retained=retained)

    def wait(self, seconds, heartbeats=False):
        self.now += seconds
        if heartbeats:
            self.hear("heartbeat")

    @property
    def seen(self):
        daemons, sources = self.station.snapshot()
        return [x.status for x in daemons] + [(x.source, x.genre, *x.alarms) for x in sources]


@pytest.fixture
def scene():
    scene = Scene()
    for topic, text in {
        "one/state": "music", "one/genre": "pop", "one/estimate": ESTIMATE,
        "one/alarm/stuck": "on", "status": "online",
    }.items():  # fmt: skip
        scene.hear(topic, text, retained=True)
    return scene


def test_retained_values_alone_are_never_current(scene):
    assert scene.seen == ["unknown", ("one", "none")]
    scene.wait(8)
    assert scene.seen == ["silent", ("one", "none")]
    scene.hear("heartbeat")
    assert scene.seen == ["online", ("one", "none", "stuck")]


def test_an_estimate_lasts_through_a_burst_but_not_longer(scene):
    scene.hear("one/estimate", ESTIMATE)
    scene.wait(10, heartbeats=True)
    assert scene.seen == ["online", ("one", "jazz", "stuck")]
    scene.wait(3, heartbeats=True)
    assert scene.seen == ["online", ("one", "none", "stuck")]


def test_a_lost_source_and_a_restart_end_the_last_estimate_at_once(scene):
    for messages in (
        [("one/state", "unavailable")],
        [("status", "offline"), ("status", "online")],
    ):
        scene.hear("one/estimate", ESTIMATE)
        for message in messages:
            scene.hear(*message)
        assert scene.seen == ["online", ("one", "none", "stuck")]


def test_a_late_will_does_not_outlast_the_next_heartbeat(scene):
    scene.hear("status", "offline")
    assert scene.seen[0] == "offline"
    scene.wait(2, heartbeats=True)
    assert scene.seen[0] == "online"


def test_a_daemon_that_died_while_the_broker_was_away_is_not_forgotten(scene):
    scene.hear("one/estimate", ESTIMATE)
    scene.station.disconnected()
    assert scene.seen == ["unknown", ("one", "none")]
    scene.station.connected()
    scene.wait(8)
    assert scene.seen == ["silent", ("one", "none")]


def test_what_was_deleted_while_the_broker_was_away_goes(scene):
    scene.hear("two/state", "music")
    scene.station.disconnected()
    scene.station.connected()
    scene.hear("one/state", "music")
    scene.hear("status", "online")
    assert scene.seen == ["online", ("one", "none")]
    scene.hear("one/state", "")
    scene.hear("one/alarm/stuck", "")
    assert scene.seen == ["online"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["status", "heartbeat", "x", "x/state", "x/alarm", "x/estimate", "/"]),
            st.sampled_from(["", "online", "offline", "music", "on", "[]", ESTIMATE]),
            st.booleans(),
            st.integers(0, 9),
        )
    )
)
def test_whatever_is_published_only_a_fresh_estimate_makes_a_source_current(messages):
    scene, estimated = Scene(), -100
    for topic, text, retained, pause in messages:
        scene.hear(topic, text, retained)
        if (topic, text, retained) == ("x/estimate", ESTIMATE, False):
            estimated = scene.now
        scene.wait(pause)
        assert ("x", "jazz") not in scene.seen or scene.now - estimated < 12
