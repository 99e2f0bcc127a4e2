"""Keeps glibc's heap from creeping upwards. Other C libraries have neither habit nor function."""

import ctypes

_ARENA_MAX = -8
_LIBRARY = ctypes.CDLL(None)


def share_one_heap() -> None:
    """Else each busy thread gets a heap of its own, and each heap keeps its own peak."""
    if hasattr(_LIBRARY, "mallopt"):
        _LIBRARY.mallopt(_ARENA_MAX, 1)


def release_holes() -> None:
    """Freed buffers leave holes that the next may not fit, and their pages would stay resident."""
    if hasattr(_LIBRARY, "malloc_trim"):
        _LIBRARY.malloc_trim(0)
