"""Follows the daemons' MQTT topics, to say what is on air and which daemons are alive."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
from paho.mqtt.client import Client, MQTTMessage

from streamgenre.analysis.estimate import NO_GENRE, UNAVAILABLE
from streamgenre.analysis.segments import Segment, extend
from streamgenre.outputs.mqtt import Connector, describe

log = logging.getLogger(__name__)

CONNECTING = "connecting"
HISTORY_SECONDS = 3600

_RETRY_SECONDS = 2
_SILENT_SECONDS = 7  # a daemon sends a heartbeat every two
_STALE_SECONDS = 12  # an HLS stream may deliver ten seconds at a time
# Anyone on the broker can publish here, so all that is kept has a limit.
_MAX_SOURCES, _MAX_ALARMS, _MAX_PAYLOAD_BYTES = 5_000, 64, 16_384

Status = Literal["online", "offline", "silent", "unknown"]


@dataclass
class LiveSource:
    """A source now. Without a fresh estimate it is not `current`, and its state is unavailable."""

    node: str
    source: str
    current: bool = False
    state: str = UNAVAILABLE
    genre: str = NO_GENRE
    title: str = ""
    alarms: list[str] = field(default_factory=list)
    confidence: float | None = None
    level_dbfs: float | None = None


@dataclass
class LiveDaemon:
    """A daemon now.

    It is `offline` if the broker says so, and `silent` if it should be online but sends nothing.
    It is `unknown` while the broker is away, and for a moment afterwards. `heard_seconds` is the
    age of its last message, if one has come since this server started.
    """

    node: str
    status: Status
    heard_seconds: float | None


@dataclass
class LiveSources:
    """All that is on the broker. `problem` says why it is not connected, if it is not."""

    broker: str
    problem: str
    daemons: list[LiveDaemon]
    sources: list[LiveSource]


class _Estimate(msgspec.Struct):
    state: str
    genre: str
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)]
    level_dbfs: float


@dataclass
class _Source:
    connection: int
    title: str = ""
    alarms: set[str] = field(default_factory=set)
    estimate: _Estimate | None = None
    estimated_at: float = 0.0
    history: list[Segment] = field(default_factory=list)


@dataclass
class _Daemon:
    connection: int = -1  # the last one on which its status came
    offline: bool = False
    heard_at: float | None = None
    sources: dict[str, _Source] = field(default_factory=dict)


class LiveState:
    """What the messages so far say about each daemon. It does no I/O.

    A broker replays retained values however old they are, so only a message that was not retained
    shows that a daemon is alive. A daemon is remembered even if the broker forgets it.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._daemons: dict[str, _Daemon] = {}
        self._connection, self._room = 0, _MAX_SOURCES
        self._connected_at: float | None = None

    def connected(self) -> None:
        self._connection, self._connected_at = self._connection + 1, self._clock()

    def disconnected(self) -> None:
        self._connected_at = None

    def handle_message(self, topic: str, payload: bytes, *, retained: bool) -> None:
        """Take in a message. `topic` is the part after `streamgenre/`."""
        node, *path = topic.split("/")
        text = payload[:_MAX_PAYLOAD_BYTES].decode(errors="replace")
        if path == ["status"] and not text:
            self._room += len(self._daemons.pop(node, _Daemon()).sources)
            return
        if not path or (node not in self._daemons and len(self._daemons) >= _MAX_SOURCES):
            return
        daemon = self._daemons.setdefault(node, _Daemon())
        if path == ["status"]:
            daemon.offline, daemon.connection = text != "online", self._connection
            if daemon.offline:
                for source in daemon.sources.values():
                    source.estimate = None
        elif len(path) > 1:
            self._handle_source_message(daemon, path[0], path[1:], text, retained)
        if not retained and (path[-1] in ("heartbeat", "estimate") or text == "online"):
            daemon.heard_at = self._clock()
            if path == ["heartbeat"]:  # the will of an earlier run may have come after `online`
                daemon.offline = False

    def snapshot(self) -> tuple[list[LiveDaemon], list[LiveSource]]:
        now, daemons, sources = self._clock(), [], []
        for node, daemon in sorted(self._daemons.items()):
            status = self._status(daemon, now)
            own = [
                _live_source(LiveSource(node, name), source, status, now)
                for name, source in sorted(daemon.sources.items())
                # A source may have been removed while we were not connected.
                if source.connection >= daemon.connection
            ]
            if own or daemon.connection >= 0:
                age = None if daemon.heard_at is None else round(now - daemon.heard_at, 1)
                daemons.append(LiveDaemon(node, status, age))
                sources += own
        return daemons, sources

    def history(self, node: str, name: str) -> list[Segment]:
        """The source's last hour, as far as its estimates were heard."""
        source = self._daemons.get(node, _Daemon()).sources.get(name)
        return list(source.history) if source else []

    def _status(self, daemon: _Daemon, now: float) -> Status:
        if self._connected_at is None:
            return "unknown"
        if daemon.offline:
            return "offline"
        if daemon.heard_at is not None and now - daemon.heard_at < _SILENT_SECONDS:
            return "online"
        return "unknown" if now - self._connected_at < _SILENT_SECONDS else "silent"

    def _handle_source_message(
        self, daemon: _Daemon, name: str, path: list[str], text: str, retained: bool
    ) -> None:
        if path == ["state"] and not text:
            self._room += daemon.sources.pop(name, None) is not None
            return
        if name not in daemon.sources:
            if not (text and self._room and path[0] in ("state", "title", "alarm", "estimate")):
                return
            daemon.sources[name], self._room = _Source(self._connection), self._room - 1
        source = daemon.sources[name]
        if source.connection != self._connection:
            source.connection, source.title, source.alarms = self._connection, "", set()
        match path:
            case ["title"]:
                source.title = text
            case ["state"] if text == UNAVAILABLE:
                source.estimate = None
            case ["alarm", kind] if text != "on":
                source.alarms.discard(kind)
            case ["alarm", kind] if len(source.alarms) < _MAX_ALARMS:
                source.alarms.add(kind)
            case ["estimate"] if not retained:
                try:
                    source.estimate = msgspec.json.decode(text, type=_Estimate)
                except msgspec.DecodeError:
                    log.debug("%s: an estimate that is not ours", name)
                else:
                    source.estimated_at = self._clock()
                    _add_to_history(source.history, source.estimate, round(time.time()))


