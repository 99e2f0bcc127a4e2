"""The page in a real browser, with real daemons and brokers."""

import base64
import re
import signal
from datetime import datetime
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from streamgenre.analysis.segments import Segment
from streamgenre.audio.decode import read_file
from streamgenre.html.palette import colour
from streamgenre.server.library.local import LocalStorage
from streamgenre.sources.file import DEMO
from tests.server.test_storage import put, record
from tests.support import audio, station
from tests.support.aws import on_aws
from tests.support.broker import Mosquitto, Subscriber
from tests.support.needs import program
from tests.support.server import Server
from tests.support.waiting import until

MARKUP = "<img src=x onerror=document.title=1>"
TOKEN = {"STREAMGENRE_SERVER_TOKEN": "sesame"}
TEN_PAST_TWO = 1_782_907_800  # on 2026-07-01 in Berlin
# The position of the player, and the pitch that it puts out there.
PITCH = """async () => {
  if (!window.analyser) {
    const context = new AudioContext();
    window.analyser = new AnalyserNode(context, {fftSize: 8192, smoothingTimeConstant: 0});
    context.createMediaElementSource(player).connect(analyser).connect(context.destination);
  }
  const levels = new Float32Array(analyser.frequencyBinCount), from = player.currentTime;
  for (;;) {
    await new Promise((done) => setTimeout(done, 20));
    if (player.error) throw new Error(player.error.message);
    analyser.getFloatFrequencyData(levels);
    const peak = Math.max(...levels);
    if (player.currentTime > from + 0.4 && peak > -40)
      return [player.currentTime, levels.indexOf(peak) * analyser.context.sampleRate / 8192];
  }
}"""
FORMATS = {
    "wav": (), "w64": (), "aiff": (), "au": (), "caf": (), "flac": (), "wv": (), "mp2": (),
    "vbr.mp3": ("-q:a", 4, "-write_xing", 0), "aac": (), "ac3": (), "eac3": (), "ogg": (),
    "opus": (), "m4a": (), "alac.m4a": ("-c:a", "alac"), "mka": (), "wma": (),
    "flv": ("-ar", 44_100), "ts": (), "mpg": (),
}  # fmt: skip

in_browser = pytest.mark.xdist_group("browser")  # one worker, so that the browser starts once
expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program("chromium"), args=[only_loopback])


@pytest.fixture
def page(browser):
    with browser.new_context(timezone_id="America/Denver") as context:
        page, errors, asked = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: asked.append(request.url))
        yield page
        assert not errors
        assert all(url.startswith(("http://127.0.0.1:", "data:")) for url in asked)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A server with a token, a recorded day and 120 tracks, for tests that leave it running."""
    folder = tmp_path_factory.mktemp("shared")
    state_dir, at = folder / "state", TEN_PAST_TWO
    morning = station.schedule(at - 50_000, at)
    recorded = [
        Segment(at, at + 20, "music", "jazz", f"Ann - {MARKUP}"),
        Segment(at + 20, at + 40, "silence", "none", f"Ann - {MARKUP}"),
        Segment(at + 40, at + 60, "music", "polka", "Bea - Été"),
    ]
    alarms = [("dead_air", at + 20, at + 40)]
    station.write_ledger(state_dir, "studio", [*morning, *recorded], alarms)
    station.write_recording(state_dir, "studio", at, station.counting_tones(60))
    library = LocalStorage(state_dir / "library")
    put(library, *(record(n, f"{'even' if n % 2 == 0 else 'odd'} {n}") for n in range(120)))
    library.close()
    with Server(folder, env=TOKEN | {"STREAMGENRE_TIMEZONE": "Europe/Berlin"}) as server:
        server.http.headers["Authorization"] = "Bearer sesame"
        yield server


def sign_in(page, token="sesame"):
    page.get_by_label("API token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def visit(page, server, view):
    page.goto(f"{server.url}/#/{view}")
    sign_in(page)


def drop(page, *paths):
    """As the desktop drops files and folders."""
    expect(page.locator("nav")).to_be_visible()
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 200, "data": data})


def point(plot, share):
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def listen_at(page, view, share):
    """Click in a timeline. Returns the player's position, and the second that is heard there."""
    page.mouse.click(*point(page.locator(f"#{view} .plot"), share))
    position, hertz = page.evaluate(PITCH)
    return position, station.second_of_pitch(hertz)


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    until(lambda: page.evaluate("document.documentElement.scrollWidth") == 360, 5)
    return True


