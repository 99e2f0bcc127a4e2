"""The JSON that MQTT, the commands and the HTTP API share."""

from datetime import UTC, datetime

import msgspec

from streamgenre.analysis.alarms import AlarmChange
from streamgenre.analysis.estimate import Estimate
from streamgenre.api import FileResult

_SCALE = 1_000_000


def utc_text(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def rounded(probabilities: dict[str, float], confidence: float) -> dict[str, object]:
    """Six decimals, with the rounding error given to the largest so that the sum stays 1."""
    parts = {genre: round(value * _SCALE) for genre, value in probabilities.items()}
    largest = max(parts, key=parts.__getitem__)
    parts[largest] += _SCALE - sum(parts.values())
    on_top = confidence >= probabilities[largest]
    return {
        "confidence": (parts[largest] if on_top else round(confidence * _SCALE)) / _SCALE,
        "probabilities": {genre: part / _SCALE for genre, part in parts.items()},
    }


def estimate_fields(estimate: Estimate) -> dict[str, object]:
    return {
        "end_seconds": estimate.end_seconds,
        "state": estimate.state,
        "genre": estimate.genre,
        **rounded(estimate.probabilities, estimate.confidence),
        "level_dbfs": round(estimate.level_dbfs, 1),
    }


def file_fields(result: FileResult) -> dict[str, object]:
    fields = {
        "file": result.file,
        "state": result.state,
        "genre": result.genre,
        **rounded(result.probabilities, result.confidence),
        "duration_seconds": round(result.duration_seconds, 3),
        "short": result.short,
    }
    if result.segments:
        names = ("start_seconds", "end_seconds", "state", "genre")
        fields["segments"] = [dict(zip(names, x, strict=False)) for x in result.segments]
    return fields


def estimate_payload(source: str, timestamp: float, estimate: Estimate) -> bytes:
    fields = {"source": source, "time": utc_text(timestamp), **estimate_fields(estimate)}
    return msgspec.json.encode(fields)


def heartbeat_payload(timestamp: float) -> bytes:
    return msgspec.json.encode({"time": utc_text(timestamp)})


def event_payload(source: str, timestamp: float, change: AlarmChange) -> bytes:
    return msgspec.json.encode({"source": source, "time": utc_text(timestamp), **change._asdict()})
