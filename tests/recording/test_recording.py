import io
import os
import shutil
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import av
import numpy as np
import pytest

from streamgenre import Segment
from streamgenre.audio.decode import Block, read_file
from streamgenre.errors import AudioError
from streamgenre.recording import pruning, recorder, store
from streamgenre.recording.clip import FORMATS, RecordedSpan
from streamgenre.recording.recorder import Recorder
from tests.support.airtime import at, fill
from tests.support.audio import demo_part, ffmpeg, tone
from tests.support.commands import assert_one_line_error, streamgenre
from tests.support.waiting import until

HOUR = at("2026-10-25T01:00Z")  # Berlin's clocks go back from 03:00 to 02:00
DAY = 86_400
SECOND = Block(tone(440, 1)[None], 48_000)


@pytest.fixture
def root(tmp_path):
    return store.recordings_folder(tmp_path)


def pitch_of(moment):
    """Each second is a tone that tells its time."""
    return 1500 + 20 * ((moment - HOUR + 50) % 100 - 50)


def record(root, moments, rate=48_000, channels=1, key="studio", days=1):
    writer = Recorder(root, key, days, waits_for_disk=True)
    for moment in moments:
        writer.add(moment, Block(np.tile(tone(pitch_of(moment), 1, rate), (channels, 1)), rate))
    writer.stop()
    writer.join()
    assert not writer.problem


def pitches(blocks):
    """The pitch of each whole second, or 0 for silence."""
    spectra = [np.abs(np.fft.rfft(x.samples[0])) for x in blocks if x.samples.shape[1] == 48_000]
    return [x.argmax() if x.max() > 2000 else 0 for x in spectra]


def files(root, key="studio"):
    return list(store.files_in(store.source_folder(root, key)))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_clip_runs_across_files_formats_and_gaps(suffix, root, tmp_path):
    record(root, range(HOUR - 6, HOUR + 2), 44_100, 2)
    record(root, range(HOUR + 4, HOUR + 6), 8_000, 6)
    with (tmp_path / f"clip{suffix}").open("wb") as file:
        RecordedSpan(root, "studio", HOUR - 2, HOUR + 7).write(file, suffix)
    blocks = list(read_file(ffmpeg("-i", file.name, tmp_path / "decoded.wav")))
    assert pitches(blocks) == [1460, 1480, 1500, 1520, 0, 0, 1580, 1600, 0]
    assert len(blocks[0].samples) == 2


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_a_clip_from_the_middle_of_a_file_is_exact_to_a_millisecond(rate, root):
    music = demo_part("electronic", 14, rate)
    writer = Recorder(root, "studio", 1)
    for index, second in enumerate(music.reshape(14, 1, rate)):
        writer.add(HOUR + index, Block(second, rate))
    writer.stop()
    writer.join()
    for offset in (0, 1, 9, 13):
        (second,) = RecordedSpan(root, "studio", HOUR + offset, HOUR + offset + 1).seconds()
        original = demo_part("electronic", 14).reshape(14, -1)[offset]
        assert np.corrcoef(second.samples[0], original)[0, 1] > 0.95


@pytest.mark.parametrize("suffix", [".mp3", ".opus"])
def test_a_clip_is_streamed_in_pieces(suffix, root):
    record(root, range(HOUR, HOUR + 6))
    pieces = list(RecordedSpan(root, "studio", HOUR, HOUR + 6).stream(suffix))
    with av.open(io.BytesIO(b"".join(pieces))) as container:
        samples = sum(frame.samples for frame in container.decode(audio=0))
    assert len(pieces) > 3
    assert samples / 48_000 == pytest.approx(6, abs=0.1)


def test_damage_in_a_file_shifts_nothing_after_it(root):
    record(root, range(HOUR, HOUR + 20))
    (file,) = files(root)
    content = file.path.read_bytes()
    middle = len(content) // 2
    file.path.write_bytes(content[:middle] + bytes(12_000) + content[middle + 12_000 :])
    store.create_file(file.path.parents[1], HOUR + 20).write_bytes(b"Ogg")
    found = pitches(RecordedSpan(root, "studio", HOUR, HOUR + 22).seconds())
    right = [pitch == pitch_of(HOUR + index) for index, pitch in enumerate(found)]
    assert all(right[:9] + right[15:20])
    assert found[20:] == [0, 0]


@pytest.mark.parametrize("key", ["..", "replay/x", "Rádio 1: 100%"])
def test_recordings_are_private_and_stay_in_their_folder(key, root):
    record(root, [HOUR], key=key)
    (file,) = files(root, key)
    assert file.path.resolve().parents[2] == root
    assert {x.stat().st_mode & 0o077 for x in (root, *root.rglob("*"))} == {0}


def test_a_kill_loses_at_most_two_seconds(root):
    code = f"""
import os, pathlib, time, numpy
from streamgenre.recording.recorder import Block, Recorder
writer = Recorder(pathlib.Path({str(root)!r}), "studio", 1)
for index in range(10):  # silence makes the smallest pages, which a buffer would hold longest
    writer.add({HOUR} + index, Block(numpy.zeros((2, 44100), "f4"), 44100))
while writer._room._value < 60:
    time.sleep(0.01)
os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert RecordedSpan(root, "studio", HOUR, HOUR + 10).missing_seconds <= 2


def test_a_write_that_fails_is_reported_and_the_file_stays_playable(root):
    code = f"""
