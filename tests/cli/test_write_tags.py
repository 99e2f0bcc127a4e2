import os
import resource
import shutil
import subprocess
import sys

import mutagen
import numpy as np
import pytest
from mutagen import id3

from streamgenre import AudioError, FileResult
from streamgenre.audio.decode import read_file
from streamgenre.audio.files import audio_files
from streamgenre.audio.tags import read_tags
from streamgenre.batch import tagging
from streamgenre.batch.tagging import Tagger
from streamgenre.batch.task import Classified
from tests.support import audio
from tests.support.commands import assert_one_line_error, json_lines, streamgenre
from tests.support.needs import require

NAMES = ("-metadata", "artist=Motörhead", "-metadata", "title=Ace")


@pytest.fixture
def song(tmp_path, music_wav):
    def encode(name="a.mp3", *options):
        return audio.ffmpeg("-i", music_wav, "-t", 1, *NAMES, *options, tmp_path / name)

    return encode


def tag(file, genre="jazz", confidence=0.9, state="music", *, replace=False, dry_run=False):
    result = FileResult(str(file), state, genre, confidence, {}, 30, False, [])
    return Tagger(0.7, replace, dry_run).tag(Classified(str(file), result, read_tags(file)))


def samples(file):
    return np.concatenate([block.samples for block in read_file(file)], 1)


@pytest.mark.parametrize(
    "ending", ["mp3", "flac", "ogg", "opus", "m4a", "wav", "aiff", "wma", "wv"]
)
def test_only_the_genre_changes(song, ending):
    file = song(f"a.{ending}")
    before, names = samples(file), read_tags(file)
    assert tag(file, "hip-hop") == "written"
    assert read_tags(file) == names._replace(genre="hip-hop")
    assert tag(file) == "kept: hip-hop"
    assert tag(file, replace=True) == "replaced: hip-hop"
    assert read_tags(file) == names._replace(genre="jazz")
    assert np.array_equal(samples(file), before)
    assert os.listdir(file.parent) == [file.name]


def test_id3_keeps_its_version_and_every_frame(song):
    file = song("a.mp3", "-id3v2_version", 3)
    tags = id3.ID3(file, translate=False)
    tags.add(id3.TYER(text="1980"))
    tags.add(id3.TSIZ(text="123"))  # version 2.4 has no such frame
    tags.add(id3.APIC(data=b"cover"))
    tags.save(v2_version=3)
    before = dict(id3.ID3(file, translate=False))
    tag(file)
    after = id3.ID3(file, translate=False)
    assert (after.version, after.pop("TCON").text, dict(after)) == ((2, 3, 0), ["jazz"], before)


def test_a_new_id3_tag_does_not_hide_the_old_kind(music_mp3, tmp_path):
    old = b"TAG" + b"Ace".ljust(30, b"\0") + b"Lemmy".ljust(94, b"\0") + b"\xff"
    (file := tmp_path / "a.mp3").write_bytes(music_mp3.read_bytes() + old)
    assert tag(file) == "written"
    assert read_tags(file) == ("Lemmy", "Ace", "jazz")
    assert mutagen.File(file).tags.version == (2, 3, 0)


def test_a_genre_in_an_old_id3_tag_behind_a_new_one_is_kept(song):
    file = song()
    file.write_bytes(before := file.read_bytes() + b"TAG".ljust(127, b"\0") + bytes([17]))
    assert (tag(file), file.read_bytes()) == ("kept: Rock", before)


def test_a_wav_keeps_no_trace_of_a_replaced_genre(song):
    file = song("a.wav", "-metadata", "genre=Schlager")
    assert tag(file, replace=True) == "replaced: Schlager"
    assert (file.read_bytes().count(b"IGNR"), b"Schlager" in file.read_bytes()) == (1, False)


def test_a_kill_in_the_middle_of_a_write_leaves_the_song_as_it_was(song):
    file = song()
    before = file.read_bytes()
    code = """import os, sys
from streamgenre.batch import tagging
tagging._set_genre = lambda copy, _: (os.truncate(copy, 99), os.kill(os.getpid(), 9))
tagging._write_genre(sys.argv[1], "jazz")"""
    assert subprocess.run([sys.executable, "-c", code, file]).returncode == -9
    assert file.read_bytes() == before
    assert list(audio_files(file.parent)) == [file]
    assert tag(file) == "written"


