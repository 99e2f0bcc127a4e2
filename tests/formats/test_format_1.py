"""The files in `1/` are as the first release wrote them. Never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from streamgenre import Model, classify_windows
from streamgenre.sources.file import DEMO
from tests.support.commands import streamgenre

STORED = Path(__file__).with_name("1")


@pytest.fixture
def state_dir(tmp_path):
    return shutil.copytree(STORED, tmp_path / "state")


def test_a_model_on_every_hand_made_feature_answers_as_it_did():
    estimates = list(classify_windows(DEMO, model=Model(STORED / "features.sgmodel")))
    found = [x.probabilities["classical"] for x in estimates[::12]]
    np.testing.assert_allclose(found, [0.4244, 0.46, 0.5133, 0.4418, 0.4219], atol=2e-3)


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
