# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What the benchmarks share: a lab with fast servers, workloads, and an instance for each."""

import contextlib
import itertools
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lab import system
from lab.lab import ALLOWED, BUILD, RESOLVER, Lab
from lab.system import sh, wait_for

from .compare import Round

LOAD = BUILD / "tests/clients/load"
NAME = "packages.example.test"
LOCAL = "127.0.0.1"
ALLOW = [f"{NAME}:7000-7001"]
# A client and its server share a processor, as waking another would drown what is measured.
PROCESSOR = min(os.sched_getaffinity(0))
PINNED = ["taskset", "--cpu-list", str(PROCESSOR)]
numbers = itertools.count()


class BenchLab(Lab):
    """Its servers keep no record, and none is in Python."""

    def start_servers(self) -> None:
        with system.in_network(self.server_network):
            self.start_daemon(*PINNED, LOAD, "serve")
            self.start_resolver(RESOLVER, f"--address=/test/{ALLOWED}", "--local-ttl=60")

    def start_resolver(self, address: str, *options: str) -> None:
        plain = "--keep-in-foreground --conf-file=/dev/null --pid-file= --user=root --no-resolv"
        listen = ["--bind-interfaces", f"--listen-address={address}"]
        self.start_daemon(*PINNED, "dnsmasq", *plain.split(), "--no-hosts", *listen, *options)
        wait_for(lambda: self.resolver_is_up(address))


@contextlib.contextmanager
def instance(lab: Lab) -> Iterator[Path]:
    """A new working directory on tmpfs, and a new store on the build directory's disk."""
    outer, home = os.environ["PORTCULLIS_STATE_DIR"], os.getcwd()
    with tempfile.TemporaryDirectory(dir=BUILD if (BUILD / "peers").exists() else None) as state:
        os.environ["PORTCULLIS_STATE_DIR"] = state
        work = lab.dir / f"work{next(numbers)}"
        with system.mounted("bench", work, "tmpfs", options="nr_inodes=0"):
            os.chdir(work)
            yield Path(state)
            os.chdir(home)
        sh("portcullis", "unload")
    os.environ["PORTCULLIS_STATE_DIR"] = outer


def policy_file(**policy: Any) -> Path:
    path = Path(f"policy{next(numbers)}.json").resolve()
    path.write_text(json.dumps(policy))
    return path


def rules(count: int) -> dict[str, list[str]]:
    """Half are names and half are addresses."""
    names = [f"host{n}.example.test" for n in range(count // 2 - 1)]
    return {"allow": ALLOW + names + [f"10.{n >> 8}.{n & 255}.0/24" for n in range(count // 2)]}


def under(**policy: Any) -> list[object]:
    """What to put before a command, to run it in the present instance."""
    state = f"PORTCULLIS_STATE_DIR={os.environ['PORTCULLIS_STATE_DIR']}"
    return ["env", state, "portcullis", "run", "--quiet", "--policy", policy_file(**policy), "--"]


def pin(pid: int) -> None:
    os.sched_setaffinity(pid, {PROCESSOR})


def timed(*command: object) -> float:
    words = [str(word) for word in command]
    start = time.perf_counter()
    status = os.waitpid(os.posix_spawnp(words[0], words, os.environ), 0)[1]
    if status:
        raise RuntimeError(f"{words} gave {status}")
    return time.perf_counter() - start


class Worker:
    """A workload of clients/load.c that stays between rounds."""

    def __init__(self, prefix: Sequence[object], *workload: object) -> None:
        words = [str(word) for word in (*prefix, *PINNED, LOAD, *workload)]
        self.process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *error: object) -> None:
        self.process.communicate()

    def each_of(self, count: int) -> float:
        assert self.process.stdin and self.process.stdout
        os.write(self.process.stdin.fileno(), b"%d\n" % count)
        return float(self.process.stdout.readline()) / count


def turn(stack: contextlib.ExitStack, count: int, prefix: Sequence[object], *load: str) -> Round:
    """The next contender does not pay for what this one has left to do."""
    worker = stack.enter_context(Worker(prefix, *load))

    def once() -> float:
        seconds = worker.each_of(count)
        if prefix:
            sh(*prefix[:3], "tail", "-n", "1")  # which stores the events that still wait
        return seconds

    return once


def filtered(chain: str, inner: Round) -> Round:
    """The chain `out` of the nftables table `bench` is there only for its own turn."""

    def once() -> float:
        sh("nft", "-f", "-", input=chain)
        seconds = inner()
        sh("nft", "flush chain inet bench out; delete chain inet bench out")
        return seconds

    return once


@contextlib.contextmanager
def background(*command: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def kibibytes(file: str, field: str) -> int:
    """From a file in the form of /proc/meminfo."""
    lines = Path(file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))
