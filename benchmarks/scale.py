"""Each interface on large inputs."""

import itertools
import json
import os
import time
from datetime import UTC, datetime

import numpy as np

from benchmarks.material import cost, joined_wav, show
from streamgenre import Listener, Model, Segment
from streamgenre.airtime import views
from streamgenre.airtime.ledger import DAY, Alarm
from streamgenre.audio.decode import Block, read_file
from streamgenre.recording.recorder import Recorder
from streamgenre.recording.store import recordings_folder
from tests.support.airtime import fill
from tests.support.audio import ffmpeg
from tests.support.commands import STREAMGENRE


def described(run):
    return f"{run.seconds:.1f} s, {run.peak_mib:.0f} MiB"


def cpu_and_memory(run):
    return f"{run.cpu_seconds:.1f} s of CPU, {run.peak_mib:.0f} MiB"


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


def fill_ledger(folder, days):
    """8 sources, with a change every two minutes on average."""
    rng, start = np.random.default_rng(0), int(time.time()) - days * DAY
    labels = [("music", x) for x in (*Model().genres, "unknown")] + [("speech", "none")] * 5
    for source in range(8):
        edges = (start + rng.integers(5, 236, days * DAY // 120).cumsum()).tolist()
        picks = rng.integers(len(labels), size=len(edges)).tolist()
        spans = zip([start, *edges], edges, picks, strict=False)
        segments = [Segment(a, b, *labels[n], f"Artist - Song {n}") for a, b, n in spans]
        alarms = [Alarm("dead_air", x, x + 30, "", "cleared") for x in edges[::200]]
        fill(folder, segments, f"radio-{source}", alarms=alarms, retired=False)


def reports(_, folder):
    for days in (36, 365):
        fill_ledger(state := folder / f"ledger-{days}", days)
        for options in (
            "--from yesterday --to yesterday --by hour --format html",
            "--by day",
            "--by day --format html",
            "--by hour --format csv",
            "--by hour --format html",
            "--alarms",
            "--plays --source radio-0 --format csv",
        ):
            run = cost(*STREAMGENRE, "report", "--state-dir", state, *options.split(), repeats=3)
            show(f"report, {days} days of 8 sources, {options}", cpu_and_memory(run))
        start, before = int(time.time()) - days * DAY // 2, time.thread_time()
        json.dumps(views.span(state, "radio-0", start, start + DAY, None))
        show(f"a day's view, {days} days", f"{1e3 * (time.thread_time() - before):.0f} ms of CPU")


def recording_and_clips(tracks, folder):
    """An hour of stereo at 44.1 kHz, which the recorder has to resample."""
    file = joined_wav(tracks, 300, 44_100, folder / "recorded.wav")
    left = np.concatenate([block.samples[0] for block in read_file(file)]).reshape(300, -1)
    seconds = np.stack([left, np.roll(left, 150, axis=0)], axis=1)  # two unrelated channels
    start, root = 20_000 * DAY, recordings_folder(folder / "state")
    before, recorder = time.process_time(), Recorder(root, "radio", 1, waits_for_disk=True)
    for index in range(3600):
        recorder.add(start + index, Block(seconds[index % 300], 44_100))
    recorder.stop()
    recorder.join()
    share, size = (time.process_time() - before) / 3600, next(root.rglob("*.opus")).stat().st_size
    show("recording a stereo source", f"{100 * share:.2f} % of a core, {size / 1e6:.0f} MB an hour")
    fill(folder / "state", [Segment(start, start + 3600, "music", "pop")])
    for suffix, minutes in itertools.product((".wav", ".mp3"), (1, 6, 60)):
        first, last = (datetime.fromtimestamp(start + 3600 - 60 * x, UTC) for x in (minutes, 0))
        options = (
            "--state-dir",
            folder / "state",
            "--source",
            "radio",
            "--from",
            first,
            "--to",
            last,
        )
        run = cost(*STREAMGENRE, "clip", *options, "--output", folder / f"export{suffix}")
        show(f"clip, {minutes} min as {suffix}", cpu_and_memory(run))
