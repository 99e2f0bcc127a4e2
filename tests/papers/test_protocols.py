from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from offline_train.data.split import groups_of
from offline_train.data.store import Clip, load_clips
from offline_train.experiments.augment import variants_of
from offline_train.experiments.protocols import honest_folds, leaky_folds

from offline_train.data.track import Track
from offline_train.errors import DataError
from tests.support import audio

S3 = variants_of("S3e")


def clip(number, label, artist="", split="", digest=None):
    return Clip(
        Track(Path(str(number)), (label,), artist, split),
        Path(),
        30,
        digest or str(number),
        np.zeros(1),
    )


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
            rng.choice(list("abc")),
            rng.choice(["", f"artist {rng.integers(30)}"]),
            digest=str(rng.integers(900)),
        )
        for n in range(90)
    ]
    for fold in honest_folds(clips, protocol, S3, seed, validate=validate):
        side_of = {}
        for side, items in zip(fold._fields, fold, strict=True):
            for item in items:
                for key in filter(
                    None, (item.clip.track.file, item.clip.track.artist, item.clip.digest)
                ):
                    assert side_of.setdefault(key, side) == side
        assert side_of.keys() >= {x.track.file for x in clips}
        assert {item.variant for item in fold.valid + fold.test} == {"original"}
        assert Counter(item.variant for item in fold.train) == dict.fromkeys(
            S3, len(fold.train) // 3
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
    folds = honest_folds(balanced(), protocol, variants_of("S1"), 0, validate=False)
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
    (fold,) = honest_folds(clips, "official", variants_of("S1"), 0, validate=True)
    assert [[item.clip.digest for item in side] for side in fold] == [["1"], ["3"], ["2", "4"]]
    assert "a copy of it is in the test split" in caplog.text
    with pytest.raises(DataError, match="names a train and a test split"):
        honest_folds(balanced(), "official", S3, 0, validate=True)


@pytest.mark.parametrize("labels", ["ab", "abc", "abcdefghij"])
def test_eight_tracks_of_each_label_are_enough_for_ten_folds(labels):
    clips = [clip(n, label) for n, label in enumerate(labels * 8)]
    folds = honest_folds(clips, "10-fold", variants_of("S1"), 0, validate=True)
    assert sorted(int(item.clip.digest) for fold in folds for item in fold.test) == [
        *range(len(clips))
    ]


def test_too_few_artists_for_the_folds_is_said():
    clips = [clip(n, "ab"[n % 2], f"artist {n % 4}") for n in range(40)]
    with pytest.raises(DataError, match="needs 10 parts"):
        honest_folds(clips, "10-fold", S3, 0, validate=False)


def test_versions_of_a_song_are_one_group_across_artists():
    songs = [("1", "2"), ("2",), ("3", "2"), ("4",)]
    clips = [Clip(Track(Path(), ("a",), songs=x), Path(), 30, x[0], np.zeros(1)) for x in songs]
    assert groups_of(clips).tolist() == [0, 0, 0, 1]


def test_copies_are_found_by_their_sound(sample, tmp_path):
    originals = [path for path, label in sample.items() if label in ("pop", "classical", "disco")]
    copies = [
        audio.ffmpeg(
            "-i", originals[0], "-b:a", "48k", "-af", "volume=0.2", tmp_path / "quiet.mp3"
        ),
        audio.ffmpeg(
            "-i", originals[5], "-af", "adelay=1300", "-ar", 22050, "-t", 15, tmp_path / "late.flac"
        ),
    ]
    clips = load_clips(
        [Track(x, ("a",)) for x in originals + copies], tmp_path, 16_000, keep_audio=False
    )
    assert groups_of(clips).tolist() == [*range(len(originals)), 0, 5]
