"""Icecast and SHOUTcast put title blocks between the audio bytes. This takes them out."""

import re
from collections.abc import Callable

MAX_TITLE_LENGTH = 255  # Home Assistant's limit for a state

# A title may hold "';" itself, so it ends only where another field or the block's end follows.
_TITLE = re.compile(r"StreamTitle='(.*?)'(?:;(?=\s*\w+=')|;?[\s\0]*$)", re.DOTALL)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


class IcyReader:
    """A file of audio alone, over `read`, which gives up to n bytes and b'' at the end."""

    def __init__(
        self,
        read: Callable[[int], bytes],
        interval: int,
        encoding: str,
        on_title: Callable[[str], None],
    ) -> None:
        self._read, self._interval, self._encoding = read, interval, encoding
        self._on_title = on_title
        self._audio_left = interval

    def read(self, size: int) -> bytes:
        if not self._interval:
            return self._read(size)
        if not self._audio_left:
            block = self._exactly(16 * int.from_bytes(self._exactly(1)))
            if match := _TITLE.search(block.decode(self._encoding, "replace")):
                self._on_title(_UNPRINTABLE.sub(" ", match[1]).strip()[:MAX_TITLE_LENGTH])
            self._audio_left = self._interval
        audio = self._read(min(size, self._audio_left))
        self._audio_left -= len(audio)
        return audio

    def _exactly(self, size: int) -> bytes:
        """Nothing, if the stream ends first."""
        found = b""
        while len(found) < size:
            if not (more := self._read(size - len(found))):
                return b""
            found += more
        return found
