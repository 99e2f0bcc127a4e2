"""The shipped model on real clips, which it was not fitted on."""

import numpy as np
import pytest

from streamgenre import Listener, Model, classify_file, classify_windows
from streamgenre.model.file import write_model
from tests.support.audio import tone

GENRES = "blues classical country disco electronic folk hip-hop jazz metal pop reggae rock soul"


def test_it_names_the_genre_of_most_windows(model, sample):
    assert model.genres == tuple(GENRES.split())
    scores = []
    for path, label in sample.items():
        if label in model.genres:
            windows = [x.probabilities for x in classify_windows(path) if x.end_seconds >= 12]
            scores.append(np.mean([max(own, key=own.get) == label for own in windows]))
    assert len(scores) == 50
    assert np.mean(scores) > 0.62  # each genre has as many clips, so this is harder than `test`


def test_it_tells_music_speech_and_noise_apart(sample):
    states = {
        path: label if label in ("speech", "noise") else "music" for path, label in sample.items()
    }
    wrong = [state for path, state in states.items() if classify_file(path).state != state]
    assert wrong in ([], ["noise"])


@pytest.mark.parametrize(
    "signal",
    [
        tone(1000, 8),
        tone(50, 8) + tone(150, 8, peak=0.1),
        np.random.default_rng(0).normal(0, 0.05, 400_000),
    ],
    ids=["tone", "hum", "hiss"],
)
def test_a_broken_chain_is_noise(signal, model):
    assert {x.state for x in Listener(48_000, model=model).push(signal)} == {"noise"}


def test_it_carries_its_notices_and_scores(model):
    assert "Universitat Pompeu Fabra" in model.metadata.notices
    assert "GTZAN" in model.metadata.notices
    assert model.metadata.scores["accuracy"] > 0.7


def test_the_8_bit_graph_for_cpus_agrees_with_the_one_for_gpus(model, sample, tmp_path):
    assert model.file.cpu_encoder
    write_model(model.file._replace(cpu_encoder=b""), tmp_path / "float.sgmodel")
    exact = Model(tmp_path / "float.sgmodel")
    for path in list(sample)[::6]:
        expected = classify_file(path, model=exact).probabilities
        assert (
            0
            < max(abs(p - expected[x]) for x, p in classify_file(path).probabilities.items())
            < 0.05
        )
