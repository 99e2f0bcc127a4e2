"""The same application as an AWS Lambda function behind API Gateway."""

import functools
from typing import Any

from mangum import Mangum

from streamgenre.config.load import load_settings
from streamgenre.errors import ConfigError
from streamgenre.server.app import make_app


def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    return _adapter()(event, context)


@functools.cache
def _adapter() -> Mangum:
    settings = load_settings(None)
    if not (settings.server.token and settings.aws.bucket):
        raise ConfigError(
            "on Lambda, set STREAMGENRE_SERVER_TOKEN and the STREAMGENRE_AWS_ settings"
        )
    return Mangum(make_app(settings, settings.server.token, has_station=False), lifespan="off")
