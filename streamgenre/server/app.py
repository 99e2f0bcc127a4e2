"""Assembles the application: SageMaker's two routes and, unless it is an endpoint, all the rest."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from fastapi import FastAPI, Query, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from msgspec.structs import replace

from streamgenre import __version__
from streamgenre.audio.upload import Upload
from streamgenre.config.load import with_password
from streamgenre.config.settings import Settings
from streamgenre.config.values import parse_timezone, state_folder
from streamgenre.errors import ConfigError, require_extra
from streamgenre.html import palette
from streamgenre.model.runtime import Model
from streamgenre.outputs.mqtt import Connector
from streamgenre.server import classifiers
from streamgenre.server.auth import AccessControl
from streamgenre.server.corrections import Corrections, corrections_folder
from streamgenre.server.library.records import Classification
from streamgenre.server.library.storage import Storage, open_storage
from streamgenre.server.library.tracks import Library, TrackClassifier, file_name, tag_fields
from streamgenre.server.live import BrokerWatcher
from streamgenre.server.responses import Problem, add_error_handlers
from streamgenre.server.routes import corrections, station, tracks
from streamgenre.server.uploads import BODY, Uploads

if TYPE_CHECKING:
    from streamgenre.server.library.bucket import Bucket

_PAGE = Path(__file__).with_name("page")


@dataclass
class About:
    """What the page needs to know. `genres` is empty where a SageMaker endpoint has the model."""

    model: str
    genres: list[str]
    colours: dict[str, str]
    max_bytes: int
    max_seconds: int
    uploads_by_s3: bool
    has_station: bool


def make_app(
    settings: Settings, token: str, *, endpoint: bool = False, has_station: bool = True
) -> FastAPI:
    """Build the application. Without `has_station`, as on Lambda, it has only the library."""
    problems: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, 503: {"model": Problem}}
    # FastAPI's pages of docs load their scripts from other hosts.
    app = FastAPI(
        title="streamgenre", version=__version__, docs_url=None, redoc_url=None, responses=problems
    )
    add_error_handlers(app)
    bucket = _bucket(settings)
    uploads = Uploads(settings.server.max_mib << 20, bucket)
    classifier, genres = _classifier(settings, endpoint)
    max_seconds = 60 * settings.server.max_minutes
    _add_sagemaker_routes(app, uploads, classifier, max_seconds)
    if not endpoint:
        storage = open_storage(settings)
        app.include_router(tracks.routes(Library(storage, classifier, max_seconds), uploads, token))
        if has_station:
            _add_station(app, settings, storage, token)
        colours = palette.colours([*palette.FIXED, *genres])
        limits = uploads.max_bytes, max_seconds
        _add_page(app, About(classifier.model, genres, colours, *limits, bool(bucket), has_station))
    app.add_middleware(
        AccessControl,
        token=token,
        behind_platform=endpoint,
        max_bytes=uploads.max_bytes,
        bucket_origin="://".join(urlsplit(bucket.url("audio"))[:2]) if bucket else "",
    )
    return app


def _bucket(settings: Settings) -> Bucket | None:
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
            return classifier.run(file, upload) | tag_fields(upload)

    @app.get("/ping")
    async def ping() -> dict[str, str]:
        return {"status": "ok"}

    @app.post("/invocations", openapi_extra=BODY, response_model=Classification)
    async def invoke(request: Request, name: str = "", timeline: bool = False) -> JSONResponse:
        """Classify an audio file, and keep nothing. `timeline` adds its `segments`."""
        async with uploads.file_of(request) as (file, name_in_form):
            fields = await uploads.in_thread(classify, file)
        attributes = request.headers.get("x-amzn-sagemaker-custom-attributes", "")
        if not (timeline or "timeline" in attributes):
            del fields["segments"]
        return JSONResponse(fields | {"file": file_name(name or name_in_form)})


def _add_station(app: FastAPI, settings: Settings, storage: Storage, token: str) -> None:
    # With the daemon's client id, each of the two would throw the other off the broker.
    login = replace(with_password(settings.mqtt, "mqtt_password"), client_id="")
    watcher = BrokerWatcher(Connector(settings.broker, login))
    state_dir, zone = state_folder(settings.state_dir), parse_timezone(settings.timezone)
    store = Corrections(corrections_folder(settings.state_dir))
    app.include_router(station.routes(watcher, state_dir, zone, token))
    app.include_router(corrections.routes(store, storage, state_dir, zone, token))


def _add_page(app: FastAPI, about: About) -> None:
    app.mount("/page", StaticFiles(directory=_PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    @app.get("/about")
    async def about_this_server() -> About:
        return about

    @app.get("/colours")
    async def label_colours(label: Annotated[list[str], Query()]) -> dict[str, str]:
        """The colour of each label, as the reports have it too."""
        return palette.colours(label)
