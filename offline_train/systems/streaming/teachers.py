"""Runs the pretrained models that the network learns from.

Unlike the network, the teachers need not stream. musicnn reads every frame, and mn04 whole windows.
"""

import hashlib
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.data.cache import fingerprint, source_digest
from offline_train.data.clips import SAMPLE_RATE
from offline_train.errors import DataError
from offline_train.systems import spectrum
from offline_train.systems.streaming import frontend, mobilenet, musicnn, musicnn_weights
from offline_train.systems.streaming.head import WINDOW_SECONDS
from offline_train.training.export import to_onnx
from streamgenre.model.providers import CPU, open_session
from streamgenre.util.arrays import Floats

FILES = (musicnn_weights.FILE, mobilenet.FILE)
TAGS = 50

_PATCH_SECONDS = 3


def check_teachers(folder: Path) -> None:
    for name in FILES:
        if not (folder / name).is_file():
            raise DataError(f"{folder}: the teacher {name} is not there")


def teachers_key(folder: Path) -> str:
    """For cache keys: it changes with the teachers' files and with the code that runs them."""
    files = [hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in FILES]
    modules = (spectrum, frontend, mobilenet, musicnn, musicnn_weights, sys.modules[__name__])
    return fingerprint(files, source_digest(*modules))


class _Musicnn(nn.Module):
    """Gives musicnn's features of a clip, and mn04's input."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.front_end = frontend.FrontEnd()
        self.banks, self.middle = musicnn.FilterBanks(1), musicnn.Middle(1)
        musicnn_weights.load_musicnn(folder, self.banks, self.middle)

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        mel, images, _ = self.front_end(audio, frontend.zero_context(self.front_end, audio))
        peaks = self.banks(F.pad(mel, (musicnn.MEL_CONTEXT, 0)))
        return self.middle(F.pad(peaks, (self.middle.context, 0)))[0], images


class Teachers:
    def __init__(self, folder: Path) -> None:
        self._tagger = musicnn_weights.musicnn_tagger(folder)
        example = {"audio": torch.ones(1, 2 * SAMPLE_RATE)}
        graph = to_onnx(_Musicnn(folder), example, ["features", "images"], {"audio": {1: "time"}})
        self._musicnn = open_session(graph, CPU, 1)
        model = onnx.load(folder / mobilenet.FILE)
        model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = frontend.MOBILENET_BANDS
        del model.graph.value_info[:]  # it states shapes for 128 bands
        averaged = [node.input[0] for node in model.graph.node if node.op_type == "ReduceMean"]
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, averaged))
        self._mn04 = open_session(model.SerializeToString(), CPU, 1)

    def __call__(self, audio: Floats) -> Floats:
        """For each second: musicnn's tags and features, mn04's features, and AudioSet's logits."""
        features, images = self._musicnn.run(None, {"audio": audio[None]})
        rows = []
        for window in np.array_split(images, max(1, round(len(images) / WINDOW_SECONDS))):
            logits, *maps = self._mn04.run(None, {"spec": np.concatenate(window, 2)[None]})
            means = [x[0].mean(1).reshape(x.shape[1], len(window), -1).mean(2).T for x in maps]
            rows.append(np.hstack([*means, logits.repeat(len(window), 0)]))
        return np.hstack([self._tags(features.T), features.T, np.concatenate(rows)])

    def _tags(self, features: Floats) -> Floats:
        """Tags from each second and the two before. A square root brings out the rare ones."""
        patches = np.stack([np.roll(features, seconds, 0) for seconds in range(_PATCH_SECONDS)])
        peaks, means = np.split(patches, 2, 2)
        pooled = torch.from_numpy(np.hstack([peaks.max(0), means.mean(0)]))
        return np.asarray(self._tagger(pooled).sigmoid().sqrt().numpy())
