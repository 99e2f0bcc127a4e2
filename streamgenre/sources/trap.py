"""Keeps errors out of FFmpeg's callbacks, where PyAV would print them and try again."""

from collections.abc import Callable
from typing import ParamSpec

_Arguments = ParamSpec("_Arguments")


class Trap:
    """After an error, each guarded call gives no bytes. Leaving the block raises that error."""

    def __init__(self) -> None:
        self._error: Exception | None = None

    def __enter__(self) -> "Trap":
        return self

    def __exit__(self, *_: object) -> None:
        if error := self._error:
            self._error = None
            raise error

    def guard(self, call: Callable[_Arguments, bytes]) -> Callable[_Arguments, bytes]:
        def guarded(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> bytes:
            try:
                return b"" if self._error else call(*arguments, **keywords)
            except Exception as error:
                self._error = error
                return b""

        return guarded
