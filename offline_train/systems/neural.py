"""The learner of the papers' networks, and FGLGO on a trained network's last layer."""

import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import torch
from msgspec import Meta
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.evaluation.metrics import window_accuracy
from offline_train.optimise.geese import minimise
from offline_train.systems.networks.parts import Classifier, Shape
from offline_train.systems.paper import Dataset, FittedLearner, LearnerData, split_batches
from offline_train.training import loop
from offline_train.training.export import to_onnx
from offline_train.training.system import Epoch, Job
from streamgenre.util.arrays import Floats

_FGLGO_WINDOWS, _GEESE, _ITERATIONS = 4096, 30, 100
_INFERENCE_BATCH = 8


@dataclass(frozen=True)
class Neural:
    """Trains a network by cross-entropy, and keeps the epoch with the best validation.

    `imagenet` is None for a network that has no such weights.
    """

    build: Callable[[Shape], Classifier]
    epochs: Annotated[int, Meta(ge=1)] = 30
    batch_size: Annotated[int, Meta(ge=2)] = 16
    learning_rate: Annotated[float, Meta(gt=0)] = 1e-3
    weight_decay: Annotated[float, Meta(ge=0)] = 0.01
    imagenet: bool | None = None
    fglgo: bool = False

    needs_validation: ClassVar[bool] = True

    @property
    def tunable(self) -> Mapping[str, tuple[float, float]]:
        return {"learning_rate": (1e-5, 3e-2), "weight_decay": (1e-4, 0.3)}

    def fit(self, data: LearnerData, job: Job) -> FittedLearner:
        bands = data.train.read(np.arange(1)).shape[1]
        with loop.torch_session(job.seed, job.threads) as device:
            network = self.build(Shape(bands, data.classes, bool(self.imagenet))).to(device)
            epochs = self._train(network, data, job)
            notes = [_tune_last_layer(network, data, job.seed)] if self.fglgo else []

        @torch.no_grad()
        def predict(windows: Floats) -> np.ndarray:
            return network(_tensor(windows, network)).softmax(1).cpu().numpy()

        def export() -> bytes:
            served = nn.Sequential(data.inputs.front_end(), network, nn.Softmax(1))
            example = {"windows": torch.ones(1, data.inputs.input_size)}
            # A spectrogram's network gets one window a call; features come in batches.
            free = {"windows": {0: "count"}} if data.inputs.input_size == bands else {}
            return to_onnx(copy.deepcopy(served).cpu(), example, ["genres"], free)

        return FittedLearner(
            predict, export, sum(x.numel() for x in network.parameters()), epochs, notes
        )

    def _train(self, network: nn.Module, data: LearnerData, job: Job) -> list[Epoch]:
        @functools.lru_cache(1)
        def batches(epoch: int) -> list[np.ndarray]:
            order = np.random.default_rng([job.seed, epoch]).permutation(len(data.train))
            return split_batches(order, self.batch_size)

        def loss(step: int, _: Generator) -> Tensor:
            batch = batches(step // epoch_steps)[step % epoch_steps]
            logits = network(_tensor(data.train.read(batch), network))
            return F.cross_entropy(logits, _tensor(data.train.labels[batch], network))

        epoch_steps = len(batches(0))
        settings = loop.Optimisation(
            steps=self.epochs * epoch_steps,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
        )
        return loop.train(
            network,
            loss,
            settings,
            seed=job.seed,
            checkpoint=job.checkpoint,
            epoch_steps=epoch_steps,
            validate=(lambda: _validate(network, data.valid)) if len(data.valid) else None,
        )


def _tensor(values: np.ndarray, network: nn.Module) -> Tensor:
    return torch.from_numpy(values).to(next(network.parameters()).device)


def _validate(network: nn.Module, valid: Dataset) -> tuple[float, float]:
    """The loss and the window accuracy."""
    batches = valid.batches(_INFERENCE_BATCH)
    logits = torch.cat([network(_tensor(batch, network)).cpu() for batch in batches])
    targets = np.eye(logits.shape[1], dtype=bool)[valid.labels]
    tracks = (np.split(x, np.cumsum(valid.counts)[:-1]) for x in (logits.numpy(), targets))
    accuracy = float(np.mean(list(map(window_accuracy, *tracks, strict=True))))
    return float(F.cross_entropy(logits, torch.from_numpy(valid.labels))), accuracy


@torch.no_grad()
def _tune_last_layer(network: Classifier, data: LearnerData, seed: int) -> str:
    """Search for an offset to the last layer that lowers the training loss, and report on it."""
    layer = network.last
    weights = torch.cat([layer.weight, layer.bias[:, None]], 1)
    chosen = np.random.default_rng(seed).permutation(len(data.train))[:_FGLGO_WINDOWS]
    batches = data.train.batches(_INFERENCE_BATCH, chosen)
    embeddings = torch.cat([network.body(_tensor(batch, network)) for batch in batches])
    embeddings = F.pad(embeddings, (0, 1), value=1)  # for the bias
    labels = _tensor(data.train.labels[chosen], network)

    def moved(offsets: np.ndarray) -> Tensor:
        return weights + torch.from_numpy(offsets).to(weights).reshape(-1, *weights.shape)

    def losses(offsets: np.ndarray) -> np.ndarray:
        logits, wanted = moved(offsets) @ embeddings.T, labels.expand(len(offsets), -1)
        return F.cross_entropy(logits, wanted, reduction="none").mean(1).cpu().numpy()

    def validation() -> str:
        return f"{_validate(network, data.valid)[1]:.1%}" if len(data.valid) else ""

    zero, reach = np.zeros(weights.numel()), float(weights.std())
    box = zero - reach, zero + reach
    found = minimise(losses, *box, geese=_GEESE, iterations=_ITERATIONS, seed=seed, start=zero)
    before, tuned = validation(), moved(found.point)[0]
    layer.weight.copy_(tuned[:, :-1])
    layer.bias.copy_(tuned[:, -1])
    note = f"FGLGO moved the training loss from {losses(zero[None])[0]:.3f} to {found.value:.3f}"
    return f"{note}, and validation from {before} to {validation()}" if before else note
