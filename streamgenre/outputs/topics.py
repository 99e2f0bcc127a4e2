"""Which MQTT topic carries what. docs/mqtt.md is the reference."""

import time
from collections.abc import Callable, Sequence

from streamgenre.analysis.alarms import ALARM_KINDS, AlarmChange
from streamgenre.outputs import home_assistant
from streamgenre.outputs.mqtt import Connector, Mqtt
from streamgenre.outputs.payloads import event_payload, heartbeat_payload
from streamgenre.outputs.status import SourceStatus

_RETAINED = ("state", "genre", "title")
_HEARTBEAT_SECONDS = 1.7  # the loop looks about once a second, so they are about 2 s apart


class NodeTopics:
    """One daemon's topics. An empty `discovery_prefix` leaves Home Assistant out."""

    def __init__(
        self,
        connector: Connector,
        node: str,
        *,
        discovery_prefix: str,
        on_latency: Callable[[float], None],
    ) -> None:
        self.node, self.discovery_prefix = node, discovery_prefix
        self._base = f"streamgenre/{node}/"
        self._beat_at = -float("inf")
        self.mqtt = Mqtt(
            connector,
            self._base + "status",
            on_latency=on_latency,
            birth_topic=discovery_prefix and f"{discovery_prefix}/status",
            own_topics=[f"{self._base}+/{topic}" for topic in (*_RETAINED, "alarm/+")],
            on_leftover=self._delete_leftover,
        )

    def source(self, name: str, *, has_titles: bool) -> SourceTopics:
        return SourceTopics(self, name, has_titles=has_titles)

    def beat(self) -> None:
        if time.monotonic() - self._beat_at >= _HEARTBEAT_SECONDS:
            self._beat_at = time.monotonic()
            self.mqtt.send(self._base + "heartbeat", heartbeat_payload(time.time()))

    def _delete_leftover(self, topic: str, value: bytes) -> None:
        """Delete a value that an earlier run left, and end the alarm if it is one."""
        source, _, rest = topic.removeprefix(self._base).partition("/")
        self.mqtt.delete_leftover(topic)
        if self.discovery_prefix and rest == "state":
            self.mqtt.delete_leftover(
                home_assistant.discovery_topic(self.discovery_prefix, self.node, source)
            )
        if rest.startswith("alarm/") and value == b"on":
            change = AlarmChange(rest.removeprefix("alarm/"), False, "the daemon was restarted")
            self.source(source, has_titles=False).event(change, time.time())


class SourceTopics:
    """One source's topics."""

    def __init__(self, node: NodeTopics, source: str, *, has_titles: bool) -> None:
        self._mqtt, self._node, self._source = node.mqtt, node.node, source
        self._base = f"streamgenre/{node.node}/{source}/"
        self._discovery_prefix, self._has_titles = node.discovery_prefix, has_titles

    def announce(self, genres: Sequence[str]) -> None:
        """Describe the source to Home Assistant."""
        if self._discovery_prefix:
            self._discover(
                home_assistant.discovery(
                    self._node, self._source, genres, has_titles=self._has_titles
                )
            )

    def estimate(self, payload: bytes, captured: float) -> None:
        self._mqtt.send_estimate(self._base + "estimate", payload, captured)

    def show(self, status: SourceStatus) -> None:
        self._mqtt.retain(self._base + "state", status.state)
        self._mqtt.retain(self._base + "genre", status.genre)
        if self._has_titles:
            self._mqtt.retain(self._base + "title", status.title)
        for kind, active in status.alarms.items():
            self._mqtt.retain(f"{self._base}alarm/{kind}", "on" if active else "off")

    def event(self, change: AlarmChange, timestamp: float) -> None:
        self._mqtt.event(self._base + "event", event_payload(self._source, timestamp, change))

    def withdraw(self) -> None:
        """Delete all that the broker and Home Assistant keep of this source."""
        if self._discovery_prefix:
            self._discover("")
        for topic in (*_RETAINED, *(f"alarm/{kind}" for kind in ALARM_KINDS)):
            self._mqtt.retain(self._base + topic, "")

    def _discover(self, description: str) -> None:
        topic = home_assistant.discovery_topic(self._discovery_prefix, self._node, self._source)
        self._mqtt.retain(topic, description)
