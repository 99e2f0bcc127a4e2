import ast
import subprocess
import sys
import tomllib
import zipfile

from packaging.requirements import Requirement

from streamgenre.model.file import DEFAULT_MODEL
from streamgenre.sources.file import DEMO
from tests.support.needs import ROOT

# Each folder may import only from those before it.
LAYERS = (
    "audio",
    "features",
    "model",
    "config",
    "analysis",
    "api",
    "batch",
    "airtime",
    "sources",
    "outputs",
    "daemon",
    "library",
    "server",
    "cli",
)


def modules_after(code):
    command = [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_imports_run_one_way():
    for file in (ROOT / "streamgenre").glob("*/*.py"):
        allowed = LAYERS[: LAYERS.index(file.parent.name) + 1]
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                package, folder, *_ = f"{node.module}.".split(".")
                assert package != "offline_train"
                assert package != "streamgenre" or folder in allowed or folder not in LAYERS, file


def test_the_daemon_needs_neither_torch_nor_portaudio_and_help_needs_nothing():
    assert not modules_after("import streamgenre.daemon.service") & {
        "torch",
        "sounddevice",
        "amqtt",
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
    assert 0 < sizes[str(DEFAULT_MODEL.relative_to(ROOT))] <= 8_000_000
    assert 0 < sizes[str(DEMO.relative_to(ROOT))] < 500_000
    assert "streamgenre/model/NOTICE" in sizes
