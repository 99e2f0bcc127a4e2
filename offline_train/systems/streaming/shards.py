"""Pieces as features on disk, so that augmentation and the frozen layers run only once."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from offline_train.systems.streaming.encoder import Encoder, pad_start
from offline_train.systems.streaming.frontend import MAX_LOG_MEL
from offline_train.systems.streaming.pieces import PieceMaker
from offline_train.workspace import save_whole

PIECES_PER_SHARD = 128
MEL_STEP = MAX_LOG_MEL / 255

Shard = dict[str, Tensor]


def make_shards(
    maker: PieceMaker, encoder: Encoder, folder: Path, *, count: int, seed: int, frozen_banks: bool
) -> list[Shard]:
    """Shards that exist are kept. Each has its own seed, so their order of making is free."""
    folder.mkdir(exist_ok=True)

    @torch.no_grad()
    def make(number: int) -> Path:
        path = folder / f"{number:05}.pt"
        if not path.exists():
            rng = np.random.default_rng([seed, number])
            rows = []
            for _ in range(PIECES_PER_SHARD):
                row = maker(rng)._asdict()
                mel = encoder.log_mel.from_start(row.pop("audio")[None])
                row["mel"] = (mel[0] / MEL_STEP).round().clamp(0, 255).byte()
                if frozen_banks:
                    row["peaks"] = encoder.banks(pad_start(mel))[0].half()
                rows.append(row)
            save_whole(
                {key: torch.stack([row[key].cpu() for row in rows]) for key in rows[0]}, path
            )
        return path

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # a shard per core is quicker than a core per small operation
    try:
        with ThreadPoolExecutor(min(threads, os.cpu_count() or 1)) as pool:
            paths = list(tqdm(pool.map(make, range(count)), "augmenting", count, disable=None))
    finally:
        torch.set_num_threads(threads)
    return [torch.load(path, mmap=True) for path in paths]
