from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from streamgenre.config.load import load_settings, with_passwords
from streamgenre.config.schedule import Schedule
from streamgenre.config.settings import FormatRule
from streamgenre.config.values import default_name, parse_broker, redacted
from streamgenre.errors import ConfigError


def test_options_beat_variables_which_beat_the_file(config, monkeypatch):
    file = config('node = "file"\nbroker = "file"\nthreads = 2\n[alarms]\nclear_seconds = 7')
    monkeypatch.setenv("STREAMGENRE_NODE", "variable")
    monkeypatch.setenv("STREAMGENRE_BROKER", "variable")
    monkeypatch.setenv("STREAMGENRE_ALARMS_DEAD_AIR_DBFS", "-40.5")
    settings = load_settings(file, {"node": "option", "broker": None})
    assert (settings.node, settings.broker, settings.threads) == ("option", "variable", 2)
    assert (settings.alarms.dead_air_dbfs, settings.alarms.clear_seconds) == (-40.5, 7)


def test_a_source_overrides_alarms_and_recording_but_adds_to_notify(config, monkeypatch):
    monkeypatch.setenv("STREAMGENRE_ALARMS_CLEAR_SECONDS", "7")
    file = config("""
        notify = "json://all"
        record_days = 30
        alarms = {dead_air_seconds = 20, dead_air_dbfs = -40}
        [[sources]]
        input = "a"
        notify = ["json://own", "json://all"]
        record_days = 0
        [sources.alarms]
        dead_air_seconds = 10
        [[sources]]
        input = "b"
    """)
    found = [
        (x.notify, x.record_days, x.alarms.dead_air_seconds, x.alarms.dead_air_dbfs)
        for x in load_settings(file).sources
    ]
    assert found == [(("json://all", "json://own"), 0, 10, -40), (("json://all",), 30, 20, -40)]
    named = load_settings(file, {}, ["demo"]).sources[0]
    assert (named.notify, named.record_days, named.alarms.clear_seconds) == (("json://all",), 30, 7)


