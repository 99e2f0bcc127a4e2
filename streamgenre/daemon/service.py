"""The loop. One thread analyses every source, in batches of those that are ready together."""

import contextlib
import logging
import queue
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from streamgenre.airtime.recorder import Recorder
from streamgenre.analysis.analyzer import SECONDS_PER_CALL, analyse
from streamgenre.audio.decode import Block
from streamgenre.config.settings import Settings, SourceSettings
from streamgenre.config.values import kind_of, parse_listen, state_folder
from streamgenre.daemon import allocator, systemd
from streamgenre.daemon.identity import Instance
from streamgenre.daemon.monitor import Monitor
from streamgenre.daemon.plan import Plan, capture_settings, make_plan
from streamgenre.errors import StreamgenreError
from streamgenre.model.providers import CUDA
from streamgenre.outputs import embedded_broker
from streamgenre.outputs.metrics import Metrics, Snapshot
from streamgenre.outputs.mqtt import Mqtt
from streamgenre.outputs.mqtt_login import Login
from streamgenre.outputs.terminal import LiveLines
from streamgenre.outputs.topics import SourceTopics, status_topic
from streamgenre.sources.capture import Capture

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.9
_RELEASE_SECONDS = 10
# Many sources are cheaper in batches, so the first to be ready waits a little for others.
_GATHER_SECONDS_PER_SOURCE, _MAX_GATHER_SECONDS = 0.00025, 0.04
_GPU_SECONDS_PER_CALL = 512
_FIXED_UNTIL_RESTART = (
    "node", "broker", "mqtt", "metrics", "state_dir", "home_assistant", "home_assistant_prefix",
)  # fmt: skip


