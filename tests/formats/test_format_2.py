"""The files in `2/` are as release 0.2.0 wrote them. Never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from streamgenre.airtime import views
from tests.support.airtime import at
from tests.support.commands import streamgenre

NOON = at("2027-01-01T12:00Z")


@pytest.fixture
def state_dir(tmp_path):
    return shutil.copytree(Path(__file__).with_name("2"), tmp_path / "state")


def test_the_ledger_opens_with_its_alarms_retirement_and_replay(state_dir):
    def report(*options):
        usual = ("report", "--state-dir", state_dir, "--timezone", "UTC", "--json")
        return json.loads(streamgenre(*usual, *options).stdout)

    (day,) = report()
    assert (day["seconds"], day["genres"], day["states"]["silence"]) == (240, {"jazz": 180}, 60)
    (alarm,) = report("--alarms")
    assert (alarm["kind"], at(alarm["start"]), at(alarm["end"])) == (
        "dead_air",
        NOON + 190,
        NOON + 240,
    )
    assert [x["genres"] for x in report("--source", "replay/radio")] == [{"rock": 600}]


def test_the_recording_opens(state_dir):
    seconds = views.clip(state_dir, "radio", NOON, NOON + 2).seconds()
    assert [np.abs(np.fft.rfft(x.samples[0])).argmax() for x in seconds] == [440, 880]
