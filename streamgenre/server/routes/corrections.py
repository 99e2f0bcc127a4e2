"""The routes that make, list, play and undo corrections."""

import shlex
import shutil
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from streamgenre.airtime import views
from streamgenre.analysis.estimate import ALL_STATES, MUSIC, NO_GENRE, UNKNOWN
from streamgenre.audio.decode import read_file
from streamgenre.outputs.payloads import utc_text
from streamgenre.server.auth import signed
from streamgenre.server.corrections import Correction, Corrections, audio_name, tidy_label
from streamgenre.server.library.storage import Storage
from streamgenre.server.playback import AudioStream, skipping, wav_response
from streamgenre.server.routes.station import require_source
from streamgenre.server.routes.tracks import stored_track

MIN_SECONDS, MAX_SECONDS = 3, 600

_NOT_LEARNABLE = {*ALL_STATES, UNKNOWN, NO_GENRE, "gap"} - {"speech", "noise"}
# The ending of a track's copy, where its media type does not spell it.
_ENDINGS = {"mpeg": "mp3", "mp4": "m4a", "basic": "au", "wavpack": "wv", "mp2t": "ts"}
Timestamp = Annotated[int, Field(ge=0, lt=1 << 37)]


class NewCorrection(BaseModel):
    """The right label for a `track`, or for a `source` from `start` to `end` (Unix times)."""

    label: str = Field(max_length=60)
    track: str = Field("", pattern="^([0-9a-f]{64})?$")
    source: str = ""
    start: Timestamp = 0
    end: Timestamp = 0


@dataclass
class CorrectionDetails:
    """A stored correction of a `track` or a `source`. `local_start` is in the station's time."""

    id: str
    label: str
    predicted: str
    artist: str
    title: str
    track: str
    source: str
    start: int
    end: int
    local_start: str
    added: str
    playback_url: str


@dataclass
class CorrectionListing:
    """Corrections, with all the `labels` in use and the `command` that trains from them."""

    corrections: list[CorrectionDetails]
    total: int
    labels: list[str]
    command: str


def routes(
    corrections: Corrections, storage: Storage, state_dir: Path, zone: tzinfo | None, token: str
) -> APIRouter:
    router = APIRouter()

    def details(row: Correction) -> CorrectionDetails:
        kind, _, name = row.origin.partition(":")
        track, source = (name, "") if kind == "track" else ("", name)
        local = datetime.fromtimestamp(row.start, zone).astimezone(zone).isoformat()
        return CorrectionDetails(
            *(row.id, row.labels, row.predicted, row.artist, row.title, track, source),
            *(row.start, row.end, local if source else "", row.added),
            signed(token, f"/corrections/{row.id}/playback"),
        )

    def correct_track(track_id: str, label: str) -> Correction:
        record, _ = stored_track(storage, track_id)
        origin, end = f"track:{track_id}", round(record.duration_seconds)
        subtype = record.media_type.replace("/", "-").rpartition("-")[2]
        row = Correction(
            file=audio_name(origin, 0, end, _ENDINGS.get(subtype, subtype)),
            labels=label,
            artist=record.artist,
            title=record.title or record.file,
            predicted=record.genre if record.state == MUSIC else record.state,
            origin=origin,
            start=0,
            end=end,
            added=utc_text(time.time()),
        )
        with storage.open_audio(record) as audio:
            return corrections.add(row, lambda file: shutil.copyfileobj(audio, file))

    def correct_span(source: str, start: int, end: int, label: str) -> Correction:
        require_source(state_dir, source)
        if not MIN_SECONDS <= end - start <= MAX_SECONDS:
            raise HTTPException(422, f"select from {MIN_SECONDS} s to {MAX_SECONDS // 60} minutes")
        clip = views.clip(state_dir, source, start, end)
        if clip.missing_seconds > (end - start) / 10:  # a model would learn the label from silence
            raise HTTPException(422, f"{clip.missing_seconds:.0f} s of that span were not recorded")
        segments = views.span(state_dir, source, start, end, zone)["segments"]
        artist, _, title = _longest(segments, "title").partition(" - ")
        origin = f"source:{source}"
        row = Correction(
            file=audio_name(origin, start, end, "flac"),
            labels=label,
            artist=artist if title else "",
            title=title or artist,
            predicted=_longest(segments, "label"),
            origin=origin,
            start=start,
            end=end,
            added=utc_text(time.time()),
        )
        return corrections.add(row, lambda file: clip.write(file, ".flac"))

    @router.post("/corrections", status_code=201)
    def add_correction(new: NewCorrection) -> CorrectionDetails:
        """Keep a copy of the audio with its right label. It replaces corrections that overlap."""
        if bool(new.track) == bool(new.source):
            raise HTTPException(422, "give either a track, or a source with start and end")
        label = tidy_label(new.label)
        if not (label[:1].isalnum() and label.isprintable()) or "|" in label:
            raise HTTPException(422, "a label starts with a letter or digit, and has no | in it")
        if label.casefold() in _NOT_LEARNABLE:
            raise HTTPException(422, f"{label!r} cannot be learnt; use a genre, or 'other'")
        if new.track:
            return details(correct_track(new.track, label))
        return details(correct_span(new.source, new.start, new.end, label))

    @router.get("/corrections")
    def list_corrections(
        track: str = "",
        source: str = "",
        start: int = 0,
        end: int = 1 << 37,
        limit: Annotated[int, Query(ge=1)] = 100,
    ) -> CorrectionListing:
        """List corrections, newest first: all, a track's, or those in a source's span."""
        everything = corrections.all()
        origin = f"track:{track}" if track else f"source:{source}" if source else ""
        found = [x for x in reversed(everything) if not origin or x.covers(origin, start, end)]
        folder = shlex.quote(str(state_dir.absolute()))
        return CorrectionListing(
            [details(row) for row in found[:limit]],
            len(found),
            sorted({row.labels for row in everything}),
            f"streamgenre-train train --corrections {folder} --out corrected.sgmodel",
        )

    @router.get(
        "/corrections/{correction_id}/playback", response_class=AudioStream, status_code=200
    )
    def play_correction(request: Request, correction_id: str) -> Response:
        """Its audio as a WAV, whole or by range."""
        row = next((x for x in corrections.all() if x.id == correction_id), None)
        if row is None:
            raise HTTPException(404, "there is no such correction")
        path = corrections.folder / row.file
        return wav_response(request, row.end - row.start, lambda x: skipping(read_file(path), x))

    @router.delete("/corrections/{correction_id}", status_code=204)
    def undo_correction(correction_id: str) -> None:
        if not corrections.remove(correction_id):
            raise HTTPException(404, "there is no such correction")

    return router


def _longest(segments: list[dict[str, Any]], field: str) -> str:
    """The value of a field that covers the most time."""
    seconds: Counter[str] = Counter()
    for segment in segments:
        seconds[segment[field]] += segment["end"] - segment["start"]
    return max(seconds, key=seconds.__getitem__, default="")
