"""Detects each kind of fault in a source's audio: when it has begun, and when it is over.

A check judges the share of a sliding window, so that a click does not hide a silence, and it
needs better evidence to end a fault than the lack of a reason to start one.
"""

from abc import ABC, abstractmethod
from array import array
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from streamgenre.audio.preprocessing import Levels
from streamgenre.config.settings import AlarmSettings

FRAMES_PER_SECOND = 50

_LOW_DB = 12  # a second this far under the usual level is low
_CLEARLY_DB = 10  # the margin around the threshold of dead air


class Measurements(NamedTuple):
    """What the checks know of one second."""

    levels: Levels
    frames_dbfs: list[float]  # of the mono mix, every 20 ms
    dead: bool  # under the threshold of dead air
    noise: bool  # hiss, hum or tone
    classical: float  # the model's probability
    repeating_seconds: float
    usual_dbfs: float | None

    @property
    def low(self) -> bool:
        return self.usual_dbfs is not None and self.levels.dbfs < self.usual_dbfs - _LOW_DB

    @property
    def moving(self) -> bool:
        """Whether the level varies within the second, as a programme's does and hiss's does not."""
        return max(self.frames_dbfs) - min(self.frames_dbfs) > 8


class UsualLevel:
    """The median level of the last ten minutes of programme, once there has been a minute of it."""

    def __init__(self) -> None:
        self.dbfs: float | None = None
        self._seconds: list[float] = []
        self._blocks: deque[float] = deque(maxlen=120)

    def add(self, dbfs: float) -> None:
        self._seconds.append(dbfs)
        if len(self._seconds) == 5:
            self._blocks.append(sum(self._seconds) / 5)
            self._seconds.clear()
            if len(self._blocks) >= 10:  # leaves time for the start, and for pauses
                self.dbfs = median(self._blocks)


class _RollingSums:
    """One value a second, with sums over the latest seconds. Before the first, all count as 0."""

    def __init__(self) -> None:
        self._totals = array("d", [0])

    def add(self, value: float, keep: int) -> None:
        self._totals.append(self._totals[-1] + value)
        if len(self._totals) > 2 * keep + 1:
            del self._totals[: -keep - 1]

    def sum(self, seconds: int) -> float:
        return self._totals[-1] - self._totals[max(0, len(self._totals) - 1 - seconds)]

    def mean(self, seconds: int) -> float:
        return self.sum(seconds) / seconds

    def latest(self, seconds: int) -> list[float]:
        return [later - earlier for earlier, later in pairwise(self._totals[-seconds - 1 :])]


class _FaultCounter:
    """Counts a fault's seconds, of which one in five may be missing."""

    def __init__(self) -> None:
        self._series = _RollingSums()

    def reaches(self, faulty: bool, needed: int) -> bool:
        span = needed + needed // 4
        self._series.add(faulty, span)
        return self._series.sum(span) >= needed


class _Hysteresis:
    """Delays an alarm's clearing: the longer the breaks in its fault were, the longer it waits."""

    _LONGEST_BREAK, _MEMORY_SECONDS = 15, 60

    def __init__(self) -> None:
        self._good_seconds = self._LONGEST_BREAK + 1
        self._break_seconds = self._age = 0

    def add(self, faulty: bool) -> None:
        self._age += 1
        if not faulty:
            self._good_seconds += 1
            return
        if self._good_seconds > self._LONGEST_BREAK:
            self._break_seconds = 0
        elif self._good_seconds >= self._break_seconds or self._age > self._MEMORY_SECONDS:
            self._break_seconds, self._age = self._good_seconds, 0
        self._good_seconds = 0

    def allows_clearing(self, clear_seconds: int) -> bool:
        return self._good_seconds >= clear_seconds + 2 * self._break_seconds


class Check(ABC):
    """Watches one source for one fault. After an alarm has cleared, a new check takes over."""

    @abstractmethod
    def update(self, second: Measurements, settings: AlarmSettings, standing: bool) -> str:
        """Describe the fault if its alarm should stand now, or else return an empty string."""


