import base64
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from streamgenre.sources.file import DEMO
from tests.support import audio
from tests.support.aws import on_aws
from tests.support.needs import program

MARKUP = "<img src=x onerror=document.title=1>"
DROP = """([name, content]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(content), (x) => x.charCodeAt(0))], name));
  drop.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""

expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=[only_loopback]
        )
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


def drop(page, path):
    page.evaluate(DROP, [path.name, base64.b64encode(path.read_bytes()).decode()])


def seek_and_play(page):
    timeline = page.locator("#seek")
    expect(page.locator("#player")).not_to_have_js_property("readyState", 0)
    timeline.click(position={"x": timeline.bounding_box()["width"] * 0.33, "y": 20})
    expect(page.locator("#now")).to_contain_text("speech")
    page.evaluate("player.play()")
    expect(page.locator("#now")).to_contain_text(re.compile(r"0:(2[1-9]|[3-5])"))


def test_drop_play_search_and_delete(page, server, music_wav, tmp_path):
    api, asked = server(), []
    for number in range(21):
        api.upload(
            audio.write_wav(tmp_path / f"jingle {number}.wav", audio.tone(300 + number, 1.1))
        )
    page.on("request", lambda request: asked.append(request.url))
    page.goto(api.url)
    expect(page.locator("#results li")).to_have_count(20)
    page.get_by_role("button", name="More").click()
    expect(page.locator("#results li")).to_have_count(21)

    drop(page, DEMO)
    expect(page.locator("#track-title")).to_have_text(DEMO.name)
    assert page.locator("#spans div").count() >= 4
    seek_and_play(page)

    tagged = audio.ffmpeg("-i", music_wav, "-metadata", f"title={MARKUP}", tmp_path / "song.mp3")
    (notes := tmp_path / f"{MARKUP}.txt").write_text("not a song")
    page.locator("#files").set_input_files([notes, tagged])
    expect(page.locator("#uploads .problem")).to_contain_text(f"{MARKUP}.txt: not audio")
    expect(page.locator("#track-title")).to_have_text(MARKUP)
    expect(page.locator("#probabilities li").first).to_contain_text("electronic")
    page.get_by_role("searchbox").fill("onerror")
    expect(page.locator("#results li")).to_have_count(1)
    assert page.locator("main img").count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No tracks.")).to_be_visible()
    assert all(url.startswith((api.url, "data:")) for url in asked)


def test_sign_in_then_watch_a_daemon_and_play(page, server, broker, run, heard):
    run("studio=demo")
    page.goto(server("--broker", broker.url, env={"STREAMGENRE_SERVER_TOKEN": "sesame"}).url)
    for token in ("wrong", "sesame"):
        page.get_by_label("API token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("alert")).to_be_visible(visible=token == "wrong")
    expect(page.locator("#sources li")).to_contain_text("studio")
    heard.client.publish("streamgenre/test/studio/title", MARKUP)
    heard.client.publish("streamgenre/test/studio/alarm/dead_air", "on")
    expect(page.locator("#sources .alarmed")).to_contain_text(f"{MARKUP}dead air")
    drop(page, DEMO)
    seek_and_play(page)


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
        [api.url, track["audio_url"], base64.b64encode(DEMO.read_bytes()).decode()],
    )
    assert outcomes[:2] == ["rejected"] * 2
    assert len(api.listed()) == 1


@on_aws
def test_on_aws_the_browser_uploads_to_the_bucket_and_plays_from_it(page, server, aws):
    page.goto(server(env=aws).url)
    expect(page.get_by_text("No tracks.")).to_be_visible()
    drop(page, DEMO)
    expect(page.locator("#results li")).to_contain_text(DEMO.name)
    seek_and_play(page)
