"""The two ways to train the network: distillation from the teachers, and from labels alone."""

import math
from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor, nn

from offline_train.augment import effects, mixtures, noises
from offline_train.augment.mixtures import SECONDS, Mixer
from offline_train.data.cache import fingerprint, source_digest
from offline_train.evaluation.metrics import targets_of
from offline_train.systems.streaming import backbones, encoder, head, losses, song_profile
from offline_train.systems.streaming.backbones import OUTPUT_PARTS
from offline_train.systems.streaming.encoder import EMBEDDING, Encoder
from offline_train.systems.streaming.frontend import zero_context
from offline_train.systems.streaming.head import Head, Outputs
from offline_train.systems.streaming.musicnn_weights import load_musicnn
from offline_train.systems.streaming.shards import MIXTURES_PER_SHARD, Batch, Shards, draw_mixtures
from offline_train.systems.streaming.targets import Targets, teacher_targets
from offline_train.systems.streaming.teachers import teachers_key
from offline_train.training.loop import Optimisation, train
from offline_train.training.system import Epoch, Job

BATCH = 16

_USES_OF_A_MIXTURE = 8
# Further mixtures, as shares of the usual number. Most stations compress and limit all they send,
# and a room or a telephone line changes the features most.
_EXTRA_MIXTURES = {"processor": 0.4, "room": 0.2, "band-limit": 0.1}
_RIDGE, _LEAST_SECONDS = 0.03, 6
_SECTION_SECONDS = 5
_SOUND_RATE = 0.1  # that layer's inputs are many and alike, so it needs a small share of the rate
_EPOCHS = 10


class Network(nn.Module):
    def __init__(self, genres: int, *, pretrained: bool) -> None:
        super().__init__()
        self.encoder = Encoder(pretrained=pretrained)
        self.head = Head(genres)

    def forward(self, batch: Batch) -> Outputs:
        """Run mixtures from their start. They hold audio, or the backbones' outputs."""
        backbones, trunk = self.encoder.backbones, self.encoder.trunk
        if "audio" in batch:
            features, _ = backbones(batch["audio"], zero_context(backbones, batch["audio"]))
        else:
            features = batch["features"].float()
        encodings, _ = trunk(features, zero_context(trunk, features))
        return Outputs(*(x.float() for x in self.head.slide(encodings)))


def learn_from_labels(network: Network, job: Job, settings: Optimisation) -> list[Epoch]:
    device, clips = next(network.parameters()).device, job.train_clips
    mixer = Mixer(clips, job.effects)
    right = torch.from_numpy(targets_of([clip.track for clip in clips], job.genres)).to(device)

    def loss(_: int, rng: Generator) -> Tensor:
        batch = _on(device, draw_mixtures(mixer, BATCH, rng))
        outputs = network(batch)
        return losses.structure_loss(outputs, batch) + losses.label_loss(outputs, batch, right)

    epoch = math.ceil(settings.steps / _EPOCHS)
    return train(
        network, loss, settings, seed=job.seed, checkpoint=job.checkpoint, epoch_steps=epoch
    )


