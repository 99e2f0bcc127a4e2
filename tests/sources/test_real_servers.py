"""Icecast, HLS and RTP, from the programs that stations use."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import pytest

from tests.support.audio import encoded_tone, ffmpeg
from tests.support.needs import program
from tests.support.waiting import free_port, listening, until


@pytest.fixture
def spawn(cleanup):
    def start(name, *arguments):
        process = subprocess.Popen([program(name), *map(str, arguments)])
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        return process

    return start


@pytest.fixture
def encode(spawn, music_wav):
    return lambda *output: spawn(
        "ffmpeg", "-nostdin", "-v", "warning", "-re", "-stream_loop", -1, "-i", music_wav, *output
    )


@pytest.fixture
def icecast(spawn, cleanup):
    port, folder = free_port(), Path(tempfile.mkdtemp())
    cleanup.callback(shutil.rmtree, folder)
    folder.chmod(0o777)
    owner = "<changeowner><user>nobody</user><group>nogroup</group></changeowner>"
    # By default Icecast drops an encoder that a busy machine holds up for 10 s.
    (folder / "icecast.xml").write_text(f"""<icecast>
        <limits><sources>4</sources><source-timeout>120</source-timeout></limits>
        <authentication><source-password>pass</source-password></authentication>
        <listen-socket><port>{port}</port><bind-address>127.0.0.1</bind-address></listen-socket>
        <paths><logdir>{folder}</logdir><webroot>{folder}</webroot><adminroot>{folder}</adminroot></paths>
        <security><chroot>0</chroot>{owner * (os.geteuid() == 0)}</security>
    </icecast>""")
    spawn("icecast2", "-c", folder / "icecast.xml")
    until(lambda: listening(port))
    return f"127.0.0.1:{port}"


def folder_server(serve, folder, certificate=None):
    def respond(request):
        file = folder / request.path[1:]
        request.send(file.read_bytes()) if file.is_file() else request.begin("HTTP/1.0 404 Gone")

    return serve(respond, certificate)


def test_icecast_with_mp3_aac_and_ogg(icecast, encode, run, heard):
    kinds = {"mp3": ("mp3", "mpeg"), "aac": ("adts", "aac"), "ogg": ("ogg", "ogg")}
    run(*(f"{name}=http://{icecast}/{name}" for name in kinds))
    for name, (muxer, media) in kinds.items():
        encode(
            "-f",
            muxer,
            "-content_type",
            f"audio/{media}",
            f"icecast://source:pass@{icecast}/{name}",
        )
    until(lambda: all(heard.last(f"{name}/genre") == "electronic" for name in kinds))
    update = (
        f"http://{icecast}/admin/metadata?mount=/mp3&mode=updinfo&charset=UTF-8&song=Bj%C3%B6rk"
    )
    login = {"Authorization": "Basic c291cmNlOnBhc3M="}
    urllib.request.urlopen(urllib.request.Request(update, headers=login)).close()
    until(lambda: heard.last("mp3/title") == "Björk")


def test_icecast_with_vorbis_tracks_of_different_quality(icecast, listen, tmp_path):
    def track(hertz, quality):
        return encoded_tone(tmp_path / "a.ogg", hertz, 4, "-c:a", "libvorbis", "-q:a", quality)

    host, _, port = icecast.partition(":")
    with socket.create_connection((host, port)) as source:
        login = "Authorization: Basic c291cmNlOnBhc3M="
        source.sendall(f"PUT /a HTTP/1.1\r\n{login}\r\nContent-Type: audio/ogg\r\n\r\n".encode())
        assert b"200" in source.recv(100)
        source.sendall(track(400, 3))
        listener = listen(f"http://{icecast}/a")
        until(lambda: listener.seconds)
        source.sendall(track(800, 6) + track(600, 1))
        until(lambda: 600 in listener.pitches())
    assert listener.pitches().count(800) >= 3
    assert max(abs(second.samples).max() for second in listener.seconds) < 0.16


@pytest.mark.parametrize("segments", ["mpegts", "fmp4"])
def test_hls_plays_and_a_frozen_playlist_is_not_played_again(
    segments, encode, serve, run, heard, tmp_path
):
    hls = ("-hls_time", 2, "-hls_segment_type", segments, "-master_pl_name", "master.m3u8")
    encoder = encode("-c:a", "aac", "-b:a", "96k", *hls, tmp_path / "live.m3u8")
    daemon = run(f"hls={folder_server(serve, tmp_path).url}/master.m3u8", "--json")
    until(lambda: heard.last("hls/genre") == "electronic")
    encoder.send_signal(signal.SIGSTOP)
    until(lambda: heard.last("hls/state") == "unavailable")
    daemon.wait_for_log("its playlist has stopped advancing")
    last_segment = re.findall(r"live(\d+)", (tmp_path / "live.m3u8").read_text())[-1]
    assert daemon.estimates()[-1]["end_seconds"] <= 2 * (int(last_segment) + 1)
    encoder.send_signal(signal.SIGCONT)
    until(lambda: heard.last("hls/state") == "music")


def test_hls_segments_have_their_certificates_verified(
    serve, run, music_wav, certificate, config, tmp_path
):
    secure = folder_server(serve, tmp_path, certificate)
    hls = ("-hls_list_size", 0, "-hls_base_url", f"{secure.url}/")
    ffmpeg("-i", music_wav, "-c:a", "aac", *hls, tmp_path / "all.m3u8")
    url = f"{folder_server(serve, tmp_path).url}/all.m3u8"
    daemon = run(f"hls={url}", "--json")
    daemon.wait_for_log("its certificate is not trusted")
    assert secure.requests == []
    text = f'[[sources]]\ninput = "{url}"\nca_file = "{certificate[0]}"'
    until(run("--config", config(text), "--json").estimates)


def test_rtp_with_l24_stops_and_starts_again(encode, run, heard, tmp_path):
    port = free_port() & ~1
    (tmp_path / "studio.sdp").write_text(
        "v=0\no=- 1 1 IN IP4 127.0.0.1\ns=Studio\nc=IN IP4 127.0.0.1\nt=0 0\n"
        f"m=audio {port} RTP/AVP 97\na=rtpmap:97 L24/48000/2\na=ptime:1\n"
    )
    output = (
        "-c:a",
        "pcm_s24be",
        "-payload_type",
        97,
        "-f",
        "rtp",
        f"rtp://127.0.0.1:{port}?pkt_size=300",
    )
    sender = encode(*output)
    run(tmp_path / "studio.sdp")
    until(lambda: heard.last("studio/genre") == "electronic")
    sender.kill()
    until(lambda: heard.last("studio/state") == "unavailable")
    encode(*output)
    until(lambda: heard.last("studio/genre") == "electronic")
