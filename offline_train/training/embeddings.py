"""A model file's window embeddings, through the daemon's own analysis."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from offline_train.data.store import Clip
from offline_train.network.linear import Examples
from streamgenre.analysis.analyzer import SECONDS_PER_CALL, Memory, run_graphs
from streamgenre.audio.decode import Block
from streamgenre.model.graphs import Graphs

_MAX_WINDOWS_PER_CLIP = 10


def examples_of(clips: list[Clip], graphs: Graphs, genres: list[str]) -> Examples:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda clip: _embeddings(clip, graphs), clips)
        windows = list(tqdm(results, "listening", len(clips), disable=None))
    return Examples.of(windows, [clip.track for clip in clips], genres)


def _embeddings(clip: Clip, graphs: Graphs) -> Tensor:
    """Full windows, evenly spread. A short clip has only its last."""
    rate, memory = graphs.card.sample_rate, Memory(graphs)
    seconds = [Block(second, rate) for second in clip.audio().reshape(-1, 1, rate)]
    parts = [
        run_graphs(graphs, [memory], [seconds[start : start + SECONDS_PER_CALL]])[1][2]
        for start in range(0, len(seconds), SECONDS_PER_CALL)
    ]
    full = np.concatenate(parts)[min(graphs.card.window_seconds, len(seconds)) - 1 :]
    return torch.from_numpy(full[:: -(-len(full) // _MAX_WINDOWS_PER_CLIP)].copy())
