"""Finds the audio files in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

# FFmpeg reads too many formats to list, so this lists what usually lies beside the audio.
_NOT_AUDIO = re.compile(
    r"\.(7z|accurip|asd|asx|bak|bmp|csv|cue|db|docx?|exe|ffp|gif|gz|html?|ico|ini|jpe?g|json|lnk|log"
    r"|lrc|m3u8?|md5?|mf|nfo|np[yz]|ods|pdf|pkf?|pls|png|py|rar|reapeaks|rtf|sdp|sf[kv]|sgmodel"
    r"|sqlite|srt|svg|tar|tiff?|toml|tsv|txt|url|webp|xlsx?|xml|xspf|ya?ml|zip)$",
    re.IGNORECASE,
)


def audio_files(folder: Path) -> Iterator[Path]:
    """Every file under `folder` that may be audio, in order. Hidden ones are left out.

    A folder that cannot be read is yielded itself, so that opening it reports the cause.
    """
    seen = set()
    unreadable: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=unreadable.append, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        for name in sorted(names):
            path = Path(parent, name)
            if not (is_hidden(name) or _NOT_AUDIO.search(name) or path.is_fifo()):
                yield path
    yield from (Path(error.filename) for error in unreadable)


def is_hidden(name: str) -> bool:
    """Whether this is a dot file, or a folder that macOS or a network drive has left."""
    # A title such as '...And Justice' is music.
    return (name.startswith(".") and not name.startswith("..")) or name in ("__MACOSX", "@eaDir")