class Daemon:
    def __init__(
        self,
        *,
        fast: bool = False,
        print_json: bool = False,
        live_lines: LiveLines | None = None,
    ) -> None:
        self._print_json, self._live_lines = print_json, live_lines
        # Unlike an Event, this queue is safe in a signal handler and in a card's callback.
        self._woken: queue.SimpleQueue[Monitor | None] = queue.SimpleQueue()
        self._stop_asked = self._reload_asked = False
        self._config_ok = True
        self._monitors: dict[str, Monitor] = {}
        self._capture = Capture(fast=fast)

    def run(self, settings: Settings, read_again: Callable[..., Settings]) -> int:
        """Until a signal, or until every source has ended. Returns the exit status."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        self._read_settings = read_again
        self._plan = make_plan(settings)
        self._open_outputs(self._plan.settings)
        try:
            self._apply(self._plan)
            systemd.notify("READY=1")
            self._loop()
        finally:
            systemd.notify("STOPPING=1")
            for monitor in self._monitors.values():
                monitor.feed.stop()
            self._mqtt.stop()
            self._recorder.stop()
        return int(any(x.feed.ended and x.feed.problem for x in self._monitors.values()))

    def _on_signal(self, number: int, _: object) -> None:
        if number == signal.SIGHUP and not _terminal_has_gone(self._live_lines):
            self._reload_asked = True
        else:
            self._stop_asked = True
        self._woken.put(None)

    def _open_outputs(self, settings: Settings) -> None:
        self._started_with = settings
        self._instance = Instance()
        if settings.node and settings.metrics:
            self._instance.release()
        self._node = settings.node or self._instance.node
        self._metrics = Metrics(self._snapshot)
        login = Login(settings.broker, settings.mqtt)
        broker = login.broker
        self._discovery_prefix = settings.home_assistant_prefix if settings.home_assistant else ""
        self._mqtt = Mqtt(
            login,
            status_topic(self._node),
            on_latency=self._metrics.latency.observe,
            birth_topic=self._discovery_prefix and f"{self._discovery_prefix}/status",
        )
        self._recorder = Recorder(state_folder(settings.state_dir), settings.retention_days)
        host, port = parse_listen(settings.metrics or self._instance.metrics, "metrics")
        log.info("metrics at http://%s:%d/metrics", host, self._metrics.serve(host, port))
        log.info("publishing under streamgenre/%s/", self._node)
        if not settings.broker and not systemd.is_service() and not embedded_broker.answers(broker):
            embedded_broker.start(broker)
        self._mqtt.start()

    def _apply(self, plan: Plan) -> None:
        log.info("model %r on %s", plan.model.card.name, plan.model.provider)
        self._plan = plan
        self._recorder.retention_days = plan.settings.retention_days
        wanted = {source.name: capture_settings(source) for source in plan.settings.sources}
        kept = {}
        for name, monitor in self._monitors.items():
            if wanted.get(name) == monitor.settings:
                kept[name] = monitor
                monitor.follow(plan)
            else:
                monitor.feed.stop()
                if name not in wanted:
                    monitor.topics.withdraw()
        new = {name: self._monitor_for(x) for name, x in wanted.items() if name not in kept}
        self._monitors = {name: kept.get(name) or new[name] for name in wanted}
        self._capture.start(
            {
                x.feed: replace(x.settings, title_encoding=x.settings.title_encoding or "utf-8")
                for x in new.values()
            }
        )

    def _monitor_for(self, source: SourceSettings) -> Monitor:
        topics = SourceTopics(
            self._mqtt,
            self._node,
            source.name,
            discovery_prefix=self._discovery_prefix,
            has_titles=kind_of(source.input) == "stream",
        )
        return Monitor(
            source, self._plan, topics, self._recorder, self._woken.put, print_json=self._print_json
        )

    def _reload(self) -> None:
        self._reload_asked = False
        systemd.notify("RELOADING=1")
        try:
            named = [x.input for x in self._plan.settings.sources] != ["default"]
            plan = make_plan(self._read_settings(require_sources=named), self._plan)
        except StreamgenreError as error:
            log.error("reload refused, the old settings stay: %s", error)
            self._config_ok = False
        else:
            for name in _FIXED_UNTIL_RESTART:
                if getattr(plan.settings, name) != getattr(self._started_with, name):
                    log.warning("the new value of %r needs a restart", name)
            self._apply(plan)
            self._config_ok = True
            log.info("reloaded")
        systemd.notify("READY=1")

    def _loop(self) -> None:
        watchdog = systemd.Watchdog()
        interval = min(_CHECK_SECONDS, watchdog.interval_seconds)
        next_check = next_release = 0.0
        while not self._stop_asked:
            # The slack lets the checks share the audio's wake-up.
            ready = self._wait(max(0, next_check + interval / 4 - time.monotonic()))
            self._analyse(ready)
            if self._reload_asked:
                self._reload()
            monitors = self._monitors.values()
            ended = all(monitor.finished for monitor in monitors)
            if ended or time.monotonic() >= next_check:
                next_check = time.monotonic() + interval
                for monitor in monitors:
                    monitor.check()
                watchdog.feed(f"{sum(x.status.up for x in monitors)} of {len(monitors)} sources up")
            if time.monotonic() >= next_release:
                next_release = time.monotonic() + _RELEASE_SECONDS
                allocator.release_holes()
            if self._live_lines:
                self._live_lines.show([monitor.status for monitor in monitors])
            if ended:
                return

    def _wait(self, timeout: float) -> list[Monitor]:
        woken = []
        with contextlib.suppress(queue.Empty):
            woken.append(self._woken.get(timeout=timeout))
            if others := len(self._monitors) - 1:
                time.sleep(min(_MAX_GATHER_SECONDS, others * _GATHER_SECONDS_PER_SOURCE))
            woken += [self._woken.get_nowait() for _ in range(self._woken.qsize())]
        return [x for x in dict.fromkeys(woken) if x and not x.feed.stopped.is_set()]

    def _analyse(self, ready: Iterable[Monitor]) -> None:
        limit = _GPU_SECONDS_PER_CALL if self._plan.model.provider == CUDA else SECONDS_PER_CALL
        batches: defaultdict[int, dict[Monitor, list[Block]]] = defaultdict(dict)
        for monitor in ready:
            if seconds := monitor.take_seconds():
                length = len(seconds)
                batches[length][monitor] = seconds
                if (len(batches[length]) + 1) * length > limit:
                    self._analyse_batch(batches.pop(length))
        for batch in batches.values():
            self._analyse_batch(batch)

    def _analyse_batch(self, seconds: dict[Monitor, list[Block]]) -> None:
        with self._metrics.inference.time():
            results = analyse([monitor.analyzer for monitor in seconds], list(seconds.values()))
        for monitor, windows in zip(seconds, results, strict=True):
            for window in windows:
                monitor.publish(window)

    def _snapshot(self) -> Snapshot:
        return Snapshot(
            sources=[monitor.status for monitor in self._monitors.values()],
            model=self._plan.model,
            mqtt_connected=self._mqtt.connected,
            mqtt_dropped_messages=self._mqtt.dropped_messages,
            ledger_ok=self._recorder.ok,
            config_ok=self._config_ok,
        )


def _terminal_has_gone(live_lines: LiveLines | None) -> bool:
    """A closed terminal sends SIGHUP too, and then it means 'stop'."""
    return live_lines is not None and not sys.stderr.isatty()
