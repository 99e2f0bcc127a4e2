"""Compose and render the `demo` source: classical, talk, jazz, silence and electronic music.

Needs Debian's fluidsynth, fluid-soundfont-gm (MIT), espeak-ng and ffmpeg.
"""

import random
import subprocess
import tempfile
from pathlib import Path

import mido
import numpy as np

from streamgenre.audio.decode import read_file
from streamgenre.sources.file import DEMO

SOUND_FONT = "/usr/share/sounds/sf2/FluidR3_GM.sf2"
RATE = 44_100
TICKS = 480
DRUMS = 9
KICK, SNARE, CLAP, CLOSED_HAT, PEDAL_HAT, OPEN_HAT, RIDE = 36, 38, 39, 42, 44, 46, 51
TALK = (
    "That was a short piece for strings. You are listening to the stream genre demo. "
    "Coming up next, some jazz."
)


class Score:
    """Times are in beats. `looseness` is how unevenly the notes are played."""

    def __init__(self, tempo, programs, looseness):
        self.tempo, self.looseness, self.random = tempo, looseness, random.Random(1)
        self.events = [
            (0, mido.Message("program_change", channel=channel, program=program))
            for channel, program in programs.items()
        ]

    def play(self, channel, pitches, start, length, velocity):
        for pitch in pitches:
            begin = max(0, start + self.random.gauss(0, self.looseness))
            force = min(127, round(velocity * self.random.gauss(1, 5 * self.looseness)))
            on = mido.Message("note_on", channel=channel, note=pitch, velocity=force)
            self.events += [(begin, on), (begin + length, on.copy(velocity=0))]

    def render(self, seconds, folder):
        track = mido.MidiTrack([mido.MetaMessage("set_tempo", tempo=mido.bpm2tempo(self.tempo))])
        now = 0
        for beat, message in sorted(self.events, key=lambda event: event[0]):
            track.append(message.copy(time=round(beat * TICKS) - now))
            now = round(beat * TICKS)
        midi, wave = folder / "part.mid", folder / "part.wav"
        mido.MidiFile(ticks_per_beat=TICKS, tracks=[track]).save(midi)
        run("fluidsynth", "-niq", "-g", "0.5", "-r", RATE, "-F", wave, SOUND_FONT, midi)
        audio = mono(wave)[: seconds * RATE]
        return audio * np.minimum(1, np.arange(len(audio))[::-1] / (0.3 * RATE))


def classical():
    score = Score(84, {0: 40, 1: 48, 2: 42, 3: 73}, looseness=0.015)
    chords = [(62, 66, 69), (61, 64, 69), (62, 66, 71), (62, 67, 71), (62, 66, 69), (61, 64, 69)]
    melody = [
        78,
        76,
        74,
        81,
        79,
        78,
        76,
        73,
        74,
        78,
        83,
        81,
        79,
        83,
        86,
        83,
        81,
        78,
        79,
        76,
        74,
        73,
    ]
    for bar, (chord, bass) in enumerate(zip(chords, (50, 45, 47, 43, 50, 45), strict=True)):
        score.play(1, chord, 4 * bar, 4, 62)
        score.play(2, [bass], 4 * bar, 3.9, 66)
        for step, pitch in enumerate(chord + chord[1:2]):
            score.play(3, [pitch + 12], 4 * bar + step + 0.5, 0.5, 44)
    for beat, pitch in enumerate(melody):
        score.play(0, [pitch], beat, 1.03, 78)
    return score


def jazz():
    score = Score(190, {0: 0, 1: 32, 2: 65, DRUMS: 32}, looseness=0.02)
    changes = [(38, (53, 57, 60, 64)), (43, (53, 57, 59, 64)), (36, (52, 55, 59, 62)),
               (45, (55, 58, 61, 65))]  # fmt: skip
    pick, pitch = score.random, 67
    for bar in range(14):
        root, chord = changes[bar % 4]
        walk = (root, chord[0] - 12, root + 7, changes[(bar + 1) % 4][0] + 1)
        for offset in pick.choice([(0, 1.66), (0.66, 2.66), (1.66, 3)]):
            score.play(0, chord, 4 * bar + offset, 0.7, 68)
        tones = [tone + octave for tone in (*chord, chord[0] + 2) for octave in (0, 12)]
        for beat in range(4):
            now = 4 * bar + beat
            score.play(1, [walk[beat]], now, 0.95, 100)
            score.play(DRUMS, [RIDE, PEDAL_HAT][: 1 + beat % 2], now, 0.2, 74)
            if beat % 2:
                score.play(DRUMS, [RIDE, SNARE][: pick.choice((1, 1, 2))], now + 0.66, 0.2, 48)
            for offset, length in ((0, 0.64), (0.66, 0.32)):
                if pick.random() < 0.8:
                    pitch = pick.choice([x for x in tones if 0 < abs(x - pitch) <= 5])
                    score.play(2, [pitch], now + offset, length, 82)
    return score


def electronic():
    score = Score(132, {0: 38, 1: 81, 2: 90, DRUMS: 25}, looseness=0)
    for step in range(9 * 16):
        now, root = step / 4, (33, 33, 29, 31)[step // 16 % 4]
        score.play(DRUMS, [OPEN_HAT if step % 4 == 2 else CLOSED_HAT], now, 0.1, 80)
        if step % 4 == 0:
            score.play(DRUMS, [KICK, CLAP][: 1 + step // 4 % 2], now, 0.2, 127)
        else:
            score.play(0, [root], now, 0.18, 96)
        score.play(1, [root + 24 + (0, 12, 7, 19, 12, 24)[step % 6]], now, 0.12, 52)
        if step % 16 == 0:
            score.play(2, [root + 24, root + 31, root + 36], now, 4, 50)
    return score


def talk(folder):
    run("espeak-ng", "-v", "en-gb", "-s", "165", "-w", folder / "voice.wav", TALK)
    run("ffmpeg", "-v", "error", "-i", folder / "voice.wav", "-ar", RATE, folder / "talk.wav")
    return mono(folder / "talk.wav")


def mono(path):
    return np.concatenate([block.samples.mean(0) for block in read_file(path)])


def run(*command, feed=None):
    subprocess.run(list(map(str, command)), check=True, input=feed)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parts = [
            classical().render(15, folder),
            talk(folder),
            jazz().render(17, folder),
            np.zeros(4 * RATE),
            electronic().render(16, folder),
        ]
    audio = np.concatenate([part * 0.08 / (part.std() or 1) for part in parts]).astype("<f4")
    source = ("-f", "f32le", "-ar", RATE, "-i", "-")
    run(
        "ffmpeg",
        "-v",
        "error",
        "-y",
        *source,
        "-b:a",
        "48k",
        "-bitexact",
        DEMO,
        feed=audio.tobytes(),
    )


if __name__ == "__main__":
    main()
