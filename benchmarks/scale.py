"""Each interface on large inputs."""

import contextlib
import os
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.material import cost, joined_wav, show
from streamgenre import Listener, Model, Segment
from streamgenre.airtime.ledger import DAY, Ledger
from streamgenre.audio.decode import read_file
from tests.support.audio import ffmpeg
from tests.support.commands import STREAMGENRE

TRAIN = Path(sys.executable).with_name("streamgenre-train")


def described(run):
    return f"{run.seconds:.1f} s, {run.peak_mib:.0f} MiB"


def long_recording(tracks, folder):
    hour = joined_wav(tracks, 3600, 16_000, folder / "1.wav")
    ten = ffmpeg("-stream_loop", 9, "-i", hour, "-c", "copy", folder / "10.wav")
    for file in (hour, ten):
        run = cost(*STREAMGENRE, "classify", "--timeline", file, "--output", folder / "page.html")
        show(f"classify --timeline, {file.stem} h", described(run))
    ten.unlink()


def many_files(tracks, folder):
    clip = joined_wav(tracks, 3, 16_000, folder / "clip.wav")
    for count in (1_000, 10_000):
        (library := folder / f"files-{count}").mkdir()
        for number in range(count):
            os.link(clip, library / f"{number}.wav")
        show(
            f"classify, {count:,} files of 3 s", described(cost(*STREAMGENRE, "classify", library))
        )


def python_interface(tracks, folder):
    file = joined_wav(tracks, 300, 48_000, folder / "pushed.wav")
    samples, model = np.concatenate([block.samples[0] for block in read_file(file)]), Model()
    for size in (480, 48_000, len(samples)):
        listener, start = Listener(48_000, model=model), time.thread_time()
        for first in range(0, len(samples), size):
            listener.push(samples[first : first + size])
        spent = (time.thread_time() - start) / 300
        show(
            f"Listener.push at 48 kHz, blocks of {size:,}", f"{1e3 * spent:.2f} ms per audio second"
        )


def a_years_report(_, folder):
    """8 sources, with a change every two minutes on average."""
    rng, start = np.random.default_rng(0), int(time.time()) - 365 * DAY
    labels = [("music", x) for x in (*Model().genres, "unknown")] + [("speech", "none")] * 5
    with contextlib.closing(Ledger(folder, write=True)) as ledger:
        for source in range(8):
            edges = (start + rng.integers(5, 236, 365 * DAY // 120).cumsum()).tolist()
            picks = rng.integers(len(labels), size=len(edges)).tolist()
            spans = zip([start, *edges], edges, picks, strict=False)
            ledger.add(
                {f"radio-{source}": [Segment(a, b, *labels[n], "A - Song") for a, b, n in spans]}
            )
    for period in ("day", "hour"):
        command = (*STREAMGENRE, "report", "--state-dir", folder, "--by", period, "--format")
        runs = [
            f"{x} {cost(*command, x, repeats=3).seconds:.2f} s"
            for x in ("table", "csv", "json", "html")
        ]
        show(f"report, a year of 8 sources by {period}", ", ".join(runs))


def house_labels(tracks, folder):
    """Whole songs as 192 kbit/s MP3s. Each label has 5 different ones, and copies of them."""
    for label in ("a", "b", "c", "d"):
        (own := folder / "house" / label).mkdir(parents=True)
        for song in range(5):
            track = tracks[("abcd".index(label) * len(tracks) // 4 + song) % len(tracks)]
            form = ("-t", 210, "-vn", "-ar", 44_100, "-ac", 2, "-b:a", "192k", "-map_metadata", -1)
            file = ffmpeg(
                "-stream_loop",
                7,
                "-i",
                track.file,
                *form,
                "-compression_level",
                9,
                own / f"{song}.mp3",
            )
            for copy in range(9):
                (own / f"{song}-{copy}.mp3").write_bytes(file.read_bytes())
    run = cost(TRAIN, "train", folder / "house", "--out", folder / "house.sgmodel")
    show("streamgenre-train train, 200 songs of 3.5 min", described(run))
