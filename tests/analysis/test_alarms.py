"""The alarms on real signals. The tests say what the model hears, so that no model is pinned."""

import functools

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamgenre import Estimate
from streamgenre.analysis.alarms import ALARM_KINDS, RECORDING_FAILED, Alarms
from streamgenre.analysis.window import Window
from streamgenre.audio.decode import Block, read_file
from streamgenre.audio.preprocessing import Preprocessor
from streamgenre.config.settings import AlarmSettings
from tests.support import audio

RATE = 16_000


def at_level(samples, dbfs):
    return samples * 10 ** (dbfs / 20) / samples.std()


@functools.cache
def _part(name):
    return at_level(audio.demo_part(name, 11.3, RATE), -20)


def programme(seconds, *parts):
    """At -20 dBFS. It repeats, but only after more than the longest loop."""
    parts = parts or ("electronic", "speech", "classical")
    return np.resize(np.concatenate([_part(name) for name in parts]), int(seconds * RATE))


def hiss(seconds, dbfs, seed=0):
    return at_level(np.random.default_rng(seed).standard_normal(int(seconds * RATE)), dbfs)


def clock(seconds):
    return np.arange(int(seconds * RATE)) / RATE


def looped(period, seconds, part="electronic"):
    return np.resize(_part(part)[RATE:][: int(period * RATE)], int(seconds * RATE))


def stereo(seconds, correlation):
    left, other = programme(seconds, "electronic"), hiss(seconds, 0)
    by_second = left.reshape(-1, RATE).std(1).repeat(RATE)
    return np.stack([left, correlation * left + (1 - correlation**2) ** 0.5 * by_second * other])


def changes(*stretches, alarms=None, allowed=None, rate=RATE, **settings):
    """Each stretch is samples, or samples with the state or genre that the model gives them."""
    alarms, found, second = alarms or Alarms(AlarmSettings(**settings)), [], 0
    preprocess = Preprocessor(rate, keep_audio=True)
    for stretch in stretches:
        samples, heard = stretch if isinstance(stretch, tuple) else (stretch, "pop")
        state = heard if heard in ("noise", "speech") else "music"
        estimate = Estimate(0, state, heard, 1, {heard: 1.0}, 0)
        samples = np.atleast_2d(samples).astype("f4")
        for start in range(0, samples.shape[1], RATE):
            second += 1
            _, levels = preprocess(Block(samples[:, start : start + RATE], RATE))
            window = Window(second, second, levels, [], [])
            found += [(second, *x[:2]) for x in alarms.update(window, estimate, allowed)]
    return found


def assert_one_alarm(fault, kind, within, *, heard="pop", before=20, clears_within=6, **settings):
    seconds = fault.shape[-1] // RATE
    found = changes(programme(before), (fault, heard), programme(clears_within), **settings)
    assert [x[1:] for x in found] == [(kind, True), (kind, False)]
    assert before < found[0][0] <= before + within
    assert found[1][0] > before + seconds


def test_a_programme_raises_nothing():
    assert changes(programme(200), np.zeros(8 * RATE), programme(60)) == []


def test_dead_air_takes_ten_seconds_and_a_second_of_sound_does_not_clear_it():
    quiet = hiss(70, -57)
    assert changes(quiet, programme(1), quiet[: 5 * RATE], programme(10)) == [
        (10, "dead_air", True),
        (81, "dead_air", False),
    ]
    assert changes(quiet, programme(5))[1] == (73, "dead_air", False)


@pytest.mark.parametrize(
    ("length", "period"), [(0.002, 5), (0.002, 1), (0.2, 7.7), (1, 9), (2, 9.5)]
)
def test_clicks_and_beeps_do_not_hide_dead_air(length, period):
    sounding = clock(100) % period > period - length
    fault = hiss(100, -12) * sounding + hiss(100, -75, 1)
    assert_one_alarm(fault, "dead_air", 35, clears_within=15)


@pytest.mark.parametrize("period", [3, 8, 15, 30, 70])
def test_hiss_around_the_threshold_gives_one_alarm(period):
    drift = 10 ** (2.5 * np.sin(2 * np.pi * clock(150) / period) / 20)
    kind = "dead_air" if period > 20 else "no_programme"
    assert_one_alarm(hiss(150, -55.5) * drift, kind, 60, heard="noise", clears_within=30)


def test_no_programme_outlasts_the_models_doubt():
    noise, doubt = (hiss(15, -30), "noise"), hiss(2, -30)
    found = changes(*[noise, doubt] * 5, hiss(3, -30), noise, programme(20))
    assert found == [(66, "no_programme", True), (116, "no_programme", False)]


def test_noise_for_two_thirds_of_the_time_is_part_of_the_programme():
    assert changes(*[(hiss(30, -25), "noise"), programme(16)] * 4) == []


