"""What outputs may read of a source. Only the daemon's loop writes it."""

from dataclasses import dataclass, field

from streamgenre.analysis.alarms import ALARM_KINDS
from streamgenre.analysis.estimate import NO_GENRE, UNAVAILABLE, Estimate


@dataclass
class SourceStatus:
    name: str
    up: bool = False
    estimate: Estimate | None = None
    problem: str = ""
    title: str = ""
    alarms: dict[str, bool] = field(default_factory=lambda: dict.fromkeys(ALARM_KINDS, False))
    audio_seconds: int = 0
    dropped_samples: int = 0
    bad_values: int = 0
    reopenings: int = 0

    @property
    def state(self) -> str:
        return self.estimate.state if self.estimate else UNAVAILABLE

    @property
    def genre(self) -> str:
        return self.estimate.genre if self.estimate else NO_GENRE
