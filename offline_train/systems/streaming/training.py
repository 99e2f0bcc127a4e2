"""The two ways to train the network: distillation from the teachers, and from labels alone."""

import math
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from offline_train.augment import effects, mixtures, noises
from offline_train.augment.mixtures import NO_CLIP, Mixer
from offline_train.data.cache import fingerprint, source_digest
from offline_train.evaluation.metrics import targets_of
from offline_train.systems.streaming import losses
from offline_train.systems.streaming.encoder import EMBEDDING_PARTS, Encoder
from offline_train.systems.streaming.frontend import zero_context
from offline_train.systems.streaming.head import Head, Outputs
from offline_train.systems.streaming.musicnn_weights import load_musicnn
from offline_train.systems.streaming.shards import MIXTURES_PER_SHARD, Batch, Shards, draw_mixtures
from offline_train.systems.streaming.targets import Targets, teacher_targets
from offline_train.systems.streaming.teachers import teachers_key
from offline_train.training.loop import Optimisation, train
from offline_train.training.system import Epoch, Job
from streamgenre.model.runtime import STATES

BATCH = 16

_USES_OF_A_MIXTURE = 8
_SAMPLE_MIXTURES = 1024
_RIDGE = 0.03
_PROJECTION_RATE = 0.05  # its inputs are many and alike, so it needs a small share of the rate
_PRETRAINED_RATE = 1.0  # times the learning rate and each pretrained tensor's mean size
_EPOCHS = 10


class Network(nn.Module):
    def __init__(self, genres: int, *, pretrained: bool) -> None:
        super().__init__()
        self.encoder = Encoder(pretrained=pretrained)
        self.head = Head(genres)

    def forward(self, batch: Batch) -> tuple[Tensor, Outputs]:
        """Run mixtures from their start. They hold audio, or the backbones' outputs."""
        backbones, trunk = self.encoder.backbones, self.encoder.trunk
        if "audio" in batch:
            peaks, features, _ = backbones(batch["audio"], zero_context(backbones, batch["audio"]))
        else:
            peaks, features = batch["peaks"].float(), batch["features"].float()
        encodings, _ = trunk(peaks, features, zero_context(trunk, peaks))
        return encodings.float(), Outputs(*(x.float() for x in self.head.slide(encodings)))


def learn_from_labels(network: Network, job: Job, settings: Optimisation) -> list[Epoch]:
    device, clips = next(network.parameters()).device, job.train_clips
    mixer = Mixer(clips, job.effects)
    right = torch.from_numpy(targets_of([clip.track for clip in clips], job.genres)).to(device)

    def loss(_: int, rng: Generator) -> Tensor:
        batch = _on(device, draw_mixtures(mixer, BATCH, rng))
        outputs = network(batch)[1]
        return losses.structure_loss(outputs, batch) + losses.label_loss(outputs, batch, right)

    epoch = math.ceil(settings.steps / _EPOCHS)
    return train(
        network, loss, settings, seed=job.seed, checkpoint=job.checkpoint, epoch_steps=epoch
    )


def distil(network: Network, job: Job, settings: Optimisation, teachers: Path) -> list[Epoch]:
    """Teach the network to say of degraded mixtures what the teachers say of their clean clips."""
    device, clips = next(network.parameters()).device, job.train_clips
    backbones, trunk = network.cpu().encoder.backbones, network.encoder.trunk
    load_musicnn(teachers, backbones.banks, trunk.middle)
    backbones.mobilenet.load_mn04(teachers)
    targets = teacher_targets(clips, job.genres, teachers)

    code = teachers_key(teachers), source_digest(effects, mixtures, noises)
    key = [(clip.key, clip.track.labels) for clip in clips], job.effects, job.seed, code
    count = math.ceil(settings.steps * BATCH / (MIXTURES_PER_SHARD * _USES_OF_A_MIXTURE))
    folder = job.cache.path("shards", *key)
    shards = Shards(Mixer(clips, job.effects), backbones, folder, count=count, seed=job.seed)

    sample_size = min(_SAMPLE_MIXTURES, count * MIXTURES_PER_SHARD)
    _initialise(network, shards.draw(sample_size, np.random.default_rng(job.seed)), targets)
    backbones.requires_grad_(False)
    network.head.genre.requires_grad_(False)
    network.to(device)
    targets = Targets(*(x.to(device) if isinstance(x, Tensor) else x for x in targets))  # type: ignore[arg-type]

    def loss(_: int, rng: Generator) -> Tensor:
        batch = _on(device, shards.draw(BATCH, rng))
        encodings, outputs = network(batch)
        distance = losses.distillation_loss(outputs, encodings, batch, targets)
        return losses.structure_loss(outputs, batch) + distance

    return train(
        network,
        loss,
        settings,
        seed=job.seed,
        checkpoint=job.checkpoint.with_name(f"{job.checkpoint.name}-{fingerprint(code)}"),
        groups=_parameter_groups(network, settings.learning_rate),
        epoch_steps=math.ceil(settings.steps / _EPOCHS),
    )


@torch.no_grad()
def _initialise(network: Network, sample: Batch, targets: Targets) -> None:
    """Start from the teachers' genre layer and the best linear estimate of their embedding."""
    trunk, layer = network.encoder.trunk, targets.genre_layer._asdict()
    network.head.genre.load_state_dict({name: torch.tensor(x) for name, x in layer.items()})
    music = (sample["clip"] != NO_CLIP) & (sample["state"] == STATES.index("music"))
    wanted = targets.embeddings[(targets.starts[sample["clip"]] + sample["position"])[music]]
    peaks = nn.functional.pad(sample["peaks"], (trunk.middle.context, 0))
    inputs = torch.cat([trunk.middle(x.float()) for x in peaks.split(BATCH)]), sample["features"]
    parts = wanted.tensor_split([EMBEDDING_PARTS["musicnn"]], 1)
    projections = trunk.from_musicnn, trunk.from_mobilenet
    for (standardise, linear), features, part in zip(projections, inputs, parts, strict=True):
        rows = features.transpose(1, 2)[music].float()
        mean, spread = rows.mean(0), rows.std(0)
        spread += 0.05 * spread.mean()
        standardise.load_state_dict(
            {"scale": 1 / spread[:, None], "shift": (-mean / spread)[:, None]}
        )
        rows = (rows - mean) / spread
        covariance = rows.T @ rows / len(rows) + _RIDGE * torch.eye(len(mean))
        weight = torch.linalg.solve(covariance, rows.T @ part / len(rows)).T
        linear.weight[: len(weight), :, 0], linear.bias[: len(weight)] = weight, part.mean(0)


def _parameter_groups(network: Network, rate: float) -> list[dict[str, object]]:
    groups: list[dict[str, object]] = []
    for name, weights in network.named_parameters():
        own: dict[str, object] = {"params": [weights]}
        if name.startswith("encoder.trunk.middle"):
            size = float(weights.detach().abs().mean())
            own |= {"lr": rate * _PRETRAINED_RATE * size, "weight_decay": 0.0}
        elif name.startswith("encoder.trunk.from_"):
            own["lr"] = rate * _PROJECTION_RATE
        groups += [own] * weights.requires_grad
    return groups


def _on(device: torch.device, batch: Batch) -> Batch:
    return {key: values.to(device) for key, values in batch.items()}
