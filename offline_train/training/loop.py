"""The gradient loop of every network: AdamW with a schedule, checkpoints and validation."""

import contextlib
import copy
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from offline_train.errors import DataError
from offline_train.training.system import Epoch
from streamgenre.cli.progress import Progress
from streamgenre.util.atomic import atomic_write

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 60
# torch's random numbers and its exporter belong to the process, and a Dask worker has threads.
TORCH_LOCK = threading.RLock()

_WARM_UP = 0.15


def warm_up_and_cosine(done: float) -> float:
    return min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)


@dataclass(frozen=True, kw_only=True)
class Optimisation:
    """AdamW's settings. `schedule` maps the share of the steps done to a factor on the rates."""

    steps: int
    learning_rate: float
    weight_decay: float
    betas: tuple[float, float] = (0.9, 0.999)
    max_gradient_norm: float = 1.0
    schedule: Callable[[float], float] = warm_up_and_cosine


@contextlib.contextmanager
def torch_session(seed: int, threads: int) -> Iterator[torch.device]:
    """Build and train a network inside this, so that it comes out the same on any worker."""
    with TORCH_LOCK:
        torch.set_num_threads(threads)  # the order of sums depends on it
        torch.manual_seed(seed)
        yield torch.device("cuda" if torch.cuda.is_available() else "cpu")


def train(
    module: nn.Module,
    loss: Callable[[int, Generator], Tensor],
    settings: Optimisation,
    *,
    seed: int,
    checkpoint: Path,
    groups: list[dict[str, Any]] | None = None,
    epoch_steps: int = 0,
    validate: Callable[[], tuple[float, float]] | None = None,
) -> list[Epoch]:
    """Minimise `loss(step, rng)`, and leave the module in evaluation mode.

    Every step has its own seed, so a run that resumes from `checkpoint` ends as an unbroken one.
    `groups` are AdamW's parameter groups. `validate` gives a loss and an accuracy after each
    `epoch_steps`, and with it the weights of the best epoch are kept.
    """
    device = next(module.parameters()).device
    optimiser = torch.optim.AdamW(
        groups or module.parameters(),
        settings.learning_rate,
        settings.betas,
        weight_decay=settings.weight_decay,
        fused=True,
    )
    rates = [group["lr"] for group in optimiser.param_groups]
    state: dict[str, Any] = {"done": 0, "epochs": [], "best": None, "losses": [], "seconds": 0.0}
    if checkpoint.exists():
        weights, moments, state = torch.load(checkpoint, device)
        module.load_state_dict(weights)
        optimiser.load_state_dict(moments)
        log.info("resuming after step %d of %d", state["done"], settings.steps)

    mixed_precision = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
    saved_at = time.monotonic()
    module.train()
    bar = Progress(settings.steps - state["done"], "Training")
    for step in range(state["done"], settings.steps):
        started = time.perf_counter()
        rng = np.random.default_rng([seed, step])
        torch.manual_seed(int(rng.integers(2**31)))
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * settings.schedule((step + 0.5) / settings.steps)
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision):
            value = loss(step, rng)
        if not value.isfinite():
            raise DataError("training diverged; lower the rate with --set learning_rate=...")
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(module.parameters(), settings.max_gradient_norm)
        optimiser.step()

        state["done"] = step + 1
        state["losses"].append(value.item())
        state["seconds"] += time.perf_counter() - started
        bar.advance()
        is_last = step + 1 == settings.steps
        if is_last or (epoch_steps and (step + 1) % epoch_steps == 0):
            bar.hide()
            _end_epoch(module, state, validate, settings.steps)
        if is_last or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            with atomic_write(checkpoint) as file:
                torch.save((module.state_dict(), optimiser.state_dict(), state), file)
            saved_at = time.monotonic()
    if state["best"]:
        module.load_state_dict(state["best"])
    module.eval()
    return [Epoch(*row) for row in state["epochs"]]


def _end_epoch(
    module: nn.Module,
    state: dict[str, Any],
    validate: Callable[[], tuple[float, float]] | None,
    steps: int,
) -> None:
    epoch = Epoch(state["seconds"], float(np.mean(state["losses"])))
    remark = ""
    if validate:
        module.eval()
        with torch.no_grad():
            loss, accuracy = map(float, validate())
        module.train()
        if all((accuracy, -loss) >= (x[3], -x[2]) for x in state["epochs"]):
            state["best"] = copy.deepcopy(module.state_dict())
        epoch = epoch._replace(valid_loss=loss, valid_accuracy=accuracy)
        remark = f", validation {accuracy:.1%}"
    state.update(epochs=[*state["epochs"], tuple(epoch)], losses=[], seconds=0.0)
    log.info("step %d of %d: loss %.3f%s", state["done"], steps, epoch.loss, remark)
