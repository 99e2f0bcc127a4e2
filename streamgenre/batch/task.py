"""The work that `classify` does for one file, wherever it runs."""

import logging
import os
from collections.abc import Iterator
from typing import NamedTuple

from streamgenre.analysis.estimate import Estimate
from streamgenre.api import FileResult, classify_file, classify_windows
from streamgenre.audio.tags import Tags, read_tags
from streamgenre.errors import AudioError
from streamgenre.model.runtime import Model

log = logging.getLogger(__name__)

NO_TAGS = Tags("", "", "")


class Classified(NamedTuple):
    """A whole file's result. `tagging` says what `--write-tags` did."""

    file: str
    result: FileResult
    tags: Tags
    tagging: str = ""


class FileWindow(NamedTuple):
    file: str
    estimate: Estimate


class Failure(NamedTuple):
    file: str
    error: str


Result = Classified | FileWindow | Failure


class Task(NamedTuple):
    windows: bool
    timeline: bool

    def run(self, file: str, model: Model) -> Iterator[Result]:
        """Whatever goes wrong becomes a Failure, so that no file stops another."""
        try:
            if os.path.isdir(file):
                raise AudioError("the folder holds no audio files, or cannot be read")
            if "://" in file and not os.path.exists(file):
                raise AudioError("this is a URL; `streamgenre run` listens to streams")
            if self.windows:
                yield from (FileWindow(file, x) for x in classify_windows(file, model=model))
            else:
                result = classify_file(file, model=model, timeline=self.timeline)
                # A pipe cannot be read twice.
                yield Classified(file, result, read_tags(file) if os.path.isfile(file) else NO_TAGS)
        except AudioError as error:
            yield Failure(file, str(error))
        except Exception as error:
            log.debug("%s failed", file, exc_info=True)
            yield Failure(file, f"it could not be analysed ({type(error).__name__}: {error})")
