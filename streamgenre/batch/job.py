"""What is done to each file."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from streamgenre.analysis.estimate import Estimate
from streamgenre.api import FileResult, classify_file, classify_windows
from streamgenre.errors import AudioError
from streamgenre.model.runtime import Model


class Failure(NamedTuple):
    file: str
    error: str


Result = FileResult | tuple[str, Estimate] | Failure


class Job(NamedTuple):
    windows: bool
    timeline: bool

    def run(self, file: str, model: Model) -> Iterator[Result]:
        try:
            if os.path.isdir(file):
                raise AudioError("the folder holds no audio files, or cannot be read")
            if self.windows:
                yield from ((file, estimate) for estimate in classify_windows(file, model=model))
            else:
                yield classify_file(file, model=model, timeline=self.timeline)
        except AudioError as error:
            yield Failure(file, str(error))
