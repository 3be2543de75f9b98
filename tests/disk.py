"""A store's files, and ways for them to fail."""

import contextlib
import os
import threading
from pathlib import Path

from lab.system import mounted

PAGE = 4096


def store_bytes(state):
    total = 0
    for path in state.glob("events.db*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


@contextlib.contextmanager
def peak_size(state):
    """Gives a list whose one item is the most that the store's files have taken so far."""
    peak, over = [0], threading.Event()

    def watch():
        while not over.wait(0.01):
            peak[0] = max(peak[0], store_bytes(state))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        over.set()
        watcher.join()


def small_disk(state, size="32m"):
    return mounted("state", state, "tmpfs", options=f"size={size}")


def fill(directory):
    """Takes all free space, and returns the file that has it."""
    filler = Path(directory) / "filler"
    with open(filler, "ab", buffering=0) as file, contextlib.suppress(OSError):
        while file.write(bytes(1 << 16)):
            pass
    assert not os.statvfs(directory).f_bavail
    return filler


def zero_pages(path, *pages):
    with open(path, "r+b") as file:
        for page in pages:
            file.seek((page - 1) * PAGE)
            file.write(bytes(PAGE))
