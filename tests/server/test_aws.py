import base64
import json
import os
import subprocess
import sys

import httpx
import pytest
from cfnlint.decode import cfn_yaml

from streamgenre.server import aws_lambda
from streamgenre.server.library.bucket import Bucket
from tests.support.aws import on_aws
from tests.support.needs import ROOT

TEMPLATE = ROOT / "deploy/aws/template.yaml"


def gateway(method, path, body=b"", kind="audio/mpeg", token="sesame", **headers):
    """One request as an HTTP API hands it to a function."""
    path, _, query = path.partition("?")
    event = {
        "version": "2.0",
        "rawPath": path,
        "rawQueryString": query,
        "headers": {
            "host": "api.example",
            "content-type": kind,
            "authorization": f"Bearer {token}",
            **headers,
        },
        "requestContext": {"http": {"method": method, "path": path, "sourceIp": "192.0.2.1"}},
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }
    reply = aws_lambda.handler(event, None)
    is_json = reply["body"].startswith("{")
    return reply["statusCode"], is_json and json.loads(reply["body"]), reply["headers"]


@pytest.fixture
def sagemaker(aws, server, serve, monkeypatch):
    """A real endpoint behind a stand-in for SageMaker, which wraps its errors."""
    endpoint = server("--sagemaker", env=aws)

    def invoke(request):
        assert request.path == "/endpoints/genres/invocations"
        names = ("Content-Type", "X-Amzn-SageMaker-Custom-Attributes")
        body = request.rfile.read(int(request.headers["Content-Length"]))
        answer = endpoint.http.post(
            "/invocations", content=body, headers={x: request.headers[x] for x in names}
        )
        error = {"OriginalStatusCode": answer.status_code, "OriginalMessage": answer.text}
        request.send_response(200 if answer.is_success else 424)
        request.send_header("x-amzn-ErrorType", "ModelError")
        request.end_headers()
        request.wfile.write(answer.content if answer.is_success else json.dumps(error).encode())

    monkeypatch.setenv("AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME", serve(invoke).url)
    monkeypatch.setenv("STREAMGENRE_AWS_SAGEMAKER_ENDPOINT", "genres")


@on_aws
def test_the_function_takes_a_track_by_s3_classifies_it_on_the_endpoint_and_keeps_it(
    sagemaker, music_wav, monkeypatch
):
    monkeypatch.setenv("STREAMGENRE_SERVER_TOKEN", "sesame")
    monkeypatch.setenv("STREAMGENRE_SERVER_MAX_MIB", "6")
    content = music_wav.read_bytes()
    assert gateway("GET", "/tracks", token="")[0] == 401
    _, form, _ = gateway("POST", "/uploads")
    reference = json.dumps({"upload": form["upload"]}).encode()
    assert gateway("POST", "/tracks", reference, "application/json")[0] == 422
    for body, status in ((2 * content, 400), (content, 204)):
        posted = httpx.post(form["url"], data=form["fields"], files={"file": body}, trust_env=False)
        assert posted.status_code == status
    status, track, _ = gateway("POST", "/tracks?name=song.wav", reference, "application/json")
    assert (status, track["genre"], track["model"]) == (201, "electronic", "SageMaker genres")
    assert [x["id"] for x in gateway("GET", "/tracks?q=song")[1]["tracks"]] == [track["id"]]
    assert (
        httpx.get(gateway("GET", track["audio_url"])[2]["location"], trust_env=False).content
        == content
    )

    status, _, headers = gateway("GET", track["playback_url"], range="bytes=0-")
    assert (status, headers["content-range"]) == (206, "bytes 0-4194303/5760044")

    status, problem, _ = gateway("POST", "/invocations", content[:20_000])
    assert (status, "too short" in problem["error"]) == (422, True)
    outside = json.dumps({"upload": f"../audio/{track['id']}"}).encode()
    assert gateway("POST", "/invocations", outside, "application/json")[0] == 422


@pytest.mark.parametrize(
    ("endpoint", "start"),
    [
        ("", "https://tracks.s3.eu-central-1.amazonaws.com/"),
        ("http://localhost:9000", "http://localhost:9000/tracks"),
    ],
)
def test_urls_are_signed_for_the_buckets_own_region(endpoint, start, monkeypatch):
    """Signing contacts nothing."""
    for name, value in {
        "ACCESS_KEY_ID": "testing", "SECRET_ACCESS_KEY": "testing", "ENDPOINT_URL_S3": endpoint,
        "DEFAULT_REGION": "eu-central-1", "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():  # fmt: skip
        if value:
            monkeypatch.setenv(f"AWS_{name}", value)
    bucket = Bucket("tracks")
    assert bucket.url("audio/a").startswith(start)
    assert bucket.upload_form(1)["url"] == start


def test_the_template_passes_cfn_lint():
    command = [os.path.join(os.path.dirname(sys.executable), "cfn-lint"), TEMPLATE]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_the_template_allows_no_wildcard_and_sets_only_real_settings(monkeypatch):
    resources = cfn_yaml.load(TEMPLATE)["Resources"]
    owners = [
        x
        for resource in resources.values()
        for x in (resource["Properties"], *resource["Properties"].get("Policies", ()))
    ]
    statements = [
        x for owner in owners for x in owner.get("PolicyDocument", {}).get("Statement", ())
    ]
    allowed = [x for x in statements if x["Effect"] == "Allow"]
    assert [x["Action"] for x in allowed if x["Resource"] == "*"] == ["ecr:GetAuthorizationToken"]
    assert not any("*" in str(x["Action"]) for x in allowed)
    for name in (variables := resources["Function"]["Properties"]["Environment"]["Variables"]):
        monkeypatch.setenv(name, "7")
    settings = aws_lambda.load_settings(None)
    for name in variables:
        _, table, setting = name.lower().split("_", 2)
        assert str(getattr(getattr(settings, table), setting)) == "7"


@pytest.mark.parametrize(
    ("word", "command"),
    [("serve", "streamgenre serve --sagemaker"), ("train", "streamgenre-train train")],
)
def test_the_image_maps_sagemakers_words_to_commands(word, command, tmp_path):
    (program := tmp_path / command.split()[0]).write_text('#!/bin/sh\necho "${0##*/}" "$@"\n')
    program.chmod(0o755)
    output = subprocess.check_output(
        [ROOT / "deploy/aws/entrypoint", word], env={"PATH": tmp_path}, text=True
    )
    assert output.strip() == command
