"""Which files of a folder are audio."""

import os
from collections.abc import Iterator
from pathlib import Path

# FFmpeg reads too many formats to list, so this lists what usually lies beside the audio.
_NOT_AUDIO = frozenset(
    """7z accurip asd bak bmp csv cue dat db doc docx exe ffp gif gz htm html ico ini jpeg jpg json
    lnk log lrc m3u m3u8 md md5 mf nfo npy npz ods pdf pk pkf pls png py rar reapeaks rtf sdp sfk sfv
    sgmodel sqlite srt svg tar tif tiff toml tsv txt url webp xls xlsx xml xspf yaml yml zip""".split()  # noqa: SIM905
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
            if not is_hidden(name) and Path(name).suffix[1:].lower() not in _NOT_AUDIO:
                yield Path(parent, name)
    yield from (Path(error.filename) for error in unreadable)


def is_hidden(name: str) -> bool:
    """Dot files, and the folders that macOS and network drives leave. '...And Justice' is music."""
    return (name.startswith(".") and not name.startswith("..")) or name in ("__MACOSX", "@eaDir")
