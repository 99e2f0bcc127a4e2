"""Looks into audio formats at the level of bytes, where FFmpeg alone would misread them."""

import contextlib
import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import IO, Literal

import av

_CONTAINER = re.compile(
    rb"RIFF|RF64|FORM|fLaC|FLV\x01|caff|nut/|\x1aE\xdf\xa3|0&\xb2u|\0\0\x01\xba|.{4}ftyp"
    rb"|.{0,187}(G.{187}){4}",  # MPEG-TS, from any point
    re.DOTALL,
)
_SNIFF_BYTES = (12, 1000, 2000, 3000, 4500, 7000, 11_000, 16_000)
_LAYER_3 = 2  # in the second byte of an MPEG audio frame
_OGG_HEADER_BYTES = 27
_OGG_FIRST_PAGE = 2
_NEGLIGIBLE_BYTES = 1 << 15
_MAX_METADATA_BYTES = 64 << 20
_TRAILING_TAGS = (b"ID3", b"TAG", b"APETAGEX")


def sniff(chunks: Iterator[bytes]) -> tuple[str | None, Iterator[bytes]]:
    """Recognise "ogg", "mp3", "mp2" and "aac" (ADTS), or give None. Also returns all the bytes.

    Icecast starts a listener in the middle of a frame, and FFmpeg's own probe then needs many
    seconds of audio. A few frames that decode are quicker proof, and surer than a Content-Type.
    """
    head, name = b"", None
    for size in _SNIFF_BYTES:
        head = read_at_least(size, chunks, head)
        if _CONTAINER.match(head):
            break
        if head.startswith(b"OggS"):
            name = "ogg"
        elif len(head) > _SNIFF_BYTES[0]:
            name = _codec_of(head[:size], "mp3") or _codec_of(head[:size], "aac")
        if name or len(head) < size:
            break
    return name, itertools.chain([head], chunks)


def read_at_least(size: int, chunks: Iterator[bytes], head: bytes = b"") -> bytes:
    """Extend `head` with chunks until it has `size` bytes or they end."""
    while len(head) < size and (chunk := next(chunks, b"")):
        head += chunk
    return head


def _codec_of(head: bytes, format_name: str) -> str | None:
    """The codec, if the last three whole frames decode. Earlier ones may lack their beginning."""
    packets: list[bytes] = []  # empty for one that does not decode
    try:
        with av.open(io.BytesIO(head), "r", format_name) as container:
            for packet in container.demux(audio=0):
                packets.append(b"")
                with contextlib.suppress(av.FFmpegError):
                    packets[-1] = bytes(packet) if packet.decode() else b""
    except av.FFmpegError, ValueError, IndexError:
        pass
    whole = packets[-5:-2]  # the last two are the cut-off frame and the decoder's flush
    if len(whole) < 3 or not all(whole):
        return None
    return "mp2" if format_name == "mp3" and whole[0][1] & 6 != _LAYER_3 else format_name


def ogg_links(chunks: Iterable[bytes]) -> Iterator[Iterator[bytes]]:
    """Split chained Ogg into its links, one for each track.

    Each link has its own codec settings, and FFmpeg would keep using those of the first.
    """
    for _, pages in itertools.groupby(_ogg_pages(chunks), key=lambda numbered: numbered[0]):
        yield (content for _, content in pages)


def _ogg_pages(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Runs of whole pages, with the number of their link. Bytes between pages are left out."""
    pending, link, in_first_pages = b"", 0, False
    for chunk in chunks:
        pending += chunk
        pages: list[bytes] = []
        end = 0
        while (start := pending.find(b"OggS\0", end)) >= 0:
            table = start + _OGG_HEADER_BYTES
            body = table + int.from_bytes(pending[table - 1 : table])
            page_end = body + sum(pending[table:body])
            if page_end > len(pending):
                break
            is_first = bool(pending[start + 5] & _OGG_FIRST_PAGE)
            if is_first and not in_first_pages:  # a link with video starts with several
                if pages:
                    yield link, b"".join(pages)
                link, pages = link + 1, []
            in_first_pages, end = is_first, page_end
            # A page that was cut off, as when a source drops, must not swallow the next link.
            if (cut := pending.find(b"OggS\0\x02", table, page_end)) >= 0:
                end = cut
            else:
                pages.append(pending[start:end])
        pending = pending[start if start >= 0 else max(end, len(pending) - 4) :]
        if pages:
            yield link, b"".join(pages)


def has_stale_length(file: IO[bytes]) -> bool:
    """Whether a WAV or AIFF file holds more audio than its header says.

    That happens when a recorder dies, and when a length past 4 GiB overflows its field.
    """
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.read(36)
    if header[8:12] not in (b"WAVE", b"AIFF", b"AIFC"):
        return False
    order: Literal["big", "little"] = "big" if header[:4] in (b"FORM", b"RIFX") else "little"
    position = 12
    for _ in range(100):
        file.seek(position)
        name, size = file.read(4), int.from_bytes(file.read(4), order)
        if name == b"data" and header[12:16] == b"ds64":  # RF64 keeps the real length there
            size = int.from_bytes(header[28:36], order)
        position += 8 + size + size % 2
        if position + _NEGLIGIBLE_BYTES > file_size:
            return False
        if name in (b"data", b"SSND"):
            break
    else:
        return False
    file.seek(position - size % 2)
    after = file.read(9)
    room = min(file_size - position, _MAX_METADATA_BYTES)

    def is_metadata(rest: bytes) -> bool:
        is_chunk = re.match(rb"(?!RIFF)[\w ]{4}", rest) and int.from_bytes(rest[4:8], order) <= room
        return bool(is_chunk) or rest.startswith(_TRAILING_TAGS)

    # Some writers leave out the byte that pads an odd length.
    return not (is_metadata(after) or is_metadata(after[size % 2 :]))
