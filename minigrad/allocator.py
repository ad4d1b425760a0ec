"""Asks glibc to keep freed arrays for reuse.

A training step frees its arrays all at once. By default they go back to the system, and the next
step spends up to half of its time having the same pages mapped again.
"""

import ctypes
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as numbered in malloc.h
_KEPT, _LARGEST_KEPT_ARRAY = 256 << 20, 32 << 20  # in bytes; glibc allows no more than the second


def keep_freed_arrays() -> None:
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT_ARRAY)
        mallopt(_TRIM_THRESHOLD, _KEPT)
