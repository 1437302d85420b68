"""Settings for a process that is peerfix's own. A program that imports peerfix keeps its own."""

import gc
import os


def tune_process() -> None:
    """Call it before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # on arrays this small, its threads only spin
    gc.set_threshold(50_000)  # a tick's messages are many and short-lived, and by default are scanned over and over