@in_browser
def test_the_wall_never_looks_calm_when_it_is_blind(page, server, run, tmp_path, cleanup):
    broker = Mosquitto(
        tmp_path, f"allow_anonymous true\npersistence true\npersistence_location {tmp_path}/"
    )
    cleanup.callback(broker.stop)
    with Subscriber(broker.port) as other:
        for number in range(30):
            other.client.publish(f"streamgenre/a{number}/old/state", "music", 1, True)
            other.client.publish(f"streamgenre/a{number}/status", "offline", 1, True)
        until(lambda: len(other.messages) == 60)
    api = server("--broker", broker.url)
    daemon = run("studio=demo", "--broker", broker.url, "--state-dir", api.state_dir)
    page.goto(api.url)
    tile, status = page.locator(".tile"), page.locator("#status-text")
    expect(tile).to_contain_text(re.compile(r"studio.*classical.*−\d+ dBFS", re.S))
    expect(page.locator(".dead")).to_have_count(30)
    expect(tile).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Dismiss all").click()
    page.reload()
    expect(status).to_have_text("1 source on air, no alarms")
    expect(tile.locator(".last-hour path")).not_to_have_count(0)

    with Subscriber(broker.port) as other:
        other.client.publish("streamgenre/test/studio/title", MARKUP)
        other.client.publish("streamgenre/test/studio/alarm/low_level", "on")
        expect(page.locator(".tile.alarmed")).to_contain_text(re.compile(f"{MARKUP}\\s*Low level"))
    expect(page).to_have_title(re.compile("Low level on studio"))

    api.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#outage")).to_contain_text("The service is not answering")
    expect(tile.locator(".what")).to_have_text("No data")
    api.process.send_signal(signal.SIGCONT)
    expect(page.locator("#outage")).to_be_hidden()

    # The broker saves `online`, and is gone before it can send the daemon's will.
    broker.process.send_signal(signal.SIGUSR1)
    until((tmp_path / "mosquitto.db").exists)
    broker.stop()
    daemon.process.kill()
    expect(status).to_contain_text(re.compile("The broker at .* is not answering"))
    expect(tile.locator(".what")).to_have_text("No data")
    broker.start()
    assert broker.retained()["status"] == "online"
    expect(status).to_have_text("Daemon test is not answering")
    expect(tile).to_have_count(0)

    daemon = run("news=demo", "--broker", broker.url, "--state-dir", api.state_dir)
    expect(tile.locator(".name")).to_have_text(["news"])
    expect(status).to_have_text("1 source on air, no alarms")
    assert fits_a_phone(page)
    daemon.process.kill()
    expect(page.locator(".dead")).to_contain_text("Daemon test is offline")
    expect(page.locator("#status.bad")).to_be_visible()


