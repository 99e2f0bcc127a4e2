"""Does augmentation help? S5t and the broadcast effects against none, in paired folds."""

import argparse
import contextlib
import csv
import sys
from pathlib import Path

from offline_train.augment.effects import effects_of
from offline_train.cli.main import main as streamgenre_train
from offline_train.evaluation.reports import find_reports, paired_difference, percent, points
from streamgenre.util.tables import write_table

AUGMENTS = ("S1", "S5t", "broadcast")


def write_subset(corpus: Path, table: Path, split: str, collections: list[str] | None) -> None:
    with (corpus / "labels.csv").open() as source, table.open("w") as out:
        writer = csv.writer(out)
        writer.writerow(["file", "labels", "artist"])
        for row in csv.DictReader(source):
            wanted = (
                row["collection"] in collections if collections else row["collection"] != "chart"
            )
            if wanted and row["split"] == split:
                writer.writerow([corpus.absolute() / row["file"], row["labels"], row["artist"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--system", default="default")
    parser.add_argument("--split", choices=("train", "valid"), default="valid")
    parser.add_argument("--collection", action="append", help="default: all but chart")
    parser.add_argument("--epochs", type=int, help="without augmentation; steps are kept equal")
    parser.add_argument("--max-folds", type=int, default=5)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    table = options.out / "labels.csv"
    write_subset(options.corpus, table, options.split, options.collection)

    reports = []
    for augment in AUGMENTS:
        out = options.out / augment
        words = ["crossval", table, "--system", options.system, "--augment", augment, "--degraded"]
        words += ["--out", out, "--work", options.out / "cache", "--max-folds", options.max_folds]
        if options.epochs:
            words += ["--epochs", options.epochs // (1 + len(effects_of(augment)))]
        with contextlib.redirect_stdout(sys.stderr):
            if status := streamgenre_train(list(map(str, words))):
                sys.exit(status)
        reports += find_reports([out])

    plain, *augmented = reports
    accuracies = {"": plain["mean"]["all"]["accuracy"], **plain["degraded"]}
    rows = [
        [
            condition or "clean",
            "{} ({} to {})".format(*map(percent, accuracy)),
            *(points(paired_difference(x, plain, condition)) for x in augmented),
        ]
        for condition, accuracy in accuracies.items()
    ]
    print(f"{sum(len(fold['test']) for fold in plain['folds'])} test tracks")
    write_table(sys.stdout, ("test audio", "S1, %", *(f"{x} less S1" for x in AUGMENTS[1:])), rows)


if __name__ == "__main__":
    main()
