"""Makes the C allocator treat the work around a model alike, whatever the model.

glibc hands a freed buffer back to the kernel, or keeps it, by limits that grow with the largest
block that was freed so far. What loading a model happened to free would then decide whether
every image page-faults, which costs up to a third of decoding and resizing it.
"""

from __future__ import annotations

import ctypes
import random

import numpy as np

# mallopt's options, by their numbers in each malloc.h. Each allocator ignores the other's.
_GLIBC_OPTIONS = {
    -1: -1,  # M_TRIM_THRESHOLD: never shrink the heap
    -4: 0,  # M_MMAP_MAX: take large buffers from the heap too
}
_BIONIC_OPTIONS = {
    -100: 1,  # M_DECAY_TIME: release freed pages after a pause, as in an app, and not at once
    -201: 2**31 - 1,  # M_CACHE_SIZE_MAX: keep large buffers for reuse too
}
_MAX_SPACERS = 16
_chance = random.Random()  # apart from the one that a user's pipeline may seed


def keep_freed_memory() -> None:
    """Call it once the model is loaded, so that the model's own memory is what an application's would be."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)  # else a model that freed much while loading would start with pages to spare
    if hasattr(libc, "mallopt"):  # musl and macOS have nothing to set
        for option, value in {**_GLIBC_OPTIONS, **_BIONIC_OPTIONS}.items():
            libc.mallopt(option, value)


def spacers(size_bytes: int) -> list[object]:
    """While these are held, the next buffer of that size lands at a random address, and not in its usual gap."""
    size_bytes += 16 * _chance.getrandbits(1)
    return [np.empty(size_bytes, np.uint8) for _ in range(_chance.randrange(_MAX_SPACERS))]
