"""`export`: write a finished run's model as a model file."""

import argparse

from msgspec.structs import replace

from offline_train.errors import DataError
from offline_train.evaluation.reports import find_reports
from streamgenre.errors import ConfigError
from streamgenre.model.file import read_model, write_model
from streamgenre.util.atomic import check_output


def main(options: argparse.Namespace) -> int:
    report, *rivals = find_reports([options.run])
    if any(x["test_parts"] != report["test_parts"] and not x["leaky"] for x in rivals):
        raise DataError(
            f"{options.run}: its runs were tested on different tracks; name one of them"
        )
    if options.fold > len(report["folds"]):
        raise ConfigError(f"--fold: {report['folder']} has {len(report['folds'])} folds")
    model = read_model(report["folder"] / f"fold-{options.fold}.sgmodel")
    scores = {name: figure[0] for name, figure in report["mean"]["all"].items()}
    scores["measured_by"] = report["warning"] or f"the protocol {report['protocol']}"
    options.out.parent.mkdir(parents=True, exist_ok=True)
    check_output(options.out, "model", report["folder"].iterdir())
    write_model(model._replace(metadata=replace(model.metadata, scores=scores)), options.out)
    print(f"accuracy: {scores['accuracy']:.1%} ({scores['measured_by']})")
    for caution in report["cautions"]:
        print(caution)
    print(f"wrote {options.out} from fold {options.fold} of {report['folder']}")
    return 0
