"""Finds audio that repeats exactly, as it does when playout is stuck.

Two steps keep this cheap. Every few seconds, a cross-correlation of the bass searches for a period.
Only while there is one is the full audio kept, and each second compared with the audio one period
earlier. Dance music often passes the first step, but fails the second at any voice, fill or sweep.
"""

import functools
import math
from collections import deque

import numpy as np

from streamgenre.util.arrays import Floats

SAMPLE_RATE = 16_000

_DECIMATION = 20
_BASS_RATE = SAMPLE_RATE // _DECIMATION
_HISTORY = 12_288  # samples of bass: the template, and a period of a little over 10 s
_TEMPLATE_SECONDS = 5
_SHORTEST_LAG = 160  # a shorter period is found at one of its multiples
_SEARCH_SECONDS = 6
_MIN_CORRELATION = 0.85

_FRAME, _FRAMES = 512, 30
_BAND = slice(3, 128)  # 100 Hz to 4 kHz, where codecs keep the waveform
_CELL_FRAMES, _CELL_BINS = 10, 5
_MAX_DIFFERENCE, _MAX_USUAL_DIFFERENCE = 0.25, 0.08
_CLEAN_DIFFERENCE, _TIMES_USUAL = 0.06, 3
_SETTLING_SECONDS = 6
_FORGIVEN_SECONDS = 2
_MAINS_PERIODS = (SAMPLE_RATE // 50, round(SAMPLE_RATE / 60))
_STEADY_DIFFERENCE = 0.03

_HANN = np.hanning(_FRAME).astype(np.float32)
_TAPS = np.sinc((np.arange(80) - 39.5) * 560 / SAMPLE_RATE) * np.hanning(80)  # low-pass, 280 Hz
_POLYPHASE = _TAPS.reshape(-1, _DECIMATION).astype(np.float32)

_rfft = functools.partial(np.fft.rfft, norm="ortho")  # by default, NumPy computes in float64


class LoopDetector:
    """Detects a loop in one source. Give it every second of mono audio at `SAMPLE_RATE`."""

    def __init__(self) -> None:
        self._bass = np.zeros(_HISTORY, np.float32)
        self._tail = np.zeros(len(_TAPS) - _DECIMATION, np.float32)
        self._until_search = _SEARCH_SECONDS
        self._recent: deque[Floats] = deque()
        self._differences: deque[float] = deque(maxlen=60)
        self._period = 0  # in samples, or 0 for none
        self._seconds, self._power = 0.0, 0.0
        self._misses = self._steady_votes = 0

    def update(self, mono: Floats, *, lenient: bool = False) -> float:
        """For how many seconds the audio has repeated, or 0 if this second is no repeat.

        With `lenient`, a glitch of a second or two does not start the count again.
        """
        self._keep_bass(mono)
        self._until_search -= 1
        if self._until_search <= 0:
            self._until_search = _SEARCH_SECONDS
            if not self._differences:
                self._search()
        if not self._period:
            return 0
        self._seconds += 1
        self._recent.append(mono)
        needed = 1 + math.ceil(self._period / SAMPLE_RATE)
        while len(self._recent) > needed:
            self._recent.popleft()
        if len(self._recent) < needed:
            return 0
        difference = self._difference_at(self._period)
        if difference > (_MAX_DIFFERENCE if lenient else self._limit()):
            self._misses += 1
            if not lenient or self._misses > _FORGIVEN_SECONDS:
                self._forget()
            return 0
        self._misses = 0
        self._differences.append(difference)
        return self._seconds

    def is_steady(self) -> bool:
        """Whether the repeat that `update` has just found is only a test tone or hum.

        Those match one cycle of the mains earlier about as well as one period earlier. Each call
        is a vote, so that one odd second does not change the answer.
        """
        limit = _STEADY_DIFFERENCE + 2 * self._differences[-1]
        self._steady_votes += 1 if min(map(self._difference_at, _MAINS_PERIODS)) < limit else -1
        return self._steady_votes > 0

    def _limit(self) -> float:
        """The largest difference of a repeat. It allows for a codec's noise, if that is steady."""
        if len(self._differences) < _SETTLING_SECONDS:
            return _MAX_DIFFERENCE
        usual = sorted(self._differences)[len(self._differences) // 4]
        if usual > _MAX_USUAL_DIFFERENCE:
            return 0
        return min(_MAX_DIFFERENCE, _CLEAN_DIFFERENCE + _TIMES_USUAL * usual)

    def _forget(self) -> None:
        self._period = self._misses = self._steady_votes = 0
        self._seconds = self._power = 0.0
        self._differences.clear()
        self._recent.clear()

    def _difference_at(self, lag: int) -> float:
        """How far the last second differs from the audio `lag` samples earlier: 0 to about 1.

        It is the worst cell of a coarse spectrogram. A codec's noise stays under the signal in
        every cell, whereas even a quiet voice over a beat has some cells to itself.
        """
        back = math.ceil(lag / SAMPLE_RATE)
        pair = np.concatenate([self._recent[-1 - back], self._recent[-back]])
        now, earlier = _spectra(self._recent[-1]), _spectra(pair[-lag % SAMPLE_RATE :])
        # Turning each frequency's phase makes up for the rounding of the period.
        turn = np.vecdot(earlier.T, now.T)
        residual = _cell_powers(now - earlier * (turn / (np.abs(turn) + 1e-20)))
        powers = _cell_powers(now) + _cell_powers(earlier)
        # Faint cells, and pauses in the loop, hold noise that does not repeat.
        self._power = max(float(powers.mean()), 0.9 * self._power, 1e-12)
        return float((residual / (powers + self._power)).max())

    def _keep_bass(self, mono: Floats) -> None:
        parts = _POLYPHASE @ np.concatenate([self._tail, mono]).reshape(-1, _DECIMATION).T
        self._tail = mono[-len(self._tail) :].copy()
        self._bass[:-_BASS_RATE] = self._bass[_BASS_RATE:]
        self._bass[-_BASS_RATE:] = parts[0, :-3] + parts[1, 1:-2] + parts[2, 2:-1] + parts[3, 3:]

    def _search(self) -> None:
        period = _find_period(self._bass)
        if not period:
            self._forget()
        elif not self._period:
            # The repeat began between the last search's template and this one's.
            self._seconds = _TEMPLATE_SECONDS + 0.5 + period / SAMPLE_RATE
        self._period = period


def _find_period(bass: Floats) -> int:
    """The lag at which the last seconds match the past, in samples at `SAMPLE_RATE`, or 0."""
    length = _TEMPLATE_SECONDS * _BASS_RATE
    template = bass[-length:]
    energy = float(template @ template)
    if energy < 1e-9:
        return 0
    spectrum = _rfft(bass) * _rfft(template, _HISTORY).conj()
    products = np.fft.irfft(spectrum * _HISTORY)[_HISTORY - length :: -1]  # indexed by lag
    lags = _SHORTEST_LAG + np.flatnonzero(products[_SHORTEST_LAG:-1] > 0.5 * energy)
    lags = lags[(products[lags] > products[lags - 1]) & (products[lags] >= products[lags + 1])]
    if not len(lags):
        return 0
    # A period falls between samples. A cosine through each peak gives its true place and height.
    before, at, after = products[lags - 1], products[lags], products[lags + 1]
    step = np.arccos(np.clip((before + after) / (2 * at), -0.9, 0.9999))
    phase = np.arctan((after - before) / (2 * at * np.sin(step)))
    sums = np.cumsum(bass[::-1] ** 2)
    heights = 2 * at / np.cos(phase) / (sums[lags + length] - sums[lags] + energy)
    best = heights.argmax()
    if heights[best] < _MIN_CORRELATION:
        return 0
    return round(float(lags[best] + phase[best] / step[best]) * _DECIMATION)


def _spectra(audio: Floats) -> np.ndarray:
    return _rfft(audio[: _FRAMES * _FRAME].reshape(_FRAMES, _FRAME) * _HANN)[:, _BAND]


def _cell_powers(spectra: np.ndarray) -> np.ndarray:
    groups = spectra.reshape(_FRAMES // _CELL_FRAMES, _CELL_FRAMES, -1).mT
    powers: np.ndarray = np.vecdot(groups, groups).real.reshape(-1, _CELL_BINS).sum(1)
    return powers
