"""What the model makes of the window that ends at one second."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # reports use this module, and should not wait for FFmpeg to load
    from streamgenre.audio.preprocessing import Levels

SILENCE_DBFS = -60.0
FIRST_ESTIMATE_SECONDS = 3


class Window(NamedTuple):
    """The model's probabilities for a window, with the levels of its last second.

    `heard_seconds` counts from the stream's last start. `new_song` is the probability that a song
    began in the last few seconds, or None from a model that does not tell.
    """

    end_seconds: int
    heard_seconds: int
    levels: Levels
    genres: list[float]
    states: list[float]
    new_song: float | None = None

    @property
    def silent(self) -> bool:
        return self.levels.dbfs < SILENCE_DBFS
