"""Captures a network stream, and opens it again whenever it ends or breaks."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from pathlib import Path

from streamgenre.audio.decode import Block, read_bytes
from streamgenre.audio.formats import read_at_least
from streamgenre.audio.preprocessing import SecondCutter
from streamgenre.audio.tags import decode_text
from streamgenre.config.settings import SourceSettings
from streamgenre.config.values import is_path
from streamgenre.errors import AudioError
from streamgenre.sources import hls, icy, playlists, protocols
from streamgenre.sources.feed import Feed
from streamgenre.sources.http_client import HttpClient, Response, describe, is_http, read_whole
from streamgenre.sources.liveness import RateCheck, ReplayFilter

REPLAYING = "the server only repeats audio that it has already sent"
TOO_SLOW = "its audio arrives much slower than real time"

_RETRY_SECONDS = (0.05, 2.0)
_WAIT_FOR_ROOM_SECONDS = 0.8  # under a second, so that waiting never builds a backlog
_FAST_QUEUE_SECONDS = 4
_PACE = 1.002  # above any real clock's error, so that pacing never builds a backlog
_MAX_AHEAD_SECONDS = 30  # of real time
_HLS_AHEAD_SECONDS = 3  # the rest of a segment is played out while the next is made
_STEADY_SECONDS = 0.5  # a second that takes longer than this to arrive is no part of a burst
_BACKLOG_SECONDS = 0.02  # one that is complete this soon after a sleep was already waiting
_SLEEP_SECONDS, _MAX_SLEEP_PERIOD = 0.93, 1.01
_MAX_ADDRESSES = 20
_MAX_UNDECODED_SECONDS = 10


class Stream:
    """Plays one stream into its feed. With `fast`, it is neither paced nor checked as live."""

    def __init__(self, settings: SourceSettings, feed: Feed, *, fast: bool) -> None:
        self._settings, self._feed, self._fast = settings, feed, fast
        self._replays, self._rate = ReplayFilter(), RateCheck()
        self._hls_positions: dict[int, hls.Position] = {}
        self._pause = _RETRY_SECONDS[0]
        self._due = 0.0
        self._waiting_since: float | None = None
        self._sleep_until = 0.0

    def run(self) -> None:
        """Fill the feed until it is stopped."""
        feed = self._feed
        while not feed.stopped.is_set():
            try:
                self._play()
                problem = "the stream ended"
            except Exception as error:  # whatever a server sends, this source must live on
                problem = describe(error)
            feed.fail(problem)
            feed.stopped.wait(self._pause)
            self._pause = min(2 * self._pause, _RETRY_SECONDS[1])
            feed.reopenings += 1

    def _play(self) -> None:
        source = self._settings.input
        if is_http(source):
            self._play_in_turn([source])
        elif is_path(source) and not source.lower().endswith(".sdp"):
            self._play_in_turn(playlists.saved_entries(Path(source)))
        else:
            self._deliver(protocols.read_stream(self._settings), _MAX_AHEAD_SECONDS)

    def _play_in_turn(self, urls: list[str]) -> None:
        """Play each address until it fails or ends. A playlist is replaced by its entries."""
        tried: list[str] = []
        problem = ""
        with contextlib.closing(HttpClient(self._settings, urls[0])) as client:
            while urls and len(tried) < _MAX_ADDRESSES and not self._feed.stopped.is_set():
                tried.append(urls.pop(0))
                try:
                    entries = self._play_url(client, tried[-1], len(tried))
                    urls = [url for url in dict.fromkeys(entries + urls) if url not in tried]
                    problem = "its playlist leads to no stream" if entries else "the stream ended"
                except Exception as error:
                    problem = describe(error)
        raise AudioError(problem)

    def _play_url(self, client: HttpClient, url: str, turn: int) -> list[str]:
        """Play what is at `url`, or if that is a list of other addresses, return them."""
        with client.get(url, {"Icy-MetaData": "1"}) as response:
            chunks = response.chunks()
            head = read_at_least(playlists.HEAD_BYTES, chunks)
            chunks = itertools.chain([head], chunks)
            if not head:
                raise AudioError("the server's answer is empty")
            if not playlists.is_text(head):
                self._deliver(self._decode(response, chunks), _MAX_AHEAD_SECONDS)
                return []
            text = decode_text(read_whole(chunks, playlists.MAX_BYTES))
        if not playlists.is_hls(text):
            return playlists.entries(text, response.url)
        self._set_title("")
        position = self._hls_positions.setdefault(turn, hls.Position())
        player = hls.HlsPlayer(client, position, self._feed.stopped)
        self._deliver(player.play(text, response.url), _HLS_AHEAD_SECONDS, numbered=True)
        return []

    def _decode(self, response: Response, chunks: Iterator[bytes]) -> Iterator[Block]:
        interval = response.headers.get("icy-metaint", "").strip()
        if interval.isdecimal() and int(interval):
            encoding = self._settings.title_encoding
            chunks = icy.without_titles(chunks, int(interval), encoding, self._set_title)
        else:
            self._set_title("")
        yield from read_bytes(self._while_decoding(chunks))

    def _while_decoding(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Ends the chunks when the feed stops, or when FFmpeg takes them but gives no audio."""
        for chunk in chunks:
            if self._feed.stopped.is_set():
                return
            if (pause := self._sleep_until - time.monotonic()) > 0:
                time.sleep(pause)
            yield chunk
            since = self._waiting_since
            if since and time.monotonic() - since > _MAX_UNDECODED_SECONDS:
                raise AudioError("it is not audio that can be decoded, or comes far too slowly")

    def _set_title(self, title: str) -> None:
        self._feed.title = title

    def _deliver(self, blocks: Iterator[Block], max_ahead: int, *, numbered: bool = False) -> None:
        """Put one connection's live seconds into the feed. `numbered` audio cannot be a replay."""
        self._waiting_since = since = time.monotonic()
        self._sleep_until = 0.0
        try:
            for second in SecondCutter().cut(blocks):
                now, self._waiting_since = time.monotonic(), None
                self._sleep_until = self._next_read(now, now - since)
                if numbered or self._fast or self._replays.accept(second, now - since):
                    self._put(second, max_ahead)
                if self._feed.stopped.is_set():
                    return
                self._waiting_since = since = time.monotonic()
        finally:
            if self._replays.end_connection():
                raise AudioError(REPLAYING)

    def _next_read(self, now: float, waited_seconds: float) -> float:
        """When to read from the server again, after a second that was complete at `now`.

        Letting the kernel gather most of a steady stream's next second saves most wake-ups. A
        second that was late does not delay the one after it.
        """
        if waited_seconds < _STEADY_SECONDS or now < self._sleep_until + _BACKLOG_SECONDS:
            return 0
        return min(now + _SLEEP_SECONDS, (self._sleep_until or now) + _MAX_SLEEP_PERIOD)

    def _put(self, second: Block, max_ahead: int) -> None:
        feed, now = self._feed, time.monotonic()
        self._pause = _RETRY_SECONDS[0]
        if self._fast:
            feed.put(second, max_waiting=_FAST_QUEUE_SECONDS, timeout=None)
            return
        self._due = max(self._due + 1 / _PACE, now - max_ahead)
        if self._due > now:
            feed.stopped.wait(self._due - now)
        if self._rate.accept(time.monotonic()):
            feed.put(second, max_waiting=1, timeout=_WAIT_FOR_ROOM_SECONDS)
        else:
            feed.fail(TOO_SLOW)
