import signal

from msgspec.structs import replace

from streamgenre.model.file import write_model
from tests.support.waiting import until

SOURCE = '[[sources]]\nname = "{}"\ninput = "{}"\n'


def test_sources_rules_and_the_model_reload_without_a_gap(
    run, broker, heard, config, music_wav, model, tmp_path
):
    kept = SOURCE.format("kept", music_wav)
    daemon = run(
        "--config", config("home_assistant = true\n" + kept + SOURCE.format("old", "demo"))
    )
    until(lambda: heard.last("kept/genre") == "electronic" and heard.last("old/state"))

    metadata = replace(model.metadata, name="upper", genres=tuple(map(str.upper, model.genres)))
    write_model(model.file._replace(metadata=metadata), tmp_path / "upper.sgmodel")
    top = 'home_assistant = true\nmodel = "upper.sgmodel"\n[alarms]\noff_format_seconds = 2\n'
    config(top + kept + '[[sources.format]]\ngenres = ["jazz"]\n' + SOURCE.format("new", "demo"))
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: heard.last("kept/alarm/off_format") == "on" and heard.last("new/state"))

    positions = [estimate["end_seconds"] for estimate in heard.objects("kept/estimate")]
    assert positions == list(range(3, len(positions) + 3))
    retained = broker.retained()
    assert retained["kept/genre"] == "ELECTRONIC"
    assert not any("old" in topic for topic in retained)
    assert any("kept" in topic and '"JAZZ"' in text for topic, text in retained.items())
    assert daemon.metric("model_info", name="upper") == 1
    assert daemon.metric("source_up", source="old") is None
    assert daemon.metric("genre_probability", genre="jazz") is None


def test_a_bad_configuration_is_refused_and_the_old_one_runs_on(run, heard, config, music_wav):
    good = SOURCE.format("kept", music_wav)
    daemon = run("--config", config(good))
    until(lambda: heard.last("kept/state"))
    for bad, cause in (
        ("[[sources", "not valid TOML"),
        ("", "name no source"),
        ('model = "missing"\n' + good, "cannot read the model"),
        (good + '[[sources.format]]\ngenres = ["jaz"]', "did you mean 'jazz'"),
        (SOURCE.format("other", "missing.wav"), "missing.wav: no such file"),
    ):
        config(bad)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log(cause)
    assert daemon.log.count("reload refused") == 5
    assert daemon.metric("config_ok") == 0
    count = len(heard.values("kept/estimate"))
    until(lambda: len(heard.values("kept/estimate")) > count)
    config(good)
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: daemon.metric("config_ok"))
