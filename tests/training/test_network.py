"""The streaming network: its layers against their sources, its export, and its training."""

import sys
from pathlib import Path

import librosa
import numpy as np
import pytest
import soxr
import torch

from offline_train.augment.mixtures import IGNORED, NO_CLIP, SECONDS, Mixer
from offline_train.data.cache import Cache
from offline_train.data.clips import load_clips
from offline_train.data.folds import Example
from offline_train.data.track import Track
from offline_train.systems.streaming import export, mobilenet, musicnn
from offline_train.systems.streaming.frontend import FrontEnd, zero_context
from offline_train.systems.streaming.song_profile import SPECTRUM, SongProfile
from offline_train.systems.streaming.system import Streaming, fit_state_offsets
from offline_train.systems.streaming.teachers import FILES, TAGS, Teachers, teachers_key
from offline_train.systems.streaming.training import Network
from offline_train.training.system import Job
from streamgenre import Model
from streamgenre.analysis.analyzer import Analyzer, analyse
from streamgenre.audio.decode import Block
from streamgenre.model.file import STATES, ModelFile, write_model
from tests.support import needs
from tests.support.audio import demo_part, write_wav

PARTS = ("classical", "speech", "electronic")


def seconds(name, count):
    rows = demo_part(name, count, 16_000).reshape(count, -1)
    return rows - rows.mean(1, keepdims=True)


def spectrograms(audio):
    front_end = FrontEnd()
    return front_end(audio, zero_context(front_end, audio))[:2]


