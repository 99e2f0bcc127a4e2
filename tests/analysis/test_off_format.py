from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

from streamgenre.analysis.estimate import Estimate
from streamgenre.analysis.off_format import FormatCheck

ALLOWED, SPAN, SONG = frozenset({"rock", "metal"}), 720, 210


def music(inside, seconds, state="music"):
    probabilities = dict.fromkeys(ALLOWED, inside / 2) | {"jazz": 1 - inside, "pop": 0}
    return [Estimate(0, state, "unknown", 0, probabilities, -20)] * seconds


def alarms(estimates):
    check = FormatCheck()
    return [check.update(estimate, ALLOWED, SPAN) for estimate in estimates]


@given(st.integers(0, 5))
def test_one_misjudged_song_raises_nothing_wherever_it_comes(before):
    assert not any(alarms(music(0.7, before * SONG) + music(0, SONG) + music(0.7, 4 * SONG)))


def test_the_wrong_format_is_raised_once_even_if_no_genre_is_named_and_cleared_after_a_song():
    found = alarms(music(0.9, 900) + music(0.1, 1500) + music(0.9, 1500))
    assert [value for value, _ in groupby(found)] == [False, True, False]
    assert 900 + SONG < found.index(True) < 900 + SPAN
    assert found[2400 + 60]
    assert not found[2400 + SONG]


def test_a_narrow_format_needs_less_probability_than_a_wide_one():
    probabilities = {"country": 0.12, "rock": 0.88} | dict.fromkeys("abcdefghijk", 0.0)
    estimate = Estimate(0, "music", "rock", 0.88, probabilities, -20)
    assert not FormatCheck().update(estimate, frozenset({"country"}), 1)
    assert FormatCheck().update(estimate, frozenset({"country", *"abcdef"}), 1)


def test_talk_neither_raises_nor_clears_it():
    assert not any(alarms(music(0, 5000, "speech")))
    assert all(alarms(music(0, SPAN) + music(1, 5000, "speech"))[SPAN:])


def test_it_ends_with_the_hours_of_the_format():
    check = FormatCheck()
    assert [check.update(x, ALLOWED, 3) for x in music(0, 3)] == [False, False, True]
    assert not check.update(*music(0, 1), None, 3)
    assert not check.update(*music(0, 1), ALLOWED, 3)
