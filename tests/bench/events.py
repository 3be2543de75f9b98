# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""One process creates files on tmpfs as fast as it can, and each is an event."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from lab.system import mounted, sh, wait_for

from .compare import interleave, spread
from .rig import BenchLab, Worker, background, instance, under

FILES = 500_000
STEP = 1000
PACES = (30_000, float("inf"))
TRACE = """tracepoint:syscalls:sys_enter_openat /pid == $1/ {
    print((nsecs, pid, uid, comm, str(args->filename)));
}"""


def create(worker: Worker, pace: float) -> None:
    start = time.perf_counter()
    for made in range(0, FILES, STEP):
        time.sleep(max(0, start + made / pace - time.perf_counter()))
        worker.each_of(STEP)


class Contest:
    """A turn gives the events a second that were kept, from the first file to the last event."""

    def __init__(self, lab: BenchLab) -> None:
        self.lab = lab
        self.lost: dict[tuple[str, float], list[float]] = {}

    def note(self, name: str, pace: float, kept: int, seconds: float) -> float:
        self.lost.setdefault((name, pace), []).append(100 * (1 - kept / FILES))
        return kept / seconds

    def unmonitored(self, pace: float) -> float:
        with instance(self.lab), Worker([], "create", ".") as worker:
            start = time.time()
            create(worker, pace)
            return self.note("unmonitored", pace, FILES, time.time() - start)

    def portcullis(self, pace: float) -> float:
        with instance(self.lab):
            Path("volume").mkdir()
            prefix = under(volumes=[{"path": os.path.abspath("volume")}])
            with Worker(prefix, "create", "volume") as worker:
                worker.each_of(1)
                start = time.time()
                create(worker, pace)
            ended = time.time()
            totals = json.loads(sh("portcullis", "tail", "--json", "-n", "1"))["totals"]
            kept = FILES - totals["lost"]
        return self.note("portcullis", pace, kept, ended - start)

    def bpftrace(self, pace: float) -> float:
        with instance(self.lab) as state, Worker([], "create", ".") as worker:
            log = state / "printed"
            flags = ["-f", "json", "-B", "full", "-o", log, "-e", TRACE, worker.process.pid]
            with background("bpftrace", *flags, stdout=subprocess.DEVNULL) as tracer:
                wait_for(
                    lambda: worker.each_of(STEP) and log.exists() and log.stat().st_size > STEP
                )
                since, start = time.monotonic_ns(), time.time()
                create(worker, pace)
                tracer.send_signal(signal.SIGINT)
                tracer.wait()
            with log.open() as lines:
                times = (line.partition("[")[2].partition(",")[0] for line in lines)
                kept = sum(int(at or 0) > since for at in times)
            return self.note("bpftrace", pace, kept, log.stat().st_mtime - start)


def main(lab: BenchLab) -> None:
    contest = Contest(lab)
    with mounted("bench", "/sys/kernel/tracing", "tracefs"):
        for pace in PACES:
            kept = interleave(
                {
                    "unmonitored": lambda: contest.unmonitored(pace),
                    "portcullis": lambda: contest.portcullis(pace),
                    "bpftrace": lambda: contest.bpftrace(pace),
                },
                3,
            )
            print(f"\n{FILES:,} files at up to {pace:,} a second: events kept a second, and % lost")
            for name, rates in kept.items():
                lost = spread(contest.lost[name, pace][1:], ".1f")
                print(f"  {name:14}{spread(rates, ',.0f'):36}{lost}", flush=True)