class BrokerWatcher:
    """Feeds a `LiveState` from the broker.

    It connects when it is first asked, so a server whose page nobody opens needs no broker.
    """

    def __init__(self, login: Connector) -> None:
        self._login, self._problem = login, CONNECTING
        self._state, self._lock = LiveState(), threading.Lock()
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def snapshot(self) -> LiveSources:
        with self._lock:
            if self._thread.ident is None:
                self._thread.start()
            return LiveSources(repr(self._login.broker), self._problem, *self._state.snapshot())

    def history(self, node: str, name: str) -> list[Segment]:
        with self._lock:
            return self._state.history(node, name)

    def _run(self) -> None:
        while True:
            client = self._login.client()
            client.on_message = self._on_message
            try:
                self._login.connect(client)
                while not client.loop(1):
                    if self._problem and client.is_connected():
                        client.subscribe("streamgenre/+/#")
                        with self._lock:
                            self._problem = ""
                            self._state.connected()
                problem = self._login.refusal if self._problem else "the connection was lost"
            except Exception as error:  # no error may end this thread
                problem = describe(error)
            with self._lock:
                self._problem = problem
                self._state.disconnected()
            time.sleep(_RETRY_SECONDS)

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        topic = message.topic.partition("/")[2]
        with self._lock:
            self._state.handle_message(topic, bytes(message.payload), retained=bool(message.retain))


def _live_source(live: LiveSource, source: _Source, status: Status, now: float) -> LiveSource:
    if status != "online":
        return live
    live.alarms = sorted(source.alarms)
    if (estimate := source.estimate) and now - source.estimated_at < _STALE_SECONDS:
        live.current, live.title = True, source.title
        live.state, live.genre = estimate.state, estimate.genre
        live.confidence, live.level_dbfs = estimate.confidence, estimate.level_dbfs
    return live


def _add_to_history(history: list[Segment], estimate: _Estimate, now: int) -> None:
    """Add the time up to `now`. Estimates come in bursts, so a short pause is not a gap."""
    start = history[-1].end if history and now - history[-1].end < _STALE_SECONDS else now - 1
    if start < now:
        extend(history, Segment(start, now, estimate.state, estimate.genre))
    while history[0].end < now - HISTORY_SECONDS:
        del history[0]
