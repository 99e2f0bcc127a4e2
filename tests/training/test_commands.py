import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from offline_train.cli.main import main
from offline_train.systems.streaming import loop, shards, train
from streamgenre import Model, classify_file
from streamgenre.audio.decode import read_file
from tests.support import audio, needs
from tests.support.commands import assert_one_line_error

HOUSE = {"Späte Stunde": ("classical", "jazz"), "drive-time": ("disco", "hip-hop")}


def streamgenre_train(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def house(sample, tmp_path_factory):
    """Eight tracks for each label: their first 12 s."""
    folder = tmp_path_factory.mktemp("house")
    for label, genres in HOUSE.items():
        (folder / label).mkdir()
        for path in (path for path, genre in sample.items() if genre in genres):
            samples = np.concatenate([block.samples[0] for block in read_file(path)])
            audio.write_wav(folder / label / f"{path.stem}.wav", samples[: 12 * audio.RATE])
    return folder


@pytest.fixture
def small_shards(monkeypatch):
    for module in (shards, loop, train):
        monkeypatch.setattr(module, "PIECES_PER_SHARD", 32)


def test_house_labels_are_learnt_and_states_are_kept(house, sample, tmp_path, capsys):
    assert streamgenre_train("train", house, "--out", tmp_path / "house.sgmodel") == 0
    assert "cross-validation" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["house.sgmodel"]
    model = Model(tmp_path / "house.sgmodel")
    assert set(model.genres) == set(HOUSE)
    assert model.card.scores["accuracy"] > 0.8
    clips = {path.stem: path for path in sample}
    for name, label in (("electronic-4", "drive-time"), ("other-1", "Späte Stunde")):
        assert classify_file(clips[name], model=model).genre == label
    for name in ("speech", "noise"):
        assert classify_file(clips[f"{name}-4"], model=model).state == name


def test_from_scratch_an_interrupted_run_ends_as_an_unbroken_one(
    house, tmp_path, monkeypatch, small_shards
):
    options = ("train", house, "--from", "scratch", "--steps", 6, "--name", "same", "--out")
    streamgenre_train(*options, tmp_path / "whole")
    real, steps = loop._loss, []

    def interrupted_once(*arguments):
        steps.append(len(steps))
        if len(steps) == 4:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(loop, "_loss", interrupted_once)
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    assert streamgenre_train(*options, tmp_path / "resumed") == 130
    assert streamgenre_train(*options, tmp_path / "resumed") == 0
    assert len(steps) == 8  # six, one to polish, and the one that was cut short
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    talk = audio.write_wav(tmp_path / "talk.wav", audio.demo_part("speech", 5))
    assert classify_file(talk, model=Model(tmp_path / "whole")).state == "speech"


def test_with_teachers_even_a_short_run_is_far_above_chance(house, tmp_path, small_shards):
    options = ("--teachers", needs.shared("peers"), "--steps", 3, "--out", tmp_path / "taught")
    assert streamgenre_train("train", house, *options) == 0
    model = Model(tmp_path / "taught")
    assert "Universitat Pompeu Fabra" in model.card.notices
    results = {file: classify_file(file, model=model) for file in house.glob("*/*")}
    assert sum(x.probabilities[file.parent.name] > 0.5 for file, x in results.items()) >= 13
    torch.set_flush_denormal(False)


def test_evaluate_reports_every_measure(sample, tmp_path, capsys):
    wanted = ("classical", "disco", "hip-hop", "speech", "noise")
    rows = [f"{path},{label},{path.stem[-1]}" for path, label in sample.items() if label in wanted]
    (tmp_path / "labels.csv").write_text("\n".join(["file,labels,collection", *rows]))
    assert streamgenre_train("evaluate", "default", tmp_path, "--out", tmp_path / "out") == 0
    assert "10 s, room microphone" in capsys.readouterr().out
    record = json.loads((tmp_path / "out/evaluation.json").read_text())
    figures = record["figures"]
    clean = figures["Genre accuracy"]["clean"]
    assert 0.6 < clean["low"] <= clean["value"] <= clean["high"]
    assert np.trace(record["confusion"]) / 12 == pytest.approx(clean["value"], abs=1e-3)
    assert all(figure["value"] > 0.5 for figure in figures["Genre accuracy"].values())
    assert figures["Accuracy by genre"].keys() == set(wanted[:3])
    assert figures["Accuracy by collection"].keys() == set("1234")
    assert figures["State on 3 s"]["speech"]["value"] > 0.9
    assert 0 < figures["Programmes"]["delay to a new genre"]["value"] < 15
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {
        "confusion.png",
        "reliability.png",
    }


def test_a_mistake_gets_one_line(tmp_path):
    (tmp_path / "labels.csv").write_text("file,labels\na.wav,Schlager\nb.wav,pop\n")
    code = "import sys; from offline_train.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "train", tmp_path, "--out", tmp_path / "model"]
    assert_one_line_error(
        subprocess.run(command, capture_output=True, text=True), "'Schlager' has 1"
    )
