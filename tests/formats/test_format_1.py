"""The files in `1/` are as the first release wrote them. Never write them again.

`1/station` is a whole set-up: its settings, the state that its daemon and server left, and what
they printed. `custom.sgmodel` is a last layer that it trained, on a tiny encoder.
"""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from streamgenre import Model, classify_windows
from streamgenre.sources.file import DEMO
from tests.support.commands import streamgenre
from tests.support.waiting import until

STORED = Path(__file__).with_name("1")


@pytest.fixture
def state_dir(tmp_path):
    return shutil.copytree(STORED, tmp_path / "state")


def test_a_model_on_every_hand_crafted_feature_answers_as_it_did():
    estimates = list(classify_windows(DEMO, model=Model(STORED / "features.sgmodel")))
    found = [x.probabilities["classical"] for x in estimates[::12]]
    np.testing.assert_allclose(found, [0.4244, 0.46, 0.5133, 0.4418, 0.4219], atol=2e-3)


def test_a_model_with_custom_labels_answers_as_it_did():
    estimates = list(classify_windows(DEMO, model=Model(STORED / "custom.sgmodel")))
    found = [x.probabilities["Club"] for x in estimates[::12]]
    np.testing.assert_allclose(found, [0, 0, 0.0015, 0.1779, 1], atol=1e-3)


def test_the_ledger_opens(state_dir):
    report = ("report", "--state-dir", state_dir, "--timezone", "UTC", "--to", "2027-01-02")
    (day,) = json.loads(streamgenre(*report, "--json").stdout)
    assert (day["genres"]["jazz"], day["states"]["speech"]) == (180, 60)
    assert "Ann - Été" in streamgenre(*report, "--segments").stdout


def test_the_library_opens(state_dir, server):
    api = server()
    (found,) = api.listed(q="ete ann", genre="jazz")
    track = api.http.get(f"/tracks/{found['id']}").json()
    assert [span["state"] for span in track["segments"]] == ["music", "speech"]
    assert api.http.get(track["audio_url"]).content == b"audio"


@pytest.fixture
def station(tmp_path):
    """Its state is where the fixture `server` looks."""
    return shutil.copytree(STORED / "station", tmp_path, dirs_exist_ok=True)


def format_of(database):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_a_station_goes_on_with_its_settings_and_keeps_its_airtime(station, run, serve, music_mp3):
    def stream(request):
        request.begin(Content_Type="audio/mpeg")
        request.pace(music_mp3.read_bytes(), 8000, burst_seconds=5)

    def rows():
        listed = streamgenre("report", "--config", config, "--segments").stdout
        return [line.split() for line in listed.splitlines()]

    config = station / "config.toml"
    config.write_text(config.read_text().replace("http://127.0.0.1:8000/live", serve(stream).url))
    old = [line.split() for line in (station / "segments.txt").read_text().splitlines()]
    assert [row for row in rows() if "gap" not in row] == old

    variables = {"STREAMGENRE_STATE_DIR": station / "state", "STREAMGENRE_RETENTION_DAYS": 0}
    daemon = run("--config", config, "--json", env=variables)
    until(lambda: daemon.estimates("on-air"))
    assert daemon.stop() == 0
    assert format_of(station / "state/ledger.sqlite") == 2
    now = rows()
    assert [row for row in now if row in old] == old
    assert [row for row in now if row not in old and "music" in row]


def test_a_stations_library_is_upgraded_once_and_keeps_its_track(station, server):
    old, api = json.loads((station / "track.json").read_text()), server()
    assert format_of(station / "state/library/library.sqlite") == 2
    assert [found["id"] for found in api.listed(q="acdc lodz")] == [old["id"]]
    track = api.http.get(f"/tracks/{old['id']}").json()
    assert {name: track[name] for name in old} == old
    assert api.http.get(track["playback_url"]).content.startswith(b"RIFF")
