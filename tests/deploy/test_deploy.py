import json
import re
import subprocess
import sys
import urllib.parse
import urllib.request

import pytest
import yaml

from streamgenre.config.load import load_settings
from tests.support.needs import ROOT, program
from tests.support.waiting import free_port, listening, until

DEPLOY = ROOT / "deploy"
UNITS = [ROOT / "systemd/streamgenre.service", ROOT / "systemd/streamgenre-page.service"]


def tool(name, *arguments, **options):
    result = subprocess.run([program(name), *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_prometheus_accepts_the_configuration_and_the_rules_pass_their_tests():
    tool("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    tool("promtool", "test", "rules", DEPLOY / "prometheus/alerts_test.yml")


def test_every_panel_and_rule_finds_data_in_a_real_prometheus(run, tmp_path, cleanup):
    nobody = {"STREAMGENRE_NOTIFY": f"json://127.0.0.1:{free_port()}"}
    daemon, port = run("demo", "away=device:nothing", env=nobody), free_port()
    settings = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    settings["global"]["scrape_interval"] = "1s"
    settings["scrape_configs"][0]["static_configs"][0]["targets"] = [daemon.metrics_address]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(settings | {"rule_files": []}))
    options = {"config.file": "prometheus.yml", "storage.tsdb.path": "data"}
    options["web.listen-address"] = f"127.0.0.1:{port}"
    command = [program("prometheus"), *(f"--{name}={value}" for name, value in options.items())]
    server = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
    cleanup.callback(server.wait)
    cleanup.callback(server.kill)
    until(lambda: listening(port))

    def has_data(expression):
        filled = expression.replace("$source", ".+").replace("$__rate_interval", "20s")
        url = f"http://127.0.0.1:{port}/api/v1/query?{urllib.parse.urlencode({'query': filled})}"
        try:
            with urllib.request.urlopen(url) as response:
                return any(x["value"][1] != "NaN" for x in json.load(response)["data"]["result"])
        except urllib.error.HTTPError as error:
            if error.code != 503:  # while it starts
                raise

    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    expressions = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    expressions += [re.sub(r" (==|>) [\d.]+$", "", rule["expr"]) for rule in rules]
    assert len(expressions) > 20
    for expression in expressions:
        until(lambda expression=expression: has_data(expression))
    tool("promtool", "check", "metrics", input=daemon.metrics_text())


def test_the_container_and_the_manual_use_the_projects_python():
    version = (ROOT / ".python-version").read_text().strip()
    assert f"FROM python:{version}-" in (DEPLOY / "aws/Dockerfile").read_text()
    assert set(re.findall(r"python(3[.\d]*) -m", (ROOT / "docs/install.md").read_text())) == {
        version
    }


def test_the_compose_file_mounts_files_that_exist():
    services = yaml.safe_load((DEPLOY / "compose.yml").read_text())["services"]
    mounts = [x.split(":")[0] for service in services.values() for x in service["volumes"]]
    assert services.keys() == {"mosquitto", "prometheus", "grafana"}
    assert all((DEPLOY / mount).exists() for mount in mounts if mount.startswith("."))


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_systemd_accepts_the_unit_with_a_gpu_and_rates_it_safe(unit, tmp_path):
    text = unit.read_text() + (ROOT / "systemd/gpu.conf").read_text()
    (tmp_path / unit.name).write_text(re.sub(r"/(opt|usr)/\S+", sys.executable, text))
    assert unit.name not in tool("systemd-analyze", "verify", tmp_path / unit.name)
    tool("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)


def test_both_units_share_a_lasting_user_and_a_private_state_folder(tmp_path):
    (tmp_path / "etc").mkdir()
    made = tool(
        "systemd-sysusers", "--dry-run", f"--root={tmp_path}", ROOT / "systemd/sysusers.conf"
    )
    assert "Creating user 'streamgenre'" in made
    for unit in UNITS:
        settings = dict(re.findall(r"(?m)^(\w+)=(.*)$", unit.read_text()))
        assert settings["User"] == settings["StateDirectory"] == "streamgenre"
        assert settings["StateDirectoryMode"].endswith("0")
        assert settings["UMask"].endswith("7")
        assert not settings.keys() & {"DynamicUser", "RemoveIPC"}


def test_the_example_configuration_loads_with_and_without_its_comments(config):
    example = (ROOT / "systemd/config.toml").read_text()
    assert [source.name for source in load_settings(config(example)).sources] == ["studio"]
    opened = re.sub(r"(?m)^# (?=\w+ = |\[)", "", example.replace('\ninput = "default"', ""))
    assert load_settings(config(opened)).sources[1].format[0].hours == "06:00-20:00"
