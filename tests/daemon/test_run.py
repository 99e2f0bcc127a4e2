import os
import pty
import select
import signal
import socket
import subprocess
from datetime import UTC, datetime
from itertools import groupby

import numpy as np
import pytest

from streamgenre import Listener
from streamgenre.audio.decode import read_file
from tests.support import audio
from tests.support.commands import assert_one_line_error, json_lines, streamgenre
from tests.support.waiting import until


def test_the_demo_gives_sensible_answers_and_then_exits(run, heard):
    daemon = run("demo", "--fast", "--json")
    assert daemon.process.wait() == 0
    until(lambda: heard.last("status") == "offline")
    estimates = heard.objects("demo/estimate")
    assert estimates == daemon.estimates()
    assert [x["end_seconds"] for x in estimates] == list(range(3, len(estimates) + 3))
    runs = [
        (key, len(list(own))) for key, own in groupby((x["state"], x["genre"]) for x in estimates)
    ]
    assert [key for key, length in runs if length >= 3 and key[1] != "unknown"] == [
        ("music", "classical"),
        ("speech", "none"),
        ("music", "jazz"),
        ("silence", "none"),
        ("music", "electronic"),
    ]
    assert heard.values("demo/state") == [
        state for state, _ in groupby(x["state"] for x in estimates)
    ]
    for estimate in estimates:
        assert sum(estimate["probabilities"].values()) == pytest.approx(1, abs=1e-9)
        assert len(estimate["probabilities"]) == 13
        assert (
            abs(datetime.fromisoformat(estimate["time"]) - datetime.now(UTC)).total_seconds() < 120
        )
    assert min(x["level_dbfs"] for x in estimates) == -120


def test_files_standard_input_and_the_python_interface_agree(run, music_wav, model, tmp_path):
    short = audio.write_wav(tmp_path / "a=b.wav", audio.demo_part("speech", 5.5))
    with music_wav.open("rb") as piped:
        daemon = run(music_wav, "--fast", "-", short, "--json", stdin=piped)
    assert daemon.process.wait() == 0
    samples = np.concatenate([block.samples for block in read_file(music_wav)], 1).T
    expected = Listener(audio.RATE, model=model).push(samples)
    for source in ("music", "stdin"):
        for got, wanted in zip(daemon.estimates(source), expected, strict=True):
            assert got["genre"] == wanted.genre
            assert got["probabilities"] == pytest.approx(wanted.probabilities, abs=1e-4)
    assert [x["state"] for x in daemon.estimates("a-b")] == ["speech"] * 3


def test_junk_on_standard_input_is_an_error(run):
    daemon = run("-", stdin=subprocess.PIPE)
    daemon.process.communicate(b"hello" * 100)
    assert daemon.process.returncode == 1
    assert "standard input is not audio" in daemon.log


def test_alarms_are_raised_and_cleared_on_real_signals(run, heard, config, tmp_path):
    music, quiet = audio.demo_part("electronic", 22), np.zeros(22 * audio.RATE)
    hum = audio.tone(50, 70, peak=0.05) + np.random.default_rng(0).normal(0, 0.003, 70 * audio.RATE)
    faults = {
        "dead_air": (quiet, quiet),
        "no_programme": (hum, hum),
        "channel_dead": (music, quiet),
        "phase_reversed": (music, -music),
        "clipping": (30 * music, 30 * music),
        "off_format": (audio.demo_part("classical", 40),) * 2,
    }
    text = "[alarms]\noff_format_seconds = 25\n"
    for kind, channels in faults.items():
        good = np.column_stack([music, music])
        audio.write_wav(
            tmp_path / f"{kind}.wav", np.concatenate([good, np.column_stack(channels), good, good])
        )
        text += f'[[sources]]\ninput = "{kind}.wav"\n'
        text += '[[sources.format]]\ngenres = ["Electronic", "disco"]\n'
    run("--config", config(text), "--fast")
    until(lambda: heard.last("status") == "offline")
    for kind in faults:
        events = heard.objects(f"{kind}/event")
        assert [(x["kind"], x["active"]) for x in events] == [(kind, True), (kind, False)]
        assert events[0].keys() == {"source", "time", "kind", "active", "message"}
        assert heard.values(f"{kind}/alarm/{kind}") == ["off", "on", "off"]
    assert heard.values("phase_reversed/state") == ["music"]