class DeadAir(Check):
    """Unbroken silence, or silence for three quarters of three times as long."""

    def __init__(self) -> None:
        self._silence = _RollingSums()
        self._hysteresis = _Hysteresis()
        self._faint_programme = False

    def update(self, second: Measurements, settings: AlarmSettings, standing: bool) -> str:
        floor, needed = settings.dead_air_dbfs, settings.dead_air_seconds
        frames, dbfs = second.frames_dbfs, second.levels.dbfs
        share = 1.0
        if second.dead:
            self._faint_programme = dbfs > floor - _CLEARLY_DB and second.moving
        else:
            # A click lifts the level of its whole second, but of only one frame.
            quiet = min(floor, dbfs - _CLEARLY_DB)
            share = sum(x < quiet for x in frames) / len(frames) if min(frames) < quiet else 0
        self._silence.add(share, 3 * needed)
        message = f"under {floor:g} dBFS for"
        if standing:
            hovering = dbfs < floor + _CLEARLY_DB and (second.noise or second.low)
            self._hysteresis.add(share > 0.5 or hovering or (self._faint_programme and second.low))
            return "" if self._hysteresis.allows_clearing(settings.clear_seconds) else message
        self._hysteresis.add(share > 0.5)
        if second.dead and self._silence.sum(needed) > needed - 0.3:
            self._hysteresis = _Hysteresis()
            self._hysteresis.add(True)
            return f"{message} {needed} s"
        if share > 0.5 and self._silence.mean(3 * needed) >= 0.75:
            return f"{message} most of {3 * needed} s"
        return ""


class NoProgramme(Check):
    """Noise. Silence counts too, so that hiss around the threshold of dead air is not missed."""

    def __init__(self) -> None:
        self._missing, self._audible = _FaultCounter(), _RollingSums()
        self._hysteresis = _Hysteresis()

    def update(self, second: Measurements, settings: AlarmSettings, standing: bool) -> str:
        needed = settings.no_programme_seconds
        missing = second.noise or second.dead
        self._hysteresis.add(missing)
        self._audible.add(second.noise and not second.dead, needed)
        begun = self._missing.reaches(missing, needed) and self._audible.mean(needed) > 0.2
        stands = (
            not self._hysteresis.allows_clearing(settings.clear_seconds)
            if standing
            else begun and missing
        )
        return f"only hiss, hum or tone for {needed} s" if stands else ""


class Stuck(Check):
    """The same audio again and again, as `loops.LoopDetector` finds it."""

    def __init__(self) -> None:
        self._new_seconds = 0

    def update(self, second: Measurements, settings: AlarmSettings, standing: bool) -> str:
        self._new_seconds = 0 if second.repeating_seconds else self._new_seconds + 1
        if standing:
            stands = self._new_seconds < max(3, settings.clear_seconds)
        else:
            stands = second.repeating_seconds >= settings.stuck_seconds
        return f"the same audio has repeated for {settings.stuck_seconds} s" if stands else ""


class _Gap(NamedTuple):
    start: float
    seconds: float
    cut: bool  # the sound stops and returns in one step, unlike around a pause or a rest
    loud: bool  # it stopped near its peak, where no noise gate would close


class _GapFinder:
    """Finds the gaps of half a second or more, among the levels of 20 ms frames."""

    _SHORTEST_FRAMES = 22  # half a second, less what a codec smears
    _QUIET_DB, _SILENT_DB = 42, 27  # under the last second's peak; the latter only for dead air
    _EDGE_DB, _LOUD_DB = 25, 12  # under the peak, just before the gap
    _STEP_DB, _FLAT_DB, _FLOOR_DBFS = 25, 5, -80

    def __init__(self) -> None:
        self.now = 0
        self._frames = [-120.0] * (FRAMES_PER_SECOND + 1)
        self._gap: list[float] = []
        self._ends_dbfs = self._before_dbfs = self._peak_dbfs = 0.0

    def update(self, new: list[float], settings: AlarmSettings) -> Iterator[_Gap]:
        """Yield the gaps that end in this second, but for its last frame."""
        old = len(self._frames)
        frames = self._frames + new
        self._frames, self.now = frames[-old:], self.now + 1
        floor = settings.dead_air_dbfs
        highest_threshold = max(floor, max(frames) - self._QUIET_DB)
        if not self._gap and min(frames[old - 1 :]) >= highest_threshold:
            return
        longest = min(settings.dead_air_seconds + 1, settings.dropouts_seconds, 600)
        for index in range(old - 1, len(frames) - 1):
            dbfs = frames[index]
            if self._gap and dbfs < self._ends_dbfs:
                self._gap.append(dbfs)
                if len(self._gap) > longest * FRAMES_PER_SECOND:
                    self._gap = []
            elif self._gap:
                if len(self._gap) >= self._SHORTEST_FRAMES:
                    start = self.now - (len(frames) - index + len(self._gap)) / FRAMES_PER_SECOND
                    seconds = len(self._gap) / FRAMES_PER_SECOND
                    cut = self._is_cut(max(frames[index : index + 2]))
                    loud = self._before_dbfs > self._peak_dbfs - self._LOUD_DB
                    yield _Gap(start, seconds, cut, cut and loud)
                self._gap = []
            elif dbfs < highest_threshold:
                peak = max(frames[index - FRAMES_PER_SECOND : index])
                threshold = max(peak - self._QUIET_DB, min(floor, peak - self._SILENT_DB))
                if dbfs < threshold:
                    self._gap, self._ends_dbfs = [dbfs], threshold + 3
                    self._before_dbfs, self._peak_dbfs = frames[index - 2], peak

    def _is_cut(self, after_dbfs: float) -> bool:
        """Whether both edges are steps. The frames that hold the edges themselves are skipped."""
        inside = max(self._gap[2], self._gap[-3])
        return (
            self._before_dbfs > self._peak_dbfs - self._EDGE_DB
            and min(self._before_dbfs, after_dbfs) > inside + self._STEP_DB
            and inside < max(self._FLOOR_DBFS, median(self._gap)) + self._FLAT_DB
        )


