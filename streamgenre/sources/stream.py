"""Network streams. Whatever ends or breaks one, it is opened again."""

import contextlib
import http.client
import re
import time
from collections.abc import Iterator
from urllib.parse import quote, urljoin, urlsplit

import av
from av.container import InputContainer

from streamgenre.audio.decode import LIVE_INDEX_BYTES, Block, decode
from streamgenre.config.settings import SourceSettings
from streamgenre.config.values import is_path
from streamgenre.errors import AudioError
from streamgenre.sources.feed import MAX_BURST_SECONDS, Feed
from streamgenre.sources.hls import Hls, read_whole
from streamgenre.sources.icy import IcyReader
from streamgenre.sources.trap import Trap
from streamgenre.sources.turn import Turn
from streamgenre.sources.web import TIMEOUT_SECONDS, WebClient, describe

_RETRY_SECONDS = (0.05, 2.0)
_PATIENCE_SECONDS = 0.8  # under a second, so that waiting for room never builds a backlog
_FAST_RING_SECONDS = 4
_PACE = 1.002  # above any real clock's error, so that pacing never builds a backlog
_MAX_PLAYLIST_BYTES = 8 << 20
_MAX_PLAYLIST_DEPTH = 3
_MAX_UNDECODED_SECONDS = 10
_PLAYLIST = re.compile(rb"(\xef\xbb\xbf)?\s*(#EXTM3U|\[playlist\]|https?://)", re.IGNORECASE)
_ENTRY = re.compile(
    r"^(?:File\d+=\s*(\S+)|([^#\[\s=]+(?:\?\S*)?))\s*$", re.MULTILINE | re.IGNORECASE
)
_LIVE = {"probesize": "8192", "analyzeduration": "100000", "indexmem": LIVE_INDEX_BYTES}
_NETWORK_PROTOCOLS = "udp,rtp,srtp,tcp,tls,rtsp,rtsps,rtmp,rtmps,mmsh,mmst,http"


class Stream:
    def __init__(self, settings: SourceSettings, feed: Feed, *, fast: bool) -> None:
        self._settings, self._feed, self._fast = settings, feed, fast
        self._client = WebClient(settings)
        self._hls = Hls(self._client)
        self._turn = Turn()
        self._burst_seconds = MAX_BURST_SECONDS
        self._due = 0.0
        self._decoded_at = 0.0

    def run(self) -> None:
        feed, pause = self._feed, _RETRY_SECONDS[0]
        ring_seconds, patience = (
            (_FAST_RING_SECONDS, None) if self._fast else (1, _PATIENCE_SECONDS)
        )
        while not feed.stopped.is_set():
            try:
                with contextlib.ExitStack() as opened:
                    for second in self._seconds(opened):
                        pause = _RETRY_SECONDS[0]
                        feed.put(second, ring_seconds=ring_seconds, patience=patience)
                feed.fail("the stream ended")
            except av.ExitError:
                feed.fail("it sent nothing in time")
            except av.InvalidDataError:
                feed.fail("it is not audio that can be decoded")
            except Exception as error:  # whatever a server sends, this source must live on
                feed.fail(describe(error))
            feed.stopped.wait(pause)
            pause = min(2 * pause, _RETRY_SECONDS[1])
            feed.reopenings += 1

    def _seconds(self, opened: contextlib.ExitStack) -> Iterator[Block]:
        """Whole seconds, at most a burst ahead of real time. A remainder would delay the rest."""
        self._decoded_at = time.monotonic()
        container = opened.enter_context(self._open(opened))
        for block in decode(container):
            self._turn.give_up()
            if block.samples.shape[1] == block.sample_rate:
                now = time.monotonic()
                self._due = max(self._due + 1 / _PACE, now - self._burst_seconds)
                if self._feed.stopped.wait(0 if self._fast else max(0, self._due - now)):
                    return
                yield block
            self._decoded_at = time.monotonic()

    def _open(self, opened: contextlib.ExitStack) -> InputContainer:
        url = self._settings.input
        if urlsplit(url).scheme not in ("http", "https"):
            return self._open_with_ffmpeg(url)
        trap = opened.enter_context(Trap())
        opened.callback(self._turn.give_up)
        for _ in range(_MAX_PLAYLIST_DEPTH):
            response = opened.enter_context(self._client.get(url, {"Icy-MetaData": "1"}))
            if not _PLAYLIST.match(response.peek(16)):
                return self._open_audio(response, trap)
            playlist = read_whole(response, _MAX_PLAYLIST_BYTES)
            if b"#EXT-X-" in playlist:
                self._burst_seconds = 0  # a segment is played out while the next is made
                return self._hls.open(response.url, playlist, trap)
            if not (entry := _ENTRY.search(playlist.decode("utf-8-sig", "replace"))):
                break
            url = urljoin(response.url, entry[1] or entry[2])
        raise AudioError("its playlist leads to no stream")

    def _open_audio(self, response: http.client.HTTPResponse, trap: Trap) -> InputContainer:
        def read(size: int) -> bytes:
            self._turn.give_up()
            if time.monotonic() - self._decoded_at > _MAX_UNDECODED_SECONDS:
                raise AudioError("it is not audio that can be decoded")
            content = b"" if self._feed.stopped.is_set() else response.read1(size)
            self._turn.take()
            return content

        def set_title(title: str) -> None:
            self._feed.title = title

        interval = max(0, int(response.headers.get("icy-metaint", 0)))
        if not interval:
            set_title("")
        audio = IcyReader(trap.guard(read), interval, self._settings.title_encoding, set_title)
        # What a server sends is only ever decoded: it cannot make FFmpeg open anything else.
        options = _LIVE | {"protocol_whitelist": "none", "ignore_length": "1"}
        return av.open(audio, "r", container_options=options, metadata_errors="replace")

    def _open_with_ffmpeg(self, url: str) -> InputContainer:
        settings = self._settings
        options = _LIVE | {"protocol_whitelist": _NETWORK_PROTOCOLS, "tls_verify": "1"}
        if is_path(url):
            url, options["protocol_whitelist"] = f"file:{url}", "file,udp,rtp"
        elif settings.username:
            login = f"{quote(settings.username, '')}:{quote(settings.password, '')}"
            url = url.replace("://", f"://{login}@", 1)
        if settings.ca_file:
            options["ca_file"] = settings.ca_file
        timeouts = (TIMEOUT_SECONDS, TIMEOUT_SECONDS)
        return av.open(url, container_options=options, metadata_errors="replace", timeout=timeouts)
