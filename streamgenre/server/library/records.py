"""The record that the library keeps of a track, and the queries that find it."""

import re
import unicodedata
from dataclasses import dataclass, field

from anyascii import anyascii

# Chinese and Japanese are written without spaces, so each of their signs counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"([{_UNSPACED}])|([^\W_\u02bc{_UNSPACED}]+)")
_MAX_JOINED_WORDS = 8


@dataclass(frozen=True)
class TrackSegment:
    """A stretch of a track with one state and genre, as `classify --timeline` prints it."""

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
    artist: str
    title: str


@dataclass(frozen=True)
class Record(Classification):
    """A stored track. `id` is the SHA-256 of its file, and `added` is in UTC."""

    id: str
    added: str
    model: str
    media_type: str

    @property
    def words(self) -> list[str]:
        """The words to index. "AC/DC" gives "acdc" and "dc", so either spelling finds it."""
        joined = (
            "".join(term[first : first + _MAX_JOINED_WORDS])
            for term in search_terms(f"{self.title} {self.artist} {self.file}")
            for first in range(len(term))
        )
        return list(dict.fromkeys(joined))

    @property
    def position(self) -> str:
        """The sort key of listings, which run from the highest to the lowest."""
        return f"{self.added}_{self.id}"


@dataclass(frozen=True)
class SearchQuery:
    """A search of the library.

    A term matches if its words, either joined or each alone, begin words of the record. `genre`
    may also be a state. Only music has a confidence to filter by. `after` is a record's position.
    """

    terms: list[list[str]] = field(default_factory=list)
    genre: str = ""
    min_confidence: float = 0.0
    max_confidence: float = 1.0
    after: str = ""
    limit: int = 50

    @property
    def filters_confidence(self) -> bool:
        return self.min_confidence > 0 or self.max_confidence < 1


def search_terms(text: str) -> list[list[str]]:
    """Split text at spaces into terms, and each term at punctuation into folded words.

    "L'été à Łódź" gives [["l", "ete"], ["a"], ["lodz"]]. Both kinds of storage search these
    words, so their results agree.
    """
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    unaccented = "".join(x for x in decomposed if unicodedata.category(x)[0] != "M")
    terms = (
        [sign or _in_ascii(word) for sign, word in _WORD.findall(term)]
        for term in unaccented.split()
    )
    return [term for term in terms if term]


def _in_ascii(word: str) -> str:
    return "".join(filter(str.isalnum, anyascii(word).lower())) or word
