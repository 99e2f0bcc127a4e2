"""Connects to an MQTT broker and publishes to it, with no stale backlog after an outage."""

import logging
import secrets
import select
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamgenre.config.settings import MqttSettings
from streamgenre.config.values import parse_broker
from streamgenre.errors import ConfigError
from streamgenre.util.tls import client_context

log = logging.getLogger(__name__)

LOCAL_BROKER = "127.0.0.1:1883"
MAX_EVENTS = 10_000

_KEEPALIVE_SECONDS = 4  # a broker that hangs is given up within twice this
_CONNECT_SECONDS = 3
_NO_ANSWER = "it did not answer as an MQTT broker; is it mqtt:// or mqtts://?"
_RETRY_SECONDS = (0.1, 2.0)
_SHORT_LIVED_SECONDS = 8
_CLASH_AFTER = 4
_CLASH_PAUSE_SECONDS = 6
_STOP_SECONDS = 1.2
_MAX_UNSENT = 1_000
_EVENTS_IN_FLIGHT = 20


class Connector:
    """Makes clients that have one broker's address, login and TLS settings."""

    def __init__(self, address: str, settings: MqttSettings) -> None:
        broker = parse_broker(address or LOCAL_BROKER)
        if (settings.ca_file or settings.cert_file) and not broker.tls:
            # Whoever sets them expects encryption, so do not send their password in the clear.
            raise ConfigError("broker: certificates are set, but only an mqtts:// broker uses them")
        self.broker, self._settings = broker, settings
        self.client_id = settings.client_id or f"streamgenre{secrets.token_hex(6)}"
        self.refusal = _NO_ANSWER
        files = settings.ca_file, settings.cert_file, settings.key_file
        self._tls = client_context(*files) if broker.tls else None

    def client(self) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, self.client_id, reconnect_on_failure=False)
        client.connect_timeout = _CONNECT_SECONDS
        if username := self._settings.username or self.broker.username:
            client.username_pw_set(
                username, self._settings.password or self.broker.password or None
            )
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_connect = self._on_connect
        return client

    def connect(self, client: Client) -> None:
        self.refusal = _NO_ANSWER
        client.connect(self.broker.host, self.broker.port, _KEEPALIVE_SECONDS)

    def try_once(self) -> str:
        """Connect without publishing. Returns what is wrong, if anything is."""
        client = self.client()
        try:
            self.connect(client)
            for _ in range(_CONNECT_SECONDS * 4):
                if client.loop(0.25) or client.is_connected():
                    break
        except OSError as error:
            return describe(error)
        accepted = client.is_connected()
        client.disconnect()
        return "" if accepted else self.refusal

    def _on_connect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        if reason.is_failure:
            self.refusal = f"it refused us ({reason}); check mqtt.username and the password"


def describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); see mqtt.ca_file"
    return str(getattr(error, "strerror", None) or error)


