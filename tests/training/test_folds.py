from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offline_train.data.clips import Clip
from offline_train.data.duplicates import Signature
from offline_train.data.folds import given_split, groups_of, leaky_folds, without_test
from offline_train.data.track import Track
from offline_train.errors import DataError
from offline_train.training.crossval import Experiment

S3 = ("noise", "echo")
NO_SIGNATURE = Signature(np.zeros(1))


def clip(number, label, artist="", split="", digest=None):
    track = Track(Path(str(number)), tuple(filter(None, label.split("|"))), artist, split)
    return Clip(track, digest or str(number), NO_SIGNATURE)


def folds_of(clips, protocol, augment="S1", seed=0, validate=False, learns_from=lambda _: True):
    system = SimpleNamespace(needs_validation=validate, learns_from=learns_from)
    return Experiment(system, augment, protocol, seed=seed).folds(clips)


def balanced():
    return [clip(n, "abcd"[n % 4]) for n in range(200)]


@settings(max_examples=30)
@given(
    st.integers(0, 2**16),
    st.sampled_from(["5-fold", "10-fold", "1+9", "8:1:1", "80:20"]),
    st.booleans(),
)
def test_no_track_artist_or_copy_reaches_two_sides(seed, protocol, validate):
    rng = np.random.default_rng(seed)
    clips = [
        clip(
            n,
            rng.choice([*"abcabcabc", "a|b", "speech"]),
            rng.choice(["", f"artist {rng.integers(30)}"]),
            digest=str(rng.integers(900)),
        )
        for n in range(90)
    ]
    for fold in folds_of(clips, protocol, "S3e", seed, validate):
        side_of = {}
        for side, items in zip(fold._fields, fold, strict=True):
            for item in items:
                for key in filter(
                    None, (item.clip.track.file, item.clip.track.artist, item.clip.digest)
                ):
                    assert side_of.setdefault(key, side) == side
        assert side_of.keys() >= {x.track.file for x in clips if x.track.has_one_genre}
        assert {item.variant for item in fold.valid + fold.test} == {"original"}
        assert Counter(item.variant for item in fold.train) == dict.fromkeys(
            ("original", *S3), len(fold.train) // 3
        )
        assert fold.valid or not validate


@pytest.mark.parametrize(
    ("protocol", "count", "sizes", "test_parts"),
    [
        ("5-fold", 5, (160, 0, 40), 5),
        ("1+9", 9, (160, 20, 20), 1),
        ("8:1:1", 1, (160, 20, 20), 1),
        ("80:20", 1, (160, 0, 40), 1),
        ("70:10:20", 1, (140, 20, 40), 1),
    ],
)
def test_each_protocol_has_its_proportions_and_is_stratified(protocol, count, sizes, test_parts):
    folds = folds_of(balanced(), protocol, validate=False)
    assert [tuple(map(len, fold)) for fold in folds] == [sizes] * count
    assert len({item.clip.digest for fold in folds for item in fold.test}) == test_parts * sizes[2]
    assert len({item.clip.digest for fold in folds for item in fold.valid}) == count * sizes[1]
    assert set(Counter(item.label for item in folds[0].test).values()) == {sizes[2] // 4}


def test_the_leaky_split_does_put_copies_on_both_sides():
    train, _, test = leaky_folds(balanced(), "1+9", S3, 0)[0]
    trained = {item.clip.digest for item in train}
    assert np.mean([item.clip.digest in trained for item in test]) > 0.8


def test_the_official_split_stays_but_for_copies_of_test_tracks(caplog):
    rows = [("train", "1"), ("train", "2"), ("valid", "3"), ("test", "2"), ("test", "4")]
    clips = [clip(n, "a", "same artist", split, digest) for n, (split, digest) in enumerate(rows)]
    (fold,) = folds_of(clips, "official", validate=True)
    assert [[item.clip.digest for item in side] for side in fold] == [["1"], ["3"], ["2", "4"]]
    assert "a copy of it is in the test split" in caplog.text
    with pytest.raises(DataError, match="names a train and a test split"):
        folds_of(balanced(), "official", validate=True)


@pytest.mark.parametrize("labels", ["ab", "abc", "abcdefghij"])
def test_eight_tracks_of_each_label_are_enough_for_ten_folds(labels):
    clips = [clip(n, label) for n, label in enumerate(labels * 8)]
    folds = folds_of(clips, "10-fold", validate=True)
    assert sorted(int(item.clip.digest) for fold in folds for item in fold.test) == [
        *range(len(clips))
    ]


def test_too_few_artists_for_the_folds_is_said():
    clips = [clip(n, "ab"[n % 2], f"artist {n % 4}") for n in range(40)]
    with pytest.raises(DataError, match="needs 10 parts"):
        folds_of(clips, "10-fold", validate=False)


def test_versions_of_a_song_are_one_group_across_artists():
    songs = [("1", "2"), ("2",), ("3", "2"), ("4",)]
    clips = [Clip(Track(Path(), ("a",), songs=x), x[0], NO_SIGNATURE) for x in songs]
    assert groups_of(clips).tolist() == [0, 0, 0, 1]


def test_systems_that_learn_from_more_tracks_are_tested_on_the_same_ones():
    more = balanced() + [clip(200 + n, label) for n, label in enumerate(["a|b", "speech", ""] * 9)]
    plain = folds_of(more, "5-fold", learns_from=lambda track: track.has_one_genre)
    for narrow, wide in zip(plain, folds_of(more, "5-fold"), strict=True):
        assert narrow.test == wide.test
        assert (len(narrow.train), len(wide.train)) == (160, 187)


def test_an_artist_is_one_group_however_the_name_is_written():
    names = ["Beyoncé", "BEYONCE feat. Jay-Z", "Simon & Garfunkel", "Simon and Garfunkel"]
    names += ["Various Artists", "Various Artists", "Ftan"]
    groups = groups_of([clip(n, "a", name) for n, name in enumerate(names)])
    assert groups.tolist() == [0, 0, 1, 1, 2, 3, 4]


def test_tracks_without_a_split_follow_their_artist():
    rows = [("Ann", "test"), ("ann", ""), ("", ""), ("Bo", ""), ("", "test"), ("bo", "valid")]
    clips = [clip(n, "a", artist, split) for n, (artist, split) in enumerate(rows)]
    kept = without_test([x.track for x in clips])
    assert [track.artist for track in kept] == ["", "Bo", "bo"]
    train, valid, _ = given_split([x for x in clips if x.track in kept])
    assert [[x.clip.digest for x in side] for side in (train, valid)] == [["2"], ["3", "5"]]
