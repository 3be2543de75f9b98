# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What real events take in the store, and how long it takes to read them all."""

import contextlib
import json
import os
import sqlite3
import statistics
from pathlib import Path

from lab.lab import RESOLVER
from lab.system import sh

from .files import pack
from .rig import ALLOW, LOAD, NAME, BenchLab, timed, under

EVENTS = 480_000
COMMANDS = ["tail", "tail --json", "report", "report --from bundle"]


def stored() -> int:
    return int(json.loads(sh("portcullis", "store", "--json"))["events"])


def main(lab: BenchLab) -> None:
    pack(Path("/usr/include"))
    job = under(group="ci", network={"allow": ALLOW}, volumes=[{"path": os.path.abspath("volume")}])
    calls = f"echo 1000 | {LOAD} dns {RESOLVER} {NAME}; echo 1000 | {LOAD} connect {NAME}"
    sh(*job, "true")
    while stored() < EVENTS:
        sh(*job, "sh", "-c", f"rm -rf volume/* && tar -xf tree.tar -C volume; {calls}")
        sh(*job, "sh", "-c", "tar -c volume | cat >/dev/null")
    with contextlib.closing(
        sqlite3.connect(f"{os.environ['PORTCULLIS_STATE_DIR']}/events.db")
    ) as db:
        (size,) = db.execute("SELECT sum(pgsize) FROM dbstat WHERE name <> 'labels'").fetchone()
    print(f"\n{stored():,} events; without file labels, they take {size / stored():.0f} bytes each")
    sh("portcullis", "export", "--output", "bundle")
    for command in COMMANDS:
        times = [timed("sh", "-c", f"portcullis {command} >/dev/null 2>&1") for _ in range(3)]
        print(f"{statistics.median(times):7.2f} s  {command}", flush=True)
