"""Days of faulty audio at full speed, while the broker restarts and the streams drop and stall.

It exits with 1 if memory, threads or descriptors grow, if the ledger or the broker is wrong, or if
a kind of fault in the audio never raises its alarm.
"""

import argparse
import contextlib
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from benchmarks.material import show, unseen_music
from benchmarks.programmes import FAULTS, RATE, programme
from tests.support.audio import ffmpeg, write_wav
from tests.support.broker import Mosquitto
from tests.support.commands import Daemon, streamgenre
from tests.support.waiting import until
from tests.support.web import WebServer, with_titles

SOURCES = 8
AUDIO_FAULTS = {  # with the alarm that each must raise; the streams are mono
    "silence with clicks or beeps": "dead_air",
    "noise": "no_programme",
    "tone or hum": "no_programme",
    "drifting hiss": None,
    "loop": "stuck",
    "gaps": "dropouts",
    "attenuation": "low_level",
    "overload": "clipping",
}
GOOD_SECONDS, FAULTY_SECONDS = 150, 110
BYTES_PER_SECOND = 4_000  # MP3 at 16 kHz and 32 kbit/s, which keeps decoding out of the way
FRAME_BYTES = 144
CUT_SECONDS = 9  # a whole number of frames, so that a link can end without losing any audio
FAULTS_A_DAY = 110  # of each kind: drops, stalls and broker restarts
MAX_GROWTH_MIB = 5


