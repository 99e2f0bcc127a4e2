"""FGLGO on a trained network's last layer, which is as much as a flock can search."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from offline_train.optimise.geese import minimise
from offline_train.systems.learner import Examples, Job
from offline_train.systems.networks.parts import Classifier

_MAX_WINDOWS = 4096
_BATCH = 16
_GEESE, _ITERATIONS = 30, 100


@torch.no_grad()
def tune_last_layer(network: Classifier, job: Job, device: torch.device) -> str:
    """Search for an offset to the weights that lowers the training loss, and say what it did."""
    layer = network.last
    weights = torch.cat([layer.weight, layer.bias[:, None]], 1)
    train, valid = (
        _embedded(network, x, job.seed, device) for x in (job.train, job.valid or job.train)
    )

    def logits(offsets: np.ndarray, embeddings: Tensor) -> Tensor:
        moved = weights + torch.from_numpy(offsets).to(weights).reshape(-1, *weights.shape)
        return moved @ embeddings.T

    def losses(offsets: np.ndarray) -> np.ndarray:
        labels = train[1].expand(len(offsets), -1)
        return (
            F.cross_entropy(logits(offsets, train[0]), labels, reduction="none")
            .mean(1)
            .cpu()
            .numpy()
        )

    zero, reach = np.zeros(weights.numel()), float(weights.std())
    found = minimise(
        losses,
        zero - reach,
        zero + reach,
        geese=_GEESE,
        iterations=_ITERATIONS,
        seed=job.seed,
        start=zero,
    )
    before, after = (
        float((logits(x, valid[0])[0].argmax(0) == valid[1]).float().mean())
        for x in (zero, found.point)
    )
    note = f"FGLGO moved the training loss from {losses(zero[None])[0]:.3f} to {found.value:.3f}"
    tuned = weights + torch.from_numpy(found.point).to(weights).view_as(weights)
    layer.weight.copy_(tuned[:, :-1])
    layer.bias.copy_(tuned[:, -1])
    return f"{note}, and validation from {before:.1%} to {after:.1%}" if len(job.valid) else note


def _embedded(
    network: Classifier, examples: Examples, seed: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The last layer's inputs, with a 1 for its bias, and their labels."""
    chosen = np.random.default_rng(seed).permutation(len(examples))[:_MAX_WINDOWS]
    batches = (torch.from_numpy(x).to(device) for x, _ in examples.batches(_BATCH, chosen))
    embeddings = torch.cat([network.body(batch) for batch in batches])
    return F.pad(embeddings, (0, 1), value=1), torch.from_numpy(examples.labels[chosen]).to(device)
