"""Receives the audio file of a request, and runs work on it off the event loop."""

import contextlib
import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable
from typing import IO, TYPE_CHECKING, Any

import anyio.to_thread
import msgspec
from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile

from streamgenre.errors import AudioError, StorageError

if TYPE_CHECKING:
    from streamgenre.server.library.bucket import Bucket

_BINARY = {"type": "string", "format": "binary"}
_REFERENCE = {"type": "object", "properties": {"upload": {"type": "string"}}}
BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "An audio file, bare or in a form. On AWS, also a name from `/uploads`.",
        "content": {
            "application/octet-stream": {"schema": _BINARY},
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _BINARY}}},
            "application/json": {"schema": _REFERENCE},
        },
    }
}

_MAX_REFERENCE_BYTES = 4096


class _Reference(msgspec.Struct):
    upload: str


class Uploads:
    """Receives request bodies, and limits how many are worked on at once."""

    def __init__(self, max_bytes: int, bucket: Bucket | None) -> None:
        self.max_bytes, self.bucket = max_bytes, bucket
        # More than the cores, so that a short clip need not wait for long recordings to end.
        self._threads = anyio.CapacityLimiter(2 * (os.process_cpu_count() or 1) + 4)

    async def in_thread[Result](
        self, function: Callable[..., Result], *arguments: object
    ) -> Result:
        return await anyio.to_thread.run_sync(function, *arguments, limiter=self._threads)

    @contextlib.asynccontextmanager
    async def file_of(self, request: Request) -> AsyncIterator[tuple[IO[bytes], str]]:
        """The audio, and the name that a form gave it."""
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            if kind == "multipart/form-data":
                async with request.form(max_files=1) as form:
                    parts = [part for part in form.values() if isinstance(part, UploadFile)]
                    if not parts:
                        raise HTTPException(400, "the form holds no file")
                    yield parts[0].file, parts[0].filename or ""
                return
            with tempfile.TemporaryFile() as file:
                async for chunk in request.stream():
                    file.write(chunk)
                if kind == "application/json" and self.bucket:
                    await self.in_thread(
                        self.bucket.fetch_upload, _upload_named_in(file), file, self.max_bytes
                    )
                yield file, ""
        except OSError as error:
            raise StorageError(f"cannot hold the upload: {error.strerror}") from None


def _upload_named_in(file: IO[bytes]) -> str:
    """Read the name of an upload in S3 from a JSON body, and empty the file for its audio."""
    file.seek(0)
    with contextlib.suppress(msgspec.DecodeError):
        upload = msgspec.json.decode(file.read(_MAX_REFERENCE_BYTES), type=_Reference).upload
        if re.fullmatch("[0-9a-f]{32}", upload):
            file.seek(0)
            file.truncate()
            return upload
    raise AudioError('a JSON body must be {"upload": NAME}, with a name from /uploads')