class Dropouts(Check):
    """Gaps that cut into the programme, again and again."""

    _CUT_SHARE, _LOUD_SHARE = 0.4, 0.25

    def __init__(self) -> None:
        self._finder = _GapFinder()
        self._gaps: deque[_Gap] = deque()
        self._last_cut = self._spacing = 0.0

    def update(self, second: Measurements, settings: AlarmSettings, standing: bool) -> str:
        span = settings.dropouts_seconds
        self._gaps.extend(self._finder.update(second.frames_dbfs, settings))
        now = self._finder.now
        while self._gaps and self._gaps[0].start < now - span:
            self._gaps.popleft()
        cuts = [gap for gap in self._gaps if gap.cut]
        if cuts:
            self._last_cut = cuts[-1].start + cuts[-1].seconds
        if len(cuts) > 1:
            self._spacing = max(b.start - a.start for a, b in pairwise(cuts))
        if standing:
            wait = max(span / 3, min(2.5 * self._spacing, 1.5 * span), settings.clear_seconds)
            return "gaps" if now - self._last_cut < wait else ""
        # A song's breaks come close together, and a loop with a gap in it is `stuck`.
        if len(cuts) < 2 or self._last_cut - cuts[0].start < span / 2 or second.repeating_seconds:
            return ""
        lost, cut = (sum(gap.seconds for gap in gaps) for gaps in (self._gaps, cuts))
        enough = lost >= span / 15 if len(cuts) > 2 else cut >= span / 12
        # A noise gate makes gaps in speech too, but few of them are cuts.
        count, loud = len(self._gaps), sum(gap.loud for gap in cuts)
        if enough and len(cuts) >= self._CUT_SHARE * count and loud >= self._LOUD_SHARE * count:
            return f"{count} gaps took {lost:.0f} s of the last {span} s"
        return ""


class LowLevel(Check):
    """The programme far under its usual level."""

    _BEFORE_SECONDS = 20

    def __init__(self) -> None:
        self._low, self._dead, self._dbfs, self._classical = (_RollingSums() for _ in range(4))
        self._hysteresis = _Hysteresis()

    def update(self, second: Measurements, settings: AlarmSettings, standing: bool) -> str:
        if second.usual_dbfs is None:
            return ""
        span = settings.low_level_seconds
        drop = second.usual_dbfs - second.levels.dbfs
        low = drop > min(_LOW_DB, 0.6 * settings.low_level_db)
        self._hysteresis.add(low)
        if standing:
            return "" if self._hysteresis.allows_clearing(settings.clear_seconds) else "low"
        keep = span + self._BEFORE_SECONDS
        self._low.add(low, keep)
        self._dead.add(second.dead, keep)
        self._dbfs.add(second.levels.dbfs, keep)
        self._classical.add(second.classical, keep)
        if not low or self._low.mean(span) < 0.95 or self._dead.mean(span) > 0.75:
            return ""
        drop = second.usual_dbfs - self._dbfs.mean(span)
        if drop < settings.low_level_db or self._is_soft_passage(second.usual_dbfs, settings):
            return ""
        return f"{drop:.0f} dB under the usual level for {span} s"

    def _is_soft_passage(self, usual_dbfs: float, settings: AlarmSettings) -> bool:
        """Whether this is soft classical music, which does not get soft in one step."""
        span = settings.low_level_seconds
        dbfs = self._dbfs.mean(span)
        if self._classical.mean(span) < 0.5 or dbfs < settings.dead_air_dbfs + 5:
            return False
        levels, classical = (
            series.latest(span + self._BEFORE_SECONDS) for series in (self._dbfs, self._classical)
        )
        stepped = any(
            min(levels[x - 3 : x - 1]) > max(usual_dbfs - _LOW_DB, max(levels[x : x + 3]) + 15)
            and classical[x - 2] > 0.5
            for x in range(3, len(levels))
        )
        return not (stepped and usual_dbfs - dbfs > settings.low_level_db + 3)


