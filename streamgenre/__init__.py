"""Tell music from talk, noise and silence, and name its genre."""

import os
from typing import TYPE_CHECKING

# ONNX Runtime reports home unless this is set before it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.2.0"
__all__ = [
    "AudioError",
    "Estimate",
    "FileResult",
    "Listener",
    "Model",
    "ModelError",
    "Segment",
    "StreamgenreError",
    "classify_file",
    "classify_windows",
]

if TYPE_CHECKING:
    from streamgenre.analysis.estimate import Estimate
    from streamgenre.analysis.segments import Segment
    from streamgenre.api import FileResult, Listener, classify_file, classify_windows
    from streamgenre.errors import AudioError, ModelError, StreamgenreError
    from streamgenre.model.runtime import Model
else:
    _HOMES = {
        "analysis.estimate": ("Estimate",),
        "analysis.segments": ("Segment",),
        "api": ("FileResult", "Listener", "classify_file", "classify_windows"),
        "errors": ("AudioError", "ModelError", "StreamgenreError"),
        "model.runtime": ("Model",),
    }

    def __getattr__(name: str) -> object:
        """Import on first use, so that `--help` loads neither NumPy nor ONNX Runtime."""
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"streamgenre.{home}"), name)
        raise AttributeError(f"module 'streamgenre' has no attribute {name!r}")
