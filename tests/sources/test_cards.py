import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from streamgenre.errors import AudioError
from streamgenre.sources.portaudio import Device, find
from tests.support import audio
from tests.support.commands import assert_one_line_error, streamgenre
from tests.support.needs import ROOT
from tests.support.pulse import VirtualCard
from tests.support.waiting import until


class FakeCards:
    def __init__(self, folder):
        self._file = folder / "cards.json"
        self.env = {"PYTHONPATH": ROOT / "tests/support/fake_card", "FAKE_CARDS": self._file}
        self.plug()

    def card(self, name, *channels, **more):
        """Each channel is a part of the demo, or None for silence."""
        columns = [
            audio.demo_part(x, 12) if x else np.zeros(12 * audio.RATE, "f4") for x in channels
        ]
        np.save(path := self._file.with_name(f"{name}.npy"), np.column_stack(columns))
        return {"name": name, "channels": len(channels), "audio": str(path), **more}

    def plug(self, *cards):
        self._file.with_suffix(".new").write_text(json.dumps(cards))
        self._file.with_suffix(".new").replace(self._file)

    def openings(self, name):
        return self._file.with_suffix(".opened").read_text().splitlines().count(name)


@pytest.fixture
def cards(tmp_path):
    return FakeCards(tmp_path)


@pytest.fixture
def virtual_card(cleanup):
    card = VirtualCard()
    cleanup.callback(card.close)
    return card


def test_the_real_sounddevice_can_restart_portaudio(virtual_card):
    """The fake has the private functions that this needs, whether or not the library does."""
    code = (
        "from streamgenre.sources import portaudio as p; before = p.inputs(); p.refresh();"
        "assert p.inputs() == before != []; assert p.library()._initialized == 1"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | virtual_card.env, check=True)


def test_music_through_a_real_card_reaches_mqtt_and_metrics(virtual_card, run, heard, tmp_path):
    mono = np.concatenate([audio.demo_part("jazz", 16), audio.demo_part("speech", 10)])
    programme = audio.write_wav(tmp_path / "programme.wav", np.column_stack([mono, mono]))
    assert "device:pulse" in streamgenre("devices", env=virtual_card.env).stdout

    daemon = run("studio=device:pulse", env=virtual_card.env)
    until(lambda: heard.last("studio/state") == "silence")
    virtual_card.play(programme)
    until(lambda: sum(x["genre"] == "jazz" for x in heard.objects("studio/estimate")) >= 8)
    assert heard.last("studio/genre") == "jazz"
    assert daemon.metric("genre_probability", source="studio", genre="jazz") > 0.4
    assert daemon.metric("state", source="studio", state="music") == 1
    assert -40 < daemon.metric("level_dbfs", source="studio") < -5
    until(lambda: heard.last("studio/state") == "speech" and heard.last("studio/genre") == "none")
    until(lambda: heard.last("studio/state") == "silence")
    assert daemon.metric("latency_seconds_count") >= 25
    assert daemon.metric("inference_seconds_count") >= 25
    assert daemon.metric("model_info", provider="CPUExecutionProvider") == 1
    assert daemon.metric("mqtt_connected") == daemon.metric("source_up") == 1


def test_a_frozen_sound_server_does_not_block_shutdown(virtual_card, run, heard):
    daemon = run("default", env=virtual_card.env)
    until(lambda: heard.last("default/state") == "silence")
    virtual_card.server.send_signal(signal.SIGSTOP)
    until(lambda: heard.last("default/state") == "unavailable")
    assert daemon.stop() == 0
    until(lambda: heard.last("status") == "offline")


def test_one_card_is_opened_once_for_several_channel_pairs(cards, run, heard, config):
    parts = (None, None, "classical", "classical", "speech", None, None, None)
    cards.plug(cards.card("Desk", *parts))
    wanted = {"idle": [1, 2], "music": [3, 4], "talk": [5], "beyond": [9]}
    entry = '[[sources]]\nname = "{}"\ninput = "device:desk"\nchannels = {}\n'
    daemon = run(
        "--config", config("".join(entry.format(*x) for x in wanted.items())), env=cards.env
    )
    until(lambda: heard.last("music/genre") == "classical" and heard.last("talk/state") == "speech")
    until(lambda: heard.last("idle/state") == "silence")
    daemon.wait_for_log("beyond: it has 8 channels, so no channel 9")
    assert cards.openings("Desk") == 1


