"""Plays HLS: follows one variant's playlist, and decodes its segments in order."""

import math
import re
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urljoin

import av
import m3u8
from av.audio.codeccontext import AudioCodecContext

from streamgenre.audio.decode import (
    Block,
    audio_tracks,
    decode_packets,
    open_pipe,
    to_blocks,
)
from streamgenre.audio.pipe import piped
from streamgenre.audio.tags import decode_text
from streamgenre.errors import AudioError
from streamgenre.sources import playlists
from streamgenre.sources.http_client import NO_DATA, HttpClient, describe, read_whole

_MAX_SEGMENT_BYTES = 64 << 20
_MAX_VARIANTS = 8
_START_SEGMENTS = 2  # one segment in hand evens out their arrival
_MAX_BEHIND_SECONDS = 60
_STALE_CACHE_SEGMENTS = 3  # a CDN's caches can differ by this much
_RETRY_SECONDS = 0.3
_AUDIO_CODECS = ("mp4a", "ac-3", "ec-3", "opus", "flac", "mp3", "alac")
_USED_TAG = re.compile(
    "#EXTINF|#EXT-X-(BYTERANGE|DISCONTINUITY|ENDLIST|GAP|KEY|MAP|MEDIA|MEDIA-SEQUENCE|STREAM-INF)"
)


class Resource(NamedTuple):
    """A file on the server, or with a `length`, a byte range of one."""

    url: str
    start: int = 0
    length: int = 0


class MediaSegment(NamedTuple):
    number: int  # the media sequence number
    seconds: float
    media: Resource | None  # None for a declared gap
    header: Resource | None = None  # EXT-X-MAP
    discontinuity: bool = False
    key: Resource | None = None
    iv: str = ""


class Position:
    """Knows which segments are new, by their numbers: a frozen playlist's URLs may still change."""

    def __init__(self) -> None:
        self.next_number: int | None = None
        self._restarted_at: int | None = None

    def new_segments(self, segments: list[MediaSegment], *, ended: bool) -> list[MediaSegment]:
        if not segments:
            return []
        first, last = segments[0].number, segments[-1].number
        if self.next_number is None:
            return segments if ended else segments[-_START_SEGMENTS:]
        if self.next_number > last + 1 + _STALE_CACHE_SEGMENTS:
            # The encoder has restarted, or this variant counts differently. Only progress shows
            # that what it lists is not old.
            if self._restarted_at is None or last < self._restarted_at - _STALE_CACHE_SEGMENTS:
                self._restarted_at = last
            if last <= self._restarted_at:
                return []
            self.next_number = self._restarted_at + 1
        self._restarted_at = None
        new = segments[max(0, self.next_number - first) :]
        is_behind = self.next_number < first or sum(x.seconds for x in new) > _MAX_BEHIND_SECONDS
        return new[-_START_SEGMENTS:] if is_behind and not ended else new


class HlsPlayer:
    """Plays a stream until it fails. `position` outlives it, so that nothing is played twice."""

    def __init__(self, client: HttpClient, position: Position, stopped: threading.Event) -> None:
        self._client, self._position, self._stopped = client, position, stopped
        self._cache: dict[Resource, bytes] = {}
        self._decoder: AudioCodecContext | None = None
        self._decoder_format: tuple[object, ...] = ()

    def play(self, playlist: str, url: str) -> Iterator[Block]:
        """Play the playlist that came from `url`, until every variant has failed or ended."""
        return to_blocks(self._frames(variant_urls(playlist, url)[:_MAX_VARIANTS] or [url]))

    def _frames(self, variants: list[str]) -> Iterator[av.AudioFrame]:
        for url in variants:
            try:
                yield from self._follow(url, may_fail_over=url != variants[-1])
                return
            except Exception as error:  # the next variant may be on a server that works
                problem = describe(error)
        raise AudioError(problem)

    def _follow(self, url: str, *, may_fail_over: bool) -> Iterator[av.AudioFrame]:
        advanced_at = time.monotonic()
        failed: list[MediaSegment] = []
        problem = ""
        while not self._stopped.is_set():
            loaded_at = time.monotonic()
            # After a redirect, the new URL is kept, since the old one may open another session.
            content, url = self._download(Resource(url), playlists.MAX_BYTES)
            segments, ended = parse_segments(decode_text(content), url)
            for segment in self._position.new_segments(segments, ended=ended):
                advanced_at, self._position.next_number = loaded_at, segment.number + 1
                try:
                    yield from self._decode(segment)
                    failed, problem = [], ""
                except Exception as error:
                    failed.append(segment)
                    problem = f"its segments fail: {describe(error)}"
                    if len(failed) > 1:  # one lost segment is skipped
                        if may_fail_over:
                            self._position.next_number = failed[0].number
                        raise AudioError(problem) from None
            if ended:
                raise AudioError(problem or "its playlist has ended")
            length = max((x.seconds for x in segments[-3:]), default=2)
            if loaded_at - advanced_at > 1.5 * length + 2:
                raise AudioError(problem or "its playlist has stopped advancing")
            self._stopped.wait(loaded_at + min(max(length / 4, 0.25), 2) - time.monotonic())

    def _decode(self, segment: MediaSegment) -> Iterator[av.AudioFrame]:
        """Decode one segment. Each is opened alone, since an advert may differ in every way."""
        if segment.media is None:
            return
        content = self._download(segment.media, _MAX_SEGMENT_BYTES)[0]
        if segment.key:
            content = _decrypt(content, self._cached(segment.key), segment.iv)
        if segment.header:
            content = self._cached(segment.header) + content
        with piped([content]) as url, open_pipe(url) as container:
            track = audio_tracks(container)[0]
            # The decoder is kept, because each frame overlaps the one before it.
            codec = track.codec_context
            found = (codec.name, codec.sample_rate, codec.channels, codec.extradata)
            if self._decoder is None or segment.discontinuity or found != self._decoder_format:
                self._decoder, self._decoder_format = codec, found
            packets = (packet for packet in container.demux(track) if packet.size)
            frames = decode_packets(packets, self._decoder)
            if not (first := next(frames, None)):
                raise AudioError("no audio could be decoded")
            yield first
            yield from frames

    def _cached(self, resource: Resource) -> bytes:
        if resource not in self._cache:
            self._cache = dict(list(self._cache.items())[-1:])  # room for a header and a key
            self._cache[resource] = self._download(resource, playlists.MAX_BYTES)[0]
        return self._cache[resource]

    def _download(self, resource: Resource, max_bytes: int) -> tuple[bytes, str]:
        """The content and its final URL. A CDN may list a file just before it has it."""
        try:
            return self._download_once(resource, max_bytes)
        except Exception as error:
            if describe(error) == NO_DATA:  # a second wait would use up the audio in hand
                raise
        self._stopped.wait(_RETRY_SECONDS)
        return self._download_once(resource, max_bytes)

    def _download_once(self, resource: Resource, max_bytes: int) -> tuple[bytes, str]:
        url, start, length = resource
        headers = {"Range": f"bytes={start}-{start + length - 1}"} if length else {}
        with self._client.get(url, headers) as response:
            content = read_whole(response.chunks(), max_bytes)
        if length and response.status != HTTPStatus.PARTIAL_CONTENT:
            content = content[start : start + length]
        return content, response.url


