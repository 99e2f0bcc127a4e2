import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offline_train.data.layouts import find_tracks
from offline_train.data.split import assign_splits, grouped_folds, require_enough, without_test
from offline_train.data.store import Clip, load_clips
from offline_train.data.track import Track
from offline_train.errors import DataError
from tests.support import audio

CLEAN = "file,labels,artist,split\na/1.wav,Drive-Time,Ann,train\na/2.wav,Drive-Time|Jazz,Bö,test\n"


def table(folder, text):
    (folder / "labels.csv").write_text(text, newline="")
    return find_tracks(folder)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Our library, 2027\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("file,labels", "FILE,Genre").replace("train", "Training"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("Drive-Time|", "drive-time | "),
        CLEAN + CLEAN + "a/3.wav,Jazz,Cy,excluded",
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(text, tmp_path):
    assert table(tmp_path, text) == [
        Track(tmp_path / "a/1.wav", ("Drive-Time",), "Ann", "train"),
        Track(tmp_path / "a/2.wav", ("Drive-Time", "Jazz"), "Bö", "test"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,style\na,b", "no header row"),
        (CLEAN + "b.wav,Jazz,Earth, Wind,train", "line 4: more values than columns"),
        (CLEAN + "b.wav,Jazz,Cy,dev", "line 4: unknown split 'dev'"),
        (CLEAN + "a/1.wav,Jazz,Ann,train", "line 4: a/1.wav is listed twice"),
        ("file,label,genre\na,b,c", "mean the same"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_line(text, message, tmp_path):
    with pytest.raises(DataError, match=message):
        table(tmp_path, text)


def test_broken_files_are_skipped_and_listed_and_too_many_are_an_error(
    tmp_path, music_wav, music_mp3, caplog
):
    (data := tmp_path / "data/pop").mkdir(parents=True)
    audio.ffmpeg("-i", music_wav, "-t", 3, "-metadata", "artist=Ann", data / "0.flac")
    for number in range(1, 12):
        shutil.copy(data / "0.flac", data / f"{number}.flac")
    (data / "headless.wav").write_bytes(music_wav.read_bytes()[1000:])
    (data / "none.mp3").write_bytes(music_mp3.read_bytes()[:200])
    (data / "cut.mp3").write_bytes(music_mp3.read_bytes()[:12_000])
    audio.write_wav(data / "silent.wav", np.zeros(200_000))
    tracks = find_tracks(data.parent)
    clips = load_clips(tracks, tmp_path / "cache", 16_000)
    assert [(x.seconds, x.track.artist, x.digest) for x in clips] == [
        (3, "Ann", clips[0].digest)
    ] * 12
    assert len(caplog.records) == 4
    assert all(
        name in caplog.text for name in ("headless", "none", "cut.mp3: too short", "only silence")
    )
    with pytest.raises(DataError, match="4 of 8 files cannot be used"):
        load_clips(tracks[-8:], tmp_path / "cache", 16_000)
    with pytest.raises(DataError, match="no file of the label 'jazz'"):
        load_clips([*tracks[:12], Track(data / "gone.wav", ("jazz",))], tmp_path / "cache", 16_000)


def test_too_few_tracks_names_the_label():
    tracks = [Track(Path(), (label,)) for label in ["pop"] * 8 + ["Schlager"] * 7]
    with pytest.raises(DataError, match=r"but 'Schlager' has 7$"):
        require_enough(tracks)


@given(st.integers(0, 2**16))
def test_no_artist_or_recording_is_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    artists = [rng.choice(["", f"Artist {n}", f"ARTIST {n}"]) for n in rng.integers(40, size=60)]
    clips = [
        Clip(
            Track(Path(), (rng.choice(list("abc")),), x),
            Path(),
            9,
            str(rng.integers(300)),
            np.zeros(1),
        )
        for x in artists
    ]
    splits = [clip.track.split for clip in assign_splits(clips, seed)]
    folds = {
        index: number for number, fold in enumerate(grouped_folds(clips, 5, seed)) for index in fold
    }
    assert set(splits) == {"train", "valid"}
    for sides in (splits, folds):
        seen = {}
        for index, clip in enumerate(clips):
            for key in filter(None, (clip.track.artist.lower(), clip.digest)):
                assert seen.setdefault(key, sides[index]) == sides[index]


def test_test_artists_are_never_trained_on():
    rows = [("Ann", "test"), ("ann", ""), ("", ""), ("Bo", ""), ("", "test")]
    kept = without_test([Track(Path(), (), artist, split) for artist, split in rows])
    assert [track.artist for track in kept] == ["", "Bo"]
