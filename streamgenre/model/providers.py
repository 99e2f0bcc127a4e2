"""ONNX Runtime sessions, on the provider that was asked for and no other."""

import contextlib
import io
from pathlib import Path

import onnxruntime

from streamgenre.errors import ModelError

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

_NVIDIA_DEVICES = (Path("/dev/nvidiactl"), Path("/dev/dxg"))  # the second is WSL's
_FATAL_ONLY = 4


def has_nvidia_driver() -> bool:
    return any(device.exists() for device in _NVIDIA_DEVICES)


def open_session(graph: bytes, provider: str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # else each new batch size can take more memory, for good
    options.log_severity_level = _FATAL_ONLY  # errors come back as exceptions
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    if provider == CPU:
        return onnxruntime.InferenceSession(graph, options, [CPU], enable_fallback=False)

    advice = (
        "CUDA needs NVIDIA driver 580 or later, a GPU of compute capability 7.5 (Turing) or later, "
        "and the extra 'cuda' (pip install '.[cuda]'); under systemd, add systemd/gpu.conf"
    )
    if CUDA not in onnxruntime.get_available_providers():
        raise ModelError(f"this build of ONNX Runtime has no CUDA provider; {advice}")
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    # The batch size changes from call to call, and a full search would be run again for each.
    wanted = [(CUDA, {"cudnn_conv_algo_search": "HEURISTIC"})]
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints what it misses
            onnxruntime.preload_dlls()
            session = onnxruntime.InferenceSession(graph, options, wanted, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ModelError(f"CUDA did not load ({first_line(error)}); {advice}") from None
    if session.get_providers()[0] != CUDA:
        raise ModelError(f"CUDA did not load; {advice}")
    return session


def require_one_runtime() -> None:
    """Both packages own the same module, and whichever came last has overwritten the other."""
    site = Path(onnxruntime.__file__).parent.parent
    if all(any(site.glob(f"{name}-*.dist-info")) for name in ("onnxruntime", "onnxruntime_gpu")):
        raise ModelError(
            "onnxruntime and onnxruntime-gpu are both installed, which can hide the GPU; "
            "run 'pip uninstall onnxruntime onnxruntime-gpu', then install one of them"
        )


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
