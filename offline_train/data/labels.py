"""Tidies labels: merges their spellings, and leaves out those that cannot be learnt."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from offline_train.data.track import NOISE, OTHER, SPEECH, Track
from offline_train.errors import DataError
from streamgenre.analysis.estimate import NO_GENRE, SILENCE, UNKNOWN
from streamgenre.audio.tags import decode_text

log = logging.getLogger(__name__)

MIN_TRACKS_PER_LABEL = 8

# The daemon publishes these words, and reports have columns of these names.
_RESERVED = (UNKNOWN, NO_GENRE, SILENCE, "music", "gap")
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f\u200b\ufeff]")
_AND = re.compile(r"(?<=\w)(?:\s*&\s*|[\s_-]+(?:and|n)[\s_-]+|\s*['\u2019]n['\u2019]?\s*)(?=\w)")
_LATIN_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_SEPARATOR = re.compile(r"[\s_./'\u2019\u2010-\u2015-]+")


def tidy_name(text: str) -> str:
    """Text with single spaces and no control characters, also from a Latin-1 file name."""
    if re.search("[\udc80-\udcff]", text):
        text = decode_text(text.encode(errors="surrogateescape"))
    return unicodedata.normalize("NFC", " ".join(_CONTROL.sub(" ", text).split()))


def split_labels(text: str) -> tuple[str, ...]:
    """The labels in a cell or a genre tag. A slash or comma may be part of one, as in R&B/Soul."""
    return tuple(filter(None, map(tidy_name, re.split("[|;]", text))))


def spelling_key(name: str) -> str:
    """The same for "Hip Hop" and "hip-hop", "R&B" and "RnB", or "Variété" and "variete"."""
    folded = _LATIN_ACCENT.sub("", unicodedata.normalize("NFKD", name.casefold()))
    return _SEPARATOR.sub("", _AND.sub("n", folded)) or name


def merge_spellings(tracks: list[Track], preferred: Sequence[str] = ()) -> list[Track]:
    """Give each label one spelling: the `preferred` one if there is one, else the commonest."""
    counts = Counter(label for track in tracks for label in track.labels)
    candidates = [*preferred, SPEECH, NOISE, OTHER, *(label for label, _ in counts.most_common())]
    chosen = {spelling_key(label): label for label in reversed(candidates)}
    spelling = {label: chosen[spelling_key(label)] for label in counts}
    return [
        replace(x, labels=tuple(dict.fromkeys(map(spelling.__getitem__, x.labels)))) for x in tracks
    ]


def drop_unusable_labels(tracks: list[Track], known: Collection[str] = ()) -> list[Track]:
    """Leave out and list reserved labels and those with too few tracks.

    The genres in `known` need no tracks. It is an error if fewer than two genres remain.
    """
    counts = Counter(genre for track in tracks for genre in track.genres)
    reserved = [x for x in counts if x.casefold() in _RESERVED]
    rare = {x for x, n in counts.items() if n < MIN_TRACKS_PER_LABEL and x not in known}
    unusable = {*reserved, *rare}
    reasons = [f"{x!r} is a word that the daemon itself publishes" for x in reserved]
    if few := [f"{x!r} has {n}" for x, n in counts.most_common() if x in rare - set(reserved)]:
        reasons.append(f"a label needs {MIN_TRACKS_PER_LABEL} tracks, but {', '.join(few)}")
    usable = sorted(counts.keys() - unusable)
    if len({*usable, *known}) < 2:
        found = f"training needs two usable labels, and found {', '.join(usable) or 'none'}"
        raise DataError("; ".join([found, *reasons]))
    for reason in reasons:
        log.warning("left out: %s", reason)
    return [
        replace(track, labels=labels)
        for track in tracks
        if (labels := tuple(x for x in track.labels if x not in unusable)) or not track.labels
    ]
