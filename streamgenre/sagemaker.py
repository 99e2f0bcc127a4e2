"""The former home of `streamgenre.server.sagemaker`."""

from streamgenre.server.sagemaker import MODEL_NAME, root

__all__ = ["MODEL_NAME", "root"]
