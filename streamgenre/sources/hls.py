"""HLS: FFmpeg follows the playlists, and our client fetches everything that it asks for."""

import http.client
import io
import time
from http import HTTPStatus

import av
from av.container import InputContainer

from streamgenre.audio.decode import LIVE_INDEX_BYTES
from streamgenre.errors import AudioError
from streamgenre.sources.trap import Trap
from streamgenre.sources.web import TIMEOUT_SECONDS, WebClient

_MAX_SEGMENT_BYTES = 64 << 20
# One segment in hand evens out their arrival. Kept connections would bypass our client.
_OPTIONS = {"live_start_index": "-2", "http_persistent": "0", "http_multiple": "0",
            "protocol_whitelist": "none", "analyzeduration": "500000",
            "seg_format_options": f"indexmem={LIVE_INDEX_BYTES}"}  # fmt: skip


class Hls:
    def __init__(self, client: WebClient) -> None:
        self._client = client
        self._newest_playlist = self._played_playlist = self._stale_playlist = b""

    def open(self, url: str, playlist: bytes, trap: Trap) -> InputContainer:
        # Opening a frozen playlist again would pass its last segments off as live audio.
        self._stale_playlist = self._played_playlist
        fetch = trap.guard(self._fetch)
        container = av.open(
            _as_file(url, self._noted(playlist)),
            "r",
            "hls",
            container_options=_OPTIONS,
            metadata_errors="replace",
            timeout=(4 * TIMEOUT_SECONDS, TIMEOUT_SECONDS + 1),
            io_open=lambda address, _, options: _as_file(address, fetch(address, options)),
        )
        for stream in container.streams:  # else every variant of the programme is downloaded
            if stream is not next(iter(container.streams.audio), None):
                stream.discard = av.stream.Discard.all
        return container

    def _fetch(self, url: str, options: dict[str, str]) -> bytes:
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        with self._client.get(url, headers) as response:
            content = read_whole(response, _MAX_SEGMENT_BYTES)
        # FFmpeg seeks to the range's start in what it takes for the whole file.
        skipped = (
            int(options.get("offset", 0)) if response.status == HTTPStatus.PARTIAL_CONTENT else 0
        )
        if skipped > _MAX_SEGMENT_BYTES:
            raise AudioError("its byte ranges reach past 64 MiB")
        return bytes(skipped) + self._noted(content)

    def _noted(self, content: bytes) -> bytes:
        if not content.startswith(b"#EXTM3U"):
            self._played_playlist = self._newest_playlist
        elif b"#EXTINF" in content:
            if content == self._stale_playlist:
                raise AudioError("its playlist has stopped advancing")
            self._newest_playlist = content
        return content


def _as_file(url: str, content: bytes) -> io.BytesIO:
    file = io.BytesIO(content)
    file.name = url  # FFmpeg resolves relative addresses against this
    return file


def read_whole(response: http.client.HTTPResponse, limit: int) -> bytes:
    deadline = time.monotonic() + 4 * TIMEOUT_SECONDS
    content = bytearray()
    while more := response.read1(1 << 16):
        content += more
        if len(content) > limit or time.monotonic() > deadline:
            raise AudioError("a playlist or segment is too large, or comes too slowly")
    return bytes(content)