@in_browser
def test_a_tile_leads_to_a_day_that_holds_through_a_quick_restart(
    page, server, broker, run, serve, tmp_path
):
    tones = audio.write_wav(tmp_path / "tones.wav", station.counting_tones(100))
    mp3 = audio.ffmpeg("-i", tones, "-b:a", "64k", tmp_path / "tones.mp3").read_bytes()

    def stream(request):
        request.begin(Content_Type="audio/mpeg")
        request.pace(mp3, 8000, burst_seconds=8)

    def day():
        return api.http.get("/sources/studio/days/today").json()

    def record_until(condition):
        daemon = run(source, "--state-dir", api.state_dir, env={"STREAMGENRE_RECORD_DAYS": 1})
        until(lambda: any(condition(*span) for span in day().get("recorded", [])))
        return daemon

    api, source = server("--broker", broker.url), f"studio={serve(stream).url}"
    record_until(lambda start, end: end - start > 7).stop()
    start, stopped = day()["recorded"][0]
    record_until(lambda _, end: end > stopped + 1)
    segments = day()["segments"]
    assert all(one["end"] <= other["start"] for one, other in pairwise(segments))

    page.goto(api.url)
    page.locator(".tile a[href]").click()
    expect(page.locator("#day .legend")).to_contain_text("audio is recorded")
    page.goto(f"{page.url.partition('?')[0]}?zoom={start}-{start + 10}")
    expect(page.locator("#day .range")).to_contain_text(f"{datetime.fromtimestamp(start):%T} to")
    position, heard = listen_at(page, "day", 0.2)
    assert position >= 2
    assert abs(heard + 0.5 - position) <= 1


@in_browser
def test_a_day_is_read_heard_downloaded_and_corrected(page, shared, tmp_path):
    at = TEN_PAST_TWO
    visit(page, shared, "day/studio/2026-07-02")
    expect(page.locator("#day-note")).to_contain_text("not monitored on this day")
    page.get_by_label("Date", exact=True).fill("2026-07-01")
    expect(page.locator("#day-title")).to_contain_text("1 July 2026")
    expect(page.locator("#day .scale")).to_contain_text("12:00")
    expect(page.locator("#hours button")).to_have_count(24)
    expect(page.locator("#alarms li")).to_have_text(["14:10:20Dead air20 s"])
    polka = "rgb({}, {}, {})".format(*bytes.fromhex(colour("polka")[1:]))
    expect(page.locator("#day .band path").last).to_have_css("fill", polka)
    page.get_by_role("button", name=re.compile("^14:00 to 15:00")).click()
    page.reload()
    expect(page.locator("#day .range")).to_have_text("14:00:00 to 15:00:00")
    page.mouse.click(*point(page.locator("#day .plot"), 0.05))
    expect(page.locator("#notice")).to_contain_text("Nothing was recorded at 14:0")

    page.get_by_label("From").fill("9.05")
    page.keyboard.press("Enter")
    page.get_by_label("To", exact=True).fill("9:15")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(f"select={at - 18_300}-{at - 17_700}"))

    page.goto(f"{shared.url}/#/day/studio/2026-07-01?zoom={at}-{at + 60}")
    expect(page.locator("#day .range")).to_have_text("14:10:00 to 14:11:00")
    expect(page.locator("#day .caption")).to_have_text([f"Ann - {MARKUP}", "silence", "Bea - Été"])
    position, heard = listen_at(page, "day", 0.7)
    assert 42 <= position < 55
    assert abs(heard + 0.5 - position) <= 1
    expect(page.locator("#now")).to_contain_text(re.compile(r"14:1\d:\d\d · polka · Bea - Été"))
    expect(page.locator("#tooltip")).to_contain_text("polka, 20 s")
    page.get_by_label("Find a title").fill("ete")
    expect(page.locator("#plays li")).to_have_count(1)

    plot = page.locator("#day .plot")
    page.mouse.move(*point(plot, 5 / 60))
    page.mouse.down()
    page.mouse.move(*point(plot, 15 / 60))
    page.mouse.up()
    page.reload()
    expect(page.get_by_label("From")).to_have_value("14:10:05")
    page.get_by_label("To", exact=True).fill("14:10:18")
    page.keyboard.press("Enter")
    formats = page.get_by_label("File format")
    assert formats.locator("option").all_inner_texts()[0] == "MP3"
    for name in formats.locator("option").all_inner_texts():
        formats.select_option(label=name)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        assert download.value.suggested_filename == f"studio 2026-07-01 14-10-05.{name.lower()}"
        samples = np.concatenate([x.samples[0] for x in read_file(download.value.path())])
        seconds = samples[: 13 * audio.RATE].reshape(13, -1)
        assert list(map(station.second_heard, seconds)) == list(range(5, 18))

    page.locator("#day").get_by_label("Correct label").fill("blues")
    page.get_by_role("button", name="Save correction").click()
    expect(page.locator("#day .saved")).to_contain_text("Corrected to blues")
    assert fits_a_phone(page)
    page.get_by_role("link", name="Corrections").click()
    expect(page.locator("#correction-list li")).to_contain_text(f"Ann - {MARKUP}")
    page.get_by_role("button", name="Listen").click()
    position, hertz = page.evaluate(PITCH)
    assert abs(station.second_of_pitch(hertz) - 4.5 - position) <= 1
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#correction-list li")).to_have_count(0)
    assert page.locator("main img").count() == 0


