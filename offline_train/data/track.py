"""One labelled file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

SPLITS = ("train", "valid", "test")
# These name no genre: talk, sound that is neither talk nor music, and music of another kind.
SPEECH, NOISE, OTHER = "speech", "noise", "other"
CORRECTIONS = "corrections"  # the collection of the tracks that a user corrected


@dataclass(frozen=True)
class Track:
    """A file with its labels. Of several labels any is right, and none means unlabelled music."""

    file: Path
    labels: tuple[str, ...]
    artist: str = ""
    split: str = ""
    collection: str = ""
    songs: tuple[str, ...] = ()  # tracks that share one of these are versions of one song

    @property
    def genres(self) -> tuple[str, ...]:
        return tuple(x for x in self.labels if x.casefold() not in (SPEECH, NOISE, OTHER))

    @property
    def state(self) -> str:
        folded = [label.casefold() for label in self.labels]
        return next((state for state in (SPEECH, NOISE) if state in folded), "music")

    @property
    def has_one_genre(self) -> bool:
        return len(self.labels) == len(self.genres) == 1

    @property
    def is_correction(self) -> bool:
        return self.collection == CORRECTIONS

    @property
    def is_other(self) -> bool:
        return bool(self.labels) and not self.genres and self.state == "music"


def genres_of(tracks: Iterable[Track]) -> list[str]:
    return sorted({genre for track in tracks for genre in track.genres})
