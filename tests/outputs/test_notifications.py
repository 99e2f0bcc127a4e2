import email
import email.policy
import json
import logging
import ssl
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from aiosmtpd.controller import Controller

from streamgenre.config.load import load_settings
from streamgenre.outputs.notifications import Heartbeat, Notifier, make_targets
from tests.support import audio
from tests.support.commands import assert_one_line_error, streamgenre
from tests.support.waiting import free_port, until


class Webhook:
    def __init__(self, serve):
        self.messages, self.status = [], 200
        self.server = serve(self._respond)
        self.url = self.server.url.replace("http", "json") + "/CANARY"

    @property
    def titles(self):
        return [x["title"] for x in self.messages]

    def _respond(self, request):
        message = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        if (status := self.status) == 200:
            self.messages.append(message | {"arrived": time.time()})
        request.begin(f"HTTP/1.0 {status} CANARY")


class Mailbox:
    def __init__(self):
        self.mails, self.port = [], free_port()
        self.url = f"mailto://127.0.0.1:{self.port}?from=monitor@example.org&to=chief@example.org"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mailbox(cleanup):
    box = Mailbox()
    controller = Controller(box, hostname="127.0.0.1", port=box.port, ready_timeout=30)
    controller.start()
    cleanup.callback(controller.stop)
    return box


@pytest.fixture
def notifier(config, cleanup):
    own = Notifier("north")
    cleanup.callback(own.close)

    def configure(text):
        settings = load_settings(config(text))
        own.configure(make_targets(settings), settings)
        return own

    return configure


def test_dead_air_reaches_a_mailbox_and_a_webhook_past_a_target_that_hangs(
    run, heard, config, serve, mailbox, tmp_path
):
    webhook, beats = Webhook(serve), serve(lambda request: request.send(b""))
    hanging = serve(lambda request: request.hang()).url.replace("http", "json") + "/CANARY"
    quiet = np.zeros(60 * audio.RATE)
    audio.write_wav(tmp_path / "a.wav", quiet)
    file = config(f"""
        notify = ["{hanging}", "{webhook.url}", "{mailbox.url}"]
        heartbeat_url = "{beats.url}/CANARY"
        timezone = "Asia/Kolkata"
        alarms.dead_air_seconds = 2
        sources = [{{name = "Łódź", input = "a.wav"}}, {{name = "<b>&", input = "a.wav"}}]
    """)
    daemon = run("--config", file)
    until(lambda: webhook.messages and mailbox.mails)

    raised = datetime.fromisoformat(heard.objects("Łódź/event")[0]["time"])
    local = f"{raised.astimezone(ZoneInfo('Asia/Kolkata')):%H:%M:%S} IST"
    message, mail = webhook.messages[0], mailbox.mails[0]
    assert message["arrived"] - raised.timestamp() < 5
    assert mail.get_content_type() == "text/plain"
    for title, body in (
        (message["title"], message["message"]),
        (mail["Subject"], mail.get_content()),
    ):
        assert title in ("Alarm: dead air on Łódź, <b>&", "Alarm: dead air on <b>&, Łódź")
        assert local in body
    until(lambda: daemon.metric("notify_sent_total") == 2)
    assert daemon.metric("notify_pending", target="json-1") == 2
    assert daemon.metric("heartbeat_ok") == 1
    assert [path for path, _ in beats.requests] == ["/CANARY"]
    metrics = daemon.metrics_text()

    assert daemon.stop() == 0
    assert webhook.titles[1].startswith("No longer monitored: dead air")
    assert "json-1: the last messages were not delivered" in daemon.log
    assert "CANARY" not in daemon.log + metrics


def test_a_fast_run_waits_for_its_last_messages(run, serve, tmp_path):
    webhook = Webhook(serve)
    samples = np.concatenate([np.zeros(15 * audio.RATE), audio.demo_part("electronic", 25)])
    file = audio.write_wav(tmp_path / "tape.wav", samples)
    assert run(file, "--fast", env={"STREAMGENRE_NOTIFY": webhook.url}).process.wait() == 0
    assert webhook.titles == ["Alarm: dead air on tape", "Cleared: dead air on tape"]


def test_a_failing_target_is_retried_across_a_reload_and_its_url_is_never_logged(
    notifier, serve, caplog
):
    caplog.set_level(logging.DEBUG)
    webhook = Webhook(serve)
    webhook.status = 503
    text = f'notify = ["{webhook.url}"]\nnotify_repeat_seconds = 1\n'
    own = notifier(text)
    own.raised("default", "dead_air", "quiet", time.time() - 61)
    until(lambda: own.statuses()[0].failures)
    assert not own.statuses()[0].ok
    notifier(text)
    webhook.status = 200
    until(lambda: len(webhook.messages) >= 2)
    own.cleared("default", "dead_air", "back to normal", time.time(), abandoned=False)
    until(lambda: webhook.titles[-1].startswith("Cleared"))
    assert [x.partition(":")[0] for x in webhook.titles[:2]] == ["Alarm", "Still in alarm"]
    assert "after 1 min" in webhook.messages[-1]["message"]
    assert own.statuses()[0].ok
    assert "notify json-1: it answered HTTP 503" in caplog.text
    assert "CANARY" not in caplog.text


