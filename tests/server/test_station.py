"""The routes for a source's day, its audio, and corrections."""

import csv
import io
import shutil
import wave
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamgenre.analysis.segments import Segment
from streamgenre.audio.decode import read_file
from streamgenre.errors import StorageError
from streamgenre.server.corrections import Corrections
from tests.support import station
from tests.support.server import Server

MIDNIGHT = 1_792_879_200  # 2026-10-25 in Berlin, when the clocks go back
AT = MIDNIGHT + 40_000
DAY = "/sources/studio/days/2026-10-25"
BEARER = {"Authorization": "Bearer sesame"}


def write_past(state_dir):
    segments = [
        Segment(AT, AT + 8, "speech", "none"),
        Segment(AT + 8, AT + 60, "music", "jazz", "=Ann - Été"),
    ]
    station.write_ledger(state_dir, "studio", segments)
    station.write_ledger(state_dir, "other", segments)
    station.write_recording(state_dir, "studio", AT, station.counting_tones(30))


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("station")
    write_past(folder / "state")
    variables = {"STREAMGENRE_SERVER_TOKEN": "sesame", "STREAMGENRE_TIMEZONE": "Europe/Berlin"}
    with Server(folder, env=variables) as server:
        yield server


def audio_url(api, start, end):
    return f"{api.http.get(DAY, headers=BEARER).json()['audio_url']}&start={start}&end={end}"


def test_a_day_on_which_the_clocks_go_back_has_25_hours(api):
    day = api.http.get(DAY, headers=BEARER).json()
    assert (day["start"], day["end"], len(day["hours"])) == (MIDNIGHT, MIDNIGHT + 90_000, 25)
    assert day["utc_offsets"] == [[MIDNIGHT, 7200], [MIDNIGHT + 3 * 3600, 3600]]
    assert day["recorded"] == [[AT, AT + 30]]
    for path in ("studio/days/2026-02-30", "studio/days/9999-12-31", "absent/days/today"):
        assert api.http.get(f"/sources/{path}", headers=BEARER).status_code == 404, path


def test_recordings_need_the_token_and_a_key_opens_one_day_of_one_source(api):
    url = audio_url(api, AT, AT + 5)
    assert api.http.get(url).status_code == 200
    for path in (
        *("/sources", DAY, "/live/last-hour", "/corrections", "/corrections/a/playback"),
        f"{DAY}/audio?start={AT}&end={AT + 5}",
        url.replace("studio", "other"),
        url.replace("10-25", "10-26"),
    ):
        assert api.http.get(path).status_code == 401, path
    assert api.http.get(audio_url(api, MIDNIGHT - 1, AT + 5)).status_code == 422
    assert api.http.post("/corrections", json={"label": "x"}).status_code == 401


def test_a_range_of_the_wav_is_that_part_of_the_whole(api):
    url = audio_url(api, AT + 25, AT + 35)
    whole = api.http.get(url).content
    with wave.open(io.BytesIO(whole)) as wav:
        seconds = np.frombuffer(wav.readframes(10**6), "<i2").reshape(10, -1, 2)[..., 0]
    assert [station.second_heard(x) for x in seconds[:5]] == [25, 26, 27, 28, 29]
    assert not seconds[5:].any()
    for asked, part in {"0-9": whole[:10], "40-99": whole[40:100], "-7": whole[-7:]}.items():
        answer = api.http.get(url, headers={"Range": f"bytes={asked}"})
        assert (answer.status_code, answer.content) == (206, part), asked
    rest = api.http.get(url, headers={"Range": f"bytes={44 + 3 * 192_000 + 400}-"}).content
    assert len(rest) == 7 * 192_000 - 400
    assert station.second_heard(np.frombuffer(rest, "<i2")[:48_000:2]) == 28
    assert api.http.get(url, headers={"Range": f"bytes={len(whole)}-"}).status_code == 416
    assert api.http.get(audio_url(api, AT - 30_000, AT + 5)).status_code == 413


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"label": "=1+1"}, 422, "starts with a letter"),
        ({"label": " "}, 422, "starts with a letter"),
        ({"label": "a|b"}, 422, "no |"),
        ({"label": "Silence"}, 422, "cannot be learnt"),
        ({"end": AT + 1}, 422, "from 3 s"),
        ({"end": AT + 60}, 422, "30 s of that span were not recorded"),
        ({"source": "other"}, 422, "no audio was recorded"),
        ({"source": "../x"}, 404, "no source"),
        ({"source": "", "track": "0" * 64}, 404, "no such track"),
        ({"track": "0" * 64}, 422, "either"),
        ({"note": "x" * 5000}, 413, "short"),
    ],
)
def test_a_bad_correction_is_refused_with_its_cause(change, status, words, api):
    body = {"source": "studio", "start": AT, "end": AT + 10, "label": "jazz"} | change
    answer = api.http.post("/corrections", json=body, headers=BEARER)
    assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text
    assert not list(api.state_dir.glob("corrections/*"))


def test_corrections_outlive_their_audio_as_a_folder_to_train_on(server, music_mp3, tmp_path):
    write_past(tmp_path / "state")
    api, folder = server(), tmp_path / "state/corrections"

    def correct(label, **target):
        return api.http.post("/corrections", json=target | {"label": label}).raise_for_status()

    def span(start, end):
        return {"source": "studio", "start": AT + start, "end": AT + end}

    track = api.upload(music_mp3).json()["id"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda x: correct("noise", **span(x, x + 3)), range(0, 30, 3)))
    assert api.http.get("/corrections").json()["total"] == 10
    correct("pop", **span(3, 30))
    correct("rock", track=track)
    correct(" Späte  Stunde ", track=track)
    (first,) = api.http.get("/corrections", params=span(0, 3)).json()["corrections"]
    assert [api.http.delete(f"/corrections/{first['id']}").status_code for _ in "12"] == [204, 404]
    api.http.delete(f"/tracks/{track}")
    shutil.rmtree(tmp_path / "state/recordings")

    listed = api.http.get("/corrections").json()["corrections"]
    assert [(x["label"], x["predicted"], x["artist"], x["title"]) for x in listed] == [
        ("Späte Stunde", "electronic", "", "music.mp3"),
        ("pop", "jazz", "=Ann", "Été"),
    ]
    with (folder / "labels.csv").open(encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    assert rows[0]["artist"] == "'=Ann"
    assert {x.name for x in folder.iterdir()} == {"labels.csv", *(x["file"] for x in rows)}
    heard = [station.second_heard(x.samples[0]) for x in read_file(folder / rows[0]["file"])]
    assert heard == list(range(3, 30))
    assert (folder / rows[1]["file"]).read_bytes() == music_mp3.read_bytes()
    assert folder.stat().st_mode & 0o077 == 0


def test_a_table_of_a_newer_format_is_left_alone(tmp_path):
    (table := tmp_path / "labels.csv").write_text("file,labels,format\na.wav,x,2\n")
    with pytest.raises(StorageError, match="format 2 needs a newer"):
        Corrections(tmp_path).remove("a")
    assert "a.wav" in table.read_text()
