"""The targets of distillation: what the pretrained models say of each clean clip.

Unlike the network, the teachers need not stream. musicnn reads every frame, and mn04 whole windows.
"""

import hashlib
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.augment.mixtures import clip_weight
from offline_train.data.cache import fingerprint, source_digest
from offline_train.data.clips import SAMPLE_RATE, Clip
from offline_train.errors import DataError
from offline_train.evaluation.metrics import targets_of
from offline_train.progress import in_threads
from offline_train.systems import spectrum
from offline_train.systems.streaming import frontend, mobilenet, musicnn, musicnn_weights
from offline_train.systems.streaming.encoder import EMBEDDING_PARTS
from offline_train.systems.streaming.head import WINDOW_SECONDS
from offline_train.training.export import to_onnx
from offline_train.training.linear import Layer, Rows, fit_layer
from streamgenre.arrays import Floats
from streamgenre.model.providers import CPU, open_session

FILES = (musicnn_weights.FILE, mobilenet.FILE)

# Each part of the embedding: its columns among the teachers' outputs, and its share of the variance.
_PARTS = {
    "musicnn": (slice(musicnn.FEATURES), 0.4),
    "mn04": (slice(musicnn.FEATURES, musicnn.FEATURES + mobilenet.FEATURES), 0.4),
    "audioset": (slice(musicnn.FEATURES + mobilenet.FEATURES, None), 0.2),
}
_STRENGTH, _BALANCE = 0.01, 0.2


class Targets(NamedTuple):
    """`embeddings` has a row for each second of each clip, and `starts` each clip's first row."""

    embeddings: Tensor
    starts: Tensor
    genre_layer: Layer
    clip_logits: Tensor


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
        """A row for each second: musicnn's features, mn04's, and AudioSet's logits of its window."""
        features, images = self._musicnn.run(None, {"audio": audio[None]})
        rows = []
        for window in np.array_split(images, max(1, round(len(images) / WINDOW_SECONDS))):
            logits, *maps = self._mn04.run(None, {"spec": np.concatenate(window, 2)[None]})
            means = [x[0].mean(1).reshape(x.shape[1], len(window), -1).mean(2).T for x in maps]
            rows.append(np.hstack([*means, logits.repeat(len(window), 0)]))
        return np.hstack([features.T, np.concatenate(rows)])


def teacher_targets(clips: list[Clip], genres: list[str], folder: Path) -> Targets:
    """Reduce the teachers' outputs to an embedding, and fit the genre layer on that."""
    teachers, key = Teachers(folder), teachers_key(folder)

    def outputs(clip: Clip) -> np.ndarray:
        def compute() -> np.ndarray:
            return teachers(clip.audio()).astype(np.float16)

        return clip.cache.array("teachers", (clip.key, key), compute).astype(np.float32)

    windows = in_threads(lambda clip: _window_means(outputs(clip)), clips, "teachers")
    music = [rows for rows, clip in zip(windows, clips, strict=True) if clip.track.state == "music"]
    mean, projection = _principal_components(np.concatenate(music))
    seconds = [(outputs(clip) - mean) @ projection for clip in clips]

    labelled = [n for n, clip in enumerate(clips) if clip.track.genres]
    rows = Rows.of(
        [_window_means(seconds[n]) for n in labelled],
        targets_of([clips[n].track for n in labelled], genres),
        [clip_weight(clips[n]) for n in labelled],
    )
    layer = fit_layer(rows, strength=_STRENGTH, balance=_BALANCE)
    lengths = torch.tensor([len(x) for x in seconds])
    clip_logits = torch.from_numpy(layer(np.array([x.mean(0) for x in seconds])))
    embeddings = torch.from_numpy(np.concatenate(seconds))
    return Targets(embeddings, lengths.cumsum(0) - lengths, layer, clip_logits)


def _window_means(seconds: Floats) -> Floats:
    starts = range(0, max(1, len(seconds) - WINDOW_SECONDS + 1), WINDOW_SECONDS // 2)
    return np.array([seconds[start : start + WINDOW_SECONDS].mean(0) for start in starts])


def _principal_components(windows: Floats) -> tuple[Floats, Floats]:
    """A mean and a projection onto each part's main directions, with a mean variance of 1."""
    mean, size = windows.mean(0), sum(EMBEDDING_PARTS.values())
    blocks = []
    for name, (columns, share) in _PARTS.items():
        spread = windows[:, columns].std(0)
        spread += 0.05 * spread.mean()  # so that a channel that is nearly dead is not blown up
        scaled = (windows[:, columns] - mean[columns]) / spread
        variances, directions = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        kept = slice(-EMBEDDING_PARTS[name], None)
        scale = np.sqrt(share * size / variances[kept].sum())
        blocks.append(directions[:, kept] * scale / spread[:, None])
    return mean, block_diag(*blocks).astype(np.float32)
