"""The integrity check, excerpts, the search for copies, and the cache."""

import os
import shutil

import numpy as np
import pytest

from offline_train.data.cache import Cache
from offline_train.data.clips import load_clips
from offline_train.data.duplicates import found_in, pack_hashes
from offline_train.data.excerpts import Sampling, read_excerpts
from offline_train.data.folds import groups_of
from offline_train.data.layouts import find_tracks
from offline_train.data.track import Track
from offline_train.errors import DataError
from tests.support import audio
from tests.support.music import RATE, song, write_song


def clips_of(files, folder):
    return load_clips([Track(file, ("a",)) for file in files], Cache(folder))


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
    clips = load_clips(tracks, Cache(tmp_path / "cache"))
    assert [(x.seconds, x.track.artist, x.digest) for x in clips] == [
        (3, "Ann", clips[0].digest)
    ] * 12
    assert len(caplog.records) == 4
    assert all(
        name in caplog.text for name in ("headless", "none", "cut.mp3: too short", "only silence")
    )
    with pytest.raises(DataError, match="4 of 8 files cannot be used"):
        load_clips(tracks[-8:], Cache(tmp_path / "cache"))


@pytest.mark.parametrize("kind", ["wav", "mp3", "ogg", "flac", "m4a"])
def test_excerpts_come_from_across_the_whole_song(kind, tmp_path):
    rising = np.concatenate([audio.tone(hertz, 30, RATE) for hertz in (300, 500, 700)])
    file = audio.ffmpeg(
        "-i", audio.write_wav(tmp_path / "a.wav", rising, RATE), tmp_path / f"b.{kind}"
    )
    excerpts = read_excerpts(file, RATE, Sampling(3, 12))
    assert [{np.abs(np.fft.rfft(x)).argmax() for x in seconds} for seconds in excerpts] == [
        {300},
        {500},
        {700},
    ]
    assert [len(x) for x in excerpts] == [12] * 3
    assert [len(x) for x in read_excerpts(file, RATE, Sampling(4, 30))] == [90]


def test_a_file_that_was_cut_short_gives_the_excerpts_that_it_has(tmp_path):
    wav = write_song(tmp_path / "a.wav", "electronic", 0, 90)
    file = audio.ffmpeg("-i", wav, tmp_path / "a.mp3")
    os.truncate(file, file.stat().st_size // 3)
    assert 12 <= sum(map(len, read_excerpts(file, RATE, Sampling(3, 12)))) <= 30


@pytest.mark.parametrize("music", ["rendered", "real"])
def test_copies_are_found_by_their_sound(music, request, tmp_path):
    if music == "real":
        sample = request.getfixturevalue("sample")
        originals = [x for x, label in sample.items() if label in ("pop", "classical", "disco")]
    else:
        parts = ("classical", "electronic") * 4
        originals = [write_song(tmp_path / f"{n}.wav", x, n, 16) for n, x in enumerate(parts)]
    quiet = ("-b:a", "48k", "-af", "volume=0.2", tmp_path / "quiet.mp3")
    late = ("-af", "adelay=1300", "-ar", 22050, "-t", 15, tmp_path / "late.flac")
    copies = [audio.ffmpeg("-i", originals[0], *quiet), audio.ffmpeg("-i", originals[5], *late)]
    clips = clips_of(originals + copies, tmp_path)
    assert groups_of(clips).tolist() == [*range(len(originals)), 0, 5]
    signatures = [clip.signature for clip in clips]
    found = found_in(pack_hashes(signatures[:6]), signatures)
    assert found.tolist() == [True] * 6 + [False] * (len(originals) - 6) + [True] * 2


def test_songs_that_open_with_the_same_jingle_are_not_copies(tmp_path):
    jingle = audio.demo_part("speech", 20, RATE)
    files = [
        audio.write_wav(tmp_path / f"{x}.wav", np.concatenate([jingle, song(x, 0, 60)]), RATE)
        for x in ("classical", "electronic")
    ]
    files.append(
        audio.ffmpeg("-i", files[0], "-af", "adelay=700,volume=0.3", tmp_path / "copy.mp3")
    )
    assert groups_of(clips_of(files, tmp_path)).tolist() == [0, 1, 0]


def test_a_file_that_changes_is_decoded_again(tmp_path):
    (before,) = clips_of([write_song(tmp_path / "a.wav", "classical", 0, 4)], tmp_path)
    assert before.seconds == 4
    (after,) = clips_of([write_song(tmp_path / "a.wav", "classical", 0, 6)], tmp_path)
    assert (after.seconds, len(after.audio(8000)), np.abs(after.audio()).max()) == (6, 48_000, 1)