def test_a_failing_target_is_given_up_when_the_daemon_stops(notifier, serve):
    webhook = Webhook(serve)
    webhook.status = 503
    own = notifier(f'notify = ["{webhook.url}"]')
    own.raised("default", "dead_air", "quiet", time.time())
    own.close()
    until(lambda: own.finished)
    assert (own.statuses()[0].sent, own.statuses()[0].pending) == (0, 1)


def test_a_sources_own_target_hears_only_of_it_and_a_new_one_of_what_stands(notifier, serve):
    everyone, engineer = Webhook(serve), Webhook(serve)
    sources = f'sources = [{{input = "a", notify = ["{engineer.url}"]}}, {{input = "b"}}]\n'
    own = notifier(sources)
    for source in "ab":
        own.raised(source, "clipping", "", time.time())
    notifier(sources + f'notify = ["{everyone.url}"]')
    own.close()
    until(lambda: own.finished)
    assert engineer.titles == ["Alarm: clipping on a"]
    assert everyone.titles == ["Alarm: clipping on a, b"]


def test_a_mail_server_or_webhook_with_an_untrusted_certificate_gets_nothing(
    config, serve, certificate, cleanup
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    box, web = Mailbox(), serve(lambda request: request.send(b""), certificate)
    controller = Controller(
        box, hostname="127.0.0.1", port=box.port, ready_timeout=30, tls_context=context
    )
    controller.start()
    cleanup.callback(controller.stop)
    urls = [box.url.replace("mailto:", "mailtos:"), web.url.replace("http", "json")]
    urls.append(urls[0] + "&verify=no")
    *checking, trusting = make_targets(load_settings(config(f"notify = {urls}")))
    assert all(target.send("title", "body") for target in checking)
    assert box.mails == web.requests == []
    assert trusting.send("title", "body") == ""
    assert len(box.mails) == 1


def test_a_server_that_is_slow_to_answer_is_not_taken_for_a_failure(config, serve):
    server = serve(lambda request: time.sleep(4.5) or request.send(b""))
    [target] = make_targets(load_settings(config(f"notify = 'json{server.url[4:]}'")))
    assert target.send("title", "body") == ""


def test_the_heartbeat_keeps_its_interval_and_follows_no_redirect(serve, caplog):
    elsewhere = serve(lambda request: request.send(b""))
    server = serve(lambda request: request.begin("HTTP/1.0 302 Found", Location=elsewhere.url))
    heartbeat = Heartbeat()
    until(lambda: heartbeat.beat(f"{server.url}/CANARY", 600) or heartbeat.ok is False)
    for _ in range(5):
        time.sleep(0.02)
        heartbeat.beat(f"{server.url}/CANARY", 600)
    assert (len(server.requests), elsewhere.requests) == (1, [])
    assert "HTTP 302" in caplog.text
    assert "CANARY" not in caplog.text


def test_doctor_sends_a_test_message_only_when_asked(config, broker, serve, mailbox, tmp_path):
    webhook, beats = Webhook(serve), serve(lambda request: request.send(b""))
    webhook.status = 401
    file = config(f'notify = ["{mailbox.url}", "{webhook.url}"]\nheartbeat_url = "{beats.url}"')
    command = ("doctor", "demo", "--config", file, "--broker", broker.url, "--metrics", ":0")
    command += ("--state-dir", tmp_path)
    assert streamgenre(*command).returncode == 0
    assert mailbox.mails == webhook.server.requests == beats.requests == []
    result = streamgenre(*command, "--notify")
    assert result.returncode == 1
    assert "ok    notify mailto-1" in result.stdout
    assert "FAIL  notify json-2: it answered HTTP 401" in result.stdout
    assert "CANARY" not in result.stdout + result.stderr
    assert (len(mailbox.mails), len(beats.requests)) == (1, 1)


def test_a_bad_url_is_refused_by_its_number(broker):
    variables = {"STREAMGENRE_NOTIFY": "json://127.0.0.1:1 nosuch://CANARY/CANARY"}
    result = streamgenre("run", "demo", "--broker", broker.url, env=variables)
    assert_one_line_error(result, "URL number 2")
    assert "CANARY" not in result.stderr
