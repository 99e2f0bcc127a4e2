"""Measures the alarms on real programmes: faults that are caught, and false alarms.

It exits with 1 if under 98 % of the faults are caught, or with over one false alarm in 24 hours.
"""

import argparse
import csv
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.material import show
from benchmarks.programmes import FAULTS, RATE, broadcast, join, programme, seconds_of, stereo_clip
from streamgenre.analysis.alarms import Alarms
from streamgenre.analysis.analyzer import Analyzer
from streamgenre.analysis.smoother import Smoother
from streamgenre.analysis.window import FIRST_ESTIMATE_SECONDS
from streamgenre.config.settings import AlarmSettings
from streamgenre.model.runtime import Model

BEFORE_SECONDS, FAULT_SECONDS, AFTER_SECONDS = 65, 110, 25
AFTER_GAPS_SECONDS = 95  # `dropouts` waits to be sure that no other gap follows
CLIPS_PER_PROGRAMME = 40
STYLES = ("as recorded", "levelled") * 4 + ("processed",)


class Station:
    """Runs programmes through the daemon's analysis, and times the alarms' part of it."""

    def __init__(self, model):
        self._model = model
        self.seconds, self.alarm_cpu_seconds = 0, 0.0

    def changes(self, audio):
        """Each change of an alarm, with its second."""
        smoother, alarms = Smoother(self._model.genres), Alarms(AlarmSettings())
        changes = []
        for window in Analyzer(self._model, keep_audio=True).windows(seconds_of(audio)):
            self.seconds += 1
            if window.heard_seconds >= FIRST_ESTIMATE_SECONDS:
                estimate, start = smoother.update(window), time.thread_time()
                changes += [(window.end_seconds, x) for x in alarms.update(window, estimate, None)]
                self.alarm_cpu_seconds += time.thread_time() - start
        return changes


def music_and_talk(table, splits):
    with table.open(newline="") as file:
        rows = [x for x in csv.DictReader(file) if x["labels"] != "noise"]
    return [table.parent / x["file"] for x in rows if x["split"] in splits]


def faulty_programme(files, fault, processed, rng):
    """The audio, the second at which its fault starts, and what was injected."""
    start = BEFORE_SECONDS + rng.random()
    after = AFTER_GAPS_SECONDS if "dropouts" in fault.kinds else AFTER_SECONDS
    audio = programme(files, start + FAULT_SECONDS + after, rng)
    if processed and not fault.upstream:
        audio = broadcast(audio)
    injected = fault.inject(audio[:, int(start * RATE) :][:, : FAULT_SECONDS * RATE], rng)
    return broadcast(audio) if processed and fault.upstream else audio, start, injected


def catch_faults(station, files, names, trials, seed):
    """A fault is caught by one alarm of its kind, raised in time and cleared only after its end."""
    total = 0
    for name in names:
        fault, delays = FAULTS[name], []
        for trial in range(trials):
            rng = np.random.default_rng([seed, list(FAULTS).index(name), trial])
            audio, start, injected = faulty_programme(files, fault, trial % 2, rng)
            changes = [(at - start, x) for at, x in station.changes(audio)]
            if (
                len(changes) == 2
                and changes[0][1].kind in fault.kinds
                and 0 < changes[0][0] <= fault.limit_seconds
                and changes[1][0] >= FAULT_SECONDS
            ):
                delays.append(changes[0][0])
            else:
                seen = [f"{x.kind} {'on' if x.active else 'off'} {at:.0f} s" for at, x in changes]
                show(f"  missed: trial {trial}, {injected}", ", ".join(seen) or "no alarm")
        times = f", after {min(delays):.0f} to {max(delays):.0f} s" if delays else ""
        show(name, f"{len(delays)} of {trials} caught{times}")
        total += len(delays)
    show("all faults", f"{total} of {trials * len(names)} caught")
    return total >= 0.98 * trials * len(names)


def count_false_alarms(station, files, seed):
    """Each clip plays once."""
    rng = np.random.default_rng(seed)
    files, hours, count = rng.permutation(files), Counter(), 0
    for number, first in enumerate(range(0, len(files), CLIPS_PER_PROGRAMME)):
        own, style = files[first : first + CLIPS_PER_PROGRAMME], STYLES[number % len(STYLES)]
        clips = [stereo_clip(file) for file in own]
        audio = join(clips, rng, levelled=style != "as recorded")
        hours[style] += audio.shape[1] / RATE / 3600
        ends = np.cumsum([clip.shape[1] for clip in clips], dtype=float)
        ends *= audio.shape[1] / RATE / ends[-1]
        for at, change in station.changes(broadcast(audio) if style == "processed" else audio):
            if change.active:
                count += 1
                near = own[np.searchsorted(ends, at - 3)]
                show(f"  false {change.kind}, {style}", f"{change.message}, near {near}")
    show("programmes", ", ".join(f"{x:.1f} h {style}" for style, x in hours.items()))
    show("false alarms", f"{count} in {hours.total():.1f} h")
    return count <= hours.total() / 24


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "table", type=Path, help="a labels.csv with the columns file, labels, split"
    )
    parser.add_argument("--splits", nargs="+", default=["train", "valid", "test"])
    parser.add_argument("--faults", nargs="*", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--trials", type=int, default=20, help="of each fault; half are processed")
    parser.add_argument("--share", type=float, default=1, help="of the clips, for false alarms")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    files, station = music_and_talk(options.table, options.splits), Station(Model(options.model))
    passed = True
    if options.faults:
        passed &= catch_faults(station, files, options.faults, options.trials, options.seed)
    if options.share:
        some = np.random.default_rng(options.seed).permutation(files)
        passed &= count_false_alarms(station, some[: int(options.share * len(files))], options.seed)
    cost = 1e3 * station.alarm_cpu_seconds / station.seconds
    show("alarms, CPU per audio second", f"{cost:.3f} ms")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
