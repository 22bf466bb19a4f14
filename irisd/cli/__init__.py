"""The command line."""

import gc
import os


def main() -> None:
    # The matrices are small, so a second thread would only spin. numpy reads this as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from irisd.cli.app import irisd

    try:
        irisd(prog_name="irisd")
    finally:
        gc.freeze()  # spares the search that Python makes as it exits
