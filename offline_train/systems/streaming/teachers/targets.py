"""What the teachers say of each clean clip. The student must say the same of spoilt copies."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from offline_train.data.store import Clip
from offline_train.errors import DataError
from offline_train.network.linear import Examples, Layer, fit_layer
from offline_train.systems.streaming.encoder import POOL_SECONDS, SOUND_EMBEDDING
from offline_train.systems.streaming.head import WINDOW_SECONDS
from offline_train.systems.streaming.teachers import musicnn, yamnet
from offline_train.workspace import save_whole


class Targets(NamedTuple):
    """`embeddings` has a row for each second of each clip, and `starts` each clip's first row."""

    embeddings: Tensor
    variance: float
    starts: Tensor
    genre_layer: Layer
    clip_logits: Tensor

    def to(self, device: torch.device) -> "Targets":
        moved = ("embeddings", "starts", "clip_logits")
        return self._replace(**{name: getattr(self, name).to(device) for name in moved})


def require_teachers(folder: Path) -> None:
    for name in (musicnn.FILE, yamnet.FILE):
        if not (folder / name).is_file():
            raise DataError(f"{folder}: the teacher {name} is not there")


def teach(clips: list[Clip], genres: list[str], teachers: Path, cache: Path) -> Targets:
    outputs = _outputs(clips, teachers, cache)
    music = [output["musicnn"].float() for output in outputs]
    sound = [_trailing_mean(output["yamnet"].float().sqrt()) for output in outputs]

    # YAMNet's main directions in music, scaled to weigh as much as musicnn's whole embedding.
    is_music = [clip.track.state == "music" for clip in clips]
    sample = torch.cat([rows for rows, wanted in zip(sound, is_music, strict=True) if wanted])
    variances, directions = torch.linalg.eigh(torch.cov(sample.T))
    variances, directions = variances[-SOUND_EMBEDDING:], directions[:, -SOUND_EMBEDDING:]
    variances = variances.clamp(min=1e-6)
    projection = directions / variances**0.25
    projection *= (torch.cat(music).var(0).sum() / variances.sqrt().sum()).sqrt()
    mean = sample.mean(0)
    both = [torch.cat([m, (s - mean) @ projection], 1) for m, s in zip(music, sound, strict=True)]

    labelled = [index for index, clip in enumerate(clips) if clip.track.genres]
    windows = [_window_means(both[index]) for index in labelled]
    layer = fit_layer(Examples.of(windows, [clips[index].track for index in labelled], genres))
    lengths = torch.tensor([len(rows) for rows in both])
    clip_logits = layer(torch.stack([rows.mean(0) for rows in both]))
    embeddings = torch.cat(both)
    variance = float(embeddings.var(0).mean())
    return Targets(embeddings, variance, lengths.cumsum(0) - lengths, layer, clip_logits)


def _outputs(clips: list[Clip], teachers: Path, cache: Path) -> list[dict[str, Tensor]]:
    cache.mkdir(exist_ok=True)
    tagger, sound_net = musicnn.Musicnn(teachers), yamnet.Yamnet(teachers)
    outputs = []
    for clip in tqdm(clips, "teachers", disable=None):
        path = cache / f"{clip.digest[:24]}.pt"
        if not path.exists():
            audio = clip.audio()
            music, sound = tagger(torch.from_numpy(audio)), torch.from_numpy(sound_net(audio))
            save_whole({"musicnn": music.half(), "yamnet": sound.half()}, path)
        outputs.append(torch.load(path))
    return outputs


def _trailing_mean(rows: Tensor) -> Tensor:
    padded = F.pad(rows.T[None], (POOL_SECONDS - 1, 0), "replicate")
    return F.avg_pool1d(padded, POOL_SECONDS, 1)[0].T


def _window_means(rows: Tensor) -> Tensor:
    return rows.unfold(0, min(WINDOW_SECONDS, len(rows)), WINDOW_SECONDS // 2).mean(2)
