"""Started by the relay's process as `python -m irisd.daemon.worker FD`."""

import gc
import os
import socket
import sys
import time
from contextlib import suppress

from irisd.daemon.heap import give_back
from irisd.daemon.messages import ToWorker
from irisd.daemon.wire import Channel


def _tidy() -> None:
    gc.collect()
    give_back()


def main() -> None:
    # OpenCV reads these as it loads. The arrays are too small to gain from its threads.
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "3")  # seconds, in place of 10
    from irisd.daemon.worker.loop import run

    gc.freeze()  # modules stay for good, so no collection need look through them
    with socket.socket(fileno=int(sys.argv[1])) as connection, suppress(EOFError, ConnectionError):
        run(Channel(connection, ToWorker), time, on_rest=_tidy)


main()