def correlation(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


@pytest.fixture
def peers(monkeypatch):
    monkeypatch.syspath_prepend(needs.shared("peers"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return pytest.importorskip("peers")


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Three clips each of two genres, talk and noise."""
    folder, tracks = tmp_path_factory.mktemp("clips"), []
    rng = np.random.default_rng(0)
    for label in (*PARTS, "noise"):
        whole = rng.normal(0, 0.1, (12, 16_000)) if label == "noise" else seconds(label, 12)
        for number, part in enumerate(np.split(whole, 3)):
            file = write_wav(folder / f"{label}-{number}.wav", part.ravel(), 16_000)
            tracks.append(Track(file, (label,)))
    return load_clips(tracks, Cache(folder / "cache"))


def test_the_spectrum_is_librosas():
    audio = torch.randn(2, 4000, generator=torch.Generator().manual_seed(0))
    options = {"sr": 16_000, "n_fft": 500, "hop_length": 250, "n_mels": 96, "center": False}
    expected = torch.tensor(librosa.feature.melspectrogram(y=audio.numpy(), **options))
    torch.testing.assert_close(FrontEnd().musicnn(audio), expected, rtol=1e-3, atol=1e-5)


def test_features_depend_neither_on_level_nor_on_what_comes_later():
    audio = torch.from_numpy(seconds("electronic", 5)).reshape(1, -1)
    mel, images = spectrograms(audio)
    torch.testing.assert_close(spectrograms(audio * 0.03), (mel, images), rtol=0, atol=5e-3)
    start = spectrograms(audio[:, :32_000])
    torch.testing.assert_close(start, (mel[..., :128], images[:2]), rtol=0, atol=2e-3)


@pytest.mark.parametrize("beat_frames", [24, 40])
def test_the_song_profiles_rhythm_peaks_at_whole_beats(beat_frames):
    mel = torch.zeros(1, SPECTRUM, musicnn.MEL_CONTEXT + 8 * 64)
    mel[..., ::beat_frames] = 1
    profile, _ = SongProfile()(mel, torch.zeros(1, *SongProfile.context_shape))
    lags = 128 - profile[0, SPECTRUM:].mean(1).topk(3).indices
    assert sorted(lags.tolist()) == [beat_frames, 2 * beat_frames, 3 * beat_frames]


@torch.no_grad()
def test_onnx_second_by_second_in_a_batch_agrees_with_torch_on_the_whole(model, tmp_path):
    torch.manual_seed(0)
    network = Network(len(model.genres), pretrained=False)
    one = np.concatenate([seconds(name, 5) for name in PARTS])
    streams = np.stack([one, one[::-1]])
    batch = {"audio": torch.from_numpy(streams).flatten(1)}
    for module in network.modules():
        module.momentum = 1.0  # so that one pass gives the batch normalisations real statistics
    network(batch)
    torch.nn.init.normal_(network.encoder.trunk.correction.weight, std=0.5)
    expected = network.eval()(batch)
    assert expected.genres[0].softmax(1).std(0).max() > 0.01

    graphs = export.export_encoder(network.encoder), export.export_head(network.head)
    write_model(ModelFile(model.metadata, *graphs), tmp_path / "a.sgmodel")
    exported = Model(tmp_path / "a.sgmodel")
    analyzers = [Analyzer(exported) for _ in streams]
    for number in range(len(one)):
        found = analyse(analyzers, [[Block(x[number, None], 16_000)] for x in streams])
        for name in ("genres", "states") if number >= 3 else ("genres",):  # a start is tempered
            wanted = getattr(expected, name)[:, number].softmax(1)
            np.testing.assert_allclose([getattr(x, name) for (x,) in found], wanted, atol=1e-3)


def test_the_teachers_still_say_what_the_published_models_say(peers):
    clips = [seconds(name, 12).ravel() for name in PARTS]
    clips = [clip * 0.13 / clip.std() for clip in clips]
    teachers = Teachers(needs.shared("peers"))
    tags, ours = np.split(np.array([teachers(clip).mean(0) for clip in clips]), [TAGS], 1)
    logits = np.array([peers.Mn04()(soxr.resample(x, 16_000, 32_000))["logits"][0] for x in clips])
    found = ours[:, musicnn.FEATURES + mobilenet.FEATURES :]
    assert correlation(found - found.mean(0), logits - logits.mean(0)) > 0.85

    # Pruning sorts the channels, so compare how much each clip's channels differ from the rest.
    pooled = np.array([peers.Musicnn()(x)["pool"].mean(0)[1::2] for x in clips])
    means = ours[:, musicnn.CHANNELS : musicnn.FEATURES]
    ends = [np.sort(x[:, -128:] - x[:, -128:].mean(0)) for x in (pooled, means)]
    assert correlation(*ends) > 0.9

    published = np.array([np.sqrt(peers.Musicnn()(x)["tags"]).mean(0) for x in clips])
    assert correlation(tags - tags.mean(0), published - published.mean(0)) > 0.9


@torch.no_grad()
def test_mobilenet_gives_mn04s_features_for_a_second():
    folder, audio = needs.shared("peers"), seconds("electronic", 3)[-1]
    network = mobilenet.MobileNet(batch_norm=False)
    network.load_mn04(folder)
    images = spectrograms(torch.from_numpy(audio[None]))[1]
    expected = Teachers(folder)(audio)[0, TAGS + musicnn.FEATURES :][: mobilenet.FEATURES]
    found = network(images, zero_context(network, images))[0]
    np.testing.assert_allclose(found.ravel(), expected, atol=2e-3)


def test_other_teachers_have_another_cache_key(tmp_path):
    for name in FILES:
        (tmp_path / name).write_bytes(b"a")
    before = teachers_key(tmp_path)
    (tmp_path / FILES[1]).write_bytes(b"b")
    assert teachers_key(tmp_path) != before


def test_a_mixtures_labels_describe_its_audio_and_effects_change_only_the_audio(clips):
    changes = degraded = 0
    for seed in range(60):
        clean, other = (Mixer(clips, x)(np.random.default_rng(seed)) for x in ((), ("room",)))
        np.testing.assert_array_equal(clean[1:], other[1:])
        degraded += not np.array_equal(clean.audio, other.audio)
        changes += clean.age[-1] < SECONDS - 1
        assert clean.audio.shape == (SECONDS * 16_000,)
        assert clean.audio.dtype == np.float32
        for state, clip, position in zip(*clean[1:4], strict=True):
            if clip != NO_CLIP:
                assert STATES[state] == clips[clip].track.state
                assert 0 <= position < clips[clip].seconds
        assert (clean.state != IGNORED).any()
    assert 30 < degraded < 55
    assert 12 < changes < 36


@pytest.mark.parametrize("taught", [True, False], ids=["teachers", "labels"])
def test_training_lowers_the_loss_and_learns_the_clips(taught, clips, tmp_path):
    teachers = str(needs.shared("peers")) if taught else ""
    examples = list(map(Example, clips))
    job = Job(examples, examples, ("equaliser",), 0, 1, Path(tmp_path, "checkpoint"))
    trained = Streaming(steps=100 if taught else 10, teachers=teachers).fit(job)
    assert trained.epochs[-1].loss < 0.8 * trained.epochs[0].loss
    assert trained.export().metadata.states == STATES
    if taught:
        for example in (x for x in examples if x.clip.track.genres):
            assert trained.genres[trained.predict(example).mean(0).argmax()] == example.label


def test_the_odds_of_the_states_undo_a_networks_bias():
    rng = np.random.default_rng(0)
    calibrated = rng.dirichlet([0.5] * 3, 6000)
    states = (calibrated.cumsum(1) > rng.random((6000, 1))).argmax(1)
    biased = calibrated * [1, 0.25, 3]
    offsets = fit_state_offsets(biased, states, np.full(6000, 1 / 6000))
    np.testing.assert_allclose(np.exp(offsets - offsets[0]), [1, 4, 1 / 3], rtol=0.15)
