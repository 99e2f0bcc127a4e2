"""A station's past, written into a state directory as a daemon would have left it."""

import contextlib
import random

import numpy as np

from streamgenre.airtime.ledger import DAY, Alarm, Ledger
from streamgenre.analysis.segments import Segment
from streamgenre.audio.decode import Block
from streamgenre.recording.recorder import Recorder
from streamgenre.recording.store import recordings_folder
from tests.support.audio import RATE, tone

_SHOWS = (
    ("classical", "jazz"), ("jazz", "blues", "soul"), ("pop", "soul", "disco"),
    ("pop", "rock", "country"), ("rock", "pop", "folk"), ("pop", "hip-hop", "reggae"),
    ("rock", "metal", "blues"), ("electronic", "disco", "hip-hop"),
)  # fmt: skip
_WORDS = (
    "Amber", "Night", "River", "Signal", "Paper", "Harbour", "Velvet", "Orchard", "Meadow",
    "Summer", "Shadow", "Lantern",
)  # fmt: skip


def schedule(start, end, seed=0):
    """Segments like a music station's: news on the hour, then songs with links between them."""
    rng, time = random.Random(seed), start
    while time < end:
        hour = time % DAY // 3600
        genre = rng.choice(_SHOWS[(hour // 3 + seed) % len(_SHOWS)])
        title = "The {} {}s - {} {}".format(*rng.sample(_WORDS, 4))
        parts = [
            (rng.randint(3, 9), "music", "unknown", title),
            (rng.randint(150, 290), "music", genre, title),
        ]
        if time % 3600 < 300 or rng.random() < (0.6 if 6 <= hour < 10 else 0.2):
            parts.append((240 if time % 3600 < 300 else rng.randint(20, 120), "speech", "none", ""))
        for seconds, *labels in parts:
            if time < end:
                yield Segment(time, time := min(end, time + seconds), *labels)


def write_ledger(state_dir, name, segments, alarms=(), node="test"):
    """`alarms` are (kind, start, end), and were all cleared."""
    segments = list(segments)
    with contextlib.closing(Ledger(state_dir, write=True)) as ledger, ledger.transaction():
        ledger.register(name, node, "live", segments[0].start)
        ledger.add({name: segments})
        ledger.put_alarms((name, Alarm(*alarm, "", "cleared")) for alarm in alarms)


def write_recording(state_dir, name, start, samples):
    recorder = Recorder(recordings_folder(state_dir), name, 100_000, waits_for_disk=True)
    for second, part in enumerate(samples.reshape(-1, 1, RATE)):
        recorder.add(start + second, Block(part, RATE))
    recorder.stop()
    recorder.join()


def counting_tones(seconds, rate=RATE):
    """Audio whose pitch tells the time: 400 Hz, and 40 Hz more each second."""
    return np.concatenate([tone(400 + 40 * second, 1, rate) for second in range(seconds)])


def second_of_pitch(hertz):
    return round((hertz - 400) / 40)


def second_heard(samples, rate=RATE):
    """Which second of `counting_tones` these samples are from."""
    return second_of_pitch(np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples))
