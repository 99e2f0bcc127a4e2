"""Any ordinary file gives nearly the same answer, and a broken one a clear error."""

import gc
import io
import itertools
import os
import random
import shutil
import subprocess
import sys

import av
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgenre import AudioError, classify_file
from streamgenre.audio.decode import decode, read_bytes, read_file
from streamgenre.audio.formats import ogg_links
from streamgenre.audio.upload import Upload
from streamgenre.sources.file import DEMO
from tests.support import audio
from tests.support.audio import encoded_tone, ffmpeg
from tests.support.waiting import until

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
def original(music_wav, tmp_path_factory):
    return ffmpeg("-i", music_wav, "-t", 16, tmp_path_factory.mktemp("forms") / "original.wav")


def assert_same(result, expected, tolerance):
    assert (result.state, result.genre) == (expected.state, expected.genre)
    assert result.probabilities == pytest.approx(expected.probabilities, abs=tolerance)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_nearly_the_same_answer(name, original, tmp_path):
    result = classify_file(ffmpeg("-i", original, *FORMS[name].split(), tmp_path / name))
    assert_same(result, classify_file(original), 0.08)
    assert result.duration_seconds == pytest.approx(16, abs=0.1)


def test_the_telephone_band_keeps_the_genre(sample, tmp_path):
    clip = next(path for path in sample if path.name == "disco-3.opus")
    assert classify_file(ffmpeg("-i", clip, "-ar", 8000, tmp_path / "a.wav")).genre == "disco"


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


def seconds_of(path):
    return sum(block.seconds for block in read_file(path))


def pitch_of(path):
    return round(int(np.abs(np.fft.rfft(next(read_file(path)).samples[0])).argmax()), -2)


@pytest.mark.parametrize("suffix", ["mp3", "aac", "m4a", "flac", "ogg", "opus"])
@pytest.mark.parametrize("damaged", [False, True])
def test_both_ways_of_decoding_give_the_same_samples(suffix, damaged, music_wav, tmp_path):
    file = ffmpeg("-i", music_wav, "-t", 4.5, tmp_path / f"a.{suffix}")
    if damaged:
        content = bytearray(file.read_bytes())
        content[len(content) // 2 : len(content) // 2 + 900] = random.Random(1).randbytes(900)
        file.write_bytes(content)
    with av.open(file) as container:
        expected = list(decode(container))
    blocks = list(read_file(file))
    assert [block.seconds for block in blocks] == [block.seconds for block in expected]
    assert all(np.array_equal(a.samples, b.samples) for a, b in zip(blocks, expected, strict=True))


def test_common_formats_are_not_decoded_frame_by_frame(music_mp3, monkeypatch):
    monkeypatch.setattr("streamgenre.audio.decode.decode_packets", None)
    assert seconds_of(music_mp3) == pytest.approx(30, abs=0.1)


def test_decoding_leaves_no_file_open_for_the_garbage_collector(music_mp3, cleanup):
    gc.disable()
    cleanup.callback(gc.enable)
    before = psutil.Process().num_fds()
    for path in (music_mp3, DEMO) * 5:
        next(read_file(path))
    seconds_of(music_mp3)
    until(lambda: psutil.Process().num_fds() <= before, 10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".flac", ".m4a", ".aiff"])
def test_reading_a_file_gives_no_warning(suffix, tmp_path):
    encoded_tone(path := tmp_path / f"a{suffix}", 500, 2)
    assert seconds_of(path) == pytest.approx(2, abs=0.1)