def test_a_long_time_for_dead_air_does_not_give_silence_another_name():
    assert changes(programme(70), np.zeros(130 * RATE), dead_air_seconds=120) == [
        (190, "dead_air", True)
    ]


def test_a_fault_that_turns_into_dead_air_says_so():
    assert changes((hiss(70, -40), "noise"), np.zeros(20 * RATE)) == [
        (60, "no_programme", True),
        (80, "no_programme", False),
        (80, "dead_air", True),
    ]


@settings(max_examples=12)
@given(st.floats(0.03, 10), st.integers(20, 25))
def test_any_loop_is_stuck_within_a_minute(period, before):
    assert_one_alarm(looped(period, 70) + hiss(70, -55), "stuck", 60, before=before)


@pytest.mark.parametrize(("period", "part"), [(0.064, "classical"), (10, "speech")])
def test_a_loop_is_found_through_a_codec(tmp_path, period, part):
    wav = audio.write_wav(tmp_path / "a.wav", looped(period + 1e-4, 66, part), RATE)
    mp3 = audio.ffmpeg("-i", wav, "-ar", 22_050, "-b:a", "32k", tmp_path / "a.mp3")
    back = audio.ffmpeg("-i", mp3, "-ar", RATE, "-t", 65, tmp_path / "b.wav")
    assert_one_alarm(np.concatenate([x.samples[0] for x in read_file(back)]), "stuck", 60)


def test_stuck_outlasts_a_glitch_and_a_gap_in_the_loop_is_no_dropout():
    fault = looped(4, 120) * (clock(120) % 4 > 0.7)
    fault[80 * RATE : 81 * RATE] = hiss(1, -20)
    assert_one_alarm(fault, "stuck", 60)


@pytest.mark.parametrize(("part", "db"), [("speech", -15), ("classical", -12)])
def test_a_beat_with_anything_over_it_is_not_stuck(part, db):
    assert changes(looped(2, 130) + programme(130, part) * 10 ** (db / 20)) == []


def test_a_beat_with_a_fill_every_sixteen_bars_is_not_stuck():
    fills = programme(150, "classical") * 0.5 * (clock(150) % 32 > 31)
    assert changes(looped(2, 150) + fills) == []


def test_a_difference_that_a_codec_could_make_is_music_if_it_is_rare_or_never_lets_up():
    beat, other = np.resize(hiss(2, -20), 100 * RATE), hiss(100, -20, 1)
    assert changes(beat + 0.5 * other * (clock(100) % 20 > 18)) == []
    assert changes(beat + 0.42 * other) == []
    assert changes(beat + 0.2 * other)[0][1] == "stuck"


@pytest.mark.parametrize("hertz", [50, 60, 220])
def test_hum_is_no_programme_even_if_the_model_takes_it_for_music(hertz):
    hum = sum(audio.tone(hertz * n, 100, RATE, 0.05 / n) for n in (1, 3, 5))
    assert_one_alarm(hum, "no_programme", 85)


@pytest.mark.parametrize("hiss_dbfs", [-70, -60, -55, -50, -45])
def test_hum_with_hiss_is_not_a_loop(hiss_dbfs):
    hum = audio.tone(50, 90, RATE, 0.05) + hiss(90, hiss_dbfs)
    assert_one_alarm(hum, "no_programme", 60, heard="noise")


@pytest.mark.parametrize(("length", "period"), [(1.5, 5), (1, 2), (0.5, 5), (0.6, 0.9), (3, 28)])
def test_gaps_are_dropouts(length, period):
    fault = programme(120) * (clock(120) % period > length) + hiss(120, -80)
    assert_one_alarm(fault, "dropouts", 60, clears_within=int(22 + 2.5 * period))


def test_rests_breaks_and_rare_gaps_are_not_dropouts():
    music, time = programme(120, "electronic"), clock(120)
    assert changes(music * 10 ** (-3 * np.maximum(0, time % 4 - 2))) == []  # dies away
    assert changes(music * ((time % 2 > 0.8) | (time < 30) | (time > 50))) == []
    assert changes(programme(240, "electronic") * (clock(240) % 20 > 0.6)) == []


def test_a_noise_gate_is_not_dropouts():
    phase = clock(120) % 3
    dying = 10 ** (-np.clip(phase - 1.5, 0, 0.3) * 3)  # by 18 dB, before the gate closes
    assert changes((hiss(120, -20) * dying * (phase < 2), "speech")) == []


@pytest.mark.parametrize("db", [25, 30])
def test_a_programme_far_under_its_usual_level_is_low(db):
    low = programme(800 if db == 25 else 100) * 10 ** (-db / 20)
    assert_one_alarm(low, "low_level", 90, before=60, clears_within=10)


