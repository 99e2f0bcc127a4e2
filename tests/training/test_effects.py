"""Each effect does what its name says."""

import numpy as np
import pytest
from scipy.signal import welch

from offline_train.augment.effects import EFFECTS, SETS, effects_of, parse_augment, rms
from streamgenre.errors import ConfigError
from tests.support import audio

RATE = 16_000
A5 = audio.tone(880, 10, RATE)
WHITE = np.random.default_rng(0).normal(0, 0.1, 4 * RATE).astype("f4")
CLICK = np.eye(1, 2 * RATE, dtype="f4")[0]
SEEDS = range(8)


def applied(name, samples, seed=0, rate=RATE):
    return EFFECTS[name](samples, rate, np.random.default_rng(seed))


def hertz(samples):
    return np.abs(np.fft.rfft(samples[RATE : 2 * RATE])).argmax()


def decibels(samples, reference):
    return 20 * np.log10(rms(samples) / rms(reference))


def response(name, seed):
    """The gain in decibels at every 125 Hz."""
    after, before = (welch(x, nperseg=128)[1] for x in (applied(name, WHITE, seed), WHITE))
    return 10 * np.log10(after / before)


@pytest.mark.parametrize("name", EFFECTS)
@pytest.mark.parametrize("rate", [16_000, 22_050, 44_100])
def test_every_effect_changes_a_copy_repeatably_and_keeps_silence_finite(name, rate):
    music = audio.demo_part("classical", 2, rate)
    music.flags.writeable = False
    result = applied(name, music, 2, rate)
    assert result.dtype == np.float32
    assert name == "stretch" or len(result) == len(music)
    assert decibels(result[:rate] - music[:rate], music) > -50
    assert -12 < decibels(result, music) < 3
    np.testing.assert_array_equal(applied(name, music, 2, rate), result)
    assert np.isfinite(applied(name, 0 * music, 2, rate)).all()


def test_noise_has_the_papers_amplitude():
    assert np.abs(applied("noise", A5) - A5).max() == pytest.approx(0.03 * 0.5, rel=0.01)
    assert not np.allclose(applied("noise", A5, 1), applied("noise", A5, 2))
    noise = applied("noisy-echo", CLICK) - applied("echo", CLICK)
    assert np.abs(noise).max() == pytest.approx(0.03, rel=0.01)


def test_an_echo_comes_three_times_each_a_quarter_of_the_last():
    heard = applied("echo", CLICK)
    echoes = {n / RATE: heard[n] for n in heard.nonzero()[0]}
    assert echoes == {0: 1, 0.25: 1 / 4, 0.5: 1 / 16, 0.75: 1 / 64}
    delays = {applied("delay", CLICK, seed).nonzero()[0][1] / RATE for seed in SEEDS}
    assert len(delays) == len(SEEDS)
    assert 0.08 <= min(delays) < max(delays) <= 0.3


@pytest.mark.parametrize(
    ("name", "pitches"), [("semitone", {932}), ("tone", {988}), ("pitch", {784, 831, 932, 988})]
)
def test_a_pitch_shift_keeps_the_timing(name, pitches):
    ending = A5 * (np.arange(len(A5)) < 8 * RATE)
    shifted = [applied(name, ending, seed) for seed in range(12)]
    assert set(map(hertz, shifted)) == pitches
    for samples in shifted:
        assert np.flatnonzero(np.abs(samples) > 0.2)[-1] / RATE == pytest.approx(8, abs=0.05)


def test_a_stretch_keeps_the_pitch():
    stretched = [applied("stretch", A5, seed) for seed in SEEDS]
    assert {(hertz(x), len(x) // RATE) for x in stretched} == {(880, 9), (880, 11)}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_broadcast_effects(seed):
    assert -45 <= decibels(applied("hiss", A5, seed) - A5, A5) <= -12
    assert 1 < np.ptp(response("equaliser", seed)) < 40
    band = response("band-limit", seed)
    assert np.abs(band[8:24]).max() < 0.5
    assert band[-1] < -20

    room = applied("room", CLICK, seed)
    early, late = room[RATE // 100 : RATE // 20], room[-RATE // 4 :]
    assert decibels(early, late) > 10
    assert np.square(early).sum() > 0.01 * np.square(room).sum()

    steps = np.concatenate([A5[: 2 * RATE], A5[: 2 * RATE] / 10])
    loud, soft = applied("compressor", steps, seed).reshape(2, 2, RATE)[:, 1]
    assert -1 < decibels(loud, soft) < 16

    music = audio.demo_part("classical", 2, RATE)
    assert -35 < decibels(applied("mp3", music, seed) - music, music) < -8


@pytest.mark.parametrize("seed", range(5))
def test_the_processor_leaves_lower_peaks_than_the_compressor_at_the_same_level(seed):
    music = audio.demo_part("jazz", 4, RATE)
    compressed, processed = (applied(name, music, seed) for name in ("compressor", "processor"))
    assert abs(decibels(processed, music)) < 0.1
    assert np.abs(processed).max() / processed.std() < np.abs(compressed).max() / compressed.std()


def test_the_broadcast_chain_degrades_most_audio_but_not_all():
    share = np.mean([not np.array_equal(applied("broadcast", CLICK, n), CLICK) for n in range(100)])
    assert 0.8 < share < 0.97


def test_a_set_is_as_many_times_the_data_as_its_name_says():
    assert [1 + len(effects_of(name)) for name in SETS] == [int(name[1]) for name in SETS]
    assert parse_augment("s4fl") == "S4fL"
    assert effects_of(parse_augment("Echo + broadcast")) == ("echo", "broadcast")
    with pytest.raises(ConfigError, match="give one of S1"):
        parse_augment("S2+echo")
