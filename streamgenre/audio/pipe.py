"""Hands bytes to FFmpeg through a pipe, so that it reads them without calling back into Python."""

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator


@contextlib.contextmanager
def piped(chunks: Iterable[bytes]) -> Iterator[str]:
    """Give an FFmpeg URL that reads `chunks`, which another thread copies as they come.

    FFmpeg sees an error in `chunks` as the end of its input. Leaving the block raises that error.
    """
    reading_end, writing_end = os.pipe()
    errors: list[Exception] = []

    def copy() -> None:
        try:
            for chunk in chunks:
                if not _write(writing_end, chunk):
                    break
        except Exception as error:
            errors.append(error)
        finally:
            os.close(writing_end)

    thread = threading.Thread(target=copy, name="pipe", daemon=True)
    thread.start()
    try:
        yield f"pipe:{reading_end}"
    except Exception:
        if not errors:  # otherwise FFmpeg's complaint is only their effect
            raise
    finally:
        os.close(reading_end)
    thread.join()
    if errors:
        raise errors.pop()


def _write(descriptor: int, chunk: bytes) -> bool:
    """Write all of `chunk`. Returns False if the reader has gone."""
    try:
        while chunk:
            chunk = chunk[os.write(descriptor, chunk) :]
    except BrokenPipeError:
        return False
    return True
