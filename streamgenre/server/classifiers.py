"""Where the library's tracks are classified: in this process, or by a SageMaker endpoint."""

from typing import IO, Any

import msgspec

from streamgenre.api import classify_blocks
from streamgenre.audio.upload import Upload
from streamgenre.errors import AudioError, TooLargeError
from streamgenre.model.runtime import Model
from streamgenre.outputs.payloads import file_fields
from streamgenre.server.library.tracks import TrackClassifier


def in_process(model: Model) -> TrackClassifier:
    def run(_: IO[bytes], upload: Upload) -> dict[str, Any]:
        return file_fields(classify_blocks(upload.blocks(), "", model, timeline=True))

    return TrackClassifier(model.version, run)


def on_sagemaker(endpoint: str, bucket_name: str) -> TrackClassifier:
    """Classify on an endpoint. The audio goes by way of S3, because a request takes only 6 MB."""
    from streamgenre.server.library.aws_clients import aws_errors, client
    from streamgenre.server.library.bucket import Bucket

    runtime, bucket = client("sagemaker-runtime"), Bucket(bucket_name)

    def run(file: IO[bytes], _: Upload) -> dict[str, Any]:
        upload = bucket.put_upload(file)
        with aws_errors("SageMaker"):
            try:
                reply = runtime.invoke_endpoint(
                    EndpointName=endpoint,
                    ContentType="application/json",
                    CustomAttributes="timeline",
                    Body=msgspec.json.encode({"upload": upload}),
                )
            except runtime.exceptions.ModelError as error:
                kinds = {413: TooLargeError, 422: AudioError}
                if kind := kinds.get(error.response.get("OriginalStatusCode")):
                    raise kind(
                        msgspec.json.decode(error.response["OriginalMessage"])["error"]
                    ) from None
                raise
            finally:
                bucket.delete_upload(upload)
            return dict(msgspec.json.decode(reply["Body"].read()))

    return TrackClassifier(f"SageMaker {endpoint}", run)
