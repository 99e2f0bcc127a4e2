"""The routes of the wall and of a source's day."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi import Path as PathParameter

from streamgenre.airtime import views
from streamgenre.airtime.ledger import QUARTER
from streamgenre.audio.decode import Block
from streamgenre.errors import AudioError, LedgerError
from streamgenre.html.charts import label_of
from streamgenre.recording.clip import FORMATS
from streamgenre.server.auth import signed
from streamgenre.server.live import HISTORY_SECONDS, BrokerWatcher, LiveSources
from streamgenre.server.playback import AudioStream, wav_response
from streamgenre.server.responses import json_response

Day = Annotated[str, PathParameter(description="A date such as 2027-01-31, or `today`")]


@dataclass
class Live(LiveSources):
    """What is on air. `time` is a Unix time, and adding `utc_offset` gives the station's."""

    time: float
    utc_offset: int


def routes(watcher: BrokerWatcher, state_dir: Path, zone: tzinfo | None, token: str) -> APIRouter:
    router = APIRouter()

    @router.get("/live", response_model=Live)
    async def live_sources() -> Response:
        """The daemons on the broker, and their sources."""
        now = time.time()
        return json_response(
            Live(**vars(watcher.snapshot()), time=now, utc_offset=_utc_offset(now, zone))
        )

    @router.get("/live/last-hour")
    def last_hour() -> Response:
        """The last hour of each source on the broker.

        It comes from the ledger if the source is `in_ledger`, and else from the estimates that
        this server has heard.
        """
        end = int(time.time())
        stored: dict[str, Any] = {"nodes": {}}
        with contextlib.suppress(LedgerError):  # the day's view reports it
            stored = views.last_hour(state_dir)
        sources = []
        for live in watcher.snapshot().sources:
            node, name = live.node, live.source
            in_ledger = stored["nodes"].get(name) in (node, "")  # format 1 has no nodes
            segments = stored["sources"].get(name, []) if in_ledger else []
            alarms = stored["alarms"].get(name, []) if in_ledger else []
            segments = [x for x in segments if x["state"] != "gap"]
            written = segments[-1]["end"] if segments else 0
            segments += [
                {"start": max(x.start, written), "end": x.end, "label": label_of(x)}
                for x in watcher.history(node, name)
                if x.end > written
            ]
            sources.append(
                {"node": node, "source": name, "in_ledger": in_ledger}
                | {"segments": segments, "alarms": alarms}
            )
        return json_response({"start": end - HISTORY_SECONDS, "end": end, "sources": sources})

    @router.get("/sources")
    def ledger_sources() -> dict[str, Any]:
        """The sources that the ledger has."""
        return {"sources": views.sources(state_dir)}

    @router.get("/sources/{name:path}/days/{day}")
    def source_day(name: str, day: Day) -> Response:
        """A source's segments, hourly shares, alarms, play log and recorded spans on one day."""
        require_source(state_dir, name)
        shown, start, end = _bounds(day, zone)
        offsets = {x: _utc_offset(x, zone) for x in range(start, end + 1, QUARTER)}
        fields = views.span(state_dir, name, start, end, zone) | {
            "date": shown,
            "today": datetime.now(zone).date(),
            "now": int(time.time()),
            "utc_offsets": [x for x in offsets.items() if x[1] != offsets.get(x[0] - QUARTER)],
            "audio_url": signed(token, f"/sources/{name}/days/{shown}/audio"),
        }
        return json_response(fields)

    @router.get(
        "/sources/{name:path}/days/{day}/audio", response_class=AudioStream, status_code=200
    )
    def recorded_audio(
        request: Request,
        name: str,
        day: date,
        start: int,
        end: int,
        format: Literal["wav", "mp3", "opus"] = "wav",
    ) -> Response:
        """The audio from `start` to `end`, in seconds since 1970. Gaps are silent."""
        require_source(state_dir, name)
        _, first, last = _bounds(day.isoformat(), zone)
        if not first <= start < end <= last:  # the key in the URL opens only this day
            raise HTTPException(422, f"start and end must lie in order from {first} to {last}")
        clip = views.clip(state_dir, name, start, end)
        if format != "wav":
            suffix = f".{format}"
            return AudioStream(clip.stream(suffix), 200, {}, FORMATS[suffix].media_type)

        def read_from(second: int) -> Iterator[Block]:
            try:
                return views.clip(state_dir, name, start + second, end).seconds()
            except AudioError:
                return iter(())  # the rest is a gap

        return wav_response(request, end - start, read_from)

    return router


def require_source(state_dir: Path, name: str) -> None:
    if all(source["name"] != name for source in views.sources(state_dir)):
        raise HTTPException(404, f"the ledger has no source {name!r}")


def _bounds(text: str, zone: tzinfo | None) -> tuple[date, int, int]:
    """A local day, with its first second and the first of the next."""
    try:
        day = datetime.now(zone).date() if text == "today" else date.fromisoformat(text)
        midnight = datetime(day.year, day.month, day.day, tzinfo=zone)
        return day, int(midnight.timestamp()), int((midnight + timedelta(1)).timestamp())
    except ValueError, OverflowError:
        raise HTTPException(404, f"{text!r} is not a date such as 2027-01-31") from None


def _utc_offset(timestamp: float, zone: tzinfo | None) -> int:
    offset = datetime.fromtimestamp(timestamp, zone).astimezone(zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0
