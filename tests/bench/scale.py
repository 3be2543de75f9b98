# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Many rules, and many sessions. The large and the small case each have their own instance."""

import contextlib
import os
import time
from pathlib import Path

from lab.lab import RESOLVER
from lab.system import sh, wait_for

from .compare import compare
from .rig import NAME, BenchLab, background, instance, kibibytes, policy_file, timed
from .rig import rules, turn, under

RULES, SESSIONS = 100_000, 1000


def compare_verdicts(prefixes: dict[str, list[object]]) -> None:
    for title, count, load in (
        ("An allowed DNS query", 1000, ["dns", RESOLVER, NAME]),
        ("TCP connect and close", 500, ["connect", NAME]),
    ):
        with contextlib.ExitStack() as stack:
            turns = {name: turn(stack, count, prefix, *load) for name, prefix in prefixes.items()}
            compare(title, "µs", 100, turns)


def kernel_memory() -> int:
    time.sleep(3)  # what has been freed waits for RCU
    return sum(kibibytes("/proc/meminfo", field) for field in ("Slab", "Percpu", "VmallocUsed"))


def processor_time(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def many_sessions(lab: BenchLab, alone: list[object]) -> None:
    config = policy_file(listen="none", events="events.jsonl")
    policy = policy_file(network=rules(10))
    cgroups = [lab.cgroup / f"idle{n}" for n in range(SESSIONS - 1)]
    with open("agent.log", "w") as log:
        with background("portcullis", "agent", "--config", config, stderr=log) as agent:
            wait_for(lambda: "ready" in Path("agent.log").read_text())
            for cgroup in cgroups:
                cgroup.mkdir()
            before = kernel_memory()
            for cgroup in cgroups:
                sh("portcullis", "attach", "--cgroup", cgroup, "--policy", policy)
            busy, since = processor_time(agent.pid), time.monotonic()
            each = (kernel_memory() - before) / len(cgroups)
            share = (processor_time(agent.pid) - busy) / (time.monotonic() - since)
            prefixes = {"1 session": alone, f"{SESSIONS:,} sessions": under(network=rules(10))}
            compare_verdicts(prefixes)
            starts = {name: lambda p=prefix: timed(*p, "true") for name, prefix in prefixes.items()}
            compare("Start", "ms", 30, dict(starts))
            peak = kibibytes(f"/proc/{agent.pid}/status", "VmHWM") / 1024
            print(f"\nKernel memory for each idle session, without its cgroup: {each:.1f} KiB")
            print(f"The agent: {peak:.1f} MiB at its peak; {share:.1%} of a processor when idle")
            for cgroup in cgroups:
                os.rmdir(cgroup)
            wait_for(lambda: sh("portcullis", "ps", "--json").strip() == "[]")


def main(lab: BenchLab) -> None:
    small = under(network=rules(10))
    with instance(lab):
        compare_verdicts({"10 rules": small, f"{RULES:,} rules": under(network=rules(RULES))})
        many_sessions(lab, small)
