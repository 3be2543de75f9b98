"""Namespaces, mounts and cgroups for the lab."""

import contextlib
import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MNT_DETACH = 2

PATIENCE = int(os.environ.get("LAB_PATIENCE", 60))  # seconds; an emulated guest sets more
IN_GUEST = Path("/job/run").exists()
TMPFS_SIZE = "2g"

libc = ctypes.CDLL(None, use_errno=True)
T = TypeVar("T")


def check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def mount(
    source: object, target: object, kind: str = "", flags: int = 0, options: str = ""
) -> None:
    """A tmpfs is always capped: at TMPFS_SIZE, unless `options` gives a size."""
    if kind == "tmpfs" and "size=" not in options:
        options = f"size={TMPFS_SIZE},{options}"
    source, target = os.fsencode(str(source)), os.fsencode(str(target))
    check(libc.mount(source, target, kind.encode(), flags, options.encode()))


def join_mounts(pid: int) -> None:
    directory = os.getcwd()
    check(libc.setns(os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY), CLONE_NEWNS))
    os.chdir(directory)


def unmount(target: Path) -> None:
    check(libc.umount2(bytes(target), MNT_DETACH))


@contextlib.contextmanager
def mounted(source: object, target: Path | str, *args: Any, **options: Any) -> Iterator[Path]:
    Path(target).mkdir(exist_ok=True)
    mount(source, target, *args, **options)
    yield Path(target).resolve()
    unmount(Path(target))


def sh(*command: object, **options: Any) -> str:
    """Runs a command that has to succeed, and returns its output."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{words} gave {done.returncode}: {done.stdout}{done.stderr}")
    return str(done.stdout)


def wait_for(condition: Callable[[], T], patience: float = PATIENCE) -> T:
    deadline = time.monotonic() + patience
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never came true")
        time.sleep(0.005)
    return result


def new_network() -> int:
    """Moves this thread into a new network namespace, and returns a handle on it."""
    check(libc.unshare(CLONE_NEWNET))
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def in_network(namespace: int) -> Iterator[None]:
    home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    check(libc.setns(namespace, CLONE_NEWNET))
    try:
        yield
    finally:
        check(libc.setns(home, CLONE_NEWNET))
        os.close(home)


def cgroup_mount() -> Path:
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        if " - cgroup2 " in line:
            return Path(line.split()[4])
    raise RuntimeError("the lab needs cgroup2")


def own_cgroup() -> Path:
    membership = Path("/proc/self/cgroup").read_text().split("0::")[1].splitlines()[0]
    return cgroup_mount() / membership.lstrip("/")


def join_cgroup(cgroup: Path) -> None:
    (cgroup / "cgroup.procs").write_text(str(os.getpid()))


def is_populated(cgroup: Path) -> bool:
    return "populated 1" in (cgroup / "cgroup.events").read_text()


def remove_cgroup(cgroup: Path) -> None:
    if (cgroup / "cgroup.kill").exists():
        (cgroup / "cgroup.kill").write_text("1")
    else:  # before Linux 5.14
        for members in cgroup.glob("**/cgroup.procs"):
            for pid in members.read_text().split():
                os.kill(int(pid), signal.SIGKILL)
    wait_for(lambda: not is_populated(cgroup))
    for directory, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(directory)