def test_a_replugged_card_is_found_by_name_and_the_search_disturbs_no_other(cards, run, heard):
    usb, desk = cards.card("USB Codec", "speech"), cards.card("Desk", "classical")
    cards.plug(usb, desk)
    run("usb=device:USB", "desk=device:Desk", env=cards.env)
    until(lambda: heard.last("usb/state") == "speech")
    cards.plug(desk)
    until(lambda: heard.last("usb/state") == "unavailable")
    assert cards.openings("Desk") == 1
    cards.plug(desk, usb)
    until(lambda: heard.last("usb/state") == "speech")
    count = len(heard.values("desk/estimate"))
    until(lambda: len(heard.values("desk/estimate")) > count + 3)
    assert heard.values("desk/state") == ["music"]


def test_cards_open_together_however_many_sources_come_between_them(cards, run, heard):
    cards.plug(cards.card("USB Codec", "speech"), cards.card("Desk", "classical"))
    run("usb=device:USB", *(f"demo{n}=demo" for n in range(12)), "desk=device:Desk", env=cards.env)
    until(lambda: heard.last("desk/state") == "music")
    assert cards.openings("USB Codec") == cards.openings("Desk") == 1


def test_a_card_that_is_absent_and_then_busy_is_waited_for(cards, run, heard):
    other = cards.card("Onboard", "speech")
    cards.plug(other)
    daemon = run("desk=device:Desk", env=cards.env)
    daemon.wait_for_log("desk: no input matches 'device:Desk'; there are 'Onboard'")
    until(lambda: heard.last("desk/state") == "unavailable")
    assert daemon.metric("source_up") == 0
    cards.plug(other, cards.card("Desk", "classical", busy=True))
    daemon.wait_for_log("-9985")
    cards.plug(other, cards.card("Desk", "classical"))
    until(lambda: heard.last("desk/genre") == "classical")
    assert cards.openings("Onboard") == 0


def test_a_card_that_outruns_the_analysis_loses_old_audio_and_says_so(cards, run):
    cards.plug(cards.card("Desk", "classical"))
    slow = (
        "import sys, time; from streamgenre.analysis import analyzer as s; real = s.analyse;"
        "s.analyse = lambda *a: time.sleep(2) or real(*a);"
        "from streamgenre.cli.main import main; main()"
    )
    daemon = run("device:Desk", "--json", env=cards.env, command=(sys.executable, "-c", slow))
    until(lambda: daemon.metric("dropped_samples_total") and len(daemon.estimates()) > 6)
    estimates = daemon.estimates()
    assert estimates[-1]["end_seconds"] > len(estimates) + 3
    assert daemon.metric("dropped_samples_total") % audio.RATE == 0
    assert "old audio is dropped" in daemon.log


def test_the_cards_own_overflows_are_counted(cards, run):
    cards.plug(cards.card("Desk", "classical", overflows=True, speed=1))
    daemon = run("device:Desk", env=cards.env)
    assert until(lambda: daemon.metric("dropped_samples_total")) % (audio.RATE // 2) == 0
    assert "old audio is dropped" not in daemon.log


def test_names_match_whole_before_they_match_in_part():
    devices = [Device(n, name, 2, 48_000, False) for n, name in enumerate(("USB 2", "USB", "Desk"))]
    assert find("device:usb", devices).number == 1
    assert find("device:ESK", devices).number == 2
    with pytest.raises(AudioError, match="matches several inputs: 'USB 2', 'USB'"):
        find("device:US", devices)


@pytest.mark.parametrize("command", ["run", "devices"])
def test_no_card_and_no_portaudio_each_get_one_line(command, cards, tmp_path):
    assert_one_line_error(streamgenre(command, env=cards.env), "no sound card", "'demo'")
    Path(tmp_path, "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    assert_one_line_error(
        streamgenre(command, env={"PYTHONPATH": tmp_path}), "libportaudio2", "URLs"
    )
