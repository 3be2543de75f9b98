"""A million labelled files: the memory and the disk that they take."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from lab.lab import Lab
from lab.system import sh

FILES, PER_DIRECTORY = 1_000_000, 1000
WRITER = f"""
import os
for d in range({FILES // PER_DIRECTORY}):
    os.mkdir(f"cache/{{d}}")
    for f in range({PER_DIRECTORY}):
        os.close(os.open(f"cache/{{d}}/{{f}}", os.O_WRONLY | os.O_CREAT))
"""


def table_bytes() -> int:
    """What the kernel charges to the map. Before Linux 6.4 that is only an estimate."""
    (pin,) = Path("/sys/fs/bpf/portcullis").glob("*/maps/labels")
    return int(json.loads(sh("bpftool", "-j", "map", "show", "pinned", pin))["bytes_memlock"])


def job(name: str, *command: str) -> float:
    start = time.monotonic()
    subprocess.run(
        ["portcullis", "run", "-q", "--volume", "cache", "--name", name, *command], check=True
    )
    return time.monotonic() - start


def main(lab: Lab) -> None:
    print(f"\n{FILES:,} labelled files")
    os.mkdir("cache")
    job("load", "true")
    empty = table_bytes()
    print(f"writing {FILES:,} files: {job('writer', sys.executable, '-c', WRITER):.1f} s")
    print(f"table, empty: {empty >> 20} MiB; with them: {table_bytes() >> 20} MiB")
    store = Path(os.environ["PORTCULLIS_STATE_DIR"]) / "events.db"
    with contextlib.closing(sqlite3.connect(store)) as db:
        (size,) = db.execute("SELECT sum(pgsize) FROM dbstat WHERE name = 'labels'").fetchone()
    print(f"their labels in the store: {size >> 20} MiB")

    sh("portcullis", "unload")
    print(f"first session after an unload, which restores them: {job('load', 'true'):.1f} s")
    sample = [f"cache/{n}/{n}" for n in range(PER_DIRECTORY)]
    job("reader", "cat", *sample)
    events = sh("portcullis", "tail", "--json", "--session", "reader", "--type", "foreign")
    named = sum(json.loads(line)["writer"] == "writer" for line in events.splitlines())
    print(f"of {len(sample)} files read then, {named} named their writer")