@in_browser
def test_each_format_plays_and_seeks_to_the_second(page, shared, tmp_path):
    tones = station.counting_tones(16, 32_000)
    # Noise makes the first half of a VBR file many times as large as the second.
    tones[: len(tones) // 2] += np.random.default_rng(0).normal(0, 0.1, len(tones) // 2)
    wav = audio.write_wav(tmp_path / "source.wav", tones, 32_000)
    visit(page, shared, "library")
    for ending, options in FORMATS.items():
        path = audio.ffmpeg("-i", wav, *options, tmp_path / f"tones.{ending}")
        track = shared.upload(path).json()
        page.goto(f"{shared.url}/#/library?track={track['id']}")
        expect(page.locator("#track-title")).to_have_text(path.name)
        position, heard = listen_at(page, "track", 0.6)
        assert 9 <= position < 16, ending
        assert abs(heard + 0.5 - position) <= 1, ending
        page.get_by_role("button", name="Close the player").click()
        shared.http.delete(f"/tracks/{track['id']}")


@in_browser
def test_the_list_and_the_users_place_hold(page, shared):
    visit(page, shared, "library")
    rows, more = page.locator("#results li"), page.get_by_role("button", name="More")
    expect(rows).to_have_count(20)
    held = []
    page.route("**/tracks?q=odd*", lambda route: held.append(route), times=1)
    page.get_by_role("searchbox").fill("odd")
    until(lambda: page.wait_for_timeout(20) or held)
    expect(more).to_be_disabled()
    page.get_by_role("searchbox").fill("mp3")
    for count in range(40, 121, 20):
        more.click()
        expect(rows).to_have_count(count)
    with page.expect_response("**/tracks?q=odd*"):
        held[0].continue_()

    page.on("dialog", lambda dialog: dialog.accept())
    rows.nth(100).click()
    page.get_by_role("button", name="Delete").click()
    expect(rows).to_have_count(119)
    rows.nth(100).click()
    expect(page.locator("#track")).to_be_in_viewport()
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("mp3")
    expect(rows.nth(100).get_by_role("button")).to_have_attribute("aria-current", "true")
    expect(rows.nth(100)).to_be_in_viewport()

    shared.http.delete(f"/tracks/{shared.listed(q='mp3')[101]['id']}")
    rows.nth(101).click()
    expect(page.locator("#notice")).to_contain_text("no longer in the library")
    expect(page.locator("#notice")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Delete")).to_be_hidden()
    expect(rows).to_have_count(118)


@in_browser
def test_files_and_folders_are_dropped_and_nothing_is_lost_in_silence(
    page, server, music_wav, tmp_path
):
    api, album = server(), tmp_path / "album"
    (album / "disc 2").mkdir(parents=True)
    (album / "cover.jpg").write_text("a picture")
    audio.ffmpeg("-i", music_wav, "-metadata", f"title={MARKUP}", album / "song.mp3")
    audio.write_wav(album / "disc 2/talk.wav", audio.demo_part("speech", 12))
    (notes := tmp_path / f"{MARKUP}.txt").write_text("not a song")
    page.goto(api.url)
    drop(page, DEMO)
    expect(page.locator("#track-title")).to_have_text(DEMO.name)
    expect(page.locator("#track .legend")).to_contain_text("speech")
    page.locator("#track-segments").get_by_text("speech").first.click()
    expect(page.locator("#player")).to_have_js_property("paused", False)

    drop(page, album, DEMO, notes)
    summary = "3 added · 1 already there · 1 failed · 1 skipped as not audio"
    expect(page.locator("#upload-summary")).to_have_text(summary)
    expect(page.locator("#uploads .problem")).to_contain_text(f"{MARKUP}.txt: not an audio file")
    expect(page.locator("#results li")).to_have_count(3)
    expect(page.locator("#track-title")).to_have_text(DEMO.name)
    expect(page.locator("#playing")).to_have_text(DEMO.name)

    page.locator("#results").get_by_text(MARKUP).click()
    expect(page.locator("#probabilities li").first).to_contain_text("electronic")
    page.get_by_label("Genre").fill("speech")
    expect(page.locator("#results .label")).to_have_text(["speech"])
    page.locator("#results li").click()
    expect(page.locator("#probabilities li")).to_have_count(0)
    page.locator("#track").get_by_label("Correct label").fill("other")
    page.get_by_role("button", name="Save correction").click()
    expect(page.locator("#track .saved")).to_contain_text("Corrected to other")
    assert page.locator("main img").count() == 0

    warnings = []
    page.route("**/tracks?name=*", lambda route: None)
    page.on("dialog", lambda dialog: warnings.append(dialog.type) or dialog.accept())
    page.locator("#files").set_input_files(music_wav)
    expect(page.locator("#upload-summary")).to_contain_text("Uploading 1 file")
    page.reload()
    expect(page.locator("#uploads")).to_contain_text("music.wav: the page was left")
    assert warnings == ["beforeunload"]
    assert fits_a_phone(page)


@in_browser
def test_a_wrong_or_changed_token_brings_the_form(page, server):
    api = server(env=TOKEN)
    page.goto(f"{api.url}/#/library")
    for token in ("s\u0435same", "open\u2013sesame", "wrong"):
        sign_in(page, token)
        expect(page.get_by_role("alert")).to_have_text("Wrong token.")
    sign_in(page)
    expect(page.get_by_text("No tracks.")).to_be_visible()
    api.process.kill()
    api.process.wait()
    server("--listen", f"127.0.0.1:{api.port}", env={"STREAMGENRE_SERVER_TOKEN": "new"})
    expect(page.get_by_text("Wrong token.")).to_be_visible()
    expect(page.locator("main")).to_be_hidden()
    sign_in(page, "new")
    expect(page.get_by_text("No tracks.")).to_be_visible()


@in_browser
def test_another_site_can_neither_read_nor_write(page, server, serve, music_mp3):
    def blank(request):
        request.send_response(200)
        request.send_header("Content-Type", "text/html")
        request.end_headers()

    api = server()
    track = api.upload(music_mp3).json()
    page.goto(serve(blank).url)
    outcomes = page.evaluate(
        """async ([url, audio, content]) => {
          const body = Uint8Array.from(atob(content), (x) => x.charCodeAt(0));
          const tries = [fetch(`${url}/tracks`), new Audio(url + audio).play(),
                         fetch(`${url}/tracks`, {method: "POST", mode: "no-cors", body})];
          return (await Promise.allSettled(tries)).map((x) => x.status);
        }""",
        [api.url, track["playback_url"], base64.b64encode(DEMO.read_bytes()).decode()],
    )
    assert outcomes[:2] == ["rejected"] * 2
    assert len(api.listed()) == 1


@on_aws
def test_on_aws_the_browser_uploads_to_the_bucket_and_plays_from_it(page, server, aws, tmp_path):
    page.goto(f"{server(env=aws).url}/#/library")
    expect(page.get_by_text("No tracks.")).to_be_visible()
    drop(page, audio.write_wav(tmp_path / "tones.wav", station.counting_tones(30)))
    expect(page.locator("#track-title")).to_have_text("tones.wav")
    position, heard = listen_at(page, "track", 0.5)
    assert position >= 15
    assert abs(heard + 0.5 - position) <= 1
