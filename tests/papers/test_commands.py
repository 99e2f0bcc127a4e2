import copy
import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from offline_train.papers import papers
from offline_train.training import crossval, features
from streamgenre import Model, classify_file, classify_windows
from tests.support.music import streamgenre_train, write_library, write_song
from tests.support.needs import ROOT

CALM = "<b>$calm$"
LABELS = {CALM: "classical", "loud": "electronic"}


def reports(folder):
    return {
        x["name"]: x
        for x in (json.loads(path.read_text()) for path in folder.glob("*/report.json"))
    }


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Ten tracks of 4 s for each label, and a broken one."""
    folder = write_library(tmp_path_factory.mktemp("data"), LABELS)
    (folder / "loud/broken.mp3").write_text("not audio")
    return folder


@pytest.mark.parametrize("name", papers())
def test_each_paper_is_reproduced_under_its_own_protocol(name, data, tmp_path, capsys, caplog):
    paper = papers()[name]
    budget = () if name == "mk-nn" else ("--epochs", 1, "--augment", "S1")
    assert (
        streamgenre_train("reproduce", name, data, *budget, "--max-folds", 1, "--out", tmp_path)
        == 0
    )
    assert "broken.mp3" in caplog.text
    assert f"{100 * paper.main[0].reported:.1f}" in capsys.readouterr().out
    found = reports(tmp_path)
    assert found.keys() == {trial.system.name for trial in paper.main}
    assert {report["protocol"] for report in found.values()} == {paper.protocol}
    assert name != "zfnet" or "FGLGO moved" in found["zfnet-resnext-fglgo"]["folds"][0]["notes"][0]


def test_two_systems_are_compared_and_the_winner_goes_on_air(data, tmp_path, capsys):
    assert (
        streamgenre_train(
            "crossval", data, "--system", "SVM", "--system", "mlp", "--out", tmp_path / "runs"
        )
        == 0
    )
    svm, mlp = (reports(tmp_path / "runs")[name] for name in ("svm", "mlp"))
    assert svm["test_parts"] == mlp["test_parts"]
    for report in (svm, mlp):
        accuracy, low, high = report["mean"]["all"]["accuracy"]
        right = [
            np.mean([x["label"] == x["answer"] for x in fold["test"]]) for fold in report["folds"]
        ]
        assert 0.6 < accuracy == pytest.approx(np.mean(right), abs=1e-4)
        assert low <= accuracy <= high
        assert np.sum(report["confusion"]) == 20
        assert report["mean"]["genres"].keys() == report["roc"].keys() == LABELS.keys()
        assert report["serving"]["times_default_model"] > 0
    assert len(mlp["folds"][0]["epochs"]) == 20
    page = next(tmp_path.glob("runs/mlp-*/report.html")).read_text()
    assert (page.count("data:image/png"), "<b>" in page, "&lt;b&gt;$calm$" in page) == (
        3,
        False,
        True,
    )

    assert streamgenre_train(*shlex.split(mlp["command"])[1:], "--out", tmp_path / "again") == 0
    assert reports(tmp_path / "again")["mlp"]["mean"] == mlp["mean"]
    capsys.readouterr()
    assert streamgenre_train("compare", tmp_path / "runs", tmp_path / "again") == 0
    assert len(capsys.readouterr().out.splitlines()) == 4
    assert streamgenre_train("export", tmp_path / "runs", "--out", tmp_path / "best") == 0
    model = Model(tmp_path / "best")
    assert model.metadata.scores["accuracy"] == max(
        x["mean"]["all"]["accuracy"][0] for x in (svm, mlp)
    )
    assert classify_file(next(data.glob("loud/electronic*")), model=model).genre == "loud"


def test_reports_of_release_0_1_0_are_compared_but_not_ranked_across_data(tmp_path, capsys):
    old = json.loads((ROOT / "tests/papers/report-0.1.0.json").read_text())
    worse = copy.deepcopy(old)
    worse["mean"]["all"]["accuracy"][0] -= 0.5
    for fold in worse["folds"]:
        fold["test"] = [x | {"answer": "wrong"} for x in fold["test"]]
    for name, report in (("a", worse), ("b #1", old), ("c", worse | {"test_parts": "zz"})):
        (tmp_path / name).mkdir()
        (tmp_path / name / "report.json").write_text(json.dumps(report))
    assert streamgenre_train("compare", tmp_path, "--out", tmp_path / "page.html") == 0
    rows = [re.split("  +", line) for line in capsys.readouterr().out.splitlines()[1:4]]
    assert [row[:2] for row in rows] == [["b #1", "1"], ["a", "2"], ["c", "1"]]
    assert rows[1][4].startswith(f"-{100 * old['mean']['all']['accuracy'][0]:.1f} (")
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<table>"), 'href="b%20%231/report.html"' in page) == (2, True)
    assert streamgenre_train("compare", tmp_path, "--out", tmp_path / "a/report.json") == 2


def test_a_run_of_release_0_1_0_is_exported(tmp_path):
    shutil.copy(ROOT / "tests/papers/report-0.1.0.json", tmp_path / "report.json")
    fold = shutil.copy(ROOT / "tests/formats/1/features.sgmodel", tmp_path / "fold-2.sgmodel")
    (out := tmp_path / "models").mkdir()
    assert streamgenre_train("export", tmp_path, "--fold", 2, "--out", out / "model") == 0
    exported = Model(out / "model")
    assert (exported.file.head, exported.metadata.scores["accuracy"]) == (Model(fold).file.head, 1)


def test_the_streaming_network_is_a_system_like_any_other(data, tmp_path):
    systems = ("--system", "streaming", "--system", "default", "--steps", 2, "--augment", "tone")
    options = ("--protocol", "80:20", "--out", tmp_path)
    assert streamgenre_train("crossval", data, *systems, *options) == 0
    found = reports(tmp_path)
    assert found["streaming-tone"]["test_parts"] == found["default-tone"]["test_parts"]
    (folder,) = tmp_path.glob("streaming-tone-*")
    assert streamgenre_train("export", folder, "--out", tmp_path / "model") == 0
    tested = found["streaming-tone"]["folds"][0]["test"][0]["file"]
    served = list(classify_windows(tested, model=Model(tmp_path / "model")))[-1].probabilities
    scored = json.loads((folder / "fold-1.json").read_text())["probabilities"][0]
    assert list(served.values()) == pytest.approx(scored, abs=2e-3)


def test_evaluate_scores_the_test_split_and_notices_wrong_labels(tmp_path, capsys):
    rows = ["file,labels,artist,split"]
    for n in range(8):
        part = ("classical", "electronic")[n % 2]
        label = "reggae" if n >= 6 else part
        rows.append(f"{write_song(tmp_path / f'{n}.wav', part, 0, 13 + n)},{label},{n},test")
    (tmp_path / "labels.csv").write_text("\n".join([*rows, "absent.wav,jazz,9,train"]))
    out = tmp_path / "results"
    assert streamgenre_train("evaluate", "default", tmp_path, "--clean-only", "--out", out) == 0
    assert "default on 8 clips (test)" in capsys.readouterr().out
    figures = json.loads((out / "evaluation.json").read_text())["figures"]["Accuracy by genre"]
    assert figures["classical"]["value"] > 0.9 > 0.1 > figures["reggae"]["value"]
    assert {x.name for x in out.glob("*.png")} == {"confusion.png", "reliability.png"}


def test_a_leaky_run_is_named_so_in_every_output(data, tmp_path, capsys):
    options = ("--system", "knn", "--augment", "S3e", "--leaky-split", "--out", tmp_path)
    for command in (
        ("crossval", data, *options),
        ("compare", tmp_path),
        ("export", tmp_path, "--out", tmp_path / "model"),
    ):
        assert streamgenre_train(*command) == 0
        assert "LEAKY SPLIT" in capsys.readouterr().out
    for file in (*tmp_path.glob("*-LEAKY-*/report.*"), tmp_path / "comparison.html"):
        assert "LEAKY SPLIT" in file.read_text()
    assert all(
        "LEAKY" in Model(x).metadata.name
        for x in (tmp_path / "model", *tmp_path.glob("*/*.sgmodel"))
    )


def test_an_interrupted_run_resumes_at_its_fold_and_augments_nothing_twice(
    data, tmp_path, monkeypatch
):
    folds, copies, run_fold, augmented = [], [], crossval.run_fold, features._apply_variant

    def interrupted_once(task):
        folds.append(task.stem.name[-1])
        if len(folds) == 3:
            raise KeyboardInterrupt
        run_fold(task)

    monkeypatch.setattr(crossval, "run_fold", interrupted_once)
    monkeypatch.setattr(features, "_apply_variant", lambda *x: copies.append(x[1]) or augmented(*x))
    command = ("crossval", data, "--system", "mk-nn", "--augment", "S2", "--out", tmp_path)
    assert [streamgenre_train(*command) for _ in "12"] == [130, 0]
    assert "".join(folds) == "123345"
    assert streamgenre_train(*command, "--set", "k=3", "--protocol", "80:20") == 0
    assert len(copies) == len(set(copies)) == 40
    assert len(list(tmp_path.glob("*/report.json"))) == 2


def test_test_tracks_serve_only_the_official_protocol_and_never_tuning(data, tmp_path, capsys):
    files = sorted(data.glob("*/*.wav"))
    splits = {
        str(file): ("test", "valid", "valid", *["train"] * 7)[n % 10]
        for n, file in enumerate(files)
    }
    rows = [f"{file},{file.parent.name},{splits[str(file)]}" for file in files]
    (table := tmp_path / "labels.csv").write_text("\n".join(["file,labels,split", *rows]))
    for protocol, tested in (("official", {"test"}), ("3-fold", {"train", "valid"})):
        options = ("--system", "knn", "--protocol", protocol, "--out", tmp_path / protocol)
        assert streamgenre_train("crossval", table, *options) == 0
        folds = reports(tmp_path / protocol)["knn"]["folds"]
        assert {splits[x["file"]] for fold in folds for x in fold["test"]} == tested
    options = ("--system", "mk-nn", "--protocol", "official", "--iterations", 3)
    assert streamgenre_train("tune", table, *options, "--out", tmp_path / "t") == 0
    assert len(list(tmp_path.glob("t/cache/features/*.npy"))) == 18
    candidates = json.loads((tmp_path / "t/tune-mk-nn/tuning.json").read_text())["candidates"]
    assert len(candidates) > 6
    assert {"k": 5, "validity_share": 0.7, "alpha": 0.5} in [x["settings"] for x in candidates]
    assert re.search(rf"{candidates[0]['accuracy']:.1%} +--set k=\d+ ", capsys.readouterr().out)


def test_a_cluster_that_loses_a_worker_gives_the_same_runs_and_tuning(data, cluster, tmp_path):
    commands = [
        ("crossval", data, "--system", "mlp", "--augment", "S2"),
        ("tune", data, "--system", "knn", "--iterations", 2),
    ]
    with ThreadPoolExecutor() as pool:
        killed = pool.submit(cluster.kill_a_busy_worker)
        for command in commands:
            assert (
                streamgenre_train(
                    *command, "--out", tmp_path / "there", "--scheduler", cluster.address
                )
                == 0
            )
            assert streamgenre_train(*command, "--out", tmp_path / "here") == 0
        killed.result()
    here, there = (reports(tmp_path / name)["mlp-S2"] for name in ("here", "there"))
    assert (here["mean"], here["roc"]) == (there["mean"], there["roc"])
    assert len({path.read_text() for path in tmp_path.glob("*/tune-knn/tuning.json")}) == 1


def test_sagemakers_training_layout(data, tmp_path, monkeypatch):
    for folder in ("input/data", "input/config", "model"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "input/data/training").symlink_to(data)
    monkeypatch.setenv("SAGEMAKER_BASE_DIR", str(tmp_path))
    settings = tmp_path / "input/config/hyperparameters.json"
    settings.write_text(json.dumps({"system": '"mk-nn"', "kay": "3"}))
    assert streamgenre_train("train") != 0
    assert "no setting 'kay'" in (tmp_path / "output/failure").read_text()
    settings.write_text(json.dumps({"system": '"mk-nn"', "k": "3", "sagemaker_region": "x"}))
    assert streamgenre_train("train") == 0
    (file,) = (tmp_path / "model").iterdir()
    learnt = Model(file).metadata.training_data
    assert (learnt["settings"]["k"], learnt["tracks"]) == (3, dict.fromkeys(LABELS, 10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--system", "densenet"), "there are .*densenet121"),
        (("--system", "knn", "--epochs", 3), "no setting 'epochs'"),
        (("--system", "knn", "--protocol", "1-fold"), "such as 5-fold"),
        (("--system", "cnn", "--set", "imagenet=true"), "no setting 'imagenet'"),
    ],
)
def test_a_wrong_choice_is_refused_before_any_work(options, message, tmp_path, capsys):
    assert streamgenre_train("crossval", tmp_path / "absent", *options, "--out", tmp_path) == 2
    assert re.search(message, capsys.readouterr().err)
    assert not list(tmp_path.iterdir())
