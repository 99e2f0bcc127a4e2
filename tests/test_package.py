import ast
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement

from streamgenre.model.file import DEFAULT_MODEL
from streamgenre.sources.file import DEMO
from tests.support.needs import ROOT

# Each folder or module may import only from those before it. The trainer may import the daemon.
LAYERS = {
    "streamgenre": "__version__ errors util audio model config analysis html api batch "
    "recording airtime sources outputs daemon server cli __init__ __main__",
    "offline_train": "__init__ errors progress data augment optimise evaluation training systems "
    "papers cli",
}


def rank(module):
    """A name that is no layer, such as `streamgenre.Model`, comes from the package's __init__."""
    package, layer, *_ = f"{module}.".split(".")
    layers = LAYERS[package].split()
    return list(LAYERS).index(package), layers.index(layer if layer in layers else "__init__")


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def modules_after(code):
    command = [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


@pytest.mark.parametrize("package", LAYERS)
def test_imports_run_one_way(package):
    for file in (ROOT / package).rglob("*.py"):
        parts = file.relative_to(ROOT).with_suffix("").parts
        own = ".".join(parts)
        assert parts[1] in LAYERS[package].split(), f"add {parts[1]} to LAYERS"
        for module in imports_of(file):
            assert module.partition(".")[0] not in LAYERS or rank(module) <= rank(own), (
                own,
                module,
            )


def test_the_daemon_needs_neither_torch_nor_portaudio_and_help_needs_nothing():
    assert not modules_after("import streamgenre.daemon.service") & {
        "torch",
        "sounddevice",
        "amqtt",
        "boto3",
        "fastapi",
        "librosa",
    }
    parsers = "import streamgenre.cli.main, offline_train.cli.main"
    assert not modules_after(parsers) & {"numpy", "onnxruntime", "av"}


def test_telemetry_is_off_before_the_runtime_loads():
    code = "import os; os.environ['ORT_DISABLE_TELEMETRY'] = '0'; import streamgenre\n"
    code += "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    assert "onnxruntime" not in modules_after(code)


def test_no_machine_is_given_both_runtimes():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    everything = project["dependencies"] + [
        x for xs in project["optional-dependencies"].values() for x in xs
    ]
    runtimes = [Requirement(text) for text in everything if text.startswith("onnxruntime")]
    for system in ("linux", "darwin", "win32"):
        for machine in ("x86_64", "aarch64", "AMD64"):
            where = {"sys_platform": system, "platform_machine": machine}
            assert len({x.name for x in runtimes if x.marker.evaluate(where)}) == 1


def test_the_wheel_holds_the_model_its_notice_and_the_demo(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    sizes = {
        x.filename: x.file_size for x in zipfile.ZipFile(next(tmp_path.glob("*.whl"))).infolist()
    }
    assert 0 < sizes[str(DEFAULT_MODEL.relative_to(ROOT))] <= 12_000_000
    assert 0 < sizes[str(DEMO.relative_to(ROOT))] < 500_000
    for name in (
        "streamgenre/model/NOTICE",
        "streamgenre/server/page/main.js",
        "offline_train/evaluation/templates/report.html",
    ):
        assert name in sizes
