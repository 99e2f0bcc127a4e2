import numpy as np
import pytest
from offline_train.experiments.augment import SETS, augmented, spelt, variants_of

from streamgenre.errors import ConfigError
from tests.support import audio

RATE = 16_000
A5 = audio.tone(880, 10, RATE).reshape(10, RATE)


def hertz(seconds):
    return np.abs(np.fft.rfft(seconds[1])).argmax()


def test_noise_has_the_papers_amplitude_and_a_seed():
    noise = augmented(A5, "noise", 1) - A5
    assert np.abs(noise).max() == pytest.approx(0.03 * 0.5, rel=0.01)
    np.testing.assert_array_equal(augmented(A5, "noise", 1) - A5, noise)
    assert not np.allclose(augmented(A5, "noise", 2) - A5, noise)


def test_an_echo_comes_three_times_each_a_quarter_of_the_last():
    click = np.zeros((2, RATE), "f4")
    click[0, 0] = 1
    heard = augmented(click, "echo", 0).ravel()
    assert {n / RATE: heard[n] for n in heard.nonzero()[0]} == {
        0: 1,
        0.25: 1 / 4,
        0.5: 1 / 16,
        0.75: 1 / 64,
    }


@pytest.mark.parametrize(("variant", "expected"), [("semitone", 932), ("tone", 988)])
def test_a_pitch_shift_keeps_the_length(variant, expected):
    shifted = augmented(A5, variant, 0)
    assert (hertz(shifted), len(shifted)) == (expected, 10)


def test_a_stretch_keeps_the_pitch():
    stretched = [augmented(A5, "stretch", seed) for seed in range(6)]
    assert {(hertz(x), len(x)) for x in stretched} == {(880, 9), (880, 11)}


def test_a_set_is_as_many_times_the_data_as_its_name_says():
    assert [len(variants_of(name)) for name in SETS] == [int(name[1]) for name in SETS]
    assert (spelt("s4fl"), variants_of(spelt("Echo + noise"))) == (
        "S4fL",
        ("original", "echo", "noise"),
    )
    with pytest.raises(ConfigError, match="give one of S1"):
        spelt("S2+echo")
