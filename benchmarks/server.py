"""The HTTP API beside the Python API, under load, and with a large library."""

import contextlib
import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.material import cost, joined_wav, show
from streamgenre import Model, classify_file
from streamgenre.server.library.local import LocalStorage
from tests.server.test_storage import TIMELINE, record
from tests.support.audio import ffmpeg
from tests.support.commands import STREAMGENRE
from tests.support.server import Server

REPEATS = 40
CLIENTS = 32
LIBRARY_TRACKS = 100_000


def milliseconds(action, *arguments, **options):
    start = time.perf_counter()
    result = action(*arguments, **options)
    assert getattr(result, "is_success", True), result.text
    return 1e3 * (time.perf_counter() - start)


def requests(tracks, folder):
    wav = ffmpeg(
        "-i", joined_wav(tracks, 30, 44_100, folder / "mono.wav"), "-ac", 2, folder / "a.wav"
    )
    mp3, model = ffmpeg("-i", wav, "-b:a", "192k", folder / "a.mp3"), Model()
    with Server(folder) as server:
        post = server.http.post
        for file in (mp3, wav):
            content = file.read_bytes()
            rounds = [
                (
                    milliseconds(classify_file, file, model=model),
                    milliseconds(post, "/invocations", content=content),
                    milliseconds(post, "/tracks", content=content + bytes(n)),  # a new file
                )
                for n in range(REPEATS)
            ]
            python, invoked, kept = np.median(rounds, 0)
            extra = f"/invocations {invoked - python:+.1f}, /tracks {kept - python:+.1f}"
            show(
                f"30 s {file.suffix}, {len(content) / 1e6:.1f} MB",
                f"Python {python:.1f} ms, {extra}",
            )

        bodies = [mp3.read_bytes() + bytes(REPEATS + n) for n in range(10 * CLIENTS)]
        start, pings = time.perf_counter(), []
        with ThreadPoolExecutor(CLIENTS) as pool:
            uploads = [pool.submit(post, "/tracks", content=body) for body in bodies]
            while not uploads[-1].done():
                pings.append(milliseconds(server.http.get, "/ping"))
                time.sleep(0.1)
        rate, kept = len(bodies) / (time.perf_counter() - start), len(server.listed()) - 2 * REPEATS
        show(
            f"{CLIENTS} clients",
            f"{rate:.0f} clips/s, {kept} of {len(bodies)} kept, /ping at most {max(pings):.0f} ms",
        )

        hour, too_long = (mp3.read_bytes() * count for count in (120, 250))
        show("an hour of MP3", f"{milliseconds(post, '/tracks', content=hour) / 1e3:.1f} s")
        start = time.perf_counter()
        status = post("/tracks", content=too_long).status_code
        show(
            f"125 minutes, {len(too_long) >> 20} MiB",
            f"{status} after {time.perf_counter() - start:.1f} s",
        )


def large_library(_, folder):
    rng, genres = np.random.default_rng(0), Model().genres
    words = ["".join(rng.choice(list("etaoinshrdlu"), 5)) for _ in range(20_000)]
    with contextlib.closing(LocalStorage(folder / "state/library")) as storage:
        storage._db.execute("PRAGMA synchronous = OFF")
        for number in range(LIBRARY_TRACKS):
            title = " ".join(words[n] for n in rng.integers(len(words), size=4))
            track = record(number, title, genre=genres[number % 13], confidence=rng.random())
            storage.put(dataclasses.replace(track, added=f"{number:09}"), TIMELINE)
    with Server(folder) as server:
        for query in (
            "",
            "q=e",
            f"q={words[0]}",
            "genre=jazz&min_confidence=0.9",
            "genre=polka",
            "after=000000100",
        ):
            times = [milliseconds(server.http.get, f"/tracks?{query}") for _ in range(9)]
            show(f"/tracks?{query} among {LIBRARY_TRACKS:,}", f"{np.median(times):.0f} ms")
    show(
        "reindex", f"{cost(*STREAMGENRE, 'reindex', '--state-dir', folder / 'state').seconds:.1f} s"
    )
