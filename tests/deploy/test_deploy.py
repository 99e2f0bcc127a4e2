import json
import re
import subprocess
import sys
import urllib.parse
import urllib.request

import yaml

from streamgenre.config.load import load_settings
from tests.support.needs import ROOT, program
from tests.support.waiting import free_port, listening, until

DEPLOY = ROOT / "deploy"
UNIT = ROOT / "systemd/streamgenre.service"


def tool(name, *arguments, **options):
    result = subprocess.run([program(name), *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_prometheus_accepts_the_configuration_and_the_rules_pass_their_tests():
    tool("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    tool("promtool", "test", "rules", DEPLOY / "prometheus/alerts_test.yml")


def test_every_panel_and_rule_finds_data_in_a_real_prometheus(run, tmp_path, cleanup):
    daemon, port = run("demo", "away=device:nothing"), free_port()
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


def test_the_compose_file_mounts_files_that_exist():
    services = yaml.safe_load((DEPLOY / "compose.yml").read_text())["services"]
    mounts = [x.split(":")[0] for service in services.values() for x in service["volumes"]]
    assert services.keys() == {"mosquitto", "prometheus", "grafana"}
    assert all((DEPLOY / mount).exists() for mount in mounts if mount.startswith("."))


def test_systemd_accepts_the_unit_and_rates_it_safe(tmp_path):
    installed = UNIT.read_text().replace("/opt/streamgenre/bin/streamgenre", sys.executable)
    (tmp_path / UNIT.name).write_text(installed)
    assert UNIT.name not in tool("systemd-analyze", "verify", tmp_path / UNIT.name)
    tool("systemd-analyze", "security", "--offline=true", "--threshold=25", UNIT)


def test_the_example_configuration_loads_with_and_without_its_comments(config):
    example = (ROOT / "systemd/config.toml").read_text()
    assert [source.name for source in load_settings(config(example)).sources] == ["studio"]
    opened = re.sub(r"(?m)^# (?=\w+ = |\[\[)", "", example.replace('\ninput = "default"', ""))
    assert load_settings(config(opened)).sources[1].format[0].hours == "06:00-20:00"
