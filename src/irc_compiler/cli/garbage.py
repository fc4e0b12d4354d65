"""Python's garbage collector, tuned for a process that runs one command."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 500_000
"""Python's default is 700. Nearly all that imports and passes make stays alive, so those find nothing."""


def collect_rarely() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python walks all the IR once more, only to end the process
