"""What the running daemons hear, from their MQTT topics."""

import logging
import threading
import time
from dataclasses import dataclass, field
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTMessage

from streamgenre.analysis.estimate import NO_GENRE, UNAVAILABLE
from streamgenre.outputs.mqtt_login import Login, describe

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
_STALE_SECONDS = 10
_MAX_TOPICS, _MAX_PAYLOAD_BYTES = 50_000, 16_384  # anyone on the broker can publish here


@dataclass
class LiveSource:
    """The last two are null unless an estimate came in the last ten seconds."""

    node: str
    source: str
    state: str = UNAVAILABLE
    genre: str = NO_GENRE
    title: str = ""
    alarms: list[str] = field(default_factory=list)
    confidence: float | None = None
    level_dbfs: float | None = None


@dataclass
class LiveSources:
    """`problem` says why the broker is not connected, if it is not."""

    broker: str
    problem: str
    sources: list[LiveSource]


class _Estimate(msgspec.Struct):
    confidence: float
    level_dbfs: float


class Watcher:
    """It connects when it is first asked, so a server whose page nobody opens needs no broker."""

    def __init__(self, login: Login) -> None:
        self._login, self._problem = login, "connecting"
        self._latest: dict[tuple[str, ...], tuple[str, float]] = {}
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def snapshot(self) -> LiveSources:
        if self._thread.ident is None:
            self._thread.start()
        latest = self._latest.copy()
        sources: dict[tuple[str, str], LiveSource] = {}
        for (node, name, *topic), (text, heard) in sorted(latest.items()):
            if topic and topic != ["event"] and (node, name, "state") in latest:
                source = sources.setdefault((node, name), LiveSource(node, name))
                if latest.get((node, "status"), ("",))[0] == "online":
                    _apply(source, topic, text, time.monotonic() - heard)
        return LiveSources(repr(self._login.broker), self._problem, list(sources.values()))

    def _run(self) -> None:
        while True:
            client = self._login.client()
            client.on_message = self._on_message
            try:
                self._login.connect(client)
                while not client.loop(1):
                    if self._problem and client.is_connected():
                        client.subscribe("streamgenre/+/#")
                        self._problem = ""
                self._problem = self._login.refusal if self._problem else "the connection was lost"
            except Exception as error:  # this thread must outlive them all
                self._problem = describe(error)
            self._latest = {}
            time.sleep(_RETRY_SECONDS)

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        topic = tuple(message.topic.split("/")[1:])
        if not message.payload:
            self._latest.pop(topic, None)
        elif len(topic) > 1 and (topic in self._latest or len(self._latest) < _MAX_TOPICS):
            text = message.payload[:_MAX_PAYLOAD_BYTES].decode(errors="replace")
            self._latest[topic] = text, time.monotonic()


def _apply(source: LiveSource, topic: list[str], text: str, age_seconds: float) -> None:
    match topic:
        case ["state" | "genre" | "title" as name]:
            setattr(source, name, text)
        case ["alarm", kind] if text == "on":
            source.alarms.append(kind)
        case ["estimate"] if age_seconds < _STALE_SECONDS:
            try:
                estimate = msgspec.json.decode(text, type=_Estimate)
            except msgspec.DecodeError:
                log.debug("%s/%s: an estimate that is not ours", source.node, source.source)
            else:
                source.confidence, source.level_dbfs = estimate.confidence, estimate.level_dbfs
