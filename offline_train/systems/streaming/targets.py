"""The targets of distillation: the teachers' embedding of each clean clip, and a genre layer."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from offline_train.augment.mixtures import NO_CLIP, clip_weight
from offline_train.data.clips import Clip
from offline_train.evaluation.metrics import targets_of
from offline_train.progress import in_threads
from offline_train.systems.streaming import musicnn
from offline_train.systems.streaming.backbones import FEATURES
from offline_train.systems.streaming.encoder import EMBEDDING_PARTS
from offline_train.systems.streaming.head import WINDOW_SECONDS
from offline_train.systems.streaming.teachers import TAGS, Teachers, teachers_key
from offline_train.training.linear import Layer, Rows, fit_layer
from streamgenre.util.arrays import Floats

# Each part of the embedding: its columns in the teachers' outputs, and its share of the variance.
_PARTS = {
    "tags": (slice(TAGS), 0.2),
    "musicnn": (slice(TAGS, TAGS + musicnn.FEATURES), 0.3),
    "mn04": (slice(TAGS + musicnn.FEATURES, TAGS + FEATURES), 0.34),
    "audioset": (slice(TAGS + FEATURES, None), 0.16),
}
_STRENGTH, _BALANCE = 0.01, 0.1
_OTHER_WEIGHT = 0.5  # of music that has none of the genres, which is taught to favour none
_WHITENING = 0.4  # 0 keeps each direction's spread, and 1 makes them all equal


class Targets(NamedTuple):
    """`embeddings` has a row for each second of each clip, and `starts` each clip's first row."""

    embeddings: Tensor
    starts: Tensor
    genre_layer: Layer
    clip_logits: Tensor

    def of(self, batch: dict[str, Tensor]) -> Tensor:
        """The embedding of each second of some mixtures. It is void where there is no clip."""
        clip = batch["clip"]
        return self.embeddings[self.starts[clip] + batch["position"] * (clip != NO_CLIP)]

    def to(self, device: torch.device) -> Targets:
        moved = ("embeddings", "starts", "clip_logits")
        return self._replace(**{name: getattr(self, name).to(device) for name in moved})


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

    labelled = [n for n, clip in enumerate(clips) if clip.track.genres or clip.track.is_other]
    rows = Rows.of(
        [_window_means(seconds[n]) for n in labelled],
        targets_of([clips[n].track for n in labelled], genres),
        [_label_weight(clips[n]) for n in labelled],
    )
    layer = fit_layer(rows, strength=_STRENGTH, balance=_BALANCE)
    lengths = torch.tensor([len(x) for x in seconds])
    clip_logits = torch.from_numpy(layer(np.array([x.mean(0) for x in seconds])))
    embeddings = torch.from_numpy(np.concatenate(seconds))
    return Targets(embeddings, lengths.cumsum(0) - lengths, layer, clip_logits)


def _label_weight(clip: Clip) -> float:
    return clip_weight(clip) ** 2 * (_OTHER_WEIGHT if clip.track.is_other else 1)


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
        variances = variances.clip(min=1e-4)  # a few clips cannot fill every direction
        scale = variances[kept] ** (-_WHITENING / 2)
        scale *= np.sqrt(share * size / (variances[kept] @ scale**2))
        blocks.append(directions[:, kept] * scale / spread[:, None])
    return mean, block_diag(*blocks).astype(np.float32)
