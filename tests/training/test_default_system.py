"""`train DATA` and the system `default`, through the commands."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace

from offline_train.data.cache import Cache
from offline_train.data.clips import load_clips
from offline_train.data.duplicates import pack_hashes
from offline_train.data.layouts import find_tracks
from offline_train.systems.default import Embeddings
from streamgenre import Model, classify_file, classify_windows
from streamgenre.model.file import write_model
from streamgenre.server.corrections import Correction, Corrections
from tests.support import audio
from tests.support.commands import assert_one_line_error
from tests.support.music import RATE, song, streamgenre_train, write_library, write_song

HOUSE = {"Späte Stunde": "classical", "drive-time": "electronic"}
# Runs the command as on a machine that has only the extra `learn`.
SMALL_INSTALL = """import sys
from importlib.machinery import PathFinder
absent, find = {"torch", "librosa", "matplotlib", "timm", "tqdm"}, PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name in absent else find(name, *more)
from offline_train.cli.main import main
sys.exit(main())"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    return write_library(tmp_path_factory.mktemp("house"), HOUSE)


def small_install(*arguments):
    command = [sys.executable, "-c", SMALL_INSTALL, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def correct(state_dir, file, label):
    row = Correction(file.name.replace("-", ""), label, "", "", "", f"track:{file}", 0, 9, "")
    Corrections(state_dir / "corrections").add(row, lambda out: out.write(file.read_bytes()))


def test_custom_labels_are_learnt_without_torch_and_states_are_kept(house, tmp_path):
    out = tmp_path / "models/house.sgmodel"
    result = small_install("train", house, "--augment", "pitch+broadcast", "--out", out)
    assert "cross-validation" in result.stdout, result.stderr
    assert list(out.parent.iterdir()) == [out]
    model = Model(out)
    assert (model.metadata.name, set(model.genres)) == ("house", set(HOUSE))
    assert model.metadata.scores["accuracy"] > 0.9
    for label, part in HOUSE.items():
        assert (
            classify_file(write_song(tmp_path / "a.wav", part, 33, 12), model=model).genre == label
        )
    talk = audio.write_wav(tmp_path / "talk.wav", audio.demo_part("speech", 5))
    assert classify_file(talk, model=model).state == "speech"
    assert_one_line_error(small_install("train", house, "--system", "svm", "--out", out), "'train'")


def test_labels_that_the_music_does_not_explain_score_no_better_than_chance(tmp_path):
    rows = []
    for n in range(40):  # each artist has one song twice, so a leak would give it away
        file = write_song(tmp_path / f"{n}.wav", "classical", n // 2, 3 + n % 2)
        rows.append(f"{file},{'ab'[n // 2 % 4 < 2]},{n // 2}")
    (tmp_path / "labels.csv").write_text("\n".join(["file,labels,artist", *rows]))
    options = ("--augment", "S2", "--set", "strength=1", "--out", tmp_path / "model")
    assert streamgenre_train("train", tmp_path, *options) == 0
    assert Model(tmp_path / "model").metadata.scores["accuracy"] < 0.8


def test_a_second_run_embeds_only_what_is_new(house, tmp_path, monkeypatch):
    shutil.copytree(house, data := tmp_path / "data")
    assert streamgenre_train("train", data, "--augment", "S1", "--out", tmp_path / "one") == 0
    lengths, embed = [], Embeddings.windows_of
    monkeypatch.setattr(Embeddings, "windows_of", lambda *x: lengths.append(len(x[1])) or embed(*x))
    write_song(data / "drive-time/new.wav", "electronic", 50, 5)
    assert streamgenre_train("train", data, "--augment", "S1", "--out", tmp_path / "two") == 0
    assert lengths == [5]


def test_a_tagged_library_is_learnt_from_past_its_intros(tmp_path, caplog, capsys):
    (data := tmp_path / "data").mkdir()
    tags = {"classical": ("Late Night", "late-night", "Late Night"), "electronic": ("Club",)}
    for part, spellings in tags.items():
        for n in range(9):
            samples = np.concatenate([song("speech", n + len(part) * 9, 38), song(part, n, 40)])
            wav = audio.write_wav(tmp_path / "a.wav", samples, RATE)
            genre = spellings[n % len(spellings)] if n < 8 else f"rare {part}"
            audio.ffmpeg("-i", wav, "-metadata", f"genre={genre}", data / f"{part}{n}.flac")
    options = ("--augment", "S1", "--set", "excerpts=2", "--out", tmp_path / "model")
    assert streamgenre_train("train", data, *options) == 0
    model = Model(tmp_path / "model")
    assert model.metadata.training_data["tracks"] == {"Club": 8, "Late Night": 8}
    assert "'rare classical' has 1, 'rare electronic' has 1" in caplog.text
    wav = write_song(tmp_path / "new.wav", "classical", 20, 12)
    assert classify_file(wav, model=model).probabilities["Late Night"] > 0.7


def test_one_correction_is_learnt_and_does_no_harm_elsewhere(model, tmp_path, capsys):
    corrected = write_song(tmp_path / "one.wav", "electronic", 1, 24)
    other = write_song(tmp_path / "other.wav", "classical", 1, 24)
    before = {x: classify_file(x, model=model) for x in (corrected, other)}
    assert before[corrected].genre != "reggae"
    options = ("train", "--corrections", tmp_path, "--out", tmp_path / "model")
    assert streamgenre_train(*options) == 1
    assert "there are no corrections" in capsys.readouterr().err

    correct(tmp_path, corrected, "Reggae")
    assert streamgenre_train(*options) == 0
    printed = capsys.readouterr().out
    assert "not measured" in printed
    assert "now get their label: 1 of 1" in printed
    new = Model(tmp_path / "model")
    assert new.genres == model.genres
    assert classify_file(corrected, model=new).genre == "reggae"
    after = classify_file(other, model=new)
    assert after.genre == before[other].genre
    assert after.probabilities == pytest.approx(before[other].probabilities, abs=0.1)


def test_corrections_join_a_library_and_the_default_model_is_scored_beside(model, tmp_path, capsys):
    data = write_library(tmp_path / "data", {"Classical": "classical"})
    options = ("train", data, "--corrections", tmp_path, "--out", out := tmp_path / "model")
    correct(tmp_path, write_song(tmp_path / "one.wav", "electronic", 40), "electronic")
    assert streamgenre_train(*options) == 0
    assert "no better than the default model" in capsys.readouterr().out

    for n in range(8):  # this station files such music under soul
        correct(tmp_path, write_song(tmp_path / f"{n}.wav", "electronic", n), "soul")
    assert streamgenre_train(*options) == 0
    printed, scores = capsys.readouterr().out, Model(out).metadata.scores
    assert Model(out).genres == model.genres
    assert f"on the 19 tracks of its genres: {scores['base']['accuracy']:.1%}" in printed
    assert scores["base"]["gain"][0] > 0.25
    assert "no better" not in printed


def test_corrections_to_custom_labels_keep_only_those(house, tmp_path):
    correct(tmp_path, write_song(tmp_path / "one.wav", "electronic", 40), "Drive Time")
    assert (
        streamgenre_train("train", house, "--corrections", tmp_path, "--out", tmp_path / "m") == 0
    )
    assert Model(tmp_path / "m").metadata.training_data["tracks"] == {
        "Späte Stunde": 10,
        "drive-time": 11,
    }


def test_a_correction_replaces_the_librarys_label_for_that_track(house, tmp_path):
    correct(tmp_path, house / "drive-time/electronic-3.wav", "Späte Stunde")
    out = tmp_path / "model"
    assert streamgenre_train("train", house, "--corrections", tmp_path, "--out", out) == 0
    assert Model(out).metadata.training_data["tracks"] == {"Späte Stunde": 11, "drive-time": 9}


def test_it_is_a_system_like_any_other(house, model, tmp_path, capsys):
    seen = load_clips(find_tracks(house)[:7], Cache(tmp_path))
    listed = {"encoder_clips": pack_hashes([clip.signature for clip in seen])}
    metadata = replace(model.metadata, training_data=model.metadata.training_data | listed)
    write_model(model.file._replace(metadata=metadata), base := tmp_path / "base.sgmodel")
    runs = tmp_path / "runs"
    options = (house, "--system", "default", "--from", base, "--protocol", "2-fold", "--out", runs)
    for augment in ("S1", "S2"):
        assert streamgenre_train("crossval", *options, "--augment", augment, "--degraded") == 0
        assert "was trained on 7 of the 20 tracks" in capsys.readouterr().out
    (folder,) = runs.glob("default-S2-*")
    report = json.loads((folder / "report.json").read_text())
    assert report["folds"][0]["items"] == {"train": 20, "valid": 0, "test": 10}
    assert report["mean"]["all"]["accuracy"][0] > 0.9
    assert len(report["degraded"]) == 3
    assert "was trained on 7" in (folder / "report.html").read_text()
    page = (runs / "comparison.html").read_text()
    assert f'<a href="{folder.name}/report.html">' in page
    assert all(text in page for text in ("augment=S2", "strength=", "+0.0 (+0.0 to +0.0)", "room"))

    assert streamgenre_train("export", folder, "--out", tmp_path / "exported") == 0
    tested = report["folds"][0]["test"][0]["file"]
    served = list(classify_windows(tested, model=Model(tmp_path / "exported")))[-1].probabilities
    scored = json.loads((folder / "fold-1.json").read_text())["probabilities"][0]
    assert list(served.values()) == pytest.approx(scored, abs=2e-3)

    assert (
        streamgenre_train("tune", *options, "--augment", "S1", "--geese", 3, "--iterations", 1) == 0
    )
    assert "--set strength=" in capsys.readouterr().out


def test_the_datas_validation_split_is_never_learnt_from(house, tmp_path):
    files = sorted(house.glob("*/*"))
    rows = [f"{x},{x.parent.name},{'valid' * (n % 10 < 2)}" for n, x in enumerate(files)]
    (table := tmp_path / "labels.csv").write_text("\n".join(["file,labels,split", *rows]))
    for system in ("default", "knn"):
        assert (
            streamgenre_train("train", table, "--system", system, "--out", tmp_path / system) == 0
        )
        assert Model(tmp_path / system).metadata.training_data["tracks"] == dict.fromkeys(HOUSE, 8)


def test_no_input_is_overwritten(house, tmp_path, capsys):
    song_file = next(house.glob("*/*"))
    (table := tmp_path / "labels.csv").write_text(f"file,labels\n{song_file},a\n")
    for out in (table, song_file):
        content = out.read_bytes()
        assert streamgenre_train("train", table, "--out", out) == 2
        assert "one of the inputs" in capsys.readouterr().err
        assert out.read_bytes() == content


def test_a_mistake_gets_one_line_and_leaves_nothing(tmp_path):
    (tmp_path / "labels.csv").write_text("file,labels\na.wav,Schlager\nb.wav,pop\n")
    result = small_install("train", tmp_path, "--out", tmp_path / "model")
    assert_one_line_error(result, "'Schlager' has 1")
    assert [path.name for path in tmp_path.iterdir()] == ["labels.csv"]
