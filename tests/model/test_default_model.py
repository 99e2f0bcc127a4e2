"""The shipped model, on real clips that it was not fitted on and on sounds that we render."""

import numpy as np
import pytest
from scipy import signal

from offline_train.data.excerpts import read_seconds
from streamgenre import Listener, Model, classify_file, classify_windows
from streamgenre.analysis.analyzer import Analyzer
from streamgenre.audio.decode import Block
from streamgenre.model.file import DEFAULT_MODEL, write_model
from tests.support.audio import RATE, demo_part, tone

GENRES = "blues classical country disco electronic folk hip-hop jazz metal pop reggae rock soul"


def test_it_names_the_genre_of_most_windows(model, sample):
    assert model.genres == tuple(GENRES.split())
    scores = []
    for path, label in sample.items():
        if label in model.genres:
            windows = [x.probabilities for x in classify_windows(path) if x.end_seconds >= 12]
            scores.append(np.mean([max(own, key=own.get) == label for own in windows]))
    assert len(scores) == 50
    assert np.mean(scores) > 0.68  # each genre has as many clips, so this is harder than `test`


def test_it_tells_music_speech_and_noise_apart(sample):
    states = {
        path: label if label in ("speech", "noise") else "music" for path, label in sample.items()
    }
    wrong = [state for path, state in states.items() if classify_file(path).state != state]
    assert wrong in ([], ["noise"])


def test_it_hears_where_songs_start_and_seldom_anywhere_else(model, sample):
    music = [path for path, label in sample.items() if label in model.genres][::3]
    songs = [read_seconds(path, 16_000, 20) for path in music]
    seconds = [Block(row[None] * (0.1 / song.std()), 16_000) for song in songs for row in song]
    starts = np.array([x.new_song > 0.9 for x in Analyzer(model).windows(seconds)])
    by_song = starts.reshape(len(songs), 20)[1:]
    assert by_song[:, :7].any(1).mean() > 0.85
    assert by_song[:, 12:].mean() < 0.05


def heard(samples, model):
    return Listener(RATE, model=model).push(samples.astype(np.float32))


@pytest.mark.parametrize("part", ["classical", "jazz", "electronic"])
def test_it_names_the_genres_of_the_demo(part, model):
    last = heard(demo_part(part, 13), model)[-1]
    assert (last.state, last.genre) == ("music", part)


def test_it_hears_talk_over_a_music_bed_as_speech(model):
    talk, bed = demo_part("speech", 11), demo_part("electronic", 11)
    assert heard(talk / talk.std() / 10 + bed / bed.std() / 50, model)[-1].state == "speech"


@pytest.mark.parametrize("hum", [tone(1000, 8), tone(50, 8) + tone(150, 8, peak=0.1)])
def test_tones_and_hum_are_noise(hum, model):
    assert {x.state for x in heard(hum, model)} == {"noise"}


@pytest.mark.parametrize("dbfs", [-57, -40, -15])
@pytest.mark.parametrize(
    ("order", "hertz", "kind"),
    [
        (1, 20_000, "low"),
        (1, 500, "low"),
        (1, 20, "low"),
        (4, 200, "low"),
        (2, 3000, "high"),
        (3, (300, 3400), "band"),
        (2, (800, 1200), "band"),
    ],
)
def test_a_noise_floor_of_any_colour_and_level_is_noise(order, hertz, kind, dbfs, model):
    white = np.random.default_rng(0).normal(size=15 * RATE)
    floor = signal.sosfilt(signal.butter(order, hertz, kind, fs=RATE, output="sos"), white)
    floor = (floor * 10 ** (dbfs / 20) / floor.std() * 32768).round() / 32768
    assert {x.state for x in heard(floor, model)} - {"silence"} == {"noise"}


@pytest.mark.parametrize("people", [8, 40, 200])
def test_applause_is_not_music(people, model):
    """Each person claps at a steady rate of their own, which the training's applause does not."""
    rng, crowd = np.random.default_rng(people), np.zeros(14 * RATE)
    time = np.arange(RATE // 20) / RATE
    for _ in range(people):
        pitch, rate, level = rng.uniform(700, 2500), rng.uniform(3, 5), rng.uniform(0.2, 1)
        hands = signal.butter(1, (pitch / 1.5, pitch * 1.5), "band", fs=RATE, output="sos")
        clap = level * signal.sosfilt(hands, rng.normal(size=len(time)) * np.exp(-time / 0.006))
        starts = np.cumsum(rng.normal(1 / rate, 0.02, 80))
        for start in (starts[starts < 13.9] * RATE).astype(int):
            crowd[start : start + len(clap)] += clap
    assert {x.state for x in heard(crowd / crowd.std() / 20, model)} == {"noise"}


def test_it_carries_its_notices_and_scores(model):
    assert "Universitat Pompeu Fabra" in model.metadata.notices
    assert "Florian Schmid" in model.metadata.notices
    assert "GTZAN" in model.metadata.notices
    assert model.metadata.scores["accuracy"] > 0.78
    assert DEFAULT_MODEL.stat().st_size <= 12_000_000


def test_the_8_bit_graph_for_cpus_agrees_with_the_one_for_gpus(model, tmp_path):
    assert model.file.cpu_encoder
    write_model(model.file._replace(cpu_encoder=b""), tmp_path / "float.sgmodel")
    exact = Model(tmp_path / "float.sgmodel")
    for part in ("classical", "jazz", "electronic"):
        found, expected = (heard(demo_part(part, 12), x)[-1].probabilities for x in (model, exact))
        assert 0 < max(abs(p - expected[genre]) for genre, p in found.items()) < 0.05
