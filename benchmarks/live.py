"""Measures the daemon in real time, on one sound card and on many streams."""

import contextlib
import json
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

CARD_SECONDS, STREAM_SECONDS, SETTLE_SECONDS = 120, 30, 12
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
        started, analysis_seconds = time.monotonic(), _analysis_seconds(process)
        for _ in range(seconds // 15):
            self.daemon.metrics_text()
            time.sleep(15)
        analysis_seconds = _analysis_seconds(process) - analysis_seconds
        self.analysis_percent = 100 * analysis_seconds / (time.monotonic() - started)
        cpu, mib = process.cpu_percent(), process.memory_info().rss / 2**20
        return cpu, mib, [(json.loads(x[1]), x[3]) for x in self.heard.messages[first:]]


def _analysis_seconds(process):
    """CPU time of the main thread, which analyses every source and so limits their number."""
    return next(x.user_time + x.system_time for x in process.threads() if x.id == process.pid)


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
    first = None
    for count in counts:
        started = {}

        def respond(request, started=started, count=count):
            name = request.path[1:]
            time.sleep(int(name) / count)  # stations are not in step
            request.begin(content_type="audio/mpeg")
            started[name] = time.time()
            request.pace(mp3, MP3_BYTES_PER_SECOND, burst_seconds=0)

        server = WebServer(respond)
        sources = [f"{n}={server.url}/{n}" for n in range(count)]
        with contextlib.closing(server), Rig(folder, sources) as rig:
            cpu, mib, estimates = rig.watch(STREAM_SECONDS)
            dropped = rig.daemon.metric("dropped_samples_total")
            reopened = rig.daemon.metric("reopenings_total")
        slow = 1e3 * np.percentile(
            [t - started[x["source"]] - x["end_seconds"] for x, t in estimates], 99
        )
        first_count, first_mib = first = first or (count, mib)
        memory = (
            f"{(mib - first_mib) / (count - first_count):.1f} MiB more each"
            if count > first_count
            else f"{mib:.0f} MiB"
        )
        losses = f"{dropped:.0f} dropped, {reopened:.0f} reopened"
        show(
            f"{count} MP3 streams", f"{cpu:.1f} % of a core, p99 {slow:.0f} ms, {losses}, {memory}"
        )
        show(
            "  CPU per audio second",
            f"{10 * cpu / count:.2f} ms; analysis thread {rig.analysis_percent:.0f} % of a core",
        )
