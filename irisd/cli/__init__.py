"""The command line."""

import gc
import os

# New objects between two searches for reference cycles. A command makes many and few cycles, and
# at Python's own 700 the search takes a tenth of its time.
_OBJECTS_A_COLLECTION = 100_000


def main() -> None:
    # The matrices are small, so a second thread would only spin. numpy reads this as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    from irisd.cli.app import irisd

    try:
        irisd(prog_name="irisd")
    finally:
        gc.freeze()  # spares the search that Python makes as it exits
