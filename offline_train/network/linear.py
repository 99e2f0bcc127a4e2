"""The last layer: a logistic regression from window embeddings to genres, and its calibration."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from offline_train.data.track import Track

STRENGTH = 0.015


class Examples(NamedTuple):
    """A row per window: its embedding, which genres count as right, and which clip it is of."""

    embeddings: Tensor
    right: Tensor
    clips: Tensor

    @classmethod
    def of(cls, windows: list[Tensor], tracks: list[Track], genres: list[str]) -> "Examples":
        clips = torch.repeat_interleave(torch.tensor([len(rows) for rows in windows]))
        return cls(torch.cat(windows), right_genres(tracks, genres)[clips], clips)

    def where(self, chosen: Tensor) -> "Examples":
        return Examples(*(column[chosen] for column in self))

    @property
    def weights(self) -> Tensor:
        """Each clip counts once, however long it is."""
        return 1 / torch.bincount(self.clips)[self.clips]


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor

    def __call__(self, embeddings: Tensor) -> Tensor:
        return embeddings @ self.weight.T + self.bias

    def cooled(self, temperature: float) -> "Layer":
        return Layer(self.weight / temperature, self.bias / temperature)


def right_genres(tracks: list[Track], genres: list[str]) -> Tensor:
    return torch.tensor([[genre in track.genres for genre in genres] for track in tracks])


def surprise(logits: Tensor, right: Tensor) -> Tensor:
    """Per row, minus the log of the probability that goes to any right genre."""
    return logits.logsumexp(-1) - logits.masked_fill(~right, -1e4).logsumexp(-1)


def loss(logits: Tensor, examples: Examples) -> float:
    weights = examples.weights
    return float((surprise(logits, examples.right) * weights).sum() / weights.sum())


def accuracy(logits: Tensor, examples: Examples) -> float:
    hits = examples.right.gather(1, logits.argmax(1, keepdim=True))[:, 0]
    return float((hits * examples.weights).sum() / examples.weights.sum())


@torch.enable_grad()
def fit_layer(examples: Examples, *, strength: float = STRENGTH, balance: float = 0.5) -> Layer:
    """`strength` is scikit-learn's C per clip. `balance` 1 makes all genres count the same.

    A row with no right genre is music of another kind, and is taught to favour none.
    """
    right = examples.right | ~examples.right.any(1, keepdim=True)
    targets = right / right.sum(1, keepdim=True) * examples.weights[:, None]
    totals = targets.sum(0).clamp(min=1)
    targets = targets * (totals.mean() / totals) ** balance
    mean, spread = examples.embeddings.mean(0), examples.embeddings.std(0)
    scale = spread.square().mean().sqrt() + 1e-6
    inputs = (examples.embeddings - mean) / scale
    weight = torch.zeros(targets.shape[1], inputs.shape[1], requires_grad=True)
    bias = torch.zeros(targets.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=80, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        errors = -(targets * (inputs @ weight.T + bias).log_softmax(1)).sum()
        total = (errors + weight.square().sum() / (2 * strength)) / targets.sum()
        total.backward()
        return total

    optimiser.step(objective)
    unscaled = weight.detach() / scale
    return Layer(unscaled, bias.detach() - unscaled @ mean)


def best_temperature(logits: Tensor, examples: Examples) -> float:
    """The divisor of the logits that makes held-out labels least surprising."""
    return min(map(float, np.geomspace(0.4, 4, 49)), key=lambda t: loss(logits / t, examples))
