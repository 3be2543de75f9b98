"""Ways for a store's files to fail."""

import contextlib
import os
import sqlite3
from pathlib import Path

from lab.system import mounted

PAGE = 4096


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


def pages_of(path, table, kind):
    db = sqlite3.connect(path)
    query = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = ? ORDER BY path"
    pages = [page for (page,) in db.execute(query, (table, kind))]
    db.close()
    return pages
