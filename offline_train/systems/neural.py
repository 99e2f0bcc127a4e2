"""The one training loop of the papers' networks."""

import copy
import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from offline_train.errors import DataError
from offline_train.systems.last_layer import tune_last_layer
from offline_train.systems.learner import Epoch, Examples, Job, Trained
from offline_train.systems.networks.parts import Classifier, Shape
from offline_train.systems.streaming.export import to_onnx
from offline_train.workspace import save_whole
from streamgenre.arrays import Floats

log = logging.getLogger(__name__)

_WARM_UP = 0.15
# torch's random numbers and its exporter belong to the process, and a Dask worker has threads.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Neural:
    """AdamW with a warm-up and a cosine decay. The epoch with the best validation is kept.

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

    def fit(self, job: Job) -> Trained:
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        bands = job.train.read(np.arange(1)).shape[1]
        with _ONE_AT_A_TIME:
            torch.manual_seed(job.seed)
            network = self.build(Shape(bands, job.classes, bool(self.imagenet))).to(device)
            epochs = self._train(network, job, device)
        notes = (tune_last_layer(network, job, device),) if self.fglgo else ()

        def predict(windows: Floats) -> np.ndarray:
            with torch.no_grad():
                return network(torch.from_numpy(windows).to(device)).softmax(1).cpu().numpy()

        def export() -> bytes:
            served = nn.Sequential(job.inputs.front_end(), network, nn.Softmax(1))
            example = {"windows": torch.ones(1, job.inputs.served_size)}
            # A spectrogram's network gets one window a call; features come in batches.
            free = {"windows": {0: "count"}} if job.inputs.served_size == bands else {}
            with _ONE_AT_A_TIME:
                return to_onnx(copy.deepcopy(served).cpu(), example, ["genres"], free)

        return Trained(predict, export, sum(x.numel() for x in network.parameters()), epochs, notes)

    def _train(self, network: nn.Module, job: Job, device: torch.device) -> list[Epoch]:
        optimiser = torch.optim.AdamW(
            network.parameters(), weight_decay=self.weight_decay, fused=True
        )
        epochs: list[Epoch] = []
        best: dict[str, Tensor] = {}
        if job.checkpoint.exists():
            weights, moments, best, rows = torch.load(job.checkpoint, device)
            network.load_state_dict(weights)
            optimiser.load_state_dict(moments)
            epochs = [Epoch(*row) for row in rows]
            log.info("resuming after epoch %d", len(epochs))
        while len(epochs) < self.epochs:
            started = time.perf_counter()
            loss = self._epoch(network, optimiser, job, len(epochs), device)
            seconds = time.perf_counter() - started
            epoch = Epoch(seconds, loss, *_validate(network, job.valid, self.batch_size, device))
            if _merit(epoch) >= max(map(_merit, epochs), default=_merit(epoch)):
                best = copy.deepcopy(network.state_dict())
            epochs.append(epoch)
            valid = f", validation {epoch.valid_accuracy:.1%}" if len(job.valid) else ""
            log.info("epoch %d of %d: loss %.3f%s", len(epochs), self.epochs, loss, valid)
            if len(epochs) < self.epochs:
                states = (network.state_dict(), optimiser.state_dict(), best)
                save_whole((*states, list(map(tuple, epochs))), job.checkpoint)
        network.load_state_dict(best)
        network.eval()
        return epochs

    def _epoch(
        self,
        network: nn.Module,
        optimiser: torch.optim.Optimizer,
        job: Job,
        number: int,
        device: torch.device,
    ) -> float:
        rng = np.random.default_rng([job.seed, number])  # so a resumed run draws the same
        torch.manual_seed(rng.integers(2**31))
        steps = max(1, len(job.train) // self.batch_size)
        batches = job.train.batches(self.batch_size, rng.permutation(len(job.train)))
        network.train()
        total = torch.zeros((), device=device)
        for step, (windows, labels) in enumerate(
            tqdm(batches, total=steps, leave=False, disable=None)
        ):
            progress = (number + (step + 0.5) / steps) / self.epochs
            share = min(progress / _WARM_UP, (1 + np.cos(np.pi * progress)) / 2)
            optimiser.param_groups[0]["lr"] = float(self.learning_rate * share)
            with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                logits = network(torch.from_numpy(windows).to(device))
                loss = F.cross_entropy(logits, torch.from_numpy(labels).to(device))
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            total += loss.detach()
        if not total.isfinite():
            raise DataError("training diverged; lower it with --set learning_rate=...")
        return float(total) / steps


def _merit(epoch: Epoch) -> tuple[float, float]:
    return epoch.valid_accuracy or 0, -(epoch.valid_loss or 0)


@torch.no_grad()
def _validate(
    network: nn.Module, valid: Examples, batch_size: int, device: torch.device
) -> tuple[float | None, float | None]:
    if not len(valid):
        return None, None
    network.eval()
    batches = (torch.from_numpy(x).to(device) for x, _ in valid.batches(batch_size))
    logits, labels = torch.cat([network(x).cpu() for x in batches]), torch.from_numpy(valid.labels)
    return float(F.cross_entropy(logits, labels)), float(
        (logits.argmax(1) == labels).float().mean()
    )
