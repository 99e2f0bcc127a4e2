"""Opens and closes everything that the daemon writes to."""

import logging
import threading
import time
from collections.abc import Callable

from streamgenre.airtime.logbook import Logbook
from streamgenre.config.settings import Settings
from streamgenre.config.values import parse_listen, state_folder
from streamgenre.daemon import systemd
from streamgenre.daemon.instance import Instance
from streamgenre.daemon.runtime_config import RuntimeConfig
from streamgenre.outputs import embedded_broker
from streamgenre.outputs.console import Console
from streamgenre.outputs.metrics import Metrics, Snapshot
from streamgenre.outputs.mqtt import Connector
from streamgenre.outputs.notifications import Heartbeat, Notifier
from streamgenre.outputs.status import SourceStatus
from streamgenre.outputs.topics import NodeTopics

log = logging.getLogger(__name__)

_STOP_SECONDS = 1.4  # a signal ends the daemon within 2 s
_LAST_NOTIFICATION_SECONDS = 25


class Outputs:
    """Holds MQTT, metrics, notifications and the logbook. Only `start` and `stop` may block."""

    def __init__(self, config: RuntimeConfig, console: Console, *, fast: bool) -> None:
        self._config, settings = config, config.settings
        self._instance = Instance()
        if settings.node and settings.metrics:
            self._instance.release()
        self._node = settings.node or self._instance.node
        self._connector = Connector(settings.broker, settings.mqtt)
        self._heartbeat = Heartbeat()
        self.config_ok = True
        self.console = console
        self.metrics = Metrics(self._snapshot)
        self.notifier = Notifier(self._node)
        self.topics = NodeTopics(
            self._connector,
            self._node,
            discovery_prefix=settings.home_assistant_prefix if settings.home_assistant else "",
            on_latency=self.metrics.latency.observe,
        )
        self.logbook = Logbook(state_folder(settings.state_dir), self._node, fast=fast)
        self.logbook.claim(settings.sources)
        host, port = parse_listen(settings.metrics or self._instance.metrics, "metrics")
        log.info("metrics at http://%s:%d/metrics", host, self.metrics.serve(host, port))

    def start(self, settings: Settings) -> None:
        """Connect to the broker. The sources must be known by now, or their topics are deleted."""
        log.info("publishing under streamgenre/%s/", self._node)
        broker = self._connector.broker
        if not settings.broker and not systemd.is_service() and not embedded_broker.answers(broker):
            embedded_broker.start(broker)
        self.topics.mqtt.start()

    def configure(self, config: RuntimeConfig) -> None:
        self._config = config
        self.logbook.configure(config.settings.sources, config.settings.retention_days)
        self.notifier.configure(config.targets, config.settings)

    def show(self, sources: list[SourceStatus]) -> None:
        """Name the sources that the metrics and the terminal show."""
        self.console.sources = sources

    def beat(self) -> None:
        """Tell those who watch the daemon that its loop still runs."""
        self.topics.beat()
        settings = self._config.settings
        self._heartbeat.beat(settings.heartbeat_url, settings.heartbeat_seconds)

    def stop(self, hurried: Callable[[], bool]) -> bool:
        """Deliver what is left; briefly, if `hurried`. False if some airtime could not be saved."""
        started = time.monotonic()

        def wait_until(done: Callable[[], bool], seconds: float) -> None:
            while not done() and time.monotonic() - started < (
                _STOP_SECONDS if hurried() else seconds
            ):
                time.sleep(0.005)

        self.notifier.close()
        leaving = threading.Thread(target=self.topics.mqtt.stop, daemon=True)
        leaving.start()
        saved = self.logbook.stop()
        wait_until(lambda: not leaving.is_alive(), _STOP_SECONDS)
        wait_until(lambda: self.notifier.finished, _LAST_NOTIFICATION_SECONDS)
        for target in self.notifier.statuses():
            if target.pending:
                log.warning("notify %s: the last messages were not delivered", target.name)
        if json := self.console.json:
            wait_until(lambda: not json.unwritten or (json.paused and hurried()), float("inf"))
            if (lost := json.dropped + json.unwritten) and not json.reader_gone:
                log.warning("standard output did not take %d lines, so they were dropped", lost)
        return saved

    def _snapshot(self) -> Snapshot:
        console, mqtt = self.console, self.topics.mqtt
        return Snapshot(
            sources=console.sources,
            model=self._config.model,
            mqtt_connected=mqtt.connected,
            mqtt_dropped_messages=mqtt.dropped_messages,
            dropped_lines={
                "json": console.json.dropped if console.json else 0,
                "log": console.log.dropped,
            },
            targets=self.notifier.statuses(),
            heartbeat_ok=self._heartbeat.ok,
            ledger_ok=self.logbook.ok,
            config_ok=self.config_ok,
        )
