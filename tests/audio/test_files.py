"""Any ordinary file gives nearly the same answer, and a broken one a clear error."""

import os
import shutil

import numpy as np
import pytest

from streamgenre import AudioError, classify_file
from tests.support import audio
from tests.support.audio import ffmpeg

FORMS = {
    "u8.wav": "-c:a pcm_u8",
    "bwf.wav": "-c:a pcm_s24le -write_bext 1 -ar 96000",
    "rf64.wav": "-c:a pcm_s32le -rf64 always -ar 192000",
    "double.wav": "-c:a pcm_f64le -ar 22050 -ac 1",
    "a.flac": "-ar 44100",
    "a.mp2": "-b:a 256k",
    "a.mp3": "-ar 32000",
    "a.m4a": "",
    "a.aac": "",
    "a.ogg": "-c:a libvorbis",
    "a.au": "-ar 16000",
    "a.aiff": "",
    "surround.ac3": "-ac 6",
    "eight.wav": "-af pan=7.1|c2=c0|c3=c1",
    "eight.wv": "-af pan=7.1|c6=c0|c7=c1",
    "quiet.wav": "-af volume=-30dB",
    "offset.wav": "-af volume=0.5,dcshift=0.2",
    "reversed.wav": "-af pan=stereo|c0=c0|c1=-1*c0",
    "video.mkv": "-f lavfi -i color=size=32x32:rate=2 -shortest",
}


@pytest.fixture(scope="module")
def original(sample, tmp_path_factory):
    clip = next(path for path in sample if path.name == "disco-3.opus")
    return ffmpeg("-i", clip, "-t", 16, "-ac", 2, tmp_path_factory.mktemp("forms") / "original.wav")


def assert_same(result, expected, tolerance):
    assert (result.state, result.genre) == (expected.state, expected.genre)
    assert result.probabilities == pytest.approx(expected.probabilities, abs=tolerance)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_nearly_the_same_answer(name, original, tmp_path):
    result = classify_file(ffmpeg("-i", original, *FORMS[name].split(), tmp_path / name))
    assert_same(result, classify_file(original), 0.08)
    assert result.duration_seconds == pytest.approx(16, abs=0.1)


def test_the_telephone_band_keeps_the_genre(original, tmp_path):
    assert classify_file(ffmpeg("-i", original, "-ar", 8000, tmp_path / "a.wav")).genre == "disco"


@pytest.mark.parametrize(
    "name", ["http:a", "concat:a|b", "-", "a b%20?#.txt", "Caf\udce9.wav", "a.jpg"]
)
def test_any_name_will_do(name, music_mp3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_same(classify_file(shutil.copy(music_mp3, name)), classify_file(music_mp3), 1e-6)


def test_cover_art_and_tags_in_another_encoding_change_nothing(music_mp3, tmp_path):
    (tmp_path / "c.rgb").write_bytes(os.urandom(3_000_000))
    raw = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "1000x1000")
    art = ffmpeg(*raw, "-i", tmp_path / "c.rgb", tmp_path / "c.png")
    copy = ("-c", "copy", "-write_xing", 0, "-metadata", "title=Caf\udce9")
    tagged = ffmpeg("-i", music_mp3, "-i", art, "-map", 0, "-map", 1, *copy, tmp_path / "art.mp3")
    assert_same(classify_file(tagged), classify_file(music_mp3), 1e-6)
    latin = ffmpeg("-i", music_mp3, *copy[-2:], tmp_path / "latin.wav")
    assert_same(classify_file(latin), classify_file(music_mp3), 0.01)
    with pytest.raises(AudioError, match="no audio track"):
        classify_file(art)


@pytest.mark.parametrize("suffix", ["wav", "mp3", "flac", "ogg"])
def test_a_cut_off_file_counts_as_far_as_it_decodes(suffix, music_wav, tmp_path):
    file = ffmpeg("-i", music_wav, tmp_path / f"a.{suffix}")
    os.truncate(file, file.stat().st_size // 2)
    result = classify_file(file)
    assert result.duration_seconds == pytest.approx(15, abs=1.5)
    assert result.genre == "electronic"


def test_a_change_of_rate_inside_a_file(music_mp3, tmp_path):
    other = ffmpeg("-i", music_mp3, "-ar", 22_050, "-ac", 1, tmp_path / "b.mp3")
    (tmp_path / "both.mp3").write_bytes(music_mp3.read_bytes() + other.read_bytes())
    assert classify_file(tmp_path / "both.mp3").duration_seconds == pytest.approx(60, abs=0.3)


def test_one_second_is_enough_and_is_flagged(tmp_path):
    result = classify_file(audio.write_wav(tmp_path / "a.wav", audio.demo_part("electronic", 1)))
    assert (result.state, result.short) == ("music", True)
    with pytest.raises(AudioError, match=r"too short: 0\.90 s"):
        classify_file(audio.write_wav(tmp_path / "a.wav", audio.demo_part("electronic", 0.9)))


def test_broken_files_say_what_is_wrong(music_wav, music_mp3, tmp_path):
    cases = {
        "the file is empty": b"",
        "no audio track|not an audio file": music_wav.read_bytes()[1000:],
        "too short": music_mp3.read_bytes()[:200],
        "no audio could be decoded": music_wav.read_bytes()[:44],
    }
    for cause, content in cases.items():
        (tmp_path / "a.wav").write_bytes(content)
        with pytest.raises(AudioError, match=cause):
            classify_file(tmp_path / "a.wav")


def test_a_playlist_file_contacts_no_server(serve, music_mp3, tmp_path):
    server = serve(lambda request: request.send(music_mp3.read_bytes()))
    playlist = (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:30\n#EXTINF:30,\n{server.url}/a.mp3\n#EXT-X-ENDLIST\n"
    )
    (tmp_path / "a.m3u8").write_text(playlist)
    with pytest.raises(AudioError):
        classify_file(tmp_path / "a.m3u8")
    assert server.requests == []


def test_zeros_faint_hum_and_nan_are_silence(tmp_path):
    nan = ffmpeg("-f", "lavfi", "-i", "aevalsrc=0/0:d=5", "-c:a", "pcm_f32le", tmp_path / "nan.wav")
    zeros = audio.write_wav(tmp_path / "zeros.wav", np.zeros(5 * audio.RATE))
    hum = audio.write_wav(tmp_path / "hum.wav", audio.tone(50, 5, peak=0.001))
    for result in map(classify_file, (nan, zeros, hum)):
        assert (result.state, result.genre) == ("silence", "none")
        assert sum(result.probabilities.values()) == pytest.approx(1)
