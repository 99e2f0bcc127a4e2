"""Separates the titles of an Icecast or SHOUTcast stream from its audio."""

import re
from collections.abc import Callable, Iterator

from streamgenre.audio.formats import read_at_least
from streamgenre.audio.tags import decode_text

MAX_TITLE_LENGTH = 255  # Home Assistant's limit for a state

# A title may hold "';" itself, so it ends only where another field or the block's end follows.
_TITLE = re.compile(rb"StreamTitle='(.*?)'(?:;(?=\s*\w+=')|;?[\s\0]*$)", re.DOTALL)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def without_titles(
    chunks: Iterator[bytes], interval: int, encoding: str, on_title: Callable[[str], None]
) -> Iterator[bytes]:
    """Yield the audio of a stream that has a metadata block after every `interval` bytes of it.

    An empty `encoding` is detected for each title.
    """
    audio_left = interval
    for chunk in chunks:
        while len(chunk) > audio_left:
            audio, length, chunk = chunk[:audio_left], chunk[audio_left], chunk[audio_left + 1 :]
            if audio:
                yield audio
            chunk = read_at_least(16 * length, chunks, chunk)
            block, chunk, audio_left = chunk[: 16 * length], chunk[16 * length :], interval
            if match := _TITLE.search(block):
                title = match[1].decode(encoding, "replace") if encoding else decode_text(match[1])
                on_title(_UNPRINTABLE.sub(" ", title).strip()[:MAX_TITLE_LENGTH])
        if chunk:
            audio_left -= len(chunk)
            yield chunk
