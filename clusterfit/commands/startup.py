"""Start-up time, which is most of a short command's time."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Skips the search for reference cycles and for pydantic's plugins: a quarter of a run."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        # This counts all objects as old, or the next allocation would start a search through them.
        gc.freeze()
        gc.unfreeze()
        gc.enable()
