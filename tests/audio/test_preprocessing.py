import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgenre.audio.decode import Block
from streamgenre.audio.preprocessing import Preprocessor, SecondCutter
from tests.support.audio import tone

TONE = tone(440, 1, 16_000)
TONE_DBFS = 20 * np.log10(0.5 / 2**0.5)


def preprocess(*channels):
    return Preprocessor(16_000)(Block(np.array(channels, "f4"), 16_000))


@pytest.mark.parametrize(
    "rate", [4000, 8000, 11_025, 22_050, 32_000, 44_056, 44_100, 96_000, 384_000]
)
def test_every_second_in_gives_an_unbroken_second_out(rate):
    preprocessor, second = Preprocessor(16_000), Block(tone(440, 1, rate)[None], rate)
    out = np.array([preprocessor(second)[0] for _ in range(150)])
    assert out.shape == (150, 16_000)
    assert np.abs(out[2:] - out[1]).max() < 1e-3
    assert np.abs(np.fft.rfft(out[-1])).argmax() == 440


def test_levels_leave_out_a_dc_offset_and_stop_at_the_floor():
    mono, levels = preprocess(TONE + 0.3, TONE * 0 + 0.3)
    assert levels.channel_dbfs == pytest.approx((TONE_DBFS, -120), abs=0.01)
    assert levels.dbfs == pytest.approx(TONE_DBFS - 3.01, abs=0.01)
    assert mono == pytest.approx(TONE / 2, abs=1e-5)
    assert levels.correlation == pytest.approx(0, abs=1e-4)
    assert levels.audio is None


def test_channels_that_cancel_are_heard_through_one():
    mono, levels = preprocess(0.9 * TONE, -TONE)
    assert levels.correlation == pytest.approx(-1.8 / 1.81, abs=1e-4)
    assert mono == pytest.approx(-TONE, abs=1e-5)
    other = tone(555, 1, 16_000)
    assert preprocess(TONE, other)[0] == pytest.approx((TONE + other) / 2, abs=1e-5)
    left = TONE + 0.5 * other
    assert preprocess(left, 0.4 * other - TONE)[0] == pytest.approx(left, abs=1e-5)


def test_samples_that_are_not_numbers_are_counted_and_go_no_further():
    broken = TONE.copy()
    broken[:3] = np.nan, np.inf, -1e30
    mono, levels = preprocess(broken)
    assert levels.bad_samples == 3
    assert np.isfinite(mono).all()
    assert levels.dbfs == pytest.approx(TONE_DBFS, abs=0.01)


def test_clipping_is_measured():
    assert preprocess((4 * TONE).clip(-1, 1))[1].clipped_ratio == pytest.approx(2 / 3, abs=0.01)
    assert preprocess(1.9 * TONE)[1].clipped_ratio == 0


@given(st.lists(st.sampled_from([0, 1, 3, 7, 7, 14, 30]), max_size=20))
def test_the_cutter_gives_the_same_seconds_for_any_blocks(sizes):
    samples = np.arange(sum(sizes), dtype="f4")[None]
    blocks = [Block(part, 7) for part in np.split(samples, np.cumsum(sizes, dtype=int), 1)]
    seconds = [second.samples[0].tolist() for second in list(SecondCutter().cut(blocks))]
    assert seconds == samples[0, : sum(sizes) // 7 * 7].reshape(-1, 7).tolist()


def test_a_change_of_format_starts_a_new_second():
    shapes = [(1, 3, 4), (2, 3, 4), (2, 3, 5), (2, 3, 5)]
    blocks = (Block(np.full(x[:2], n, "f4"), x[2]) for n, x in enumerate(shapes))
    assert [x.samples.tolist() for x in SecondCutter().cut(blocks)] == [[[2, 2, 2, 3, 3]] * 2]
