"""Reads the artist, title and genre that are stored in an audio file."""

import os
from typing import NamedTuple

import charset_normalizer
from av.container import InputContainer

from streamgenre.audio.decode import open_file


class Tags(NamedTuple):
    """A file's tags. A missing one is empty, and FFmpeg joins repeated values with ';'."""

    artist: str
    title: str
    genre: str


def read_tags(path: str | os.PathLike[str]) -> Tags:
    """Read a file's tags without decoding its audio. Raises AudioError if it does not open."""
    with open_file(path) as container:
        return tags_of(container)


def tags_of(container: InputContainer) -> Tags:
    """The tags of an open container. PyAV gives bytes that are not UTF-8 as surrogates."""
    found: dict[str, str] = {}
    for stream in container.streams.audio[:1]:
        found = {key.lower(): text for key, text in stream.metadata.items()}
        if container.format.name != "ogg":  # elsewhere it names the track, such as "Stereo"
            found.pop("title", None)
    found |= {key.lower(): text for key, text in container.metadata.items() if text.strip()}

    def first(*names: str) -> str:
        text = next((found[name] for name in names if name in found), "")
        return decode_text(text.encode(errors="surrogateescape")).strip()

    return Tags(first("artist", "author", "album_artist"), first("title"), first("genre"))


def decode_text(raw: bytes) -> str:
    """Decode a tag, title or playlist that declares no encoding, as Unicode or Western European."""
    # The default threshold takes a short title with much punctuation for binary data.
    match = charset_normalizer.from_bytes(
        raw, cp_isolation=["utf_8", "utf_16", "cp1252", "latin_1"], threshold=100
    ).best()
    return str(match or "")
