"""Home Assistant's device discovery: one device for each source."""

import hashlib
import json
import re
from collections.abc import Sequence

from streamgenre import __version__
from streamgenre.analysis.alarms import ALARM_KINDS
from streamgenre.analysis.estimate import ALL_STATES, NO_GENRE, UNKNOWN

_STALE_SECONDS = 30


def device_id(node: str, source: str) -> str:
    """A source's id. Its digest keeps apart names that differ only in forbidden characters."""
    digest = hashlib.sha256(f"{node}/{source}".encode()).hexdigest()[:8]
    return re.sub(r"[^a-zA-Z0-9_-]", "_", f"streamgenre_{node}_{source}_{digest}")


def discovery_topic(prefix: str, node: str, source: str) -> str:
    return f"{prefix}/device/{device_id(node, source)}/config"


def discovery(node: str, source: str, genres: Sequence[str], *, has_titles: bool) -> str:
    base, identifier = f"streamgenre/{node}/{source}", device_id(node, source)

    def entity(key: str, platform: str, topic: str, **more: object) -> dict[str, object]:
        name = key.replace("_", " ").capitalize()
        own = {"name": name, "unique_id": f"{identifier}_{key}", "state_topic": f"{base}/{topic}"}
        return {"platform": platform, **own, **more}

    # These change every second and would fill the recorder, so users switch them on themselves.
    measured = {
        "state_class": "measurement",
        "expire_after": _STALE_SECONDS,
        "enabled_by_default": False,
    }
    options = [*genres, UNKNOWN, NO_GENRE]
    components = {
        "state": entity("state", "sensor", "state", device_class="enum", options=ALL_STATES),
        "genre": entity("genre", "sensor", "genre", device_class="enum", options=options),
        "confidence": entity(
            "confidence",
            "sensor",
            "estimate",
            value_template="{{ (100 * value_json.confidence) | round }}",
            unit_of_measurement="%",
            **measured,
        ),
        "level": entity(
            "level",
            "sensor",
            "estimate",
            value_template="{{ value_json.level_dbfs }}",
            unit_of_measurement="dBFS",
            **measured,
        ),
    }
    if has_titles:
        components["title"] = entity("title", "sensor", "title")
    problem = {"device_class": "problem", "payload_on": "on", "payload_off": "off"}
    for kind in ALARM_KINDS:
        components[kind] = entity(kind, "binary_sensor", f"alarm/{kind}", **problem)
    return json.dumps(
        {
            "device": {
                "identifiers": [identifier],
                "name": f"{node} {source}",
                "model": "streamgenre",
            },
            "origin": {"name": "streamgenre", "sw_version": __version__},
            "availability_topic": f"streamgenre/{node}/status",
            "components": components,
        }
    )