def distil(network: Network, job: Job, settings: Optimisation, teachers: Path) -> list[Epoch]:
    """Teach the network to say of degraded mixtures what the teachers say of their clean clips."""
    device, clips = next(network.parameters()).device, job.train_clips
    pretrained = network.cpu().encoder.backbones
    load_musicnn(teachers, pretrained.banks, pretrained.middle)
    pretrained.mobilenet.load_mn04(teachers)
    targets = teacher_targets(clips, job.genres, teachers)

    modules = effects, mixtures, noises, backbones, song_profile
    code = teachers_key(teachers), source_digest(*modules)
    count = math.ceil(settings.steps * BATCH / (MIXTURES_PER_SHARD * _USES_OF_A_MIXTURE))
    mixers = [Mixer(clips, job.effects)] * count
    if "broadcast" in job.effects:
        for effect, share in _EXTRA_MIXTURES.items():
            mixers += [Mixer(clips, [effect])] * round(share * count)
    labels = [(clip.key, clip.track.labels) for clip in clips]
    key = labels, job.effects, _EXTRA_MIXTURES, count, job.seed, code
    shards = Shards(mixers, pretrained, job.cache.path("shards", *key), seed=job.seed)

    _initialise(network, shards, targets)
    trunk = network.encoder.trunk
    for frozen in (pretrained, trunk.projection, trunk.spectrum, network.head.genre):
        frozen.requires_grad_(False)
    sound = list(trunk.sound.parameters())
    others = [x for x in network.parameters() if x.requires_grad and x not in set(sound)]
    network.to(device)
    targets = targets.to(device)

    def loss(_: int, rng: Generator) -> Tensor:
        batch = _on(device, shards.draw(BATCH, rng))
        outputs = network(batch)
        distance = losses.distillation_loss(outputs, batch, targets)
        return losses.structure_loss(outputs, batch) + distance

    version = fingerprint(code, source_digest(encoder, head, losses))
    return train(
        network,
        loss,
        settings,
        seed=job.seed,
        checkpoint=job.checkpoint.with_name(f"{job.checkpoint.name}-{version}"),
        groups=[{"params": others}, {"params": sound, "lr": _SOUND_RATE * settings.learning_rate}],
        epoch_steps=math.ceil(settings.steps / _EPOCHS),
    )


@torch.no_grad()
def _initialise(network: Network, shards: Shards, targets: Targets) -> None:
    """Start from the teachers' genre layer, and from a ridge regression onto their embedding."""
    trunk, layer = network.encoder.trunk, targets.genre_layer._asdict()
    network.head.genre.load_state_dict({name: torch.tensor(x) for name, x in layer.items()})
    rows, spectra = [], []
    for shard in shards:
        learnt, spectrum, _ = shard["features"].float().split(OUTPUT_PARTS, 1)
        one_song = losses.is_music(shard).all(1) & (shard["age"][:, -1] == SECONDS - 1)
        spectra.append(spectrum[one_song])
        # The mean over each mixture's last song, if that is long enough.
        own = losses.is_music(shard) & (torch.arange(SECONDS).flip(0) <= shard["age"][:, -1:])
        weights = (own / own.sum(1, keepdim=True))[..., None]
        parts = learnt, targets.of(shard).transpose(1, 2)
        rows.append((torch.cat(parts, 1) @ weights)[own.sum(1) >= _LEAST_SECONDS, :, 0])
    features, wanted = torch.cat(rows).tensor_split([-EMBEDDING], 1)
    mean, spread = features.mean(0), features.std(0)
    spread += 0.05 * spread.mean()
    features = (features - mean) / spread
    covariance = features.T @ features / len(features) + _RIDGE * torch.eye(len(mean))
    weight = torch.linalg.solve(covariance, features.T @ wanted / len(features)).T
    trunk.standardise.scale[:, 0], trunk.standardise.shift[:, 0] = 1 / spread, -mean / spread
    trunk.projection.load_state_dict({"weight": weight, "bias": wanted.mean(0)})
    trunk.spectrum.load_state_dict(_song_whitening(torch.cat(spectra)))


def _song_whitening(spectra: Tensor) -> dict[str, Tensor]:
    """A layer that shrinks the ways in which a spectrum varies within one song."""
    changes = spectra[..., :_SECTION_SECONDS].mean(2) - spectra[..., -_SECTION_SECONDS:].mean(2)
    variances, directions = torch.linalg.eigh(changes.T @ changes / len(changes))
    weight = (directions / (variances + 0.1 * variances.mean()).sqrt()).T
    return {"weight": weight, "bias": -weight @ spectra.mean((0, 2))}


def _on(device: torch.device, batch: Batch) -> Batch:
    return {key: values.to(device) for key, values in batch.items()}
