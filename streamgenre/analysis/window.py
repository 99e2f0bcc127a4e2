"""What the model makes of the window that ends at one second."""

from typing import NamedTuple

from streamgenre.audio.conditioner import Levels

SILENCE_DBFS = -60.0
FIRST_ESTIMATE_SECONDS = 3


class Window(NamedTuple):
    """`heard_seconds` counts from the last start. It is how much audio the window may hold."""

    end_seconds: int
    heard_seconds: int
    levels: Levels
    genres: list[float]
    states: list[float]

    @property
    def silent(self) -> bool:
        return self.levels.dbfs < SILENCE_DBFS
