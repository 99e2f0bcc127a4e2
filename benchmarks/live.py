"""Measures the daemon in real time, on one sound card and on many streams."""

import contextlib
import itertools
import json
import math
import threading
import time
from datetime import datetime

import numpy as np
import psutil

from benchmarks.material import joined_wav, show
from tests.support.audio import ffmpeg
from tests.support.broker import Mosquitto, Subscriber
from tests.support.commands import Daemon
from tests.support.pulse import VirtualCard
from tests.support.waiting import until
from tests.support.web import WebServer

CARD_SECONDS, STREAM_SECONDS, SETTLE_SECONDS = 90, 30, 10
MP3_BYTES_PER_SECOND = 16_000


class Rig(contextlib.ExitStack):
    """A daemon with a broker and a subscriber."""

    def __init__(self, folder, sources, env=None):
        super().__init__()
        broker = Mosquitto(folder)
        self.callback(broker.stop)
        self.heard = self.enter_context(Subscriber(broker.port, "streamgenre/test/+/estimate"))
        self.daemon = Daemon(folder / "daemon", [*sources, "--broker", broker.url], env=env)
        self.callback(self.daemon.stop)

    def watch(self, seconds):
        """The share of a core, resident MiB, and each estimate with the time that it came."""
        until(lambda: self.heard.messages)
        time.sleep(SETTLE_SECONDS)
        process, first = psutil.Process(self.daemon.process.pid), len(self.heard.messages)
        process.cpu_percent()
        for _ in range(seconds // 15):
            self.daemon.metrics_text()
            time.sleep(15)
        cpu, mib = process.cpu_percent(), process.memory_info().rss / 2**20
        return cpu, mib, [(json.loads(x[1]), x[3]) for x in self.heard.messages[first:]]


class Stations(WebServer):
    """Sends each listener a tenth of a second every 100 ms, out of step with the others.

    One thread serves them all, because the server shares the daemon's cores.
    """

    def __init__(self, mp3, count):
        super().__init__(self._accept)
        self.sources = [f"{n}={self.url}/{n}" for n in range(count)]
        self.started = {}  # the time at which each source's audio begins
        self._mp3, self._zero, self._listeners = mp3, time.time(), [[] for _ in range(10)]
        threading.Thread(target=self._send, daemon=True).start()

    def _accept(self, request):
        name = request.path[1:]
        request.begin(content_type="audio/mpeg")
        tick = 100 * math.ceil(time.time() - self._zero) + 100 * int(name) // len(self.sources)
        self.started[name] = self._zero + tick / 100
        self._listeners[tick % 10].append((request.connection, tick))
        request.hang()

    def _send(self):
        size = MP3_BYTES_PER_SECOND // 10
        for tick in itertools.count():
            if self.closed.wait(max(0, self._zero + tick / 100 - time.time())):
                return
            for connection, first_tick in self._listeners[tick % 10]:
                if (end := (tick - first_tick) // 10 * size) > 0:
                    with contextlib.suppress(OSError):
                        connection.send(self._mp3[end - size : end])


def one_card(tracks, folder):
    mono = joined_wav(tracks, CARD_SECONDS + 30, 48_000, folder / "mono.wav")
    programme = ffmpeg("-i", mono, "-ac", 2, folder / "card.wav")
    with contextlib.closing(VirtualCard()) as card:
        card.play(programme)
        with Rig(folder, ["device:pulse"], card.env) as rig:
            cpu, mib, estimates = rig.watch(CARD_SECONDS)
    delays = [came - datetime.fromisoformat(x["time"]).timestamp() for x, came in estimates]
    median, slow = 1e3 * np.percentile(delays, (50, 99))
    show("a 48 kHz stereo card: CPU", f"{cpu:.2f} % of a core")
    show("  captured to received", f"median {median:.1f} ms, p99 {slow:.1f} ms")
    show("  resident", f"{mib:.0f} MiB")


def many_streams(tracks, folder, counts):
    """Delay counts from when a second's last sample was due at the server."""
    mono = joined_wav(tracks, 120, 44_100, folder / "mono.wav")
    bare = ("-write_xing", 0, "-id3v2_version", 0)
    mp3 = ffmpeg("-i", mono, "-ac", 2, "-b:a", "128k", *bare, folder / "stream.mp3").read_bytes()
    for count in counts:
        (own := folder / f"streams-{count}").mkdir()
        with (
            contextlib.closing(Stations(mp3, count)) as stations,
            Rig(own, stations.sources) as rig,
        ):
            cpu, mib, estimates = rig.watch(STREAM_SECONDS)
            dropped = rig.daemon.metric("dropped_samples_total")
            reopened = rig.daemon.metric("reopenings_total")
        delays = [t - stations.started[x["source"]] - x["end_seconds"] for x, t in estimates]
        median, slow = 1e3 * np.percentile(delays, (50, 99))
        show(
            f"{count} MP3 streams",
            f"{cpu:.1f} % of a core, {mib:.0f} MiB, median {median:.0f} ms, p99 {slow:.0f} ms",
        )
        heard = len({x["source"] for x, _ in estimates})
        show("  losses", f"{heard} heard, {dropped:.0f} samples dropped, {reopened:.0f} reopened")
