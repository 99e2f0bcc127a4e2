"""Mixtures as the frozen backbones' outputs on disk, so that those run once for many steps."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from offline_train.augment.mixtures import Mixer
from offline_train.data.clips import SAMPLE_RATE
from offline_train.progress import in_threads
from offline_train.systems.streaming.backbones import Backbones
from offline_train.systems.streaming.frontend import zero_context
from offline_train.training.export import to_onnx
from streamgenre.model.providers import CPU, open_session
from streamgenre.util.atomic import atomic_write

MIXTURES_PER_SHARD = 64

Batch = dict[str, Tensor]


class _FromStart(nn.Module):
    def __init__(self, backbones: Backbones) -> None:
        super().__init__()
        self.backbones = backbones

    def forward(self, audio: Tensor) -> Tensor:
        return self.backbones(audio, zero_context(self.backbones, audio))[0]


def draw_mixtures(mixer: Mixer, count: int, rng: Generator) -> Batch:
    rows = [mixer(rng)._asdict() for _ in range(count)]
    return {key: torch.from_numpy(np.stack([row[key] for row in rows])) for key in rows[0]}


class Shards:
    """A shard from each of `mixers`. Each has its own seed, so those in `folder` can be kept."""

    def __init__(
        self, mixers: Sequence[Mixer], backbones: Backbones, folder: Path, *, seed: int
    ) -> None:
        folder.mkdir(exist_ok=True)
        example = {"audio": torch.ones(1, 2 * SAMPLE_RATE)}
        graph = to_onnx(_FromStart(backbones), example, ["features"], {"audio": {1: "n"}})
        session = open_session(graph, CPU, 1)  # twice as quick as torch

        def make(number: int) -> Path:
            path = folder / f"{number:05}.pt"
            if not path.exists():
                rng = np.random.default_rng([seed, number])
                shard = draw_mixtures(mixers[number], MIXTURES_PER_SHARD, rng)
                rows = [session.run(None, {"audio": x[None]}) for x in shard.pop("audio").numpy()]
                shard["features"] = torch.from_numpy(np.array(rows, np.float16)).flatten(0, 2)
                with atomic_write(path) as file:
                    torch.save(shard, file)
            return path

        self._shards = [
            torch.load(x, mmap=True) for x in in_threads(make, range(len(mixers)), "mixing")
        ]

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._shards)

    def draw(self, count: int, rng: Generator) -> Batch:
        numbers = rng.integers(len(self._shards), size=count)
        places = list(zip(numbers, rng.integers(MIXTURES_PER_SHARD, size=count), strict=True))
        return {
            key: torch.stack([self._shards[number][key][row] for number, row in places])
            for key in self._shards[0]
        }
