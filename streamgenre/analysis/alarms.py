"""Raises and clears one source's alarms. Its times count seconds of audio."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import soxr

from streamgenre.analysis import faults, loops
from streamgenre.analysis.estimate import Estimate
from streamgenre.analysis.off_format import FormatCheck
from streamgenre.analysis.window import Window
from streamgenre.config.settings import AlarmSettings
from streamgenre.util.arrays import Floats

DEAD_AIR, STUCK, DROPOUTS, LOW_LEVEL = "dead_air", "stuck", "dropouts", "low_level"
SOURCE_LOST, OFF_FORMAT, RECORDING_FAILED = "source_lost", "off_format", "recording_failed"

# These describe a missing programme, so only one of them stands at a time.
_PROGRAMME_CHECKS: dict[str, Callable[[], faults.Check]] = {
    DEAD_AIR: faults.DeadAir,
    STUCK: faults.Stuck,
    "no_programme": faults.NoProgramme,
    DROPOUTS: faults.Dropouts,
    LOW_LEVEL: faults.LowLevel,
}
_CHECKS: dict[str, Callable[[], faults.Check]] = {
    **_PROGRAMME_CHECKS,
    "channel_dead": faults.ChannelDead,
    "phase_reversed": faults.PhaseReversed,
    "clipping": faults.Clipping,
}
ALARM_KINDS = (SOURCE_LOST, *_CHECKS, OFF_FORMAT, RECORDING_FAILED)

_NORMAL = "back to normal"
_WORSE_DB = 10
_TONE_CHECK_SECONDS = 20  # music seldom repeats for this long, so it does not pay for the check
_ONES = np.ones(loops.SAMPLE_RATE // faults.FRAMES_PER_SECOND, np.float32)


class AlarmChange(NamedTuple):
    kind: str
    active: bool
    message: str


class Alarms:
    """Holds the state of one source's alarms.

    Give it every window of an `Analyzer` that keeps its audio. `settings` may be replaced.
    """

    def __init__(self, settings: AlarmSettings) -> None:
        self.settings = settings
        self.active = dict.fromkeys(ALARM_KINDS, False)
        self._usual = faults.UsualLevel()  # outlasts a lost source, which may come back too low
        self._restart()

    def update(
        self, window: Window, estimate: Estimate, allowed: frozenset[str] | None
    ) -> list[AlarmChange]:
        """Take the next second. `allowed` is the format's genres, or None for any."""
        changes = self._run_checks(self._measure(window, estimate))
        self._heard_seconds += 1
        if self._heard_seconds >= self.settings.clear_seconds:
            changes += self.set(SOURCE_LOST, False, _NORMAL)
        span = self.settings.off_format_seconds
        off = self._format.update(estimate, allowed, span)
        message = f"the last {span} s of music are outside the format" if off else _NORMAL
        return changes + self.set(OFF_FORMAT, off, message)

    def set(self, kind: str, active: bool, message: str) -> list[AlarmChange]:
        """Raise or clear an alarm. The list is empty if it already was so."""
        if self.active[kind] == active:
            return []
        self.active[kind] = active
        return [AlarmChange(kind, active, message)]

    def lose_source(self, reason: str) -> list[AlarmChange]:
        """Raise `source_lost`. With no audio to judge, the alarms about it no longer hold."""
        self._restart()
        kinds = (*_CHECKS, OFF_FORMAT)
        cleared = [x for kind in kinds for x in self.set(kind, False, "the source is lost")]
        return cleared + self.set(SOURCE_LOST, True, reason)

    def clear_all(self, reason: str) -> list[AlarmChange]:
        self._restart()
        return [change for kind in ALARM_KINDS for change in self.set(kind, False, reason)]

    def _restart(self) -> None:
        self._checks = {kind: make() for kind, make in _CHECKS.items()}
        self._format = FormatCheck()
        self._loops = loops.LoopDetector()
        self._heard_seconds = self._worse_seconds = 0
        self._programme_alarm = ""
        self._raised_at_dbfs = 0.0

    def _measure(self, window: Window, estimate: Estimate) -> faults.Measurements:
        levels = window.levels
        mono = levels.audio
        assert mono is not None, "alarms need Analyzer(keep_audio=True)"
        if len(mono) != loops.SAMPLE_RATE:
            mono = soxr.resample(mono, len(mono), loops.SAMPLE_RATE)
        stuck = self.active[STUCK]
        repeating = self._loops.update(mono, lenient=stuck)
        tone_after = min(_TONE_CHECK_SECONDS, self.settings.stuck_seconds)
        tone = not stuck and repeating >= tone_after and self._loops.is_steady()
        return faults.Measurements(
            levels=levels,
            frames_dbfs=_frame_levels(mono),
            dead=levels.dbfs < self.settings.dead_air_dbfs,
            noise=tone or estimate.state == "noise",
            classical=estimate.probabilities.get("classical", 0.0),
            repeating_seconds=0 if tone else repeating,
            usual_dbfs=self._usual.dbfs,
        )

    def _run_checks(self, second: faults.Measurements) -> list[AlarmChange]:
        dbfs = second.levels.dbfs
        if not (self._programme_alarm or second.dead or second.noise or second.low):
            self._usual.add(dbfs)
        worse = second.dead and dbfs < self._raised_at_dbfs - _WORSE_DB
        if worse and self.active[LOW_LEVEL]:
            worse = not second.moving or dbfs < self._raised_at_dbfs - 3 * _WORSE_DB
        self._worse_seconds = self._worse_seconds + 1 if worse else 0
        changes = []
        for kind in _CHECKS:
            standing = self.active[kind]
            fault = self._checks[kind].update(second, self.settings, standing)
            if fault and not standing:
                changes += self._raise(kind, fault, second)
            elif standing and not fault:
                changes += self._clear(kind, _NORMAL)
        return changes

    def _raise(self, kind: str, message: str, second: faults.Measurements) -> list[AlarmChange]:
        replaced = []
        if kind in _PROGRAMME_CHECKS:
            if standing := self._programme_alarm:
                # Dead air is what stations act on, so a fault that turns into it must say so.
                if kind != DEAD_AIR or self._worse_seconds < self.settings.dead_air_seconds:
                    return []
                replaced = self.set(standing, False, "it is dead air now")
            self._programme_alarm = kind
            self._raised_at_dbfs = second.levels.dbfs
        return replaced + self.set(kind, True, message)

    def _clear(self, kind: str, message: str) -> list[AlarmChange]:
        # The other checks have counted this fault's seconds too, and must not report it again.
        # Dropouts clear so long after their end that another fault may be under way.
        shared = kind in _PROGRAMME_CHECKS and kind != DROPOUTS
        for other in _PROGRAMME_CHECKS if shared else [kind]:
            self._checks[other] = _CHECKS[other]()
        if kind == self._programme_alarm:
            self._programme_alarm = ""
        return self.set(kind, False, message)


def _frame_levels(mono: Floats) -> list[float]:
    """Each frame's level in dBFS, without the DC offset that a gap in a centred second has."""
    frames = mono.reshape(faults.FRAMES_PER_SECOND, -1)
    powers = np.vecdot(frames, frames) / len(_ONES) - (frames @ _ONES / len(_ONES)) ** 2
    levels: list[float] = (10 * np.log10(np.maximum(powers, 1e-12))).tolist()
    return levels
