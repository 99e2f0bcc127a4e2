"""`classify` beside the peers, and beside decoding alone."""

import os
import statistics
import sys
import time
from importlib import import_module

import numpy as np

from benchmarks.material import cost, joined_wav, show
from streamgenre.audio.decode import read_file
from tests.support.audio import ffmpeg
from tests.support.commands import STREAMGENRE

LONG_SECONDS, SHORT_SECONDS, PEER_SECONDS = 1800, 30, 90
ROUNDS = 5
MP3_FILES = 200
DECODE_ONLY = """
import av, multiprocessing, pathlib, sys
def decode(path):
    with av.open(path) as container:
        return sum(frame.to_ndarray().shape[1] for frame in container.decode(audio=0))
with multiprocessing.get_context("fork").Pool() as pool:
    pool.map(decode, pathlib.Path(sys.argv[1]).iterdir())
"""


def against_the_peers(tracks, folder, peers_folder):
    """In alternating rounds, so that a change in the machine's speed meets all alike."""
    long = joined_wav(tracks, LONG_SECONDS, 16_000, folder / "long.wav")
    short = joined_wav(tracks, SHORT_SECONDS, 16_000, folder / "short.wav")
    samples = np.concatenate([block.samples[0] for block in read_file(long)])[
        : PEER_SECONDS * 16_000
    ]
    peers = {}
    if peers_folder:
        sys.path.append(str(peers_folder))
        peers = {
            "musicnn": import_module("peers").Musicnn(),
            "YAMNet": import_module("peers").Yamnet(),
        }
    times = {name: [] for name in ("classify", *peers)}
    for _ in range(ROUNDS):
        whole, start_up = (
            cost(*STREAMGENRE, "classify", file).cpu_seconds for file in (long, short)
        )
        times["classify"].append((whole - start_up) / (LONG_SECONDS - SHORT_SECONDS))
        for name, peer in peers.items():
            start = time.thread_time()
            peer(samples)
            times[name].append((time.thread_time() - start) / PEER_SECONDS)
    ours = statistics.median(times.pop("classify"))
    show("classify, CPU per audio second", f"{1e3 * ours:.2f} ms")
    for name, own in times.items():
        theirs = statistics.median(own)
        show(
            f"{name}, CPU per audio second",
            f"{1e3 * theirs:.2f} ms, {theirs / ours:.1f} times ours",
        )


def against_decoding(tracks, folder):
    (library := folder / "library").mkdir()
    for number, track in enumerate(tracks[:: max(1, len(tracks) // 20)][:20]):
        form = ("-t", 30, "-vn", "-ar", 44_100, "-ac", 2, "-b:a", "192k")
        file = ffmpeg("-i", track.file, *form, library / f"{number}.mp3")
        for copy in range(1, MP3_FILES // 20):
            os.link(file, library / f"{number}-{copy}.mp3")
    ours = cost(*STREAMGENRE, "classify", library, repeats=3).seconds
    decoding = cost(sys.executable, "-c", DECODE_ONLY, library, repeats=3).seconds
    show(
        f"classify, {MP3_FILES} MP3s of 30 s",
        f"{ours:.1f} s, {ours / decoding:.2f} times decoding alone",
    )
    one = cost(*STREAMGENRE, "classify", library / "0.mp3", repeats=7).seconds
    show("classify, start to result for one of them", f"{one:.2f} s")
    show("--help", f"{cost(*STREAMGENRE, '--help', repeats=7).seconds:.3f} s")
