"""Where the library's tracks are classified: in this process, or by a SageMaker endpoint."""

from typing import IO, Any

import msgspec

from streamgenre.api import classify_blocks
from streamgenre.audio.upload import Upload
from streamgenre.errors import AudioError, TooLargeError
from streamgenre.library.collection import Classifier
from streamgenre.model.runtime import Model
from streamgenre.outputs.payloads import file_fields


def here(model: Model) -> Classifier:
    def run(_: IO[bytes], upload: Upload) -> dict[str, Any]:
        return file_fields(classify_blocks(upload.blocks(), "", model, timeline=True))

    return Classifier(model.version, run)


def on_sagemaker(endpoint: str, bucket_name: str) -> Classifier:
    """The audio goes by way of S3, because an endpoint takes only 6 MB."""
    from streamgenre.library.aws_clients import client, faults
    from streamgenre.library.bucket import Bucket

    runtime, bucket = client("sagemaker-runtime"), Bucket(bucket_name)

    def run(file: IO[bytes], _: Upload) -> dict[str, Any]:
        upload = bucket.put_upload(file)
        with faults("SageMaker"):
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

    return Classifier(f"SageMaker {endpoint}", run)
