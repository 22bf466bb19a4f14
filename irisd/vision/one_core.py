"""Keeping matrix products to the caller's thread.

Our arrays are so small that waking OpenBLAS's threads costs more than the work, and on a busy
machine ten times more. The caller's own setting comes back afterwards. OpenCV's threads are left
alone: stopping them in a forked process waits for ever.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import numpy  # noqa: F401  (loads the library that is to be limited)
from threadpoolctl import LibController, ThreadpoolController

# Each library is set directly: the controller's own `limit` takes as long as finding the lids.
_LIBRARIES = ThreadpoolController().select(user_api="blas").lib_controllers
_lock = Lock()
_limited: list[tuple[LibController, int]] = []  # and the threads that each had
_callers = 0


@contextmanager
def one_core() -> Iterator[None]:
    """Also a decorator: `@one_core()`. The setting is the process's, so callers are counted."""
    global _callers
    with _lock:
        if not _callers:
            for library in _LIBRARIES:
                if (threads := library.get_num_threads()) != 1:
                    _limited.append((library, threads))
                    library.set_num_threads(1)
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            while _limited and not _callers:
                library, threads = _limited.pop()
                library.set_num_threads(threads)
