import json
import re
import signal
import subprocess

import pytest

from streamgenre.config.settings import MqttSettings
from streamgenre.outputs.mqtt import Connector, Mqtt
from tests.support.broker import Mosquitto, Subscriber
from tests.support.commands import assert_one_line_error, streamgenre, with_local_broker_on
from tests.support.needs import program
from tests.support.waiting import free_port, listening, until


@pytest.fixture
def connect(broker, cleanup):
    def start(**settings):
        login = Connector(broker.url, MqttSettings(**settings))
        mqtt = Mqtt(login, "status", on_latency=lambda _: None, birth_topic="birth")
        mqtt.start()
        cleanup.callback(mqtt.stop)
        return mqtt

    return start


def test_after_an_outage_the_newest_state_is_retained_and_no_estimate_is_replayed(connect, broker):
    mqtt = connect()
    mqtt.retain("genre", "old")
    broker.stop()
    until(lambda: not mqtt.connected)
    for number in range(3_000):
        mqtt.retain("genre", str(number))
        mqtt.send_estimate("estimate", b"stale", 0)
    assert mqtt.dropped_messages == 3_000
    broker.start()
    until(lambda: broker.retained() == {"status": "online", "genre": "2999"})


def test_events_wait_for_the_broker_and_keep_their_order(connect, broker, heard):
    mqtt = connect()
    broker.process.send_signal(signal.SIGSTOP)
    for number in range(50):
        mqtt.event("event", b"%d" % number)
    until(lambda: not mqtt.connected)
    broker.process.send_signal(signal.SIGCONT)
    until(lambda: heard.last("event") == "49")
    assert list(dict.fromkeys(heard.values("event"))) == list(map(str, range(50)))


def test_a_failing_handler_or_a_strange_message_does_not_end_the_connection(
    connect, heard, monkeypatch
):
    real, calls = Connector._on_connect, []

    def fail_once(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            raise RuntimeError("broken")
        real(*arguments)

    monkeypatch.setattr(Connector, "_on_connect", fail_once)
    connect()
    until(lambda: heard.last("status") == "online")
    count = heard.values("status").count("online")
    heard.client.publish("birth", b"\xff\xfe")
    heard.client.publish("birth", b"online")
    until(lambda: heard.values("status").count("online") == count + 1)
    assert len(calls) == 2


def test_a_shared_client_id_is_suspected(connect, caplog):
    connect(client_id="twin"), connect(client_id="twin")
    until(lambda: "does another client use the id 'twin'?" in caplog.text)


def test_the_daemon_starts_before_its_broker_and_leaves_a_will(run, broker):
    broker.stop()
    daemon = run("demo")
    daemon.wait_for_log("demo: music")
    assert daemon.metric("mqtt_connected") == 0
    for _ in range(2):
        broker.start()
        until(lambda: broker.retained().get("status") == "online")
        assert {"demo/state", "demo/genre", "demo/alarm/dead_air"} <= broker.retained().keys()
        assert "demo/estimate" not in broker.retained()
        broker.stop()
    broker.start()
    until(broker.retained)
    daemon.process.kill()
    until(lambda: broker.retained().get("status") == "offline")


def test_two_daemons_with_default_names_keep_apart(run, broker):
    for _ in range(2):
        run("demo", env={"STREAMGENRE_NODE": "", "STREAMGENRE_HOME_ASSISTANT": "yes"})
    until(lambda: list(broker.retained().values()).count("online") == 2)
    until(lambda: sum(topic.startswith("homeassistant/") for topic in broker.retained()) == 2)


def test_tls_and_passwords(run, certificate, config, tmp_path, cleanup):
    passwords = tmp_path / "passwords"
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", passwords, "user", "CAN ARY#"], check=True
    )
    files = f"password_file {passwords}\ncertfile {certificate[0]}\nkeyfile {certificate[1]}"
    secure = Mosquitto(tmp_path, files)
    cleanup.callback(secure.stop)
    url = ("--broker", f"mqtts://127.0.0.1:{secure.port}")
    run("demo", *url).wait_for_log("its certificate is not trusted")

    settings = config(f'[mqtt]\nusername = "user"\nca_file = "{certificate[0]}"')
    wrong = run("demo", *url, "--config", settings, env={"STREAMGENRE_MQTT_PASSWORD": "CANARY"})
    wrong.wait_for_log("it refused us")
    assert "CANARY" not in wrong.log

    def log_in(client):
        client.tls_set(certificate[0])
        client.username_pw_set("user", "CAN ARY#")

    (tmp_path / "mqtt_password").write_bytes(b"CAN ARY#\r\n")
    with Subscriber(secure.port, prepare=log_in) as heard:
        daemon = run(
            "demo", "--fast", *url, "--config", settings, env={"CREDENTIALS_DIRECTORY": tmp_path}
        )
        until(lambda: heard.last("status") == "offline")
        assert daemon.process.wait() == 0
        assert len(heard.values("demo/estimate")) > 50


