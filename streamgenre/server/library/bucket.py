"""An S3 bucket. Large uploads go straight into it, because API Gateway takes only a few MB."""

import secrets
import shutil
from typing import IO, Any

from streamgenre.errors import AudioError, TooLargeError
from streamgenre.server.library.aws_clients import aws_errors, client

_URL_SECONDS = 3600
_UPLOADS = "uploads/"


class Bucket:
    def __init__(self, name: str) -> None:
        self._name, self._s3 = name, client("s3")

    def write(self, key: str, file: IO[bytes], media_type: str) -> None:
        file.seek(0)
        with aws_errors("S3"):
            self._s3.put_object(Bucket=self._name, Key=key, Body=file, ContentType=media_type)

    def write_bytes(self, key: str, content: bytes) -> None:
        with aws_errors("S3"):
            self._s3.put_object(Bucket=self._name, Key=key, Body=content)

    def read_bytes(self, key: str) -> bytes:
        with aws_errors("S3"):
            return bytes(self._s3.get_object(Bucket=self._name, Key=key)["Body"].read())

    def download(self, key: str, file: IO[bytes]) -> None:
        with aws_errors("S3"), self._s3.get_object(Bucket=self._name, Key=key)["Body"] as body:
            shutil.copyfileobj(body, file)

    def delete(self, key: str) -> None:
        with aws_errors("S3"):
            self._s3.delete_object(Bucket=self._name, Key=key)

    def url(self, key: str) -> str:
        with aws_errors("S3"):
            target = {"Bucket": self._name, "Key": key}
            return str(self._s3.generate_presigned_url("get_object", target, _URL_SECONDS))

    def upload_form(self, max_bytes: int) -> dict[str, Any]:
        """Where to post one file, with which fields, and the name by which to refer to it then."""
        upload, size = secrets.token_hex(16), ["content-length-range", 0, max_bytes]
        with aws_errors("S3"):
            form = self._s3.generate_presigned_post(
                self._name, _UPLOADS + upload, None, [size], _URL_SECONDS
            )
        return {"upload": upload, **form}

    def put_upload(self, file: IO[bytes]) -> str:
        self.write(_UPLOADS + (upload := secrets.token_hex(16)), file, "application/octet-stream")
        return upload

    def fetch_upload(self, upload: str, file: IO[bytes], max_bytes: int) -> None:
        with aws_errors("S3"):
            try:
                reply = self._s3.get_object(Bucket=self._name, Key=_UPLOADS + upload)
            except self._s3.exceptions.NoSuchKey:
                raise AudioError(f"nothing was posted for the upload {upload}") from None
            with reply["Body"]:
                if reply["ContentLength"] > max_bytes:
                    raise TooLargeError.of_bytes(max_bytes)
                shutil.copyfileobj(reply["Body"], file)

    def delete_upload(self, upload: str) -> None:
        self.delete(_UPLOADS + upload)
