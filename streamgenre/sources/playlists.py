"""Reads the playlists behind a station's "listen" links: M3U, PLS, ASX and XSPF."""

import re
from pathlib import Path
from urllib.parse import urljoin
from xml.sax.saxutils import unescape

from streamgenre.audio.tags import decode_text
from streamgenre.errors import AudioError
from streamgenre.sources.http_client import is_http

MAX_BYTES = 8 << 20
HEAD_BYTES = 256

_BINARY = re.compile(rb"[\0-\x08\x0e-\x1f]")
_TEXT = re.compile(rb"(\xef\xbb\xbf)?\s*([#<\[{]|https?:)|[^\n]*\n", re.IGNORECASE)
_UTF_16 = re.compile(rb"\xff\xfe([\t-~]\0){8}|\xfe\xff(\0[\t-~]){8}")
# ASX is seldom well-formed XML, so no XML parser would do.
_XML_ENTRY = re.compile(
    r"""<(?:entry)?ref\s+href\s*=\s*["']([^"'<]+)|<location>\s*(?:<!\[CDATA\[)?([^<\]]+)""",
    re.IGNORECASE,
)
_PLS_ENTRY = re.compile(r"(?:File|Ref)\d+\s*=(.+)", re.IGNORECASE)


def is_text(head: bytes) -> bool:
    """Whether the first bytes of a response are text, and so not audio."""
    head = head[:HEAD_BYTES]
    return bool(_UTF_16.match(head) or (_TEXT.match(head) and not _BINARY.search(head)))


def is_hls(text: str) -> bool:
    return any(f"#EXT-X-{x}" in text for x in ("TARGETDURATION", "MEDIA-SEQUENCE", "STREAM-INF"))


def saved_entries(path: Path) -> list[str]:
    """The addresses in a playlist file that the user has saved."""
    with path.open("rb") as file:
        text = decode_text(file.read(MAX_BYTES))
    if is_hls(text):
        raise AudioError("a saved HLS playlist is soon out of date; give its URL as the source")
    return entries(text, "")


def entries(text: str, base_url: str) -> list[str]:
    """The HTTP addresses that a playlist names, in order. Raises AudioError if there are none."""
    text = text.strip()
    lines = [line.strip() for line in text.splitlines()]
    if re.search(r"<(\w+:)?MPD\b", text):
        raise AudioError("it is MPEG-DASH, which is not supported; use its HLS or Icecast address")
    if re.search(r"<(asx|playlist)\b", text, re.IGNORECASE):
        found = [unescape(asx or xspf) for asx, xspf in _XML_ENTRY.findall(text)]
    elif text.startswith("<"):
        raise AudioError("it is a web page, not audio; use the address of the stream itself")
    elif not (found := [match[1] for match in map(_PLS_ENTRY.match, lines) if match]):
        # Without any mark of a playlist, this may be an error message, whose words are no paths.
        is_marked = "#EXT" in text
        found = [
            line
            for line in lines
            if line[:1] not in "#[" and (is_marked or re.match(r"(\w+:/)?/|\S+\.\w+(\?|$)", line))
        ]
    if not found:
        raise AudioError("it is text that names no stream")
    urls = dict.fromkeys(urljoin(base_url, entry.strip()) for entry in found)
    if not (playable := list(filter(is_http, urls))):
        raise AudioError("its playlist names no HTTP or HTTPS stream")
    return playable
