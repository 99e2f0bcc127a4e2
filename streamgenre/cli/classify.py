import argparse
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from streamgenre.audio.files import audio_files
from streamgenre.batch.job import Failure, Job, Result
from streamgenre.cli.options import settings_from
from streamgenre.cli.results import write_results
from streamgenre.cli.shell import output, output_format
from streamgenre.config.values import state_folder
from streamgenre.errors import ConfigError
from streamgenre.model.runtime import Model
from streamgenre.tables import printable


def main(options: argparse.Namespace) -> int:
    form = output_format(options)
    if form == "html" and options.windows:
        raise ConfigError("--windows has no HTML form; use --timeline")
    options.timeline |= form == "html"
    settings = settings_from(options)
    # Starting a GPU takes longer than most files do, so here `auto` means the CPU.
    on_gpu = settings.provider == "cuda"
    model = Model(settings.model, provider="cuda" if on_gpu and not options.scheduler else "cpu")
    files = [file for path in options.paths for file in _files(path)]
    if options.output and os.path.realpath(options.output) in map(os.path.realpath, files):
        raise ConfigError(f"--output would overwrite {options.output}, which is one of the inputs")

    job = Job(windows=options.windows, timeline=options.timeline)
    jobs = 1 if on_gpu else min(options.jobs or len(os.sched_getaffinity(0)), len(files))
    if options.scheduler:
        from streamgenre.batch.on_cluster import on_cluster

        journals = state_folder(settings.state_dir) / "unfinished"
        results = on_cluster(job, files, model, options.scheduler, journals)
    elif jobs > 1:
        from streamgenre.batch.in_processes import in_processes

        results = in_processes(job, files, model, jobs)
    else:
        results = (result for file in files for result in job.run(file, model))
    # Wait for the first, so that a run that cannot start leaves an old --output as it was.
    results = itertools.chain([next(results)], results)
    failed = False

    def noting_failures() -> Iterator[Result]:
        nonlocal failed
        for result in results:
            if isinstance(result, Failure):
                failed = True
                if form != "json":
                    print(printable(f"streamgenre: {result.file}: {result.error}"), file=sys.stderr)
            yield result

    with output(options) as out:
        write_results(out, noting_failures(), form, options, model.genres)
    return int(failed)


def _files(path: str) -> list[str]:
    return [*map(str, audio_files(Path(path)))] or [path] if os.path.isdir(path) else [path]
