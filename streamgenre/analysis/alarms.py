"""Faults in a source's audio, raised and cleared with hold times that count audio seconds."""

from typing import NamedTuple

from streamgenre.analysis.estimate import NO_GENRE, UNKNOWN, Estimate
from streamgenre.analysis.window import Window
from streamgenre.audio.conditioner import Levels
from streamgenre.config.settings import AlarmSettings

SOURCE_LOST, OFF_FORMAT = "source_lost", "off_format"
RECORDING_FAILED = "recording_failed"
ALARM_KINDS = (
    "dead_air",
    "no_programme",
    SOURCE_LOST,
    "channel_dead",
    "phase_reversed",
    "clipping",
    OFF_FORMAT,
    "stuck",
    "dropouts",
    "low_level",
    RECORDING_FAILED,
)

_CLIPPED_RATIO = 0.02  # loud masters pass full scale too, but far less often
_CHANNEL_GAP_DB = 25.0
_ON_FORMAT_SECONDS = 15


class AlarmChange(NamedTuple):
    kind: str
    active: bool
    message: str


class Alarms:
    """A fault is None where a second says nothing either way, and a message where it is there."""

    def __init__(self, settings: AlarmSettings) -> None:
        self.settings = settings
        self.active = dict.fromkeys(ALARM_KINDS, False)
        self._bad_seconds = dict.fromkeys(ALARM_KINDS, 0)
        self._good_seconds = dict.fromkeys(ALARM_KINDS, 0)

    def update(
        self, window: Window | Levels, estimate: Estimate, allowed: frozenset[str] | None
    ) -> list[AlarmChange]:
        levels = window.levels if isinstance(window, Window) else window
        changes = []
        for kind, fault in self._faults(levels, estimate, allowed).items():
            if fault:
                self._bad_seconds[kind] += 1
                self._good_seconds[kind] = 0
                if not self.active[kind]:
                    needed = getattr(self.settings, f"{kind}_seconds")
                    if self._bad_seconds[kind] >= needed:
                        changes.append(self._set(kind, True, f"{fault} for {needed} s"))
            elif fault is not None:
                self._good_seconds[kind] += 1
                needed = _ON_FORMAT_SECONDS if kind == OFF_FORMAT else self.settings.clear_seconds
                # Any sound breaks a silence. The other faults outlast a short let-up.
                if self._good_seconds[kind] >= needed or kind == "dead_air":
                    self._bad_seconds[kind] = 0
                if self._good_seconds[kind] >= needed and self.active[kind]:
                    changes.append(self._set(kind, False, "back to normal"))
        return changes

    def lose_source(self, reason: str) -> list[AlarmChange]:
        """With no audio to judge, the other alarms no longer hold."""
        others = [
            kind
            for kind, on in self.active.items()
            if on and kind not in (SOURCE_LOST, RECORDING_FAILED)
        ]
        changes = [self._set(kind, False, "the source is lost") for kind in others]
        self._bad_seconds = dict.fromkeys(ALARM_KINDS, 0)
        self._good_seconds = dict.fromkeys(ALARM_KINDS, 0)
        return changes + (
            [] if self.active[SOURCE_LOST] else [self._set(SOURCE_LOST, True, reason)]
        )

    def set(self, kind: str, active: bool, message: str) -> list[AlarmChange]:
        """Raise or clear an alarm. The list is empty if it already was so."""
        return [] if self.active[kind] == active else [self._set(kind, active, message)]

    def clear_all(self, reason: str) -> list[AlarmChange]:
        return [change for kind in ALARM_KINDS for change in self.set(kind, False, reason)]

    def _set(self, kind: str, active: bool, message: str) -> AlarmChange:
        self.active[kind] = active
        return AlarmChange(kind, active, message)

    def _faults(
        self, levels: Levels, estimate: Estimate, allowed: frozenset[str] | None
    ) -> dict[str, str | None]:
        floor = self.settings.dead_air_dbfs
        dead = levels.dbfs < floor
        faults: dict[str, str | None] = {
            SOURCE_LOST: "",
            "dead_air": f"under {floor:g} dBFS" if dead else "",
            "no_programme": "only hiss, hum or tone"
            if estimate.state == "noise" and not dead
            else "",
            "clipping": "clipping" if levels.clipped_ratio > _CLIPPED_RATIO else "",
            "phase_reversed": "the channels cancel each other" if levels.phase_reversed else "",
            "channel_dead": "",
            OFF_FORMAT: "",
        }
        if dead:
            faults["phase_reversed"] = faults["channel_dead"] = None
        elif len(levels.channel_dbfs) == 2:  # a larger card or a surround mix has idle channels
            quiet, loud = sorted(levels.channel_dbfs)
            if quiet < floor and loud - quiet > _CHANNEL_GAP_DB:
                side = ("left", "right")[levels.channel_dbfs.index(quiet)]
                faults["channel_dead"] = f"nothing on the {side} channel"
        if allowed is not None and estimate.genre not in allowed:
            unnamed = estimate.genre in (NO_GENRE, UNKNOWN)
            faults[OFF_FORMAT] = (
                None if unnamed else f"genres outside the format, now {estimate.genre},"
            )
        return faults