def test_reading_a_pipe_prints_no_warning(tmp_path):
    code = "from streamgenre.audio.decode import read_file; list(read_file('/dev/stdin'))"
    flac = encoded_tone(tmp_path / "a.flac", 500, 2)
    result = subprocess.run([sys.executable, "-c", code], input=flac, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize("codec", ["libvorbis", "libopus"])
def test_a_chained_ogg_is_read_whole_even_if_a_link_is_cut_off(codec, tmp_path):
    forms = ((), ("-ar", 24_000, "-ac", 2), ("-b:a", "96k"))
    links = [encoded_tone(tmp_path / "a.ogg", 500, 3, "-c:a", codec, *form) for form in forms]
    (tmp_path / "a.ogg").write_bytes(b"".join(links))
    assert seconds_of(tmp_path / "a.ogg") == pytest.approx(9, abs=0.1)
    with (tmp_path / "a.ogg").open("rb") as file, Upload(file, 60) as upload:
        assert sum(block.seconds for block in upload.blocks()) == pytest.approx(9, abs=0.1)
    (tmp_path / "a.ogg").write_bytes(links[0][:-700] + links[1] + links[2])
    assert 8 <= round(seconds_of(tmp_path / "a.ogg"), 1) <= 9


@pytest.mark.parametrize("claimed_seconds", [0, 2])
@pytest.mark.parametrize("rf64", ["never", "always"])
def test_a_wav_whose_header_was_never_updated_is_read_whole(
    claimed_seconds, rf64, music_wav, tmp_path
):
    file = ffmpeg("-i", music_wav, "-rf64", rf64, tmp_path / "a.wav")
    content = bytearray(file.read_bytes())
    field = 28 if rf64 == "always" else content.index(b"data") + 4
    content[field : field + 4] = (claimed_seconds * 4 * audio.RATE).to_bytes(4, "little")
    file.write_bytes(content)
    assert seconds_of(file) == 30


def test_a_wav_past_4_gib_goes_on_after_its_overflowed_length(tmp_path):
    file = audio.write_wav(tmp_path / "a.wav", audio.tone(500, 2))
    os.truncate(file, file.stat().st_size + (1 << 32))  # a sparse file
    assert [block.seconds for block in itertools.islice(read_file(file), 9)] == [1] * 9


@pytest.mark.parametrize("tail", [b"id3 " + (50_000).to_bytes(4, "little"), b"ID3\3\0\0\0\0"])
def test_what_follows_a_wav_s_audio_is_not_played(tail, tmp_path):
    file = audio.write_wav(tmp_path / "a.wav", audio.tone(500, 2))
    file.write_bytes(file.read_bytes() + tail + b"\x55" * 50_000)
    assert seconds_of(file) == 2


def test_wav_files_joined_with_cat_are_read_whole(tmp_path):
    file = audio.write_wav(tmp_path / "a.wav", audio.tone(500, 2))
    file.write_bytes(file.read_bytes() * 2)
    assert seconds_of(file) == pytest.approx(4, abs=0.01)


def test_a_chain_of_empty_ogg_links_is_refused_early():
    link = DEMO.read_bytes()
    with pytest.raises(AudioError, match="almost no audio"):
        list(read_bytes(itertools.repeat(link[: link.index(b"OggS", 100)])))


def test_an_aiff_whose_header_was_never_updated_is_refused(music_wav, tmp_path):
    file = ffmpeg("-i", music_wav, "-t", 2, tmp_path / "a.aiff")
    file.write_bytes(file.read_bytes() + bytes(100_000))
    with pytest.raises(AudioError, match="header covers only part"):
        seconds_of(file)


def test_a_file_that_cannot_be_read_to_its_end_is_refused(music_wav, tmp_path):
    file = ffmpeg("-i", music_wav, "-c:a", "aac", tmp_path / "a.m4a")
    content = bytearray(file.read_bytes())
    content[50_000:400_000] = b"\xff" * 350_000
    file.write_bytes(content)
    with pytest.raises(AudioError, match=r"cannot be read past 3 s"):
        seconds_of(file)


def test_the_default_track_is_heard_or_else_the_first_with_sound(tmp_path):
    def tracks(name, sources, *options):
        inputs = [x for source in sources for x in ("-f", "lavfi", "-i", source)]
        maps = [x for number in range(len(sources)) for x in ("-map", number)]
        return ffmpeg(*inputs, *maps, "-t", 2, "-ar", 48_000, *options, tmp_path / name)

    second = ("-disposition:a:0", 0, "-disposition:a:1", "default")
    assert pitch_of(tracks("a.mkv", ["sine=400", "sine=800"], *second)) == 800
    assert pitch_of(tracks("a.m4a", ["sine=400", "sine=800"], *second)) == 800
    silent = "anullsrc=cl=mono"
    assert (
        pitch_of(tracks("a.mxf", ["color=s=32x32", silent, silent, "sine=600", "sine=900"])) == 600
    )


def test_64_bit_integer_samples(music_wav, tmp_path):
    wide = ffmpeg("-i", music_wav, "-t", 2, "-c:a", "pcm_s64le", tmp_path / "a.wav")
    assert np.array_equal(next(read_file(wide)).samples, next(read_file(music_wav)).samples)


def test_an_m4a_in_a_pipe_plays_or_says_why_not(music_wav, tmp_path):
    def piped_seconds(*options):
        file = ffmpeg("-i", music_wav, "-t", 3, "-c:a", "alac", *options, tmp_path / "a.m4a")
        return sum(block.seconds for block in read_bytes(iter([file.read_bytes()])))

    assert piped_seconds("-movflags", "+faststart") == pytest.approx(3, abs=0.1)
    with pytest.raises(AudioError, match="index at the end"):
        piped_seconds()


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=6))
def test_ogg_links_come_apart_however_the_chunks_fall(sizes):
    link = DEMO.read_bytes()
    link = link[: link.index(b"OggS", 9000)]
    file = io.BytesIO(link + b"junk" + link + link)
    chunks = itertools.takewhile(bool, map(file.read, itertools.cycle(sizes)))
    assert [b"".join(pages) for pages in ogg_links(chunks)] == [link] * 3
