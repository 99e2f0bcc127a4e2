"""`streamgenre classify`: names the genre of files, and can write it into their tags."""

import argparse
import contextlib
import itertools
import os
import signal
import sys
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from streamgenre.audio.files import audio_files
from streamgenre.batch.tagging import DEFAULT_MIN_CONFIDENCE, Tagger
from streamgenre.batch.task import Classified, Failure, Result, Task
from streamgenre.cli.helpers import output, output_format, settings_from
from streamgenre.cli.progress import Progress
from streamgenre.cli.results import write_results
from streamgenre.config.values import redacted, state_folder
from streamgenre.errors import AudioError, ConfigError, require_extra
from streamgenre.model.runtime import Model
from streamgenre.util.atomic import check_output
from streamgenre.util.tables import printable


def main(options: argparse.Namespace) -> int:
    form = output_format(options)
    if form == "html" and (options.windows or options.write_tags):
        option = "--windows" if options.windows else "--write-tags"
        raise ConfigError(f"{option} has no HTML form, which is for --timeline")
    options.timeline |= form == "html"
    tagger = _tagger(options)
    files = [file for path in options.paths for file in _files(path)]
    if options.output:
        check_output(options.output, "text", files)
    if options.output or tagger:  # unwind, so that no temporary file is left
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    settings = settings_from(options)
    # Starting a GPU takes longer than most files do, so here `auto` means the CPU.
    on_gpu = settings.provider == "cuda" and not options.scheduler
    model = Model(settings.model, provider="cuda" if on_gpu else "cpu")
    task = Task(windows=options.windows, timeline=options.timeline)
    jobs = 1 if on_gpu else min(options.jobs or len(os.sched_getaffinity(0)), len(files))
    results: Iterator[Result]
    if options.scheduler:
        from streamgenre.batch.cluster import classify_on_cluster

        journals = state_folder(settings.state_dir) / "unfinished"
        results = classify_on_cluster(task, files, model, options.scheduler, journals)
    elif jobs > 1:
        from streamgenre.batch.processes import classify_in_processes

        results = classify_in_processes(task, files, model, jobs)
    else:
        results = (result for file in files for result in task.run(file, model))
    assert isinstance(results, Generator)

    failed = False
    progress = Progress(len(files), "Classifying")
    prints_to_terminal = not options.output and sys.stdout.isatty()

    def finished(results: Iterable[Result]) -> Iterator[Result]:
        nonlocal failed
        for _, own in itertools.groupby(results, lambda result: result.file):
            for result in own:
                error = result.error if isinstance(result, Failure) else ""
                if tagger and isinstance(result, Classified):
                    result, error = _tagged(result, tagger)
                if error or prints_to_terminal:
                    progress.hide()
                if error and form != "json":
                    print(printable(f"streamgenre: {result.file}: {error}"), file=sys.stderr)
                failed |= bool(error)
                yield result
            progress.advance()

    with contextlib.closing(results), contextlib.closing(progress):
        first = next(results)  # a run that cannot start prints no heading
        with output(options, files) as out:
            write_results(
                out, finished(itertools.chain([first], results)), form, options, model.genres, files
            )
    return int(failed)


def _files(path: str) -> list[str]:
    if os.path.isdir(path):
        return [*map(str, audio_files(Path(path)))] or [path]
    # What is no file may be a URL, whose password must reach neither the output nor a cluster.
    return [path if os.path.lexists(path) else redacted(path)]


def _tagger(options: argparse.Namespace) -> Tagger | None:
    floor = options.min_confidence
    if not options.write_tags:
        if floor is not None or options.replace_tags or options.dry_run:
            raise ConfigError("--min-confidence, --replace-tags and --dry-run need --write-tags")
        return None
    if floor is not None and not 0 <= floor <= 1:
        raise ConfigError(f"--min-confidence must be from 0 to 1, such as 0.8, not {floor:g}")
    require_extra("tags", "mediafile")
    floor = DEFAULT_MIN_CONFIDENCE if floor is None else floor
    return Tagger(floor, replace=options.replace_tags, dry_run=options.dry_run)


def _tagged(classified: Classified, tagger: Tagger) -> tuple[Classified, str]:
    """The result with what was done to its file, and the error if that failed."""
    try:
        return classified._replace(tagging=tagger.tag(classified)), ""
    except AudioError as error:
        return classified._replace(tagging=f"failed: {error}"), f"not tagged: {error}"
