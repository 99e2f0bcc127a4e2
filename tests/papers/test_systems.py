import subprocess
import sys
from dataclasses import replace

import librosa
import numpy as np
import onnx
import pytest
import soxr
import torch
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from offline_train.data.cache import Cache
from offline_train.data.clips import load_clips
from offline_train.data.folds import Example, Fold
from offline_train.data.track import Track
from offline_train.papers import systems
from offline_train.papers.densenet import HIGH
from offline_train.systems.inputs import Mel
from offline_train.systems.mknn import ModifiedKNeighborsClassifier
from offline_train.systems.networks.parts import Shape
from offline_train.systems.paper import Dataset, LearnerData
from offline_train.training.crossval import Experiment, Run, run_folds
from offline_train.training.system import Job
from streamgenre import Model, classify_windows
from streamgenre.batch.executor import run_locally
from streamgenre.errors import ConfigError
from streamgenre.model.graphs import looped, mean_of_heard
from streamgenre.model.providers import CPU, open_session
from tests.support import audio
from tests.support.commands import json_lines

GENRES = ["classical", "electronic"]
SHORT_SECONDS = 3


def short_clips(folder, count):
    return [
        (
            audio.write_wav(
                folder / f"{genre}{n}.wav",
                audio.demo_part(genre, 9)[n * audio.RATE :][: SHORT_SECONDS * audio.RATE],
            ),
            genre,
        )
        for n in range(count)
        for genre in GENRES
    ]


def trained(system, folder, test_wav):
    """The model file, and what the trained model itself says of `test_wav`."""
    clips = short_clips(folder, 2 if isinstance(system.inputs, Mel) else 6)
    tracks = [Track(wav, (genre,)) for wav, genre in [*clips, (test_wav, "classical")]]
    *train, test = map(Example, load_clips(tracks, Cache(folder)))
    system = system.with_settings({"epochs": 1, "learning_rate": 1e-4})
    run = Run(Experiment(system), [Fold(train, [], [test])], folder)
    run_folds([run], run_locally)
    return run.tasks[0].model_file, run.tasks[0].result().probabilities[0]


def mixture(folder, seconds):
    samples = audio.demo_part("classical", seconds) + 0.4 * audio.demo_part("electronic", seconds)
    return audio.write_wav(folder / "mixture.wav", samples / 2)


@pytest.mark.parametrize("name", systems())
def test_each_system_trains_and_is_served_as_it_was_trained(name, tmp_path):
    wav = mixture(tmp_path, SHORT_SECONDS)
    file, expected = trained(systems()[name], tmp_path, wav)
    (served,) = classify_windows(wav, model=Model(file))
    assert served.state == "music"
    assert list(served.probabilities) == GENRES
    np.testing.assert_allclose(list(served.probabilities.values()), expected, atol=2e-4)


@pytest.mark.parametrize("name", ["gru", "mk-nn"])
def test_the_commands_serve_a_full_window_without_torch(name, tmp_path, run, heard):
    system = systems()[name]
    wav = mixture(tmp_path, system.inputs.window_seconds)
    file, expected = trained(system, tmp_path, wav)
    code = "import sys, streamgenre.cli.main as m; m.main(); assert 'torch' not in sys.modules"
    command = (sys.executable, "-c", code)
    output = subprocess.check_output(
        [*command, "classify", wav, "--model", file, "--windows", "--json"], text=True
    )
    last = json_lines(output)[-1]
    np.testing.assert_allclose(list(last["probabilities"].values()), expected, atol=3e-4)
    daemon = run(f"x={wav}", "--model", file, "--fast", "--json", command=command)
    assert daemon.process.wait(120) == 0
    assert daemon.estimates()[-1]["end_seconds"] == last["end_seconds"]
    assert list(daemon.estimates()[-1]["probabilities"]) == GENRES


@pytest.mark.parametrize(
    ("name", "millions"),
    [("densenet121", 7.0), ("densenet169", 12.5), ("densenet201", 18.1), ("ecapa-tdnn", 6.2)],
)
def test_networks_have_their_published_sizes(name, millions):
    network = systems()[name].learner.build(Shape(80, 8))
    assert round(sum(x.numel() for x in network.parameters()) / 1e6, 1) == millions


@pytest.mark.parametrize(
    ("mel", "shape"),
    [
        (systems()["cnn"].inputs, (1, 230, 230)),
        (HIGH, (1, 646, 646)),
        (systems()["gru"].inputs, (4, 128, 512)),
    ],
)
def test_spectrograms_have_the_papers_shapes_and_librosas_values(mel, shape):
    samples = soxr.resample(audio.demo_part("electronic", 30), audio.RATE, mel.sample_rate)
    windows = mel.windows_of(samples.reshape(30, -1))
    assert windows.shape == shape
    power = librosa.feature.melspectrogram(
        y=samples[: mel.input_size],
        sr=mel.sample_rate,
        n_fft=mel.frame,
        hop_length=mel.hop,
        n_mels=mel.bands,
    )
    image = 1 + librosa.power_to_db(power[:, : mel.frames], ref=np.max) / 80
    expected = (image - image.mean()) / image.std() if mel.scale == "z-score" else image
    np.testing.assert_allclose(windows[0], expected, atol=5e-3)