class Stations:
    """Each connection plays a stretch and ends in a drop or a stall. The last goes quiet."""

    def __init__(self, mp3, seconds, faults):
        self._mp3, self._random = mp3, random.Random(0)
        self._usual = seconds * SOURCES // (2.4 * faults)
        self._left = dict.fromkeys(map(str, range(SOURCES)), seconds)
        self.faults = Counter()

    @property
    def finished(self):
        return not any(self._left.values())

    def respond(self, request):
        name = request.path[1:]
        wanted = CUT_SECONDS * (
            1 + int(self._random.uniform(0.3, 1.7) * self._usual) // CUT_SECONDS
        )
        if seconds := min(wanted, self._left[name]):
            # Each station starts at its own place in the programme, and goes on where it stopped.
            frames = len(self._mp3) // FRAME_BYTES
            position = -self._left[name] * BYTES_PER_SECOND // FRAME_BYTES
            start = (position + int(name) * frames // SOURCES) % frames * FRAME_BYTES
            size = seconds * BYTES_PER_SECOND
            audio = (self._mp3 * (2 + size // len(self._mp3)))[start : start + size]
            songs = (
                b"Song %d" % self._random.randrange(10**9) if n % 20 == 0 else None
                for n in range(size)
            )
            request.send(
                with_titles(audio, CUT_SECONDS * BYTES_PER_SECOND, songs),
                icy_metaint=CUT_SECONDS * BYTES_PER_SECOND,
            )
            self._left[name] -= seconds
            fault = "stream stalls" if self.faults.total() % 2 else "stream drops"
            self.faults[fault] += 1
            if fault == "stream drops":
                return
        request.rfile.read(1)  # until the daemon gives up


def faulty_wav(tracks, path):
    rng, stretches = np.random.default_rng(0), []
    for name in AUDIO_FAULTS:
        audio = programme([track.file for track in tracks], GOOD_SECONDS + FAULTY_SECONDS, rng)
        audio *= 2  # as loud as a station, so that an attenuated programme is not dead air
        FAULTS[name].inject(audio[:, GOOD_SECONDS * RATE :], rng)
        stretches.append(audio[0].copy())
    return write_wav(path, np.concatenate(stretches), RATE)


def own_mib(process):
    """Resident memory without pages of files, whose eviction could hide a leak."""
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 2**20


def soak(tracks, folder, hours, stack):
    seconds = int(hours * 3600) // CUT_SECONDS * CUT_SECONDS
    count = max(2, round(FAULTS_A_DAY * hours / 24))
    wav = faulty_wav(tracks, folder / "programme.wav")
    bare = ("-ar", 16_000, "-write_xing", 0, "-id3v2_version", 0, "-reservoir", 0)
    stations = Stations(
        ffmpeg("-i", wav, "-b:a", "32k", *bare, folder / "a.mp3").read_bytes(), seconds, count
    )
    server = stack.enter_context(contextlib.closing(WebServer(stations.respond)))
    broker = Mosquitto(folder)
    stack.callback(broker.stop)
    sources = [f"{n}={server.url}/{n}" for n in range(SOURCES)]
    daemon = Daemon(folder / "daemon", [*sources, "--fast", "--broker", broker.url])
    stack.callback(daemon.process.kill)
    process, usage, restarts, played = psutil.Process(daemon.process.pid), [], 0, 0

    while played < seconds * SOURCES and (not stations.finished or daemon.metric("source_up")):
        time.sleep(0.5)
        # Before the scrape, which has a thread and a socket itself.
        if played > min(3600, seconds / 2) * SOURCES:
            usage.append((own_mib(process), process.num_threads(), process.num_fds()))
        played = daemon.metric("audio_seconds_total") or 0
        if played > (restarts + 1) * seconds * SOURCES / (count + 1):
            broker.stop()
            broker.start()
            restarts += 1
    until(lambda: daemon.metric("mqtt_connected") and not daemon.metric("source_up"))
    time.sleep(2)
    retained = broker.retained()
    true = [
        x.labels
        for x in daemon.samples()
        if x.value and x.name in ("streamgenre_state", "streamgenre_genre")
    ]
    agreeing = sum(
        retained[f"{x['source']}/{key}"] == x[key] for x in true for key in x.keys() - {"source"}
    )
    daemon.stop()
    rows = json.loads(
        streamgenre("report", "--json", "--by", "week", "--state-dir", daemon.state_dir).stdout
    )
    recorded = sum(x["seconds"] - x["states"]["gap"] - x["states"]["unavailable"] for x in rows)
    alarms = json.loads(
        streamgenre("report", "--json", "--alarms", "--state-dir", daemon.state_dir).stdout
    )
    kinds = Counter(alarm["kind"] for alarm in alarms)

    memory, threads, files = zip(*usage, strict=True)
    growth, tenth = max(memory) - memory[0], max(1, len(usage) // 10)
    faults = stations.faults + Counter({"broker restarts": restarts})
    show("faults", ", ".join(f"{n} {name}" for name, n in faults.items()))
    show("alarms in the ledger", ", ".join(f"{n} {kind}" for kind, n in sorted(kinds.items())))
    sizes = f"{memory[0]:.1f}, {max(memory):.1f}, {memory[-1]:.1f} MiB"
    show("own memory after warming up, at most, at the end", sizes)
    show("own memory through the run", ", ".join(f"{x:.1f}" for x in memory[::tenth]))
    flat = True
    for name, counts in (("threads", threads), ("descriptors", files)):
        early, late = max(counts[:tenth]), max(counts[-tenth:])
        show(f"most {name}, early and late", f"{early}, {late}")
        flat &= late <= early
    show("seconds sent, and in the ledger", f"{seconds * SOURCES:,}, {recorded:,}")
    show("retained states and genres that are true", f"{agreeing} of {2 * SOURCES}")
    return (
        flat
        and all(kinds[kind] for kind in AUDIO_FAULTS.values() if kind)
        and growth < MAX_GROWTH_MIB
        and recorded == seconds * SOURCES
        and agreeing == 2 * SOURCES
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="real music: a labels.csv, or a folder per genre")
    parser.add_argument(
        "--hours", type=float, default=24, help="of audio for each source; 0.25 is a quick trial"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        return int(not soak(unseen_music(options.data), Path(folder), options.hours, stack))


if __name__ == "__main__":
    sys.exit(main())
