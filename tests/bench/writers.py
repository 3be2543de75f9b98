# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A directory and a file that 5,000 earlier sessions wrote to, against those of one session."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.system import sh

from .compare import Round, compare
from .rig import BenchLab, Worker, under

SESSIONS = int(os.environ.get("PORTCULLIS_BENCH_JOBS", 5000))
OPERATIONS = 200
WORK = {"names": "", "list": "", "read": "/index", "append": "/index"}


def main(lab: BenchLab) -> None:
    for place in "one", "many":
        Path("volume", place).mkdir(parents=True)
    job = under(group="ci", volumes=[{"path": os.path.abspath("volume"), "foreign": "taint"}])
    leave = "for n; do : >$0/$n; echo >>$0/index; done"
    sh(*job, "sh", "-c", leave, "volume/one", *range(SESSIONS))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: sh(*job, "sh", "-c", leave, "volume/many", n), range(SESSIONS)))

    def turn(workload: str, place: str) -> Round:
        def once() -> float:
            """The new job's first call is among those that are timed."""
            with Worker(job, workload, f"volume/{place}{WORK[workload]}") as worker:
                return worker.each_of(OPERATIONS)

        return once

    for workload in WORK:
        turns = {"one writer": turn(workload, "one"), f"{SESSIONS:,}": turn(workload, "many")}
        compare(f"A job's first {OPERATIONS} calls of `load {workload}`", "µs", 21, turns)
    sh(*job, "sh", "-c", "ls volume/many >/dev/null; cat volume/many/index >/dev/null")
    end = json.loads(sh("portcullis", "tail", "--json", "-n", "1"))
    print(f"\n`consume` events of a job that lists and reads them: {end['totals']['consumed']:,}")
    for place in "one", "many":
        sh(*under(volumes=[{"path": os.path.abspath("volume")}]), "mkdir", f"volume/{place}/odd")
    turns = {"one writer": turn("list", "one"), f"{SESSIONS:,}": turn("list", "many")}
    compare("The same of `load list`, with one more writer that is not trusted", "µs", 21, turns)
