"""The library's routes."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from streamgenre.audio.decode import Block
from streamgenre.audio.upload import Upload
from streamgenre.server.auth import signed
from streamgenre.server.library.records import Record, SearchQuery, TrackSegment, search_terms
from streamgenre.server.library.storage import Storage
from streamgenre.server.library.tracks import Library
from streamgenre.server.playback import MAX_SECONDS, AudioStream, skipping, wav_response
from streamgenre.server.uploads import BODY, Uploads

TrackId = Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
Confidence = Annotated[float, Query(ge=0, le=1)]
Text = Annotated[str, Query(max_length=300)]


@dataclass(frozen=True)
class TrackDetails(Record):
    """A track with its timeline. `audio_url` gives the file as it came, `playback_url` a WAV."""

    segments: list[TrackSegment]
    audio_url: str
    playback_url: str


@dataclass(frozen=True)
class Listing:
    """A page of tracks. Give `next` as `after` for the following one. It is null on the last."""

    tracks: list[Record]
    next: str | None


def routes(library: Library, uploads: Uploads, token: str) -> APIRouter:
    router, storage = APIRouter(), library.storage

    def details(record: Record, timeline: list[TrackSegment]) -> TrackDetails:
        return TrackDetails(
            **vars(record),
            segments=timeline,
            audio_url=signed(token, f"/tracks/{record.id}/audio"),
            playback_url=signed(token, f"/tracks/{record.id}/playback"),
        )

    known: dict[int | str, dict[str, Any]] = {
        200: {"description": "It was there already", "model": TrackDetails}
    }

    @router.post("/tracks", status_code=201, openapi_extra=BODY, responses=known)
    async def add_track(request: Request, response: Response, name: str = "") -> TrackDetails:
        """Classify an audio file and keep it. The answer comes once it is safely stored."""
        async with uploads.file_of(request) as (file, name_in_form):
            record, timeline, is_new = await uploads.in_thread(
                library.add, file, name or name_in_form
            )
        response.status_code = 201 if is_new else 200
        response.headers["Location"] = f"/tracks/{record.id}"
        return details(record, timeline)

    @router.get("/tracks")
    def find_tracks(
        q: Text = "",
        genre: Text = "",
        min_confidence: Confidence = 0,
        max_confidence: Confidence = 1,
        after: Text = "",
        limit: Annotated[int, Query(ge=1, le=500)] = 50,
    ) -> Listing:
        """List tracks, newest first. Each word of `q` must begin a word of their tags or name."""
        terms = search_terms(q)
        if q.strip() and not terms:
            return Listing([], None)
        found = storage.search(
            SearchQuery(terms, genre.strip(), min_confidence, max_confidence, after, limit + 1)
        )
        return Listing(found[:limit], found[limit - 1].position if len(found) > limit else None)

    @router.get("/tracks/{track_id}")
    def get_track(track_id: TrackId) -> TrackDetails:
        return details(*stored_track(storage, track_id))

    @router.get("/tracks/{track_id}/audio", response_class=FileResponse)
    def get_audio(track_id: TrackId) -> Response:
        """The file as it was uploaded, whole or by range. On AWS, a redirect to it."""
        record, _ = stored_track(storage, track_id)
        place = storage.audio(record)
        if isinstance(place, str):
            return RedirectResponse(place)
        if not place.exists():
            raise HTTPException(404, "the track's audio is missing; upload it again")
        return FileResponse(place, media_type=record.media_type)

    @router.get("/tracks/{track_id}/playback", response_class=AudioStream, status_code=200)
    def play_track(request: Request, track_id: TrackId) -> Response:
        """The track decoded to a WAV, whole or by range."""
        record, _ = stored_track(storage, track_id)

        def read_from(second: int) -> Iterator[Block]:
            # No limit on its length: `max_minutes` may have been lowered since the upload.
            with storage.open_audio(record) as file, Upload(file, sys.maxsize) as upload:
                yield from skipping(upload.blocks(), second)

        return wav_response(request, min(record.duration_seconds, MAX_SECONDS), read_from)

    @router.delete("/tracks/{track_id}", status_code=204)
    def delete_track(track_id: TrackId) -> None:
        if not library.delete(track_id):
            raise HTTPException(404, "there is no such track")

    @router.post("/uploads")
    def begin_upload() -> dict[str, Any]:
        """On AWS: post `fields` and a `file` to `url`, then send `{"upload": ...}` as a body."""
        if uploads.bucket is None:
            raise HTTPException(404, "this server takes audio as the body of /tracks")
        return uploads.bucket.upload_form(uploads.max_bytes)

    return router


def stored_track(storage: Storage, track_id: str) -> tuple[Record, list[TrackSegment]]:
    if found := storage.get(track_id):
        return found
    raise HTTPException(404, "there is no such track")