def test_systemd_hears_ready_the_watchdog_reloads_and_stopping(run, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"streamgenre-test-{os.getpid()}"
        systemd.bind(f"\0{name}")
        systemd.settimeout(40)

        def next_message(skip="WATCHDOG"):
            while (message := systemd.recv(500).decode()).startswith(skip):
                pass
            return message

        daemon = run("demo", env={"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": 600_000})
        assert next_message() == "READY=1"
        for _ in range(3):
            assert next_message("nothing").startswith("WATCHDOG=1\nSTATUS=")
        daemon.process.send_signal(signal.SIGHUP)
        assert (next_message(), next_message()) == ("RELOADING=1", "READY=1")
        assert daemon.stop() == 0
        assert next_message() == "STOPPING=1"


def test_a_terminal_shows_a_live_line(run):
    screen, terminal = pty.openpty()
    run("demo", stderr=terminal)
    shown = b""
    while b"%" not in shown:
        assert select.select([screen], [], [], 40)[0]
        shown += os.read(screen, 4096)
    assert b" dB  music: classical" in shown
    assert b"\x1b[2K" in shown  # a line is drawn over the one before


def test_sigkill_keeps_the_airtime_that_was_flushed(run):
    daemon = run("demo", "--json")
    until(lambda: len(daemon.estimates()) >= 14)
    daemon.process.kill()
    daemon.process.wait()
    report = streamgenre("report", "--segments", "--json", "--state-dir", daemon.state_dir).stdout
    recorded = sum(x["seconds"] for x in json_lines(report.replace("\n", ""))[0])
    assert 0 <= daemon.estimates()[-1]["end_seconds"] - recorded <= 10


def test_a_broken_disk_stops_nothing_and_loses_nothing(run, heard, tmp_path):
    (tmp_path / "disk").write_text("a file where the folder should be")
    daemon = run("demo", "--json", "--state-dir", tmp_path / "disk")
    until(lambda: len(heard.values("demo/estimate")) > 4)
    assert daemon.metric("ledger_ok") == 0
    assert daemon.log.count("cannot write") == 1
    (tmp_path / "disk").unlink()
    until(lambda: daemon.metric("ledger_ok"))
    daemon.stop()
    report = streamgenre(
        "report", "--json", "--by", "week", "--state-dir", tmp_path / "disk"
    ).stdout
    recorded = sum(x["seconds"] for x in json_lines(report.replace("\n", ""))[0])
    assert recorded == daemon.estimates()[-1]["end_seconds"]


def test_bad_input_gets_one_line(broker, config, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.mp3").write_text("not audio " * 500)
    usual = ("--broker", broker.url, "--state-dir", tmp_path, "--metrics", "127.0.0.1:0")
    cases = [
        ((tmp_path / "missing.wav",), ("missing.wav", "no such file")),
        ((tmp_path / "empty.wav",), ("empty.wav", "is empty")),
        (("demo", tmp_path / "text.mp3"), ("text.mp3", "audio")),
        (("demo", "--model", tmp_path / "text.mp3"), ("text.mp3", "not a streamgenre model")),
        (("demo", "--metrics", f"127.0.0.1:{broker.port}"), (str(broker.port), "in use")),
        (("demo", "--brokr", "x"), ("did you mean '--broker'",)),
        (("a#b=demo",), ("'a#b'", "MQTT topic")),
        (("gopher://127.0.0.1/a",), ("gopher://",)),
        (("--config", config('nod = "a"')), ("config.toml", "did you mean 'node'")),
    ]
    for arguments, words in cases:
        assert_one_line_error(streamgenre("run", *usual, *arguments), *words)
