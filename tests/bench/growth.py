# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The same work at its usual size and at ten times that."""

import os
from collections.abc import Callable
from pathlib import Path

from lab.lab import RESOLVER
from lab.system import sh

from .compare import interleave, show
from .rig import LOAD, NAME, BenchLab, instance, rules, timed, under

Command = tuple[list[object], str]


def with_files(count: int) -> Command:
    Path("volume").mkdir()
    prefix = under(volumes=[{"path": os.path.abspath("volume")}])
    return prefix, f"echo {count} | {LOAD} create volume"


def with_queries(count: int) -> Command:
    return under(network=rules(10)), f"echo {count} | {LOAD} dns {RESOLVER} {NAME}"


def with_rules(count: int) -> Command:
    return under(network=rules(count)), "true"


def measure(lab: BenchLab, title: str, command_for: Callable[[int], Command]) -> None:
    peaks = {}

    def once(count: int) -> float:
        with instance(lab):
            prefix, script = command_for(count)
            sh(*prefix, "true")
            clock = ["/usr/bin/time", "-f", "%M", "-o", "peak"]
            seconds = timed(*clock, *prefix, "sh", "-c", f"{script} >/dev/null")
            peaks[count] = int(Path("peak").read_text()) >> 10
            return seconds

    turns = {"10,000": lambda: once(10_000), "100,000": lambda: once(100_000)}
    show(f"A whole `run` with so many {title}", "ms", interleave(turns, 5))
    print(f"  peak memory: {peaks[10_000]} MiB and {peaks[100_000]} MiB")


def main(lab: BenchLab) -> None:
    measure(lab, "new files", with_files)
    measure(lab, "DNS queries", with_queries)
    measure(lab, "rules", with_rules)
