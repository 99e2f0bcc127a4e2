"""Prometheus metrics. Series are made at each scrape, so none outlives its source or genre."""

import errno
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple
from wsgiref.types import StartResponse

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from streamgenre import __version__
from streamgenre.analysis.estimate import ALL_STATES, NO_GENRE, UNKNOWN
from streamgenre.errors import ConfigError
from streamgenre.model.runtime import Model
from streamgenre.outputs.notifications import TargetStatus
from streamgenre.outputs.status import SourceStatus

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5)
_COUNTERS = {
    "audio_seconds": "Audio that was analysed.",
    "dropped_samples": "Frames lost because the analysis or the card fell behind.",
    "bad_values": "Samples and model outputs that were not finite numbers.",
    "reopenings": "Times that the source was opened again.",
}
_TARGET_METRICS: dict[str, tuple[type[GaugeMetricFamily | CounterMetricFamily], str]] = {
    "ok": (GaugeMetricFamily, "0 if the last attempt to notify the target failed."),
    "pending": (GaugeMetricFamily, "Changes of alarms that the target has yet to be told."),
    "sent": (CounterMetricFamily, "Messages that the target accepted."),
    "failures": (CounterMetricFamily, "Attempts to notify the target that failed."),
    "dropped": (CounterMetricFamily, "Changes of alarms that were given up, as too many waited."),
}


class Snapshot(NamedTuple):
    """The daemon's state at one scrape."""

    sources: Sequence[SourceStatus]
    model: Model
    mqtt_connected: bool
    mqtt_dropped_messages: int
    dropped_lines: dict[str, int]
    targets: list[TargetStatus]
    heartbeat_ok: bool | None
    ledger_ok: bool
    config_ok: bool


class Metrics(Collector):
    """Serves the metrics, and holds the histograms that the daemon adds to."""

    def __init__(self, snapshot: Callable[[], Snapshot]) -> None:
        prometheus.disable_created_metrics()
        self._snapshot = snapshot
        self.registry = prometheus.CollectorRegistry()
        self.latency = self._histogram(
            "latency", "From a window's last sample to its estimate on the broker's socket."
        )
        self.inference = self._histogram("inference", "Analysis of one batch of sources.")
        prometheus.ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def serve(self, host: str, port: int) -> int:
        """Returns the port, which the system chooses if it is 0."""
        try:
            server, _ = prometheus.start_http_server(port, host, self.registry)
        except OSError as error:
            cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise ConfigError(
                f"metrics: cannot listen on {host}:{port}: {cause}; name another with --metrics"
            ) from None
        server.set_app(self._respond)
        return server.server_port

    def text(self) -> bytes:
        now = self._snapshot()
        lines = _source_lines(now.sources, (*now.model.genres, UNKNOWN, NO_GENRE))
        return prometheus.generate_latest(self.registry) + "".join(lines).encode()

    def collect(self) -> Iterator[Metric]:
        """The series of the daemon as a whole."""
        now = self._snapshot()
        metadata = now.model.metadata
        about = {"name": metadata.name, "provider": now.model.provider, "version": __version__}
        yield InfoMetricFamily("streamgenre_model", "The model and provider in use.", about)
        yield _gauge("mqtt_connected", "1 while the broker has accepted us.", now.mqtt_connected)
        yield _gauge("ledger_ok", "0 while the ledger cannot be written.", now.ledger_ok)
        yield _gauge("config_ok", "0 if the last reload was refused.", now.config_ok)
        yield CounterMetricFamily(
            "streamgenre_mqtt_dropped_messages",
            "Estimates and events that never went to the broker.",
            now.mqtt_dropped_messages,
        )
        if now.heartbeat_ok is not None:
            yield _gauge("heartbeat_ok", "0 if the last heartbeat failed.", now.heartbeat_ok)
        lines = CounterMetricFamily(
            "streamgenre_dropped_lines", "Lines that their reader did not take.", labels=["output"]
        )
        for output, count in now.dropped_lines.items():
            lines.add_metric([output], count)
        yield lines
        for name, (kind, meaning) in _TARGET_METRICS.items():
            family = kind(f"streamgenre_notify_{name}", meaning, labels=["target"])
            for target in now.targets:
                family.add_metric([target.name], getattr(target, name))
            yield family

    def _respond(self, _: object, start_response: StartResponse) -> list[bytes]:
        start_response("200 OK", [("Content-Type", prometheus.CONTENT_TYPE_PLAIN_0_0_4)])
        return [self.text()]

    def _histogram(self, name: str, meaning: str) -> prometheus.Histogram:
        return prometheus.Histogram(
            f"streamgenre_{name}_seconds", meaning, buckets=_BUCKETS, registry=self.registry
        )


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"streamgenre_{name}", meaning, value)


def _source_lines(sources: Sequence[SourceStatus], genres: tuple[str, ...]) -> Iterator[str]:
    """The sources' series, in Prometheus's text format.

    The client library takes ten times as long, in which it holds up the analysis of every source.
    """
    named = [(f"source={_quoted(source.name)}", source) for source in sources]
    heard = [(name, source.estimate) for name, source in named if source.estimate]
    shown = [(name, source.state, source.genre) for name, source in named]

    def family(name: str, meaning: str, series: Iterable[tuple[str, float]]) -> Iterator[str]:
        kind = "counter" if name.endswith("_total") else "gauge"
        yield f"# HELP streamgenre_{name} {meaning}\n# TYPE streamgenre_{name} {kind}\n"
        yield from (f"streamgenre_{name}{{{labels}}} {float(x)}\n" for labels, x in series)

    for field, meaning in _COUNTERS.items():
        yield from family(f"{field}_total", meaning, ((n, getattr(x, field)) for n, x in named))
    yield from family(
        "source_up", "1 while the source delivers audio.", ((n, x.up) for n, x in named)
    )
    yield from family(
        "state",
        "1 for the published state.",
        ((f'{n},state="{x}"', x == state) for n, state, _ in shown for x in ALL_STATES),
    )
    yield from family(
        "genre",
        "1 for the published genre.",
        ((f"genre={_quoted(x)},{n}", x == genre) for n, _, genre in shown for x in genres),
    )
    yield from family(
        "alarm",
        "1 while the alarm is raised.",
        ((f'kind="{kind}",{n}', on) for n, x in named for kind, on in x.alarms.items()),
    )
    yield from family(
        "level_dbfs", "RMS level of the last second.", ((n, x.level_dbfs) for n, x in heard)
    )
    yield from family(
        "genre_probability",
        "Smoothed probability.",
        ((f"genre={_quoted(g)},{n}", p) for n, x in heard for g, p in x.probabilities.items()),
    )


@functools.lru_cache(4096)
def _quoted(label: str) -> str:
    return '"' + label.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'
