"""The gradient steps, with checkpoints."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from offline_train.network.linear import surprise
from offline_train.systems.streaming.encoder import EMBEDDING, POOL_SECONDS
from offline_train.systems.streaming.network import Network
from offline_train.systems.streaming.pieces import IGNORED, NO_CLIP
from offline_train.systems.streaming.shards import MEL_STEP, PIECES_PER_SHARD, Shard
from offline_train.systems.streaming.teachers.targets import Targets
from offline_train.workspace import save_whole
from streamgenre.model.runtime import STATES

_CHECKPOINT_SECONDS = 60
_FROZEN_SHARE = 0.3  # of the steps, so that untrained layers do not pull the inherited ones about


@dataclass(frozen=True)
class Recipe:
    steps: int
    seed: int = 0
    batch: int = 16
    learning_rate: float = 3e-3
    inherited_rate: float = 0.003  # as a share of each inherited weight's own size
    weight_decay: float = 0.05
    embedding_weight: float = 4.0
    teacher_genre_weight: float = 1.0
    state_weight: float = 2.0


def fit(
    network: Network,
    shards: list[Shard],
    right: Tensor,
    targets: Targets | None,
    recipe: Recipe,
    checkpoint: Path,
) -> None:
    """`right` has each clip's genres. Every step has its own seed, so a resumed run is the same."""
    device = next(network.parameters()).device
    inherited = list(network.encoder.trunk.middle.parameters()) if targets else []
    optimiser = _optimiser(network, inherited, recipe)
    rates = [group["lr"] for group in optimiser.param_groups]
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["done"]

    network.train()
    saved_at = time.monotonic()
    mixed_precision = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
    progress = tqdm(range(done, recipe.steps), "training", recipe.steps, initial=done, disable=None)
    for step in progress:
        rng = np.random.default_rng([recipe.seed, step])
        torch.manual_seed(int(rng.integers(2**31)))
        rows = torch.from_numpy(rng.choice(PIECES_PER_SHARD, recipe.batch, replace=False))
        batch = {key: x[rows].to(device) for key, x in shards[rng.integers(len(shards))].items()}
        share = min((step + 1) / (0.03 * recipe.steps + 1), 1.0, (1 - step / recipe.steps) / 0.7)
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * share
        for weights in inherited:
            weights.requires_grad_(step >= _FROZEN_SHARE * recipe.steps)
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision):
            loss = _loss(network, batch, right, targets, recipe)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        if step % 20 == 0:
            progress.set_postfix(loss=f"{loss.item():.2f}", refresh=False)
        if time.monotonic() - saved_at > _CHECKPOINT_SECONDS or step + 1 == recipe.steps:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            save_whole(state | {"done": step + 1}, checkpoint)
            saved_at = time.monotonic()
    network.eval()


def _optimiser(
    network: Network, inherited: list[nn.Parameter], recipe: Recipe
) -> torch.optim.AdamW:
    known = set(inherited)
    fresh = [x for x in network.parameters() if x.requires_grad and x not in known]
    groups = [{"params": fresh, "lr": recipe.learning_rate, "weight_decay": recipe.weight_decay}]
    for weights in inherited:
        rate = recipe.inherited_rate * float(weights.detach().abs().mean())
        groups.append({"params": [weights], "lr": rate, "weight_decay": 0.0})
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def _loss(
    network: Network, batch: Shard, right: Tensor, targets: Targets | None, recipe: Recipe
) -> Tensor:
    peaks = batch["peaks"].float() if "peaks" in batch else None
    encodings = network.encode(batch["mel"] * MEL_STEP, peaks)
    genre_logits, state_logits, _ = (output.float() for output in network.judge(encodings))
    state, clip, age = batch["state"], batch["clip"], batch["age"]
    states = F.cross_entropy(
        state_logits.transpose(1, 2), state, ignore_index=IGNORED, reduction="none"
    )
    loss = recipe.state_weight * states.mean()

    known = clip != NO_CLIP
    music = known & (state == STATES.index("music")) & (age >= 1)
    if not targets:
        loss += _mean(surprise(genre_logits, right[clip]), music & right[clip].any(2))
    else:  # the labels reach the student only through the teachers' layer, or it would memorise
        wanted = targets.embeddings[targets.starts[clip] + batch["position"] * known]
        errors = (encodings[..., :EMBEDDING].float() - wanted).square().mean(2)
        settled = known & (age >= POOL_SECONDS - 1)
        loss += recipe.embedding_weight * _mean(errors, settled) / targets.variance
        opinions = targets.clip_logits[clip].softmax(2)
        disagreement = F.kl_div(genre_logits.log_softmax(2), opinions, reduction="none").sum(2)
        loss += recipe.teacher_genre_weight * _mean(disagreement, music)
    return loss


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