def test_notify_urls_come_from_variables_files_and_credentials(config, monkeypatch, tmp_path):
    (tmp_path / "urls").write_bytes(b"\xef\xbb\xbf# The engineer\r\n json://file \r\n\r\n")
    (tmp_path / "a_notify").write_text("json://credential")
    (tmp_path / "heartbeat_url").write_text("https://beat/1\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("STREAMGENRE_NOTIFY", "json://one json://two")
    settings = with_passwords(load_settings(config('notify_file = "urls"'), {}, ["a=demo", "demo"]))
    for_all = ("json://file", "json://one", "json://two")
    assert [x.notify for x in settings.sources] == [(*for_all, "json://credential"), for_all]
    assert settings.heartbeat_url == "https://beat/1"


@pytest.mark.parametrize(
    "text",
    [
        "http://u:CANARY@host/a",
        "http://CANARY@host/a",
        "http://u:/CANARY@x @host/a",
        "u:CANARY@host:8000",
        "u:CAN/ARY=CANARY@host",
        "/etc/http:/u:CANARY@host",
        "host/live?token=CANARY",
    ],
)
def test_a_login_is_hidden_however_its_url_is_mistyped(text):
    assert "host" in redacted(text)
    assert "CANARY" not in redacted(f"cannot open '{text}': no such file")
    if "://" not in text:
        assert "CANARY" not in default_name(text)


def test_a_file_from_notepad_reads_the_same_and_paths_start_at_its_folder(config, tmp_path):
    text = 'state_dir = "state"\n[[sources]]\ninput = "Café.wav"\n'
    clean = load_settings(config(text))
    assert (clean.state_dir, clean.sources[0].input) == (
        f"{tmp_path}/state",
        f"{tmp_path}/Café.wav",
    )
    assert load_settings(config("\ufeff" + text.replace("\n", "\r\n"))) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("brokr = 'a'", "unknown setting 'brokr'; did you mean 'broker'"),
        ("[alarms]\ndead_air_second = 1", "did you mean 'dead_air_seconds'"),
        ("[mqtt]\nnode = 'a'", "belongs at the top"),
        ("username = 'a'", r"did you mean '\w+.username'"),
        ("[sources]\ninput = 'a'", r"\[\[sources\]\]"),
        ("[[sources]]\nname = 'a'", r"sources\[0\]: it needs `input`"),
        (
            "[[sources]]\ninput = 'a'\nchannels = [0]",
            r"channels\[0\]: expected a whole number >= 1",
        ),
        ("threads = 'many'", "threads: expected a whole number, got text"),
        ("provider = 'gpu'", "auto, cpu or cuda"),
        ("timezone = 'Europe/Berlim'", "did you mean 'Europe/Berlin'"),
        ("metrics = 'localhost'", "HOST:PORT"),
        ("broker = 'mqtt://a:CANARY/x@b'", "%2F"),
        ("node = 'a/b'", "MQTT topic"),
        ("[mqtt]\npassword = CANARY", r"line 2"),
        ("[[sources]]\ninput = 'a'\ntitle_encoding = 'rot13'", "unknown title_encoding"),
        ("[[sources]]\ninput = 'a'\n[sources.alarms]\nclear = 1", "'sources.alarms.clear'"),
        ("[[sources]]\ninput = 'a'\nalarms.clear_seconds = 0", r"sources\[0\].alarms.clear_s"),
        ('[[sources]]\ninput = "a"\nheaders.Key = "CANARY\\r\\nHost: b"', "Key must be one line"),
        ('[[sources]]\ninput = "a"\nheaders."Key: CANARY" = ""', "a plain name"),
        ("notify = {url = 'CANARY'}", "notify: expected a list"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_repeated(text, message, config):
    with pytest.raises(ConfigError, match=message) as raised:
        load_settings(config(text))
    assert "CANARY" not in str(raised.value)


def test_a_mistyped_variable_is_an_error_but_a_platforms_own_is_not(monkeypatch):
    monkeypatch.setenv("STREAMGENRE_SERVICE_HOST", "x")
    load_settings(None)
    monkeypatch.setenv("STREAMGENRE_BROKR", "x")
    with pytest.raises(ConfigError, match="did you mean 'STREAMGENRE_BROKER'"):
        load_settings(None)


def test_sources_get_distinct_names_that_suit_a_topic():
    arguments = [
        "a/#1 + b.mp3",
        "b/#1 + b.mp3",
        "device:USB (hw:1)",
        "http://u:p@radio/x?a=b",
        "demo=-",
        "demo",
    ]
    names = [source.name for source in load_settings(None, {}, arguments).sources]
    assert names == ["1-b", "1-b-2", "USB-hw-1", "radio", "demo", "demo-2"]
    with pytest.raises(ConfigError, match="two sources are named 'a'"):
        load_settings(None, {}, ["a=x", "a=y"])


def test_addresses():
    assert tuple(parse_broker("mqtts://u:p%40@[::1]")) == ("::1", 8883, True, "u", "p@")
    assert tuple(parse_broker("host:1884"))[:3] == ("host", 1884, False)
    assert redacted("htp:/u:p/w@host/a?token=x") == "htp:/***@host/a?***"


def test_a_schedule_follows_the_stations_weekday_and_hour():
    zone = ZoneInfo("America/New_York")
    rules = [
        FormatRule(("Pop",), ("mon-fri",), "6:00-20:00"),
        FormatRule(("jazz",), ("Friday", "sun"), "19-02"),
    ]
    schedule = Schedule(rules, ("pop", "jazz"), zone, "format")
    expected = {
        "2027-01-04 05:59": None,
        "2027-01-04 06:00": {"pop"},
        "2027-01-08 19:30": {"pop", "jazz"},
        "2027-01-08 20:00": {"jazz"},
        "2027-01-09 01:59": {"jazz"},
        "2027-01-09 12:00": None,
        "2027-07-05 01:00": {"jazz"},
    }
    for moment, genres in expected.items():
        assert (
            schedule.allowed(datetime.fromisoformat(moment).replace(tzinfo=zone).timestamp())
            == genres
        )
    for bad in (FormatRule(("pop",), ("t",)), FormatRule(("pop",), (), "6am-25")):
        with pytest.raises(ConfigError, match="is not a"):
            Schedule([bad], ("pop",), zone, "format")