class Mqtt:
    """Publishes to one broker. Callers write straight to its non-blocking socket, under a lock.

    A thread of ours connects and reads. Each connection gets a new paho client, so nothing that
    was queued on the last one can overwrite fresher state.

    `on_leftover` gets each value that the broker has retained under the filters `own_topics`,
    but that this run did not publish.
    """

    def __init__(
        self,
        connector: Connector,
        status_topic: str,
        *,
        on_latency: Callable[[float], None],
        birth_topic: str = "",
        own_topics: Sequence[str] = (),
        on_leftover: Callable[[str, bytes], None] = lambda *_: None,
    ) -> None:
        self._connector, self._broker = connector, connector.broker
        self._status_topic, self._birth_topic = status_topic, birth_topic
        self._on_latency = on_latency
        self._own_topics, self._on_leftover = own_topics, on_leftover
        self._lock = threading.RLock()
        self._client: Client | None = None  # set while the broker has accepted us
        self._retained: dict[str, str] = {}
        self._events: deque[tuple[str, bytes]] = deque(maxlen=MAX_EVENTS)
        self._in_flight: deque[tuple[MQTTMessageInfo, tuple[str, bytes]]] = deque()
        self._unsent: deque[tuple[MQTTMessageInfo, float | None]] = deque()
        self._needs_resend = False
        self._stopping = threading.Event()
        self._tried = threading.Event()
        self.dropped_messages = 0

    @property
    def connected(self) -> bool:
        return self._client is not None

    def start(self) -> None:
        """Connect. It waits briefly for the first attempt, so that a short file's estimates go."""
        threading.Thread(target=self._run, name="mqtt", daemon=True).start()
        self._tried.wait(1.5)

    def send_estimate(self, topic: str, payload: bytes, captured: float) -> None:
        """Send now or never. `captured` is when its audio came, on the monotonic clock."""
        with self._lock:
            self.dropped_messages += not self._publish(topic, payload, captured=captured)

    def send(self, topic: str, payload: bytes) -> None:
        """Send now or never, without counting or timing it."""
        with self._lock:
            self._publish(topic, payload)

    def delete_leftover(self, topic: str) -> None:
        """Delete a retained topic, unless this run has published it."""
        with self._lock:
            if topic not in self._retained:
                self._publish(topic, "", retain=True)

    def retain(self, topic: str, value: str) -> None:
        """Publish a change, and repeat it on each new connection. An empty value deletes."""
        with self._lock:
            if self._retained.get(topic) != value:
                self._retained[topic] = value
                self._needs_resend |= not self._publish(topic, value, retain=True)

    def event(self, topic: str, payload: bytes) -> None:
        """Deliver at least once and in order, however long the broker is away."""
        with self._lock:
            self.dropped_messages += len(self._events) == MAX_EVENTS
            self._events.append((topic, payload))
            self._send_events()

    def stop(self) -> None:
        """Send the last events, then `offline`, and leave. It takes at most 1.2 s."""
        deadline = time.monotonic() + _STOP_SECONDS
        self._stopping.set()
        offline = None
        while time.monotonic() < deadline:
            with self._lock:
                if (client := self._client) is None:
                    return
                if not (offline or self._events):
                    offline = client.publish(self._status_topic, "offline", qos=1, retain=True)
                # Without the acknowledgement we just leave, and the broker sends our will.
                if offline and _is_published(offline):
                    client.disconnect()
                    return
            time.sleep(0.005)

    def _publish(
        self,
        topic: str,
        payload: str | bytes,
        *,
        retain: bool = False,
        captured: float | None = None,
    ) -> bool:
        if self._client is None or (captured is not None and len(self._unsent) > _MAX_UNSENT):
            return False
        info = self._client.publish(topic, payload, retain=retain)
        if info.rc == 0:
            self._unsent.append((info, captured))
            self._note_sent()
        return info.rc == 0

    def _note_sent(self) -> None:
        while self._unsent and self._unsent[0][0].is_published():
            if (captured := self._unsent.popleft()[1]) is not None:
                self._on_latency(time.monotonic() - captured)

    def _send_events(self) -> None:
        # paho's on_publish would tell us of acknowledgements, but it doubles an estimate's cost.
        while self._in_flight and _is_published(self._in_flight[0][0]):
            self._in_flight.popleft()
        while self._client and self._events and len(self._in_flight) < _EVENTS_IN_FLIGHT:
            event = self._events.popleft()
            self._in_flight.append((self._client.publish(*event, qos=1), event))

    def _resend(self) -> None:
        self._needs_resend = False
        if self._stopping.is_set():
            return
        for topic, value in (*self._retained.items(), (self._status_topic, "online")):
            self._publish(topic, value, retain=True)

    def _run(self) -> None:
        pause, short_lived, reported = _RETRY_SECONDS[0], 0, ""
        while not self._stopping.is_set():
            started, accepted = time.monotonic(), False
            try:
                accepted = self._serve(self._connect())
                problem = "the connection was lost" if accepted else self._connector.refusal
            except Exception as error:  # a callback's error too: this thread must outlive them all
                problem = describe(error)
            self._tried.set()
            if accepted:
                brief = time.monotonic() - started < _SHORT_LIVED_SECONDS
                pause, short_lived = _RETRY_SECONDS[0], short_lived + 1 if brief else 0
            else:
                pause, short_lived = min(2 * pause, _RETRY_SECONDS[1]), 0
            if short_lived >= _CLASH_AFTER:
                pause, own_id = _CLASH_PAUSE_SECONDS, self._connector.client_id
                problem = f"it keeps dropping us; does another client use the id {own_id!r}?"
            if (accepted or problem != reported) and not self._stopping.is_set():
                log.warning("broker %s: %s; trying again", self._broker, problem)
                reported = problem
            self._stopping.wait(pause)

    def _connect(self) -> Client:
        client = self._connector.client()
        client.will_set(self._status_topic, "offline", qos=1, retain=True)
        client.on_message = self._on_message
        self._connector.connect(client)
        return client

    def _serve(self, client: Client) -> bool:
        """Run one connection to its end. True if the broker had accepted it."""
        link: Any = client.socket()
        accepted = False
        try:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            poll = select.poll()  # select() fails once a process has a thousand files open
            while client.socket():
                poll.register(link, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
                ready = (isinstance(link, ssl.SSLSocket) and link.pending()) or poll.poll(1000)
                with self._lock:
                    if ready:
                        client.loop_read()
                    if client.is_connected() and not accepted:
                        self._client, accepted = client, True
                        self._on_accepted(client)
                    if self._needs_resend:
                        self._resend()
                    self._send_events()
                    if client.loop_write() or client.loop_misc():
                        break
                    self._note_sent()
        except OSError, ValueError:
            if client.socket():  # else a failed write on another thread has closed it
                raise
        finally:
            with self._lock:
                self._client = None
                self._unsent.clear()
                self._events.extendleft(
                    event for info, event in reversed(self._in_flight) if not _is_published(info)
                )
                self._in_flight.clear()
                link.close()
        return accepted

    def _on_accepted(self, client: Client) -> None:
        log.info("connected to the broker at %s", self._broker)
        # Subscribing first makes the broker send what it has retained before we replace any.
        topics = filter(None, (self._birth_topic, self._status_topic, *self._own_topics))
        client.subscribe([(topic, 0) for topic in topics])
        self._resend()
        self._tried.set()

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        topic, payload = message.topic, bytes(message.payload)
        if topic == self._birth_topic:
            self._needs_resend |= payload == b"online"
        elif topic == self._status_topic:
            # The will of an earlier connection can arrive after we have said that we are online.
            self._needs_resend |= payload == b"offline" and not message.retain
        elif payload and message.retain and topic not in self._retained:
            self._on_leftover(topic, payload)


def _is_published(info: MQTTMessageInfo) -> bool:
    """Whether it was sent. paho itself raises for a message whose write failed."""
    return info.rc == 0 and info.is_published()
