"""Measures the alarms on real programmes: faults that are caught, and false alarms.

It exits with 1 if under 98 % of the faults are caught, or with over one false alarm in 24 hours.
"""

import argparse
import csv
import functools
import itertools
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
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


load_model = functools.cache(Model)


def alarm_changes(audio, model_path):
    """Run a programme through the daemon's analysis. Lists each alarm's changes, by second."""
    model = load_model(model_path)
    smoother, alarms, changes = Smoother(model.genres), Alarms(AlarmSettings()), []
    for window in Analyzer(model, keep_audio=True).windows(seconds_of(audio)):
        if window.heard_seconds >= FIRST_ESTIMATE_SECONDS:
            found = alarms.update(window, smoother.update(window), None)
            changes += [(window.end_seconds, change) for change in found]
    return changes


def music_and_talk(table, splits):
    with table.open(newline="") as file:
        rows = [x for x in csv.DictReader(file) if x["labels"] != "noise"]
    return [str(table.parent / x["file"]) for x in rows if x["split"] in splits]


def faulty_programme(files, fault, processed, rng):
    """The audio, the second at which its fault starts, and what was injected."""
    start = BEFORE_SECONDS + rng.random()
    after = AFTER_GAPS_SECONDS if "dropouts" in fault.kinds else AFTER_SECONDS
    audio = programme(files, start + FAULT_SECONDS + after, rng)
    if processed and not fault.upstream:
        audio = broadcast(audio)
    injected = fault.inject(audio[:, int(start * RATE) :][:, : FAULT_SECONDS * RATE], rng)
    return broadcast(audio) if processed and fault.upstream else audio, start, injected


def try_fault(options, files, name, trial):
    """The alarm's delay, or else None, and a description of what happened.

    A fault is caught by one alarm of its kind, raised in time and cleared only after its end.
    """
    fault, rng = (
        FAULTS[name],
        np.random.default_rng([options.seed, list(FAULTS).index(name), trial]),
    )
    audio, start, injected = faulty_programme(files, fault, trial % 2, rng)
    changes = [(at - start, x) for at, x in alarm_changes(audio, options.model)]
    caught = (
        len(changes) == 2
        and changes[0][1].kind in fault.kinds
        and 0 < changes[0][0] <= fault.limit_seconds
        and changes[1][0] >= FAULT_SECONDS
    )
    seen = ", ".join(f"{x.kind} {'on' if x.active else 'off'} {at:.0f} s" for at, x in changes)
    return changes[0][0] if caught else None, f"{injected}: {seen or 'no alarm'}"


def catch_faults(pool, options, files):
    total, trials = 0, range(options.trials)
    for name in options.faults:
        results = list(pool.map(functools.partial(try_fault, options, files, name), trials))
        delays = [delay for delay, _ in results if delay is not None]
        times = f", after {min(delays):.0f} to {max(delays):.0f} s" if delays else ""
        show(name, f"{len(delays)} of {len(trials)} caught{times}")
        for trial, (delay, description) in enumerate(results):
            if delay is None:
                show(f"  missed: trial {trial}", description)
        total += len(delays)
    show("all faults", f"{total} of {len(trials) * len(options.faults)} caught")
    return total >= 0.98 * len(trials) * len(options.faults)


def play_programme(options, number, files):
    """A programme's style and hours, and each alarm that it raised, with the clip that played."""
    style, clips = STYLES[number % len(STYLES)], [stereo_clip(file) for file in files]
    rng = np.random.default_rng([options.seed, number])
    audio = join(clips, rng, levelled=style != "as recorded")
    ends = np.cumsum([clip.shape[1] for clip in clips], dtype=float)
    ends *= audio.shape[1] / RATE / ends[-1]
    changes = alarm_changes(broadcast(audio) if style == "processed" else audio, options.model)
    raised = [(x, files[np.searchsorted(ends, at - 3)]) for at, x in changes if x.active]
    return style, audio.shape[1] / RATE / 3600, raised


def count_false_alarms(pool, options, files):
    """Each clip plays once."""
    files = np.random.default_rng(options.seed).permutation(files)[
        : int(options.share * len(files))
    ]
    programmes = list(itertools.batched(files, CLIPS_PER_PROGRAMME, strict=False))
    play, hours, count = functools.partial(play_programme, options), Counter(), 0
    for style, length, raised in pool.map(play, range(len(programmes)), programmes):
        hours[style] += length
        count += len(raised)
        for change, near in raised:
            show(f"  false {change.kind}, {style}", f"{change.message}, near {near}")
    show("programmes", ", ".join(f"{x:.1f} h {style}" for style, x in hours.items()))
    show("false alarms", f"{count} in {hours.total():.1f} h of {len(files)} clips")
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
    parser.add_argument("--jobs", type=int, help="default: one per core")
    options = parser.parse_args()
    files, passed = music_and_talk(options.table, options.splits), True
    with ProcessPoolExecutor(options.jobs) as pool:
        if options.faults:
            passed &= catch_faults(pool, options, files)
        if options.share:
            passed &= count_false_alarms(pool, options, files)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