def test_extended_attributes_are_kept(song):
    file = song()
    try:
        os.setxattr(file, "user.cart", b"1234")
    except OSError as error:
        require(False, f"this file system has no extended attributes: {error}")
    assert tag(file) == "written"
    assert os.getxattr(file, "user.cart") == b"1234"


def test_what_is_skipped_or_only_tried_stays_byte_for_byte(song):
    plain, tagged = song(), song("b.mp3", "-metadata", "genre=Schlager")
    before = plain.read_bytes(), tagged.read_bytes()
    assert tag(plain, confidence=0.69) == tag(plain, "unknown") == "skipped: low confidence"
    assert tag(plain, "none", state="speech") == "skipped: not music"
    assert tag(plain, dry_run=True) == "would write"
    assert tag(tagged) == tag(tagged, "schlager", replace=True) == "kept: Schlager"
    assert tag(tagged, replace=True, dry_run=True) == "would replace: Schlager"
    assert (plain.read_bytes(), tagged.read_bytes()) == before


def test_permissions_and_symbolic_links_are_kept(song, tmp_path):
    (file := song()).chmod(0o640)
    (link := tmp_path / "link.mp3").symlink_to(file)
    assert tag(link) == "written"
    assert (link.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o640)
    assert read_tags(file).genre == "jazz"


def test_a_file_that_cannot_be_tagged_safely_is_refused(song, tmp_path):
    (read_only := song("a.mp3")).chmod(0o444)
    os.link(linked := song("b.mp3"), tmp_path / "c.mp3")
    unfinished = audio.write_wav(tmp_path / "d.wav", audio.tone(440, 3))
    early = audio.write_wav(tmp_path / "e.wav", audio.tone(440, 1)).read_bytes()[:44]
    unfinished.write_bytes(early + unfinished.read_bytes()[44:])
    reasons = {read_only: "read-only", linked: "hard links", song("f.au"): "format"}
    for file, reason in (reasons | {unfinished: "damaged"}).items():
        before = file.read_bytes()
        with pytest.raises(AudioError, match=reason):
            tag(file)
        assert file.read_bytes() == before
    assert len(os.listdir(tmp_path)) == 6


@pytest.mark.parametrize("reason", ["its audio", "another program"])
def test_the_copy_is_checked_before_it_replaces_the_file(song, monkeypatch, reason):
    file, other = song(), song("b.mp3", "-b:a", "32k")
    before = file.read_bytes()

    def set_genre(copy, _):
        shutil.copy(other, copy) if reason == "its audio" else os.utime(file, (0, 0))

    monkeypatch.setattr(tagging, "_set_genre", set_genre)
    with pytest.raises(AudioError, match=reason):
        tag(file)
    assert file.read_bytes() == before


def test_the_command_tags_a_library_and_outlasts_a_full_disk(music_mp3, music_wav, tmp_path):
    large, small = (
        shutil.copy(music_wav, tmp_path / "a.wav"),
        shutil.copy(music_mp3, tmp_path / "b.mp3"),
    )
    command = ("classify", tmp_path, "--json", "--write-tags", "--min-confidence", 0.4)
    tried = json_lines(streamgenre(*command, "--dry-run").stdout)
    assert [x["tag"] for x in tried] == ["would write"] * 2
    limit = (1 << 20, 1 << 20)
    run = streamgenre(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert run.returncode == 1
    assert [x["tag"] for x in json_lines(run.stdout)] == ["failed: file too large", "written"]
    assert large.read_bytes() == music_wav.read_bytes()
    assert read_tags(small).genre == tried[1]["genre"]
    assert sorted(os.listdir(tmp_path)) == ["a.wav", "b.mp3"]


def test_options_that_would_do_nothing_are_refused(music_mp3):
    assert_one_line_error(streamgenre("classify", music_mp3, "--dry-run"), "--write-tags")
    percent = streamgenre("classify", music_mp3, "--write-tags", "--min-confidence", 80)
    assert_one_line_error(percent, "0 to 1")
