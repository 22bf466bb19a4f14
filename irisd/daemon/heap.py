"""How each kind of process treats its memory: a command for speed, the daemon for size."""

import gc
from collections.abc import Callable
from functools import cache

# New objects between two searches for reference cycles. A command makes many objects and few
# cycles, and at Python's own 700 the searches take a tenth of its time.
_OBJECTS_A_COLLECTION = 100_000
_KEPT_BLOCK_BYTES = 4 << 20  # more than a page of templates or events, with its copies


def favour_speed() -> None:
    """For a process that runs commands, and ends soon after."""
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    # glibc keeps freed blocks up to the largest that it has yet seen freed: see mallopt(3).
    # Otherwise each page of a long read is taken from the kernel afresh, and zeroed.
    bytes(_KEPT_BLOCK_BYTES)


def give_back() -> None:
    """Returns freed memory to the kernel. By itself glibc returns only the top of its heap."""
    if trim := _malloc_trim():
        trim(0)


@cache
def _malloc_trim() -> Callable[[int], int] | None:
    import ctypes

    return getattr(ctypes.CDLL(None), "malloc_trim", None)  # other C libraries have none
