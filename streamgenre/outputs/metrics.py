"""Prometheus metrics. Series are made at each scrape, so none outlives its source or genre."""

import errno
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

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
        return server.server_port

    def collect(self) -> Iterator[Metric]:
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
        for name, meaning in _COUNTERS.items():
            counter = CounterMetricFamily(f"streamgenre_{name}", meaning, labels=["source"])
            for source in now.sources:
                counter.add_metric([source.name], getattr(source, name))
            yield counter
        yield from _source_gauges(now.sources, (*metadata.genres, UNKNOWN, NO_GENRE))

    def _histogram(self, name: str, meaning: str) -> prometheus.Histogram:
        return prometheus.Histogram(
            f"streamgenre_{name}_seconds", meaning, buckets=_BUCKETS, registry=self.registry
        )


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"streamgenre_{name}", meaning, value)


def _source_gauges(
    sources: Sequence[SourceStatus], genres: tuple[str, ...]
) -> list[GaugeMetricFamily]:
    def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"streamgenre_{name}", meaning, labels=["source", *labels])

    up = family("source_up", "1 while the source delivers audio.")
    state = family("state", "1 for the published state.", "state")
    genre = family("genre", "1 for the published genre.", "genre")
    alarm = family("alarm", "1 while the alarm is raised.", "kind")
    level = family("level_dbfs", "RMS level of the last second.")
    probability = family("genre_probability", "Smoothed probability.", "genre")
    for source in sources:
        name, estimate = source.name, source.estimate
        up.add_metric([name], source.up)
        for gauge, choices, chosen in (
            (state, ALL_STATES, source.state),
            (genre, genres, source.genre),
        ):
            for choice in choices:
                gauge.add_metric([name, choice], choice == chosen)
        for kind, active in source.alarms.items():
            alarm.add_metric([name, kind], active)
        if estimate:
            level.add_metric([name], estimate.level_dbfs)
            for choice, value in estimate.probabilities.items():
                probability.add_metric([name, choice], value)
    return [up, state, genre, alarm, level, probability]
