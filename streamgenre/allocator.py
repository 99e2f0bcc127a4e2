"""A setting of glibc's allocator. Other C libraries have neither its habit nor the setting."""

import ctypes

_ARENA_MAX = -8


def share_one_heap() -> None:
    """Else each busy thread gets a heap of its own, and each heap keeps its own peak for good."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_ARENA_MAX, 1)
