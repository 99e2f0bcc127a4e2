from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgenre.analysis.smoother import Smoother
from streamgenre.analysis.summary import Summary
from streamgenre.analysis.window import Window
from streamgenre.audio.preprocessing import Levels

GENRES = tuple("abcde")
MUSIC, SPEECH = [0.98, 0.01, 0.01], [0.01, 0.98, 0.01]
A, B, FLAT = [0.8, 0.05, 0.05, 0.05, 0.05], [0.05, 0.8, 0.05, 0.05, 0.05], [0.08, *[0.23] * 4]


def windows(rows):
    """Rows are (genres, states, level), and perhaps the probability of a new song."""
    for number, (genres, states, dbfs, *new_song) in enumerate(rows, 1):
        levels = Levels(dbfs, (dbfs,), False, 0, 0)
        yield Window(number, number, levels, list(genres), list(states), *new_song)


def smooth(rows):
    return list(map(Smoother(GENRES).update, windows(rows)))


def music(*genres):
    return [(own, MUSIC, -20) for own in genres]


def runs(values):
    return [value for value, _ in groupby(values)]


@given(st.integers(0, 2**32))
def test_whatever_comes_in_an_estimate_is_consistent(seed):
    rng = np.random.default_rng(seed)
    rows = [
        (rng.dirichlet([0.3] * 5), rng.dirichlet([0.3] * 3), rng.uniform(-80, 0)) for _ in range(60)
    ]
    for (_, _, dbfs), estimate in zip(rows, smooth(rows), strict=True):
        assert (estimate.state == "silence") == (dbfs < -60)
        assert (estimate.genre == "none") == (estimate.state != "music")
        assert sum(estimate.probabilities.values()) == pytest.approx(1)
        top = max(estimate.probabilities.values())
        assert estimate.confidence == estimate.probabilities.get(estimate.genre, top)


@given(st.integers(0, 2**32), st.integers(5, 200))
def test_a_real_change_is_followed_soon_whatever_came_before(seed, length):
    before = np.random.default_rng(seed).dirichlet([0.3] * 5, length)
    assert {x.genre for x in smooth(music(*before, *[B] * 30))[length + 12 :]} == {"b"}


@given(st.integers(0, 2**32))
def test_a_close_race_does_not_flap(seed):
    leads = np.random.default_rng(seed).uniform(-0.05, 0.05, 200)
    race = [[0.49 + lead, 0.49 - lead, 0.02, 0, 0] for lead in leads]
    assert runs(x.genre for x in smooth(music(*[A] * 5, *race))) == ["a"]


def test_a_small_lead_wins_if_it_lasts_for_much_of_a_song():
    genres = [
        x.genre
        for x in smooth(music(*[[0.55, 0.4, 0.05, 0, 0]] * 20, *[[0.4, 0.55, 0.05, 0, 0]] * 120))
    ]
    assert runs(genres) == ["a", "b"]
    assert 60 < genres.index("b") < 110


def test_a_moments_doubt_changes_nothing_but_lasting_doubt_is_unknown():
    assert runs(x.genre for x in smooth(music(*[A] * 9, B, *[A] * 9))) == ["a"]
    assert runs(x.genre for x in smooth(music(*[A] * 9, *[FLAT] * 30))) == ["a", "unknown"]
    unsure = (A, [0.4, 0.6, 0], -20)
    assert runs(x.state for x in smooth([*music(*[A] * 5), unsure, *music(A)])) == ["music"]


def test_a_lead_that_wins_early_in_a_song_does_not_win_as_fast_later():
    first, rival = [0.52, 0.48, 0, 0, 0], [0.41, 0.59, 0, 0, 0]
    early, late = (smooth(music(*[first] * n, *[rival] * 8))[-1].genre for n in (3, 30))
    assert (early, late) == ("b", "a")


def test_a_drum_break_is_not_noise_but_lasting_noise_is():
    before, noise = music(*[A] * 9), (A, [0.05, 0, 0.95], -20)
    assert runs(x.state for x in smooth([*before, noise, noise, *before])) == ["music"]
    assert runs(x.state for x in smooth([*before, *[noise] * 9])) == ["music", "noise"]


def test_a_song_keeps_its_genre_through_a_bridge_unless_the_model_hears_a_new_song():
    verse, bridge = [0.8, 0.15, 0.05, 0, 0], [0.2, 0.75, 0.05, 0, 0]

    def genres(new_song):
        rows = [(verse, 0)] * 120 + [(bridge, new_song)] * 5 + [(bridge, 0)] * 5
        return runs(x.genre for x in smooth((own, MUSIC, -20, new) for own, new in rows))

    assert genres(0.1) == ["a"]
    assert genres(0.99) == ["a", "b"]


def test_a_new_song_that_the_model_did_not_notice_is_followed_all_the_same():
    found = smooth([(A, MUSIC, -20, 0)] * 400 + [(B, MUSIC, -20, 0)] * 60)
    assert runs(x.genre for x in found)[-1] == "b"


def test_a_doubtful_genre_is_named_only_once_it_has_lasted():
    genres = [x.genre for x in smooth([([0.49, 0.2, 0.11, 0.1, 0.1], MUSIC, -20, 0)] * 300)]
    assert runs(genres) == ["unknown", "a"]
    assert 90 < genres.index("a") < 240


def test_a_new_section_of_the_same_genre_does_not_start_a_new_song():
    rows = [(A, 0)] * 120 + [([0.45, 0.25, 0.1, 0.1, 0.1], 0.99)] * 4 + [(A, 0)] * 9
    assert runs(x.genre for x in smooth((own, MUSIC, -20, new) for own, new in rows)) == ["a"]


@pytest.mark.parametrize(
    ("genre", "delay"), [("hip-hop", 3), ("Hip Hop", 3), ("Rap", 3), ("jazz", 1), ("Grapevine", 1)]
)
def test_a_bare_line_of_rap_is_not_talk_but_lasting_talk_is(genre, delay):
    rows = [(A, MUSIC, -20, 0)] * 20 + [(A, SPEECH, -20, 0)] * 9
    states = [x.state for x in map(Smoother((genre, *GENRES[1:])).update, windows(rows))]
    assert states.index("speech") == 19 + delay


def test_talk_and_silence_end_a_song_and_the_next_starts_afresh():
    rows = [*music(*[A] * 9), *[(A, SPEECH, -20)] * 3, (A, MUSIC, -90), *music(*[B] * 3)]
    assert runs((x.state, x.genre) for x in smooth(rows)) == [
        ("music", "a"),
        ("speech", "none"),
        ("silence", "none"),
        ("music", "b"),
    ]


def test_a_file_has_its_commonest_sound_and_the_genre_of_its_music():
    summary = Summary(GENRES, 12)
    for window in windows([*[(B, MUSIC, -90)] * 30, *music(*[A] * 6), *[(B, SPEECH, -20)] * 5]):
        summary.add(window)
    assert summary.state == "music"
    assert summary.probabilities == pytest.approx(A)


def test_a_files_first_windows_count_less_than_its_full_ones():
    summary = Summary(GENRES, 12)
    for window in windows(music(*[B] * 8, *[A] * 4)):
        summary.add(window)
    assert summary.probabilities[0] > summary.probabilities[1]