@pytest.mark.parametrize("genres", [2, 3, 7])
@pytest.mark.parametrize("name", ["knn", "mk-nn", "svm"])
def test_an_exported_classic_system_gives_scikit_learns_probabilities(name, genres):
    rng, learner = np.random.default_rng(genres), systems()[name].learner
    labels = rng.integers(genres, size=300)
    values = rng.normal(1.5 * np.eye(genres, 9)[labels] + 3, 1) * np.geomspace(0.01, 900, 9)
    values[:, -1] = 4  # a feature that never varies
    (known, queries), labels = np.split(values.astype("f4"), 2), labels[:150]
    pipeline = learner.pipeline(known, labels).fit(known, labels)
    graph = learner.export(pipeline, known, labels)
    onnx.checker.check_model(graph, full_check=True)
    (served,) = open_session(graph, CPU, 1).run(None, {"windows": queries})
    assert len(set(served.argmax(1))) == genres
    np.testing.assert_allclose(served, pipeline.predict_proba(queries), atol=2e-5)


def test_mknn_is_a_scikit_learn_estimator():
    check_estimator(ModifiedKNeighborsClassifier(), on_skip=None)


def test_mknn_outvotes_a_point_that_stands_among_another_label():
    points = np.array([[0.0], [1.0], [2.0], [1.4], [9.0], [10.0], [11.0]])
    labels = np.array([*"aaabbbb"])
    ours = ModifiedKNeighborsClassifier(2, validity_share=2 / 7).fit(points, labels)
    np.testing.assert_allclose(ours.validity_, [0.5, 0.5, 0.5, 0, 1, 1, 1])
    assert KNeighborsClassifier(2, weights="distance").fit(points, labels).predict([[1.3]]) == "b"
    assert ours.predict([[1.3]]) == "a"
    votes = np.array([0.5 / (3.4 + 0.5), 1 / (3.6 + 0.5)])
    np.testing.assert_allclose(ours.predict_proba([[5.4]])[0], votes / votes.sum(), atol=1e-6)


def points(folder, valid_offset=0.0):
    rng = np.random.default_rng(0)
    sides = []
    for side, offset in (("train", 0.0), ("valid", valid_offset)):
        files = [folder / f"{side}{label}.npy" for label in (0, 1)]
        for label, file in enumerate(files):
            np.save(file, rng.normal(label + offset, 1, (30, 20)).astype("f4"))
        sides.append(Dataset(files, [0, 1]))
    return LearnerData(systems()["mlp"].inputs, *sides, 2)


def fitted(learner, data, folder):
    (folder / "checkpoint").unlink(missing_ok=True)
    return learner.fit(data, Job([], [], (), 0, 1, folder / "checkpoint"))


@pytest.mark.parametrize("name", ["knn", "mk-nn", "svm", "mlp"])
def test_scalers_see_only_training_data(name, tmp_path):
    learner = systems()[name].with_settings({"epochs": 1}).learner
    queries = np.random.default_rng(1).normal(0.5, 1, (20, 20)).astype("f4")
    plain = fitted(learner, points(tmp_path), tmp_path).predict(queries)
    with_outliers = np.vstack([queries, 1e4 * queries])
    disturbed = fitted(learner, points(tmp_path, valid_offset=1e4), tmp_path).predict(with_outliers)
    assert plain.std(0).min() > 0.01
    np.testing.assert_allclose(disturbed[:20], plain, atol=1e-5)


def test_the_epoch_with_the_best_validation_is_kept(tmp_path):
    data = points(tmp_path)
    data.valid.labels = 1 - data.valid.labels  # so that learning makes it worse
    result = fitted(replace(systems()["mlp"].learner, epochs=6, learning_rate=1e-3), data, tmp_path)
    kept = np.mean(result.predict(data.valid.read(np.arange(60))).argmax(1) == data.valid.labels)
    accuracies = [epoch.valid_accuracy for epoch in result.epochs]
    assert kept == pytest.approx(max(accuracies))
    assert max(accuracies) > accuracies[-1]


def test_a_window_that_has_not_filled_holds_only_what_was_heard():
    window = np.array([[0, 0], [0, 0], [1, 2], [0, 0], [5, 6]], "f4")
    assert looped(window, 5).tolist() == [1, 2, 0, 0, 5, 6, 1, 2, 0, 0]
    assert mean_of_heard(window).tolist() == [3, 4]


def test_fglgo_lowers_the_loss_of_a_last_layer(tmp_path):
    data = points(tmp_path)
    plain = replace(systems()["mlp"].learner, epochs=1, learning_rate=1e-5)
    windows, labels = data.train.read(np.arange(60)), torch.from_numpy(data.train.labels)
    before, after = (
        torch.nn.functional.nll_loss(
            torch.from_numpy(fitted(x, data, tmp_path).predict(windows)).log(), labels
        )
        for x in (plain, replace(plain, fglgo=True))
    )
    assert after < 0.7 * before


def test_settings_are_read_from_text_and_bad_ones_are_named():
    system = systems()["mk-nn"].with_settings(
        {"k": "7", "denoise": "true", "features": "flux, crest"}
    )
    assert (system.learner.k, system.inputs.denoise, system.inputs.features) == (
        7,
        True,
        ("flux", "crest"),
    )
    for values, message in (
        ({"k": "0"}, "k=0"),
        ({"alpha": "x"}, "alpha=x"),
        ({"features": "tempo"}, "choose from"),
    ):
        with pytest.raises(ConfigError, match=message):
            system.with_settings(values)
