"""For a run as a service: detects a pipe, and stops cleanly on SIGTERM."""

import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SAVE_SECONDS = 30.0


def is_pipe(path: Path) -> bool:
    """Whether rows may come slowly, as they do from anything but a file."""
    try:
        status = os.fstat(sys.stdin.fileno()) if str(path) == "-" else path.stat()
    except (OSError, ValueError):  # there is no such file, or stdin has been replaced
        return False
    return not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode))


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Let SIGTERM unwind the run as Ctrl-C does, so that it is saved."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
