# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""How much a store's files take."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path


def store_bytes(state: Path) -> int:
    total = 0
    for path in state.glob("events.db*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


@contextlib.contextmanager
def peak_size(state: Path) -> Iterator[list[int]]:
    """Gives a list whose one item is the most that the store's files have taken so far."""
    peak, over = [0], threading.Event()

    def watch() -> None:
        while not over.wait(0.01):
            peak[0] = max(peak[0], store_bytes(state))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        over.set()
        watcher.join()