def test_a_programme_around_the_threshold_of_dead_air_gives_one_alarm():
    swell = 10 ** ((-32 + 9 * np.sin(2 * np.pi * clock(200) / 40)) / 20)
    assert_one_alarm(programme(200, "electronic") * swell, "dead_air", 60, before=60)


def test_a_quiet_source_a_softer_song_and_a_fade_are_not_low():
    assert changes(programme(200) / 20) == []
    assert changes(programme(70), programme(200) / 5) == []
    assert changes(programme(70), programme(40) * 10 ** (-clock(40) / 25), programme(60)) == []


def test_classical_music_is_low_only_after_a_step():
    loud, soft = (programme(n, "classical") for n in (70, 120))
    dying = 10 ** (-np.minimum(clock(120) * 2, 25) / 20)
    assert changes((loud, "classical"), (soft * dying, "classical")) == []
    assert changes(loud, (soft / 18, "classical")) == []
    assert changes((loud, "classical"), (soft / 18, "classical"))[0][1] == "low_level"


def test_only_a_pair_can_have_a_dead_channel():
    music = programme(40, "electronic")
    assert changes(np.stack([music, hiss(40, -80)])) == [(15, "channel_dead", True)]
    assert changes(np.stack([hiss(40, -57), music])) == [(30, "channel_dead", True)]
    assert changes(np.stack([music, music / 20]), np.stack([music, music, 0 * music])) == []


@pytest.mark.parametrize(("correlation", "within"), [(-1, 10), (-0.7, 20), (-0.5, 40)])
def test_an_inverted_leg_holds_through_wide_passages_and_pauses(correlation, within):
    inverted, pause = stereo(45, correlation), np.zeros((2, 5 * RATE))
    fault = np.concatenate([inverted, stereo(30, 0.05), pause, inverted], 1)
    assert_one_alarm(fault, "phase_reversed", within + 7)


def test_wide_stereo_is_not_reversed():
    assert changes(stereo(120, -0.3), stereo(20, 0.7), stereo(10, -0.9), stereo(20, 0.7)) == []


def test_clipping_takes_longer_where_it_could_be_a_loud_master():
    def clipped(ratio, seconds):
        noise = hiss(seconds, 0)
        return (noise / np.quantile(abs(noise), 1 - ratio)).clip(-1, 1)

    assert_one_alarm(clipped(0.1, 30), "clipping", 10)
    assert changes(clipped(0.03, 45)) == [(40, "clipping", True)]
    assert changes(clipped(0.005, 60)) == []
    soft_passage = clipped(0.1, 15), clipped(0.001, 20), clipped(0.1, 15), clipped(0.005, 40)
    assert changes(*soft_passage) == [(10, "clipping", True), (82, "clipping", False)]
    pause = clipped(0.1, 15), hiss(4, -50), clipped(0.1, 15), programme(5)
    assert changes(*pause) == [(10, "clipping", True), (37, "clipping", False)]


def test_off_format_follows_the_music():
    stretches = (programme(30), "metal"), (programme(20), "speech"), programme(30)
    found = changes(*stretches, allowed={"pop"}, off_format_seconds=30)
    assert [x[1:] for x in found] == [("off_format", True), ("off_format", False)]
    assert changes(*stretches, off_format_seconds=30) == []


def test_a_lost_source_is_not_dead_air_but_its_recording_has_still_failed():
    alarms, silence = Alarms(AlarmSettings()), np.zeros(10 * RATE)
    changes(silence, alarms=alarms)
    assert len(alarms.set(RECORDING_FAILED, True, "the disk is full")) == 1
    assert alarms.set(RECORDING_FAILED, True, "it still is") == []
    lost = [x[:2] for x in alarms.lose_source("gone")]
    assert lost == [("dead_air", False), ("source_lost", True)]
    assert alarms.lose_source("still gone") == []
    assert changes(silence, alarms=alarms) == [(3, "source_lost", False), (10, "dead_air", True)]
    assert [x.kind for x in alarms.clear_all("removed")] == ["dead_air", RECORDING_FAILED]
    assert alarms.active == dict.fromkeys(ALARM_KINDS, False)


def test_a_source_that_comes_back_too_low_is_noticed():
    alarms = Alarms(AlarmSettings())
    changes(programme(70), alarms=alarms)
    alarms.lose_source("gone")
    assert changes(programme(90) / 20, alarms=alarms)[-1][1:] == ("low_level", True)


def test_new_settings_apply_at_once_and_a_model_may_have_another_rate():
    alarms = Alarms(AlarmSettings())
    assert changes(looped(1.3, 30), alarms=alarms, rate=22_050) == []
    alarms.settings = msgspec.structs.replace(alarms.settings, stuck_seconds=20)
    assert changes(looped(1.3, 30), alarms=alarms, rate=22_050)[0][1:] == ("stuck", True)
