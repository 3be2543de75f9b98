# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The longest walks that a session can give the file hooks. It runs itself as the session."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from lab.system import check, libc, sh

from .rig import BenchLab, under

DEPTH_MAX, ALIASES, ROUNDS = 3072, 64, 7
PLACES = ("inside", "outside")  # the volume
DEPTHS = (DEPTH_MAX - 16, 4 * DEPTH_MAX)  # the deepest that is followed, and beyond every limit


def descend(levels: int) -> None:
    for _ in range(levels):
        if not os.path.exists("d"):
            os.mkdir("d")
        os.chdir("d")


def exchange() -> None:
    at_fdcwd, rename_exchange = -100, 2
    check(libc.renameat2(at_fdcwd, b"f", at_fdcwd, b"g", rename_exchange))


def report(title: str, call: Callable[[], object], undo: Callable[[], object] = int) -> None:
    """A call may pass several hooks, and its time in the kernel is more than all of theirs."""
    times = []
    for _ in range(ROUNDS):
        start = time.thread_time()
        call()
        times.append((time.thread_time() - start) * 1e3)
        undo()
    print(f"  {title:46}{statistics.median(times):8.2f}{max(times):8.2f}")


def calls(place: str, depth: int) -> None:
    os.chdir(place)
    descend(depth)
    where = f"{depth:,} deep {os.path.basename(place)}"
    report(f"read, {where}", Path("f").read_bytes)
    report(f"link, {where}", lambda: os.link("f", "new"), lambda: os.unlink("new"))
    report(f"exchange, {where}", exchange)


def main(lab: BenchLab) -> None:
    here, tests = os.getcwd(), Path(__file__).resolve().parents[1]
    print(f"\nThe processor time of one call: ms, median and longest of {ROUNDS}", flush=True)
    for place in PLACES:
        os.mkdir(place)
        os.chdir(place)
        for above, depth in zip((0, *DEPTHS), DEPTHS):
            descend(depth - above)
            for name in "fg":
                Path(name).write_text("x")
            for number in range(ALIASES):
                os.link("f", f"alias{number}")
        os.chdir(here)
    traced = under(volumes=[{"path": f"{here}/inside"}], secrets=[{"path": f"{here}/secret"}])
    for place in PLACES:
        for depth in DEPTHS:
            command = [sys.executable, "-m", "bench.walks", f"{here}/{place}", depth]
            print(sh(*traced, *command, cwd=tests), end="", flush=True)


if __name__ == "__main__":
    calls(sys.argv[1], int(sys.argv[2]))
