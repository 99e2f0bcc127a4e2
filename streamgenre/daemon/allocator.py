"""Keeps glibc's heap from creeping upwards. Other C libraries have neither habit nor function."""

import ctypes

_LIBRARY = ctypes.CDLL(None)


def release_holes() -> None:
    """Freed buffers leave holes that the next may not fit, and their pages would stay resident."""
    if hasattr(_LIBRARY, "malloc_trim"):
        _LIBRARY.malloc_trim(0)
