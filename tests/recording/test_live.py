"""A real daemon records a stream that bursts, and is killed and started again."""

import itertools
import json
import struct
import time

import numpy as np

from streamgenre.audio.decode import read_file
from tests.support.airtime import at
from tests.support.commands import streamgenre
from tests.support.waiting import until

RATE, BURST_SECONDS = 8_000, 25
WAV_HEADER = struct.pack(
    "<4sI8sIHHIIHH4si", b"RIFF", 0, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16, b"data", -1
)


def test_a_kill_and_a_restart_leave_one_row_and_the_right_audio_for_each_second(
    run, serve, config, tmp_path
):
    origin = int(time.time()) - BURST_SECONDS

    def speaking_clock(request):
        """The pitch of each second tells when it was on air."""
        request.send(WAV_HEADER, Content_Type="audio/wav")
        for second in itertools.count(int(time.time()) - BURST_SECONDS):
            if request.server.closed.wait(max(0, second + 1 - time.time())):
                return
            phase = 2 * np.pi * (300 + 10 * (second - origin)) * np.arange(RATE) / RATE
            request.wfile.write((9000 * np.sin(phase)).astype("<i2").tobytes())

    state = ("--state-dir", tmp_path / "state")
    options = (f"radio={serve(speaking_clock).url}", "--config", config("record_days = 1"), *state)
    first = run(*options, "--json")
    until(lambda: len(first.estimates()) > BURST_SECONDS + 4)
    first.process.kill()
    second = run(*options, "--json")
    until(lambda: len(second.estimates()) > BURST_SECONDS + 2)
    assert second.stop() == 0

    rows = json.loads(streamgenre("report", *state, "--segments", "--json").stdout)
    assert all(a["end"] == b["start"] for a, b in itertools.pairwise(rows))
    assert not {"gap", "unavailable"} & {row["state"] for row in rows}
    span = ("--from", rows[0]["start"], "--to", rows[-1]["end"])
    result = streamgenre("clip", *state, "--source", "radio", *span, "--output", tmp_path / "a.wav")
    assert "not recorded" not in result.stderr
    pitches = [np.abs(np.fft.rfft(x.samples[0])).argmax() for x in read_file(tmp_path / "a.wav")]
    errors = [
        origin + (pitch - 300) / 10 - listed
        for listed, pitch in enumerate(pitches, at(rows[0]["start"]))
    ]
    assert len(errors) > BURST_SECONDS + 8
    assert max(map(abs, errors)) <= 3, errors  # a busy machine delays the stream itself
