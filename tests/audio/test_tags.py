import pytest

from streamgenre import AudioError
from streamgenre.audio.tags import Tags, decode_text, read_tags
from streamgenre.audio.upload import Upload
from tests.support.audio import ffmpeg

TAGS = Tags("Motörhead", "Don’t – Ace", "Rock")  # noqa: RUF001


def tagged(source, path, *options, **tags):
    pairs = [x for name, text in tags.items() for x in ("-metadata", f"{name}={text}")]
    return ffmpeg("-i", source, "-t", 1, *pairs, *options, path)


@pytest.mark.parametrize("suffix", ["mp3", "flac", "ogg", "opus", "m4a", "wav", "wma", "mka", "wv"])
def test_tags_are_read_from_files_and_uploads(suffix, music_wav, tmp_path):
    file = tagged(music_wav, tmp_path / f"a.{suffix}", **TAGS._asdict())
    assert read_tags(file) == TAGS
    with file.open("rb") as content, Upload(content, 60) as upload:
        assert (upload.artist, upload.title, upload.genre) == TAGS


def test_id3v1_is_latin_1_and_numbers_its_genres(music_mp3, tmp_path):
    fields = [text.encode("cp1252").ljust(30, b"\0") for text in (TAGS.title, TAGS.artist)]
    tag = b"TAG" + b"".join(fields) + bytes(64) + bytes([17])
    (tmp_path / "a.mp3").write_bytes(music_mp3.read_bytes() + tag)
    assert read_tags(tmp_path / "a.mp3") == TAGS


def test_aiff_calls_its_artist_the_author(music_wav, tmp_path):
    assert read_tags(tagged(music_wav, tmp_path / "a.aiff", author="Björk")).artist == "Björk"


def test_the_name_of_a_video_s_audio_track_is_not_its_title(music_wav, tmp_path):
    track = ("-metadata:s:a", "title=Stereo")
    assert read_tags(tagged(music_wav, tmp_path / "a.mkv", *track)).title == ""
    assert read_tags(tagged(music_wav, tmp_path / "a.mkv", *track, title="Live")).title == "Live"


def test_a_file_that_does_not_open_says_why(tmp_path):
    with pytest.raises(AudioError, match="no such file"):
        read_tags(tmp_path / "a.mp3")


@pytest.mark.parametrize("text", ["", "é", "Beyoncé", "¡¿Qué?!", "ÄÖÜ äöü ß", "½ € … ™", "Cœur"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_text_is_read_in_either_encoding(text, encoding):
    assert decode_text(text.encode(encoding)) == text
