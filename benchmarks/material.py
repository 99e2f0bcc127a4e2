"""Real audio to measure on, and a stopwatch for commands."""

import os
import subprocess
import time
from typing import NamedTuple

import numpy as np

from offline_train.data.layouts import find_tracks
from offline_train.evaluation.conditions import at_rate, first_minute
from tests.support.audio import write_wav
from tests.support.commands import environment


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def unseen_music(data):
    """`test` if the data has one."""
    tracks = [track for track in find_tracks(data) if track.genres]
    return [track for track in tracks if track.split == "test"] or tracks


def joined_wav(tracks, seconds, rate, path):
    """Tracks from across the list, one after another."""
    chosen = tracks[:: max(1, len(tracks) * 25 // seconds)]
    samples = np.concatenate([at_rate(first_minute(track.file), rate) for track in chosen])
    return write_wav(path, np.resize(samples, seconds * rate), rate)


def cost(*command, repeats=1):
    """The median run. `time` starts the command, as our own size would count towards its peak."""
    runs = []
    for _ in range(repeats):
        before, start = os.times(), time.perf_counter()
        timed = ["time", "--format=%M", *map(str, command)]
        result = subprocess.run(
            timed, env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        assert result.returncode == 0, result.stderr
        seconds, after = time.perf_counter() - start, os.times()
        cpu = sum(after[2:4]) - sum(before[2:4])
        runs.append(Cost(seconds, cpu, int(result.stderr.split()[-1]) / 1024))
    return sorted(runs)[len(runs) // 2]


def show(name, text):
    print(f"{name:52} {text}", flush=True)
