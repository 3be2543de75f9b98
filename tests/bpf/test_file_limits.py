# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The file programs when they run out of workspaces, of a table's share, or of steps."""

import contextlib
import ctypes
import os
import resource
from errno import ENOBUFS

import pytest
from files import DEPTH_MAX, append, descend, done, member, read, write
from harness import attempt
from lab.pinned import MAP_UPDATE_ELEM, bpf, number_of, open_pin
from lab.system import check, mounted, sh
from pins import leftovers, pin_dir

SHARE_OF_HOLDS, SHARE_OF_REPORTED = 4096, 32768


def mark_workspaces(busy):
    pin = pin_dir() / "maps/workspaces"
    size, count = (number_of(open_pin(pin), field) for field in ("value_size", "max_entries"))
    fd, value = open_pin(pin), (ctypes.c_uint64 * (size // 8))(busy)
    for index in map(ctypes.c_uint32, range(count)):
        check(bpf(MAP_UPDATE_ELEM, fd, ctypes.addressof(index), ctypes.addressof(value), 0))
    os.close(fd)


@contextlib.contextmanager
def no_workspace():
    mark_workspaces(1)
    try:
        yield
    finally:
        mark_workspaces(0)


def entries(table, session):
    dump = sh("bpftool", "map", "dump", "pinned", pin_dir() / "maps" / table)
    return dump.count(str(int(session.id, 16)))


def test_with_no_workspace_a_change_is_denied_or_else_unrecorded(own_instance, volume, backend):
    changes = {
        "old": lambda: append(volume / "old"),
        "cut": lambda: os.truncate(volume / "cut", 1),
        "new": lambda: write(volume / "new"),
        "moved": lambda: os.rename("moved", volume / "moved"),
        "linked": lambda: os.link("linked", volume / "linked"),
    }
    for path in (volume / "old", volume / "cut", "moved", "linked"):
        write(path, data=b"before")
    writer, early = member(volume), member(volume)
    with no_workspace():
        errors = writer(lambda: {attempt(change) for change in changes.values()})
    assert writer.events("lost")
    if backend == "hooks":
        assert errors == {ENOBUFS} and sorted(os.listdir(volume)) == ["cut", "old"]
        return
    assert errors == {0}
    for reader in (early, member(volume)):
        reader(lambda: [read(volume / name) for name in changes])
        found = reader.events("foreign", reason_code="unrecorded")
        assert [event["path"] for event in found] == list(changes)


def test_with_no_workspace_a_read_is_denied_or_else_taints(own_instance, volume, backend):
    writer = done(volume, write, volume / "f")
    reader = member(volume, foreign="taint")
    with no_workspace():
        assert reader(attempt, read, volume / "f") == (ENOBUFS if backend == "hooks" else 0)
    reader(write, volume / "g")
    assert reader.events("lost") and writer.status == 0
    reasons = [e["reason_code"] for e in done(volume, read, volume / "g").events("foreign")]
    assert reasons == ["untrusted" if backend == "hooks" else "tainted_writer"]


@pytest.mark.only("fsnotify")
def test_a_gap_is_marked_in_a_directory_that_has_replaced_the_volume(own_instance, volume):
    writer = member(volume)
    os.rename(volume, "aside")
    volume.mkdir()
    with no_workspace():
        writer(write, volume / "f")
    writer.finish()
    assert done(volume, read, volume / "f").events("foreign", reason_code="unrecorded")


def test_open_files_take_only_their_sessions_share(lab, volume):
    def hold(step):
        resource.setrlimit(resource.RLIMIT_NOFILE, (2 * SHARE_OF_HOLDS,) * 2)
        held = [os.open(volume / "f", os.O_WRONLY) for _ in range(SHARE_OF_HOLDS + 9)]
        for fd in held:
            os.write(fd, b"x")
        step()
        for fd in held[1:]:
            os.close(fd)
        os.write(os.open(volume / "f", os.O_WRONLY), b"x")
        step()

    write(volume / "f")
    session = member(volume)
    with session.stepping(hold) as step:
        step()
        assert entries("file_holds", session) == SHARE_OF_HOLDS
        step()
        assert entries("file_holds", session) == 2
    assert not leftovers(lab, session.finish().id)


@pytest.mark.heavy
def test_reads_take_only_their_sessions_share(own_instance, volume):
    def read_versions():
        for time in range(SHARE_OF_REPORTED + 9):
            os.utime("secret", ns=(time, time))
            os.close(os.open("secret", os.O_RDONLY))

    write("secret")
    session = member(volume, secrets=[{"path": os.path.abspath("secret"), "read": "log"}])
    session(read_versions)
    assert entries("file_reported", session) == SHARE_OF_REPORTED


def test_a_file_too_deep_to_follow_is_never_trusted(volume):
    with mounted("x", volume, "tmpfs", options="size=1m"):
        here = os.getcwd()
        os.mkdir(volume / "cache")
        descend(volume / "tree", DEPTH_MAX + 1, make=True)
        write("f")
        os.chdir(here)
        done(volume / "cache", os.rename, volume / "tree", volume / "cache/tree")
        reader = member(volume / "cache", foreign="taint")
        reader(lambda: (descend(volume / "cache/tree", DEPTH_MAX + 1), read("f")))
        (event,) = reader.events("foreign")
        assert event["volume"] is None and reader.events("taint")