class ChannelDead(Check):
    """One of two channels is silent. A larger card or a surround mix has idle channels."""

    def __init__(self) -> None:
        self._far_under, self._under = _FaultCounter(), _FaultCounter()
        self._hysteresis = _Hysteresis()

    def update(self, second: Measurements, settings: AlarmSettings, standing: bool) -> str:
        if second.dead:
            return "silent" if standing else ""
        channels = second.levels.channel_dbfs
        quiet, loud = min(channels), max(channels)
        gap = loud - quiet if len(channels) == 2 else 0
        silent = quiet < settings.dead_air_dbfs
        self._hysteresis.add(gap > 25 or (silent and gap > 10))
        if standing:
            return "" if self._hysteresis.allows_clearing(settings.clear_seconds) else "silent"
        # Early stereo records may open with an instrument on one side, and tape hiss on the other.
        needed = settings.channel_dead_seconds
        surely = self._far_under.reaches(silent and gap > 40, needed)
        if self._under.reaches(silent and gap > 25, 2 * needed) or surely:
            side = ("left", "right")[channels.index(quiet)]
            return f"nothing on the {side} channel for {needed if surely else 2 * needed} s"
        return ""


class PhaseReversed(Check):
    """A negative mean correlation. The nearer it is to wide stereo's, the longer it takes."""

    # Each is a multiple of the setting's time, and a limit for the mean over that time.
    _RAISE_BELOW = ((1, -0.97), (1.5, -0.8), (2, -0.66), (4, -0.42))
    _CLEAR_ABOVE = ((1, 0.4), (4, 0.15))

    def __init__(self) -> None:
        self._correlation = _RollingSums()

    def update(self, second: Measurements, settings: AlarmSettings, standing: bool) -> str:
        needed, series = settings.phase_reversed_seconds, self._correlation
        if second.dead:
            return "reversed" if standing else ""
        series.add(second.levels.correlation, max(4 * needed, settings.clear_seconds))
        if standing:
            over = series.mean(settings.clear_seconds) > 0.6 or (
                series.mean(settings.clear_seconds) > 0
                and any(series.mean(times * needed) > x for times, x in self._CLEAR_ABOVE)
            )
            return "" if over else "reversed"
        for times, limit in self._RAISE_BELOW:
            span = int(times * needed)
            if series.mean(span) < limit and second.levels.correlation < 0:
                return f"the channels cancel each other for {span} s"
        return ""


class Clipping(Check):
    """Many samples at full scale. Loud masters reach a few per cent, so that much takes longer."""

    _SOFT_PASSAGE_SECONDS, _PAUSE_DBFS = 30, -40

    def __init__(self) -> None:
        self._heavy, self._light = _FaultCounter(), _FaultCounter()
        self._mild_seconds = self._SOFT_PASSAGE_SECONDS
        self._hysteresis = _Hysteresis()

    def update(self, second: Measurements, settings: AlarmSettings, standing: bool) -> str:
        ratio, needed = second.levels.clipped_ratio, settings.clipping_seconds
        self._mild_seconds = 0 if ratio > 0.01 else self._mild_seconds + 1
        # In an overloaded programme's softer passages only peaks clip, and in pauses nothing does.
        may_be_overloaded = ratio > 0 or second.levels.dbfs < self._PAUSE_DBFS
        self._hysteresis.add(may_be_overloaded and self._mild_seconds < self._SOFT_PASSAGE_SECONDS)
        if standing:
            return "" if self._hysteresis.allows_clearing(settings.clear_seconds) else "clipping"
        heavy = self._heavy.reaches(ratio > 0.05, needed)
        if self._light.reaches(ratio > 0.02, 4 * needed) or heavy:
            return f"clipping for {needed if heavy else 4 * needed} s"
        return ""
