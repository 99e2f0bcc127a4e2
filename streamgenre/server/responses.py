"""JSON answers, and the status that each kind of error gets."""

import logging
from dataclasses import dataclass

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from streamgenre.errors import AudioError, LedgerError, StorageError, TooLargeError

log = logging.getLogger(__name__)

_STATUSES: dict[type[Exception], int] = {
    TooLargeError: 413,
    AudioError: 422,
    StorageError: 503,
    LedgerError: 503,
    ClientDisconnect: 400,
    Exception: 500,  # Starlette still logs these, with their traceback
}


@dataclass
class Problem:
    error: str


def json_response(content: object) -> Response:
    """Encode a large answer, which FastAPI's own encoder would take many times as long to do."""
    return Response(msgspec.json.encode(content), media_type="application/json")


def add_error_handlers(app: FastAPI) -> None:
    for kind in (*_STATUSES, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _error_response)


async def _error_response(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        place, cause = (error.errors()[0][key] for key in ("loc", "msg"))
        status = 404 if place[0] == "path" else 422
        return JSONResponse({"error": f"{place[-1]}: {cause}"}, status)
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    if status == 503:
        log.error("%s", error)
    message = "the service failed; its log says why" if status == 500 else str(error)
    return JSONResponse({"error": message}, status)