def variant_urls(playlist: str, base_url: str) -> list[str]:
    """A master playlist's media playlists in the order to try them. Others have none."""
    master = _parse(playlist)
    found: list[tuple[int, str]] = []
    for variant in master["playlists"]:
        info = variant["stream_info"]
        codecs = [x.strip().lower() for x in info.get("codecs", "mp4a").split(",")]
        is_audio = [codec.startswith(_AUDIO_CODECS) for codec in codecs]
        group = [
            x
            for x in master["media"]
            if x.get("type") == "AUDIO" and x.get("group_id") == info.get("audio")
        ]
        group.sort(key=lambda x: (x.get("default") != "YES", x.get("autoselect") != "YES"))
        # A rendition without a URI is carried in the variant itself.
        if group and group[0].get("uri"):
            found.append((0, group[0]["uri"]))
        else:  # video would be downloaded for nothing
            found.append((0 if all(is_audio) else 1 if any(is_audio) else 2, variant["uri"]))
    found.sort(key=lambda ranked: ranked[0])
    return list(dict.fromkeys(urljoin(base_url, uri) for _, uri in found))


def parse_segments(playlist: str, base_url: str) -> tuple[list[MediaSegment], bool]:
    """A media playlist's segments, and whether it has ended."""
    parsed = _parse(playlist)
    if parsed["is_variant"] or not playlists.is_hls(playlist):
        raise AudioError("its variant is not an HLS media playlist")
    segments: list[MediaSegment] = []
    offset = 0
    listed = (entry for entry in parsed["segments"] if "uri" in entry)
    for number, entry in enumerate(listed, parsed["media_sequence"]):
        media = _resource(entry, base_url, offset)
        offset = media.start + media.length
        key = entry.get("key", {"method": "NONE"})
        if key.get("method") not in ("NONE", "AES-128"):
            raise AudioError("it is encrypted with SAMPLE-AES or DRM, which is not supported")
        seconds = entry.get("duration", 0)
        segment = MediaSegment(
            number,
            seconds if math.isfinite(seconds) else 0,
            None if entry["gap_tag"] else media,
            _resource(entry["init_section"], base_url) if "init_section" in entry else None,
            entry["discontinuity"],
            _resource(key, base_url) if key["method"] == "AES-128" else None,
            key.get("iv", f"0x{number:x}")[2:].zfill(32),
        )
        segments.append(segment)
    return segments, parsed["is_endlist"]


def _parse(playlist: str) -> dict[str, Any]:
    def is_unused(line: str, *_: object) -> bool:  # m3u8 would raise at a flaw in any tag
        return not _USED_TAG.fullmatch(line.partition(":")[0])

    try:
        return dict(m3u8.parse(playlist, custom_tags_parser=is_unused))
    except ValueError, KeyError:
        raise AudioError("its HLS playlist is malformed") from None


def _resource(entry: dict[str, Any], base_url: str, default_start: int = 0) -> Resource:
    length, _, start = entry.get("byterange", "").partition("@")
    url = urljoin(base_url, entry["uri"])
    return Resource(url, int(start or default_start), int(length)) if length else Resource(url)


def _decrypt(content: bytes, key: bytes, iv: str) -> bytes:
    """Undo AES-128 with FFmpeg, whose "data" format passes bytes through."""
    with piped([content]) as url, open_pipe(f"crypto:{url}", "data", key=key.hex(), iv=iv) as plain:
        return b"".join(bytes(packet) for packet in plain.demux() if packet.size)
