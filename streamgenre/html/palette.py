"""The colour of each genre and state. It depends on the label alone, so it is the same anywhere."""

import colorsys
import hashlib
from collections.abc import Iterable

# Hues are for genres, greys for the other states, and reds for faults.
FIXED = {
    "blues": "#2f6fd0",
    "classical": "#a27be0",
    "country": "#c0935a",
    "disco": "#dc4fc0",
    "electronic": "#22bcd8",
    "folk": "#a3bd3c",
    "hip-hop": "#f58518",
    "jazz": "#0f8f83",
    "metal": "#6a4cb0",
    "pop": "#ff9dc0",
    "reggae": "#3aa845",
    "rock": "#a0562b",
    "soul": "#edc832",
    "music": "#6ea8e6",
    "unknown": "#cfcbc0",
    "speech": "#8493a8",
    "silence": "#4d525a",
    "noise": "#96284f",
    "unavailable": "#e5322d",
    "gap": "#f0b4ae",
}


def colour(label: str) -> str:
    """The label's colour as #rrggbb. A custom label gets one from a hash of its name."""
    name = label.casefold()
    if name in FIXED:
        return FIXED[name]
    hue, lightness, saturation = hashlib.sha256(name.encode(errors="replace")).digest()[:3]
    parts = colorsys.hls_to_rgb(
        (25 + 300 * hue / 255) / 360,  # leaves out the reds
        0.38 + 0.3 * lightness / 255,
        0.5 + 0.3 * saturation / 255,
    )
    return "#" + bytes(round(255 * part) for part in parts).hex()


def colours(labels: Iterable[str]) -> dict[str, str]:
    return {label: colour(label) for label in labels}
