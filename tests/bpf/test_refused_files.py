"""The less common ways to change or read a file, each of which has a security hook of its own."""

import fcntl
import mmap
import os
import struct
import subprocess
from errno import EPERM
from pathlib import Path

import i386
import pytest
from files import done, exchange, member, read, write
from harness import Session, attempt, in_child
from lab.system import sh

pytestmark = pytest.mark.only("hooks")

FS_IOC_GETFLAGS, FS_IOC_SETFLAGS, FS_IOC32_SETFLAGS = 0x80086601, 0x40086602, 0x40046602
FS_NODUMP_FL = 0x40
ACL = "system.posix_acl_access"


def acl_for(uid):
    owner, user, group, mask, other = 1, 2, 4, 16, 32
    entries = (struct.pack("<HHI", tag, 4, uid) for tag in (owner, user, group, mask, other))
    return struct.pack("<I", 2) + b"".join(entries)


def state_of(fd):
    attributes = {name: os.getxattr(fd, name) for name in os.listxattr(fd)}
    return os.pread(fd, 9, 0), attributes, fcntl.ioctl(fd, FS_IOC_GETFLAGS, bytes(4))


def set_flags_in_32_bits(fd):
    return subprocess.run("./program32", stdin=fd).returncode


CHANGES = {
    "remove an attribute": lambda fd: attempt(os.removexattr, fd, "trusted.note"),
    "set an ACL": lambda fd: attempt(os.setxattr, fd, ACL, acl_for(2)),
    "remove an ACL": lambda fd: attempt(os.removexattr, fd, ACL),
    "set flags": lambda fd: attempt(
        fcntl.ioctl, fd, FS_IOC_SETFLAGS, struct.pack("l", FS_NODUMP_FL)
    ),
    "set flags in 32 bits": set_flags_in_32_bits,
    "store through a mapping": lambda fd: attempt(lambda: mmap.mmap(fd, 0).write(b"y")),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_write_deny_leaves_a_file_that_was_already_open_as_it_was(volume, change):
    if change is set_flags_in_32_bits:
        call = (i386.IOCTL, 0, FS_IOC32_SETFLAGS, "flags")
        i386.program(call, data=[f"flags: .long {FS_NODUMP_FL}"])
    write(volume / "f")
    with open(volume / "f", "r+b") as file:
        fd = file.fileno()
        os.setxattr(fd, "trusted.note", b"x")
        os.setxattr(fd, ACL, acl_for(1))
        before = state_of(fd)
        session = member(volume, write="deny")
        outcome = in_child(lambda: change(fd), session.cgroup, keep=[fd])
        assert state_of(fd) == before
        assert outcome == EPERM and session.alerts() == ["write_deny"]
        assert change(fd) == 0 and state_of(fd) != before


def test_write_deny_keeps_a_btrfs_subvolume(backend, disks):
    volume = disks.mount("btrfs") / Path.cwd().name
    volume.mkdir()
    sh("btrfs", "subvolume", "create", volume / "kept")
    delete = ["btrfs", "subvolume", "delete", volume / "kept"]
    session = member(volume, write="deny")
    session(lambda: subprocess.run(delete, capture_output=True))
    assert os.listdir(volume) == ["kept"] and set(session.alerts()) == {"write_deny"}
    sh(*delete)
    assert not os.listdir(volume)


def obtained(function, *args):
    """What the call returns, or the errno that it fails with."""
    try:
        return function(*args)
    except OSError as error:
        return error.errno


def test_deny_keeps_a_note_from_a_mapping_a_links_path_and_a_list_of_attributes(volume):
    def leave():
        write(volume / "early", data=b"call home")
        os.symlink("plain", volume / "link")
        os.setxattr(volume / "marked", "trusted.call home", b"")

    def pick_up(step):
        early = os.open(volume / "early", os.O_RDONLY)
        step()
        return [
            obtained(lambda: mmap.mmap(early, 0, prot=mmap.PROT_READ).read()),
            obtained(read, volume / "link"),
            obtained(os.listxattr, volume / "marked"),
        ]

    for name in ("early", "plain", "marked"):
        write(volume / name)
    with member(volume, foreign="deny").stepping(pick_up) as step:
        step()
        done(volume, leave)
    assert step.result == [EPERM] * 3
    assert pick_up(lambda: None) == [b"call home", b"x", ["trusted.call home"]]


def test_deny_refuses_to_open_a_note_and_to_take_it_out_by_an_exchange(volume):
    def pick_up():
        return attempt(os.open, note, os.O_RDONLY), attempt(exchange, Path("own"), note)

    note = volume / "note"
    done(volume, write, note, "wb", b"call home")
    write("own")
    outcomes = done(volume, pick_up, foreign="deny").result
    assert read("own") == b"x" and outcomes == (EPERM, EPERM)


@pytest.mark.parametrize("way", [read, os.link, os.rename])
def test_a_denied_secret_stays_where_it_is_however_often_it_is_tried(backend, way):
    secret = Path("token").resolve()
    write(secret)
    args = [secret] if way is read else [secret, "taken"]
    session = Session(policy={"secrets": [{"path": str(secret), "read": "deny"}]})
    outcomes = session(lambda: [obtained(way, *args) for _ in range(2)])
    assert not os.path.exists("taken") and outcomes == [EPERM] * 2
