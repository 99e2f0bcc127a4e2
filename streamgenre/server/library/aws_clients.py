"""boto3's clients, which take their region, keys and endpoints from AWS's own variables."""

import contextlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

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
    with aws_errors(service):
        session = boto3.Session()
        if service != "s3":
            return session.client(service, config=_CONFIG)
        config = _CONFIG.merge(Config(signature_version="s3v4"))
        s3 = session.client("s3", config=config)
        # By default botocore signs URLs for S3's global endpoint, which serves only us-east-1.
        # Other servers, such as MinIO, seldom have a host name for each bucket.
        if urlsplit(s3.meta.endpoint_url).netloc.endswith((".amazonaws.com", ".amazonaws.com.cn")):
            virtual = Config(s3={"addressing_style": "virtual"})
            return session.client("s3", config=config.merge(virtual))
        return s3


@contextlib.contextmanager
def aws_errors(service: str) -> Iterator[None]:
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise StorageError(f"{service}: {error}") from None
