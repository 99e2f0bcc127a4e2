"""What the library keeps of a track, and how it is asked for."""

import re
import unicodedata
from dataclasses import dataclass, field

FORMAT_VERSION = 1

# Chinese and Japanese are written without spaces, so each of their signs counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


@dataclass(frozen=True)
class Span:
    start_seconds: int
    end_seconds: int
    state: str
    genre: str


@dataclass(frozen=True)
class Classification:
    """What `streamgenre classify --json` prints for a file."""

    file: str
    state: str
    genre: str
    confidence: float
    probabilities: dict[str, float]
    duration_seconds: float
    short: bool


@dataclass(frozen=True)
class Record(Classification):
    """`id` is the SHA-256 of the file, and `added` is in UTC."""

    id: str
    title: str
    artist: str
    added: str
    model: str
    media_type: str

    @property
    def words(self) -> list[str]:
        return words_of(f"{self.title} {self.artist} {self.file}")

    @property
    def position(self) -> str:
        """Listings go from the highest to the lowest."""
        return f"{self.added}_{self.id}"


@dataclass(frozen=True)
class Query:
    """Each of `words` must begin a word of the record. `after` is a record's position."""

    words: list[str] = field(default_factory=list)
    genre: str = ""
    min_confidence: float = 0.0
    max_confidence: float = 1.0
    after: str = ""
    limit: int = 50


def words_of(text: str) -> list[str]:
    """Without case, accents and apostrophes. Both kinds of storage search these, so they agree."""
    plain = unicodedata.normalize("NFKD", text.casefold())
    letters = "".join(x for x in plain if unicodedata.category(x)[0] != "M" and x not in "'\u2019")
    return list(dict.fromkeys(_WORD.findall(letters.casefold())))
