"""MinIO for S3, moto for DynamoDB, and a real OpenSearch, all on loopback."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest

from tests.support.needs import ROOT, require
from tests.support.waiting import free_port, listening, until

# Tests with this mark share a worker, so that the services start once.
on_aws = pytest.mark.xdist_group("aws")

_IS_ROOT = os.getuid() == 0
_PREFIX = Path("/opt/streamgenre-test-services") if _IS_ROOT else ROOT / ".venv/services"
_KEY, _SECRET = "testing", "testing-secret"


class Services:
    def __init__(self, stack):
        require((_PREFIX / "bin/opensearch").exists(), "MinIO and OpenSearch are not installed")
        self._stack, self._numbers = stack, itertools.count()
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        self._folder.chmod(0o755)  # OpenSearch may run as another user
        s3, dynamodb, search = self._minio(), self._moto(), self._opensearch()
        self._variables = {
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",
            "AWS_ENDPOINT_URL": dynamodb,
            "AWS_ENDPOINT_URL_S3": s3,
            "STREAMGENRE_AWS_SEARCH_URL": search,
        }
        for url in (f"{s3}/minio/health/ready", dynamodb, f"{search}/_cluster/health"):
            until(lambda url=url: self._answers(url), 240)

    def client(self, service):
        import boto3

        url = self._variables["AWS_ENDPOINT_URL_S3" if service == "s3" else "AWS_ENDPOINT_URL"]
        return boto3.Session(_KEY, _SECRET, region_name="us-east-1").client(
            service, endpoint_url=url
        )

    def fresh(self):
        name = f"library-{next(self._numbers)}"
        self.client("s3").create_bucket(Bucket=name)
        self.client("dynamodb").create_table(
            TableName=name,
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        return self._variables | {"STREAMGENRE_AWS_BUCKET": name, "STREAMGENRE_AWS_TABLE": name}

    def _answers(self, url):
        log = (self._folder / "log").read_text()
        assert "Exception in thread" not in log, log
        return (
            listening(httpx.URL(url).port)
            and httpx.get(url, trust_env=False, timeout=60).is_success
        )

    def _start(self, port, command, variables=None, **options):
        with (self._folder / "log").open("a") as log:
            env = {"PATH": os.environ["PATH"], "HOME": str(self._folder)} | (variables or {})
            process = subprocess.Popen(command, env=env, stdout=log, stderr=log, **options)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return f"http://127.0.0.1:{port}"

    def _minio(self):
        port = free_port()
        command = [
            _PREFIX / "bin/minio",
            "server",
            self._folder / "s3",
            "--address",
            f"127.0.0.1:{port}",
        ]
        login = {"MINIO_ROOT_USER": _KEY, "MINIO_ROOT_PASSWORD": _SECRET}
        return self._start(port, command, login | {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"})

    def _moto(self):
        port = free_port()
        return self._start(
            port, [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        )

    def _opensearch(self):
        """From a copy of its home, because it writes there."""
        port, home = free_port(), self._folder / "opensearch"
        shutil.copytree(_PREFIX / "libexec/opensearch", home)
        (home / "plugins").mkdir(exist_ok=True)
        if _IS_ROOT:
            for path in (home, *home.rglob("*")):
                shutil.chown(path, "nobody")
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        variables = {
            "OPENSEARCH_JAVA_HOME": str(_PREFIX / "lib/jvm"),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
            "OPENSEARCH_TMPDIR": str(home / "logs"),
        }
        command = [home / "bin/opensearch", *(f"-E{name}={x}" for name, x in settings.items())]
        return self._start(port, command, variables, cwd=home, user="nobody" if _IS_ROOT else None)
