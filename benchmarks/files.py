"""`classify` beside the peers, and beside decoding alone."""

import os
import statistics
import sys
import time
from functools import partial
from importlib import import_module
from itertools import islice

import numpy as np
import soxr

from benchmarks.material import cost, joined_wav, show
from streamgenre.audio.decode import read_file
from tests.support.audio import ffmpeg
from tests.support.commands import STREAMGENRE

RATE = 32_000
LONG_SECONDS, SHORT_SECONDS, PEER_SECONDS = 1800, 30, 240
ROUNDS = 3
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
    """Time `classify` and the peers in turns, so that the machine's changes affect all alike.

    Our time includes reading and resampling the file. The peers are given samples at their rate.
    """
    long = joined_wav(tracks, LONG_SECONDS, RATE, folder / "long.wav")
    short = joined_wav(tracks, SHORT_SECONDS, RATE, folder / "short.wav")
    samples = np.concatenate([x.samples[0] for x in islice(read_file(long), PEER_SECONDS)])
    at_16_khz = soxr.resample(samples, RATE, 16_000)
    peers = {}
    if peers_folder:
        sys.path.append(str(peers_folder))
        module = import_module("peers")
        peers = {
            "mn04, an answer each second": partial(module.Mn04(hop_seconds=1), samples),
            "mn04, an answer every 12 s": partial(module.Mn04(hop_seconds=12), samples),
            "musicnn": partial(module.Musicnn(), at_16_khz),
            "YAMNet": partial(module.Yamnet(), at_16_khz),
        }
    times = {name: [] for name in ("classify", *peers)}
    for _ in range(ROUNDS):
        whole, start_up = (
            cost(*STREAMGENRE, "classify", file).cpu_seconds for file in (long, short)
        )
        times["classify"].append((whole - start_up) / (LONG_SECONDS - SHORT_SECONDS))
        for name, peer in peers.items():
            start = time.thread_time()
            peer()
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