def test_home_assistant_is_told_of_every_value_and_again_when_it_starts(run, heard):
    run(
        "studio 1=demo",
        "--fast",
        "-",
        env={"STREAMGENRE_HOME_ASSISTANT": "true"},
        stdin=subprocess.PIPE,
    )
    until(lambda: "electronic" in heard.values("studio 1/genre"))
    topic = next(x for x, *_ in heard.messages if x.startswith("homeassistant/") and "studio" in x)
    assert re.fullmatch(r"homeassistant/device/[a-zA-Z0-9_-]+/config", topic)
    device = json.loads(heard.last(topic))
    assert device["device"]["identifiers"]
    assert device["origin"]["name"]
    assert device["availability_topic"] == "streamgenre/test/status"
    entities = list(device["components"].values())
    assert len({entity["unique_id"] for entity in entities}) == len(entities)
    for entity in entities:
        published = set(heard.values(entity["state_topic"].removeprefix("streamgenre/test/")))
        assert published
        if entity.get("device_class") == "enum":
            assert published <= set(entity["options"])
    heard.client.publish("homeassistant/status", "online")
    until(lambda: len(heard.values(topic)) == 2)


@pytest.mark.parametrize(
    "command", [("run", "demo", "--metrics", ":0"), ("serve", "--listen", ":0")]
)
def test_certificates_for_a_plain_broker_are_refused(command, broker, certificate, tmp_path):
    variables = {"STREAMGENRE_MQTT_CA_FILE": certificate[0], "STREAMGENRE_STATE_DIR": tmp_path}
    assert_one_line_error(streamgenre(*command, "--broker", broker.url, env=variables), "mqtts://")


def test_the_embedded_broker_serves_a_first_run(run):
    port = free_port()
    daemon = run("demo", command=with_local_broker_on(port), env={"STREAMGENRE_BROKER": ""})
    daemon.wait_for_log("demo: music")
    with Subscriber(port) as everything, Subscriber(port, "streamgenre/+/status") as status_only:
        until(lambda: len(everything.values("demo/estimate")) > 2)
        assert everything.values("demo/state") == ["music"]
        assert daemon.stop() == 0
        until(lambda: status_only.last("status") == "offline")
        assert [message[:2] for message in status_only.messages] == [
            ("status", "online"),
            ("status", "offline"),
        ]


def test_a_local_broker_is_used_and_a_service_never_starts_its_own(run, broker, heard, tmp_path):
    unnamed = {"STREAMGENRE_BROKER": ""}
    daemon = run("demo", command=with_local_broker_on(broker.port), env=unnamed)
    until(lambda: heard.last("demo/state"))
    assert "embedded" not in daemon.log
    port = free_port()
    service = unnamed | {"NOTIFY_SOCKET": tmp_path / "notify"}
    run("demo", command=with_local_broker_on(port), env=service).wait_for_log("demo: music")
    assert not listening(port)


def test_a_late_will_from_an_earlier_run_is_corrected(connect, heard):
    connect()
    until(lambda: heard.last("status") == "online")
    heard.client.publish("status", "offline", retain=True)
    until(lambda: heard.values("status") == ["online", "offline", "online"])


def test_every_last_event_goes_out_before_offline(connect, heard):
    mqtt = connect()
    until(lambda: mqtt.connected)
    for number in range(100):
        mqtt.event("event", b"%d" % number)
    mqtt.stop()
    until(lambda: heard.last("status") == "offline")
    assert heard.values("event") == list(map(str, range(100)))
