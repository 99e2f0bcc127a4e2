import sys

import numpy as np
import pytest
import torch
import torchaudio

from offline_train.systems.streaming.export import export_graphs
from offline_train.systems.streaming.frontend import LogMel
from offline_train.systems.streaming.network import Network
from offline_train.systems.streaming.teachers.musicnn import Musicnn
from streamgenre import Model
from streamgenre.analysis.analyzer import Analyzer
from streamgenre.audio.decode import Block
from streamgenre.model.file import ModelFile, write_model
from tests.support import needs
from tests.support.audio import demo_part


def seconds(name, count):
    rows = demo_part(name, count, 16_000).reshape(count, -1)
    return rows - rows.mean(1, keepdims=True)


def test_the_spectrum_is_torchaudios():
    audio = torch.randn(2, 4000, generator=torch.Generator().manual_seed(0))
    options = {"n_mels": 96, "center": False, "norm": "slaney", "mel_scale": "slaney"}
    expected = torchaudio.transforms.MelSpectrogram(16_000, 500, **options)(audio)
    torch.testing.assert_close(LogMel().mel_power(audio), expected, rtol=1e-3, atol=1e-5)


def test_features_depend_neither_on_level_nor_on_what_comes_later():
    audio = torch.from_numpy(seconds("electronic", 5)).reshape(1, -1)
    mel = LogMel().from_start(audio)
    torch.testing.assert_close(LogMel().from_start(audio * 0.03), mel, rtol=0, atol=2e-3)
    torch.testing.assert_close(
        LogMel().from_start(audio[:, :32_000]), mel[..., :128], rtol=0, atol=1e-3
    )


@torch.no_grad()
def test_onnx_second_by_second_agrees_with_torch_on_the_whole(model, tmp_path):
    torch.manual_seed(0)
    network = Network(len(model.genres))
    audio = np.concatenate(
        [seconds("classical", 9), seconds("speech", 5), seconds("electronic", 6)]
    )
    mel = network.encoder.log_mel.from_start(torch.from_numpy(audio).reshape(1, -1))
    for _ in range(20):  # so that the batch normalisations hold real statistics
        network.encode(mel)
    torch.nn.init.normal_(network.encoder.trunk.correct.weight, std=0.2)
    genres, states, _ = network.eval().judge(network.encode(mel))
    assert genres[0].softmax(1).std(0).max() > 0.01

    write_model(ModelFile(model.card, *export_graphs(network)), tmp_path / "a.sgmodel")
    analyzer = Analyzer(Model(tmp_path / "a.sgmodel"))
    windows = [x for second in audio for x in analyzer.windows([Block(second[None], 16_000)])]
    np.testing.assert_allclose([x.genres for x in windows], genres[0].softmax(1), atol=1e-4)
    np.testing.assert_allclose([x.states for x in windows], states[0].softmax(1), atol=1e-4)


def test_the_inherited_weights_still_say_what_musicnn_says(monkeypatch):
    folder = needs.shared("peers")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    peer, ours = pytest.importorskip("peers").Musicnn(), Musicnn(folder)
    clips = [seconds(name, 12).ravel() for name in ("classical", "speech", "electronic")]
    clips = [clip * 0.13 / clip.std() for clip in clips]
    expected = np.array([peer(clip)["emb"].mean(0) for clip in clips])
    found = np.array([ours(torch.from_numpy(clip))[3:].mean(0) for clip in clips])
    assert (
        np.corrcoef((found - found.mean(0)).ravel(), (expected - expected.mean(0)).ravel())[0, 1]
        > 0.9
    )
