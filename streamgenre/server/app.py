"""The application: SageMaker's two routes, and unless it is an endpoint, the library and page."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlsplit

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from streamgenre import __version__
from streamgenre.audio.upload import Upload
from streamgenre.config.load import with_password
from streamgenre.config.settings import Settings
from streamgenre.errors import AudioError, ConfigError, StorageError, TooLargeError, require_extra
from streamgenre.model.runtime import Model
from streamgenre.outputs.mqtt_login import Login
from streamgenre.server import classifiers
from streamgenre.server.auth import AccessControl
from streamgenre.server.library.collection import Collection, TrackClassifier, file_name
from streamgenre.server.library.records import Classification
from streamgenre.server.library.storage import open_storage
from streamgenre.server.live import LiveSources, Watcher
from streamgenre.server.routes import tracks
from streamgenre.server.uploads import BODY, Uploads

if TYPE_CHECKING:
    from streamgenre.server.library.bucket import Bucket

log = logging.getLogger(__name__)

_PAGE = Path(__file__).with_name("page")
_STATUSES = {TooLargeError: 413, AudioError: 422, StorageError: 503, ClientDisconnect: 400}


@dataclass
class Problem:
    error: str


@dataclass
class About:
    """`genres` is empty where a SageMaker endpoint has the model."""

    model: str
    genres: list[str]
    max_bytes: int
    max_seconds: int
    uploads_by_s3: bool


def make_app(settings: Settings, token: str, *, endpoint: bool = False) -> FastAPI:
    problems: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, 503: {"model": Problem}}
    # The usual pages of docs load their scripts from other hosts.
    app = FastAPI(
        title="streamgenre", version=__version__, docs_url=None, redoc_url=None, responses=problems
    )
    for kind in (*_STATUSES, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _problem)
    bucket = _bucket(settings)
    uploads = Uploads(settings.server.max_mib << 20, bucket)
    classifier, genres = _classifier(settings, endpoint)
    about = About(
        classifier.model, genres, uploads.max_bytes, 60 * settings.server.max_minutes, bool(bucket)
    )
    _add_sagemaker_routes(app, uploads, classifier, about.max_seconds)
    if not endpoint:
        collection = Collection(open_storage(settings), classifier, about.max_seconds)
        app.include_router(tracks.routes(collection, uploads, token))
        _add_page(app, settings, about)
    origin = "://".join(urlsplit(bucket.url("audio"))[:2]) if bucket else ""
    app.add_middleware(
        AccessControl,
        token=token,
        trusting=endpoint,
        max_bytes=uploads.max_bytes,
        bucket_origin=origin,
    )
    return app


def _bucket(settings: Settings) -> "Bucket | None":
    if not settings.aws.bucket:
        return None
    require_extra("aws", "boto3")
    from streamgenre.server.library.bucket import Bucket

    return Bucket(settings.aws.bucket)


def _classifier(settings: Settings, endpoint: bool) -> tuple[TrackClassifier, list[str]]:
    if settings.aws.sagemaker_endpoint and not endpoint:
        if not settings.aws.bucket:
            raise ConfigError("aws.sagemaker_endpoint needs aws.bucket, by which the audio goes")
        return classifiers.on_sagemaker(settings.aws.sagemaker_endpoint, settings.aws.bucket), []
    model = Model(settings.model, provider=settings.provider, streams=16)
    return classifiers.in_process(model), list(model.genres)


def _add_sagemaker_routes(
    app: FastAPI, uploads: Uploads, classifier: TrackClassifier, max_seconds: int
) -> None:
    def classify(file: IO[bytes]) -> dict[str, Any]:
        with Upload(file, max_seconds) as upload:
            return classifier.run(file, upload)

    @app.get("/ping")
    async def ping() -> dict[str, str]:
        return {"status": "ok"}

    @app.post("/invocations", openapi_extra=BODY, response_model=Classification)
    async def invoke(request: Request, name: str = "", timeline: bool = False) -> JSONResponse:
        """Classify an audio file, and keep nothing. `timeline` adds its `segments`."""
        async with uploads.file_of(request) as (file, name_in_form):
            fields = await uploads.work(classify, file)
        if not (
            timeline or "timeline" in request.headers.get("x-amzn-sagemaker-custom-attributes", "")
        ):
            del fields["segments"]
        return JSONResponse(fields | {"file": file_name(name or name_in_form)})


def _add_page(app: FastAPI, settings: Settings, about: About) -> None:
    # With the daemon's client id, each of the two would throw the other off the broker.
    login = replace(with_password(settings.mqtt, "mqtt_password"), client_id="")
    watcher = Watcher(Login(settings.broker, login))
    app.mount("/page", StaticFiles(directory=_PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    @app.get("/about")
    async def about_this_server() -> About:
        return about

    @app.get("/live")
    async def live_sources() -> LiveSources:
        """The sources of all daemons on the broker."""
        return watcher.snapshot()


async def _problem(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        place, cause = (error.errors()[0][key] for key in ("loc", "msg"))
        status = 404 if place[0] == "path" else 422
        return JSONResponse({"error": f"{place[-1]}: {cause}"}, status)
    if isinstance(error, StorageError):
        log.error("%s", error)
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return JSONResponse({"error": str(error)}, status)
