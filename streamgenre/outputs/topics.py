"""Which topic carries what. docs/mqtt.md is the reference."""

from collections.abc import Sequence

from streamgenre.analysis.alarms import ALARM_KINDS, AlarmChange
from streamgenre.outputs import home_assistant
from streamgenre.outputs.mqtt import Mqtt
from streamgenre.outputs.payloads import event_payload
from streamgenre.outputs.status import SourceStatus


def status_topic(node: str) -> str:
    return f"streamgenre/{node}/status"


class SourceTopics:
    """An empty `discovery_prefix` leaves Home Assistant out."""

    def __init__(
        self, mqtt: Mqtt, node: str, source: str, *, discovery_prefix: str, has_titles: bool
    ) -> None:
        self._mqtt, self._node, self._source = mqtt, node, source
        self._base = f"streamgenre/{node}/{source}/"
        self._discovery_prefix, self._has_titles = discovery_prefix, has_titles

    def announce(self, genres: Sequence[str]) -> None:
        self._discover(
            home_assistant.discovery(self._node, self._source, genres, has_titles=self._has_titles)
        )

    def estimate(self, payload: bytes, captured: float) -> None:
        self._mqtt.stream(self._base + "estimate", payload, captured)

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
        self._discover("")
        for topic in ("state", "genre", "title", *(f"alarm/{kind}" for kind in ALARM_KINDS)):
            self._mqtt.retain(self._base + topic, "")

    def _discover(self, description: str) -> None:
        if self._discovery_prefix:
            topic = home_assistant.discovery_topic(self._discovery_prefix, self._node, self._source)
            self._mqtt.retain(topic, description)
