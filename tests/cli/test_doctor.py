from tests.support.commands import streamgenre
from tests.support.waiting import free_port, until


def verdicts(result):
    return {line[6:].split(":")[0]: line for line in result.stdout.splitlines()}


def test_a_sound_set_up_passes_and_a_running_daemon_is_left_alone(
    run, broker, heard, serve, music_mp3
):
    same_id = {"STREAMGENRE_MQTT_CLIENT_ID": "same"}
    daemon = run("demo", env=same_id)
    until(lambda: heard.last("demo/state"))
    url = serve(lambda request: request.send(music_mp3.read_bytes())).url
    options = (
        "--broker",
        broker.url,
        "--metrics",
        daemon.metrics_address,
        "--state-dir",
        daemon.state_dir,
    )
    result = streamgenre("doctor", "demo", url, *options, env=same_id)
    assert result.returncode == 0, result.stdout
    assert "a running streamgenre" in verdicts(result)["metrics"]
    assert heard.values("status") == ["online"]


def test_each_fault_is_named_with_its_remedy(broker, serve, tmp_path):
    (tmp_path / "file").touch()
    url = serve(lambda request: request.begin("HTTP/1.0 401 No")).url
    options = ("--broker", f"127.0.0.1:{free_port()}", "--metrics", f"127.0.0.1:{broker.port}")
    options += ("--state-dir", tmp_path / "file/state", "--model", tmp_path / "file")
    result = streamgenre("doctor", f"radio={url}", "card=device:no such card", *options)
    assert result.returncode == 1
    expected = {
        "model": "not a streamgenre model",
        "broker": "is the broker running",
        "metrics": "set `metrics`",
        "ledger": "set `state_dir`",
        "source radio": "check the username and password",
        "source card": "",
    }
    for name, remedy in expected.items():
        assert verdicts(result)[name].startswith("FAIL")
        assert remedy in verdicts(result)[name]


def test_a_damaged_ledger_is_reported_and_no_password_is_printed(run, broker):
    daemon = run("demo", "--fast")
    daemon.process.wait()
    with (daemon.state_dir / "ledger.sqlite").open("r+b") as ledger:
        ledger.seek(4096)
        ledger.write(b"damage" * 2000)
    options = ("--broker", broker.url, "--metrics", ":0", "--state-dir", daemon.state_dir)
    mistyped = ("u:CANARY@127.0.0.1:1", "127.0.0.1/a?key=CANARY", "http:/u:CANARY@127.0.0.1")
    result = streamgenre("doctor", *mistyped, *options, "--model", "http://u:CANARY@127.0.0.1/m")
    assert verdicts(result)["ledger"].startswith("FAIL")
    assert result.stdout.count("FAIL") == 5
    assert "CANARY" not in result.stdout + result.stderr