import pathlib, resource, signal, numpy
from streamgenre.recording.recorder import Block, Recorder
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
writer = Recorder(pathlib.Path({str(root)!r}), "studio", 1)
for index in range(10):
    writer.add({HOUR} + index, Block(numpy.random.rand(1, 48000).astype("f4") - 0.5, 48000))
writer.stop()
writer.join()
print(writer.problem)"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == (f"cannot write in {root}: File too large\n", "")
    assert 5 <= RecordedSpan(root, "studio", HOUR, HOUR + 10).missing_seconds <= 7


def test_a_failure_is_reported_until_recording_works_again(root, monkeypatch):
    monkeypatch.setattr(recorder, "_RETRY_SECONDS", 0)
    root.write_text("a file where the folder should be")
    writer, moments = Recorder(root, "studio", 1), iter(range(HOUR, HOUR + 999))

    def problem_after_a_second():
        writer.add(next(moments), SECOND)
        return writer.problem

    until(lambda: str(root) in problem_after_a_second())
    root.unlink()
    until(lambda: not problem_after_a_second())
    shutil.rmtree(root)
    until(lambda: problem_after_a_second() is not None and files(root))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=10**6))
    until(lambda: "nearly full" in problem_after_a_second())
    writer.stop()


def test_recording_goes_on_in_a_new_file_if_the_current_one_is_deleted(root):
    writer = Recorder(root, "studio", 1)
    for index in range(3):
        writer.add(HOUR + index, SECOND)
    until(lambda: files(root) and files(root)[0].path.stat().st_size)
    files(root)[0].path.unlink()
    for index in range(3, 6):
        writer.add(HOUR + index, SECOND)
    writer.stop()
    writer.join()
    assert pitches(RecordedSpan(root, "studio", HOUR + 3, HOUR + 6).seconds()) == [440] * 3


def test_a_disk_that_hangs_holds_up_nothing(root, monkeypatch):
    answers = threading.Event()
    monkeypatch.setattr(recorder, "has_room", lambda _: answers.wait())
    writer = Recorder(root, "studio", 1)
    for index in range(1000):
        writer.add(HOUR + index, SECOND)
    assert "too slow" in writer.problem
    answers.set()
    writer.stop()
    writer.join()
    assert RecordedSpan(root, "studio", HOUR, HOUR + 1000).missing_seconds == 1000 - 60


def test_files_expire_by_their_own_sources_days(root):
    moments = [HOUR - 3 * DAY, HOUR - DAY - 1, HOUR - DAY + 1, HOUR]
    record(root, moments)
    record(root, moments, key="retired", days=2)
    (notes := files(root)[0].path.with_name("notes.txt")).write_text("not ours")
    pruning.delete_expired(root, HOUR + 60)
    assert [x.start for x in files(root)] == moments[2:]
    assert [x.start for x in files(root, "retired")] == moments[1:]
    assert notes.exists()


def test_the_oldest_files_of_all_sources_go_before_the_disk_fills(root, monkeypatch):
    record(root, [HOUR, HOUR + 20, HOUR + 40])
    record(root, [HOUR + 10, HOUR + 30], key="other")

    def left_when_short_of(shortfall):
        usage = SimpleNamespace(total=10**8, free=5 * 10**6 - shortfall)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
        pruning.make_room(root, time.time())
        return sorted(x.start - HOUR for x in files(root) + files(root, "other"))

    for file in files(root)[:-1] + files(root, "other"):  # the last one is still being written
        os.utime(file.path, (0, 0))
    assert left_when_short_of(0) == [0, 10, 20, 30, 40]
    assert left_when_short_of(files(root)[0].path.stat().st_size + 1) == [20, 30, 40]
    assert left_when_short_of(10**6) == [40]


def test_spans_that_cannot_be_exported(root):
    record(root, [HOUR])
    with pytest.raises(AudioError, match="no audio was recorded"):
        RecordedSpan(root, "studio", HOUR + 1, HOUR + 9)
    with pytest.raises(AudioError, match="at most 31 days"):
        RecordedSpan(root, "studio", 0, HOUR + 9)


def test_the_command_exports_across_a_change_of_the_clocks(root, tmp_path):
    record(root, range(HOUR - 3, HOUR + 2))
    fill(tmp_path, [Segment(HOUR - 3, HOUR + 2, "noise", "none")], "studio")

    def clip(start, end, output):
        options = ("--state-dir", tmp_path, "--timezone", "Europe/Berlin", "--source", "studio")
        span = ("--from", f"2026-10-25 {start}", "--to", f"2026-10-25 {end}")
        return streamgenre("clip", *options, *span, "--output", output)

    result = clip("02:59:58+02:00", "02:00:03+01:00", tmp_path / "clip.wav")
    assert "0:00:01 of it was not recorded" in result.stderr
    assert pitches(read_file(tmp_path / "clip.wav")) == [1460, 1480, 1500, 1520, 0]
    (tmp_path / "ledger.sqlite").unlink()  # the recordings do not depend on it
    assert_one_line_error(
        clip("05:00", "06:00", tmp_path / "a.wav"), "begin at 2026-10-25 02:59:57"
    )
    assert_one_line_error(clip("01:00", "04:00", tmp_path / "a.txt"), ".wav, .flac")
    assert_one_line_error(clip("01:00", "04:00", files(root)[0].path), "streamgenre's recordings")
