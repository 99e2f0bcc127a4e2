"""boto3's clients, which take their region, keys and endpoints from AWS's own variables."""

import contextlib
from collections.abc import Iterator
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from streamgenre.errors import StorageError

_CONFIG = Config(
    connect_timeout=5,
    retries={"mode": "standard"},
    signature_version="v4",
    max_pool_connections=40,
)


def client(service: str) -> Any:
    config = _CONFIG.merge(Config(signature_version="s3v4")) if service == "s3" else _CONFIG
    with faults(service):
        return boto3.Session().client(service, config=config)


@contextlib.contextmanager
def faults(service: str) -> Iterator[None]:
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise StorageError(f"{service}: {error}") from None
