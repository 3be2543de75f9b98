# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Work on files: in a volume, beside a session, and in a build."""

import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from lab.system import sh, wait_for

from .compare import Round, compare
from .rig import BenchLab, background, under

PROJECT = Path(__file__).resolve().parents[2]
CALLS = 1_000_000
FAN_REPORT_DFID_NAME, IGNORING, EVENTS = 0xC00, 0x161, 0x2F
UNPACK = "tar -xf tree.tar -C volume/work && tar -c volume/work | cat >/dev/null"
BUILD = f"make -s -C {PROJECT} B=$PWD/volume/work -j2 " + " ".join(
    f"$PWD/volume/work/{source.relative_to(PROJECT).with_suffix('.o')}"
    for part in ("policy", "store")
    for source in sorted(PROJECT.glob(f"user/{part}/*.c"))
)


def work(script: str, prefix: Sequence[object] = (), whole: bool = False) -> float:
    """The time that the script takes, or with `whole`, that its prefix does."""
    Path("volume/work").mkdir()
    start = time.perf_counter()
    clock = sh(*prefix, "bash", "-c", f"S=$EPOCHREALTIME; {script} && echo $S $EPOCHREALTIME")
    ended = time.perf_counter()
    sh(*prefix, "rm", "-r", "volume/work")
    begun, done = map(float, clock.split())
    return ended - start if whole else done - begun


def with_fatrace() -> float:
    with tempfile.TemporaryDirectory(dir="/run") as place:
        log = Path(place) / "log"
        with background("fatrace", "--current-mount", "--output", log):
            wait_for(lambda: sh("head", "-c1", "tree.tar") and log.exists() and log.stat().st_size)
            return work(UNPACK)


def beside(prefix: Sequence[object]) -> Round:
    def once() -> float:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with background(*prefix, "sh", "-c", "echo; exec cat", **pipes) as session:
            assert session.stdout and session.stdout.readline()
            return work(UNPACK)

    return once


def with_mark_alone() -> float:
    """As portcullis marks a filesystem: fanotify is told to ignore all that happens on it."""
    libc = ctypes.CDLL(None)
    with open(libc.fanotify_init(FAN_REPORT_DFID_NAME, os.O_RDONLY)) as group:
        assert not libc.fanotify_mark(group.fileno(), IGNORING, ctypes.c_uint64(EVENTS), -100, b".")
        return work(UNPACK)


def call_after(*command: object) -> float:
    sh(*command)
    start = time.perf_counter()
    sh("dd", "if=/dev/zero", "of=/dev/null", "bs=64", f"count={CALLS // 2}", "status=none")
    return (time.perf_counter() - start) / CALLS


def pack(tree: Path) -> str:
    """Returns a title."""
    Path("volume").mkdir()
    sh("tar", "-cf", "tree.tar", "-C", tree, ".")
    count, size = len(sh("tar", "-tf", "tree.tar").splitlines()), os.path.getsize("tree.tar")
    return f"Unpack {tree} ({count:,} entries, {size >> 20} MiB) on tmpfs and read it back"


def main(lab: BenchLab) -> None:
    title = pack(Path("/usr/include"))
    Path("other").mkdir()
    traced = under(volumes=[{"path": os.path.abspath("volume")}])
    compare(
        f"{title}, with no programs loaded",
        "ms",
        21,
        {"unmonitored": lambda: work(UNPACK), "a fanotify mark alone": with_mark_alone},
    )
    compare(
        title,
        "ms",
        21,
        {
            "unmonitored": lambda: work(UNPACK),
            "in a volume": lambda: work(UNPACK, traced),
            "in a volume, until `run` has ended": lambda: work(UNPACK, traced, whole=True),
            "fatrace": with_fatrace,
            "outside, beside a session on that filesystem": beside(
                under(volumes=[{"path": os.path.abspath("other")}])
            ),
        },
    )
    compare(
        "Compile user/policy and user/store into a volume",
        "s",
        11,
        {
            "unmonitored": lambda: work(BUILD, whole=True),
            "portcullis, start and end included": lambda: work(BUILD, traced, whole=True),
        },
    )
    compare(
        "A system call outside any session",
        "µs",
        21,
        {
            "with no programs loaded": lambda: call_after("portcullis", "unload"),
            "after a session with a volume": lambda: call_after(*traced, "true"),
        },
    )
