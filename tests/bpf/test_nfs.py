"""A volume on NFS. The server's own directory plays the other node."""

import os
import tempfile
from pathlib import Path

import pytest
from files import append, done, next_tick, read, taken, write
from harness import run
from lab.system import wait_for


@pytest.fixture
def nodes(backend, disks):
    if not disks.has("nfsd"):
        pytest.skip("this kernel has no nfsd")
    here = Path(tempfile.mkdtemp(dir=disks.mount("nfs4")))
    return here, disks.mount("ext4") / here.name


def test_an_enforcing_action_needs_unknown_to_be_stated(nodes):
    def start(**settings):
        return run("true", policy={"volumes": [{"path": str(nodes[0]), **settings}]})

    refused = start(foreign="taint")
    assert refused.status == 125 and "is on nfs4" in refused.stderr
    assert "'unknown: foreign' or 'unknown: trust'" in refused.stderr
    assert start(foreign="alert").status == start(foreign="taint", unknown="trust").status == 0


def test_what_another_node_wrote_or_changed_is_unknown(nodes):
    here, there = nodes
    names = ["ours", "changed", "theirs"]
    a = done(here, lambda: [write(here / name) for name in names[:2]], group="ci")
    next_tick(there / "changed")
    before = os.stat(there / "changed")
    write(there / "changed", "r+b", b"y")
    os.utime(there / "changed", ns=(before.st_atime_ns, before.st_mtime_ns))
    write(there / "theirs")
    b = done(
        here,
        lambda: [read(here / n) for n in names],
        group="ci",
        foreign="taint",
        unknown="foreign",
    )
    assert b.result == [b"x", b"y", b"x"]
    assert taken(b) == [("read", "changed", None), ("read", "theirs", None)]
    assert ("read", "ours", a.name) in taken(b, "consume") and b.events("taint")


def test_what_is_trusted_as_unknown_is_recorded_for_merging(nodes):
    write(nodes[1] / "f")
    assert taken(done(nodes[0], read, nodes[0] / "f"), "consume") == [("read", "f", None)]


def test_a_sessions_own_work_is_not_unknown(nodes):
    def work():
        os.mkdir(here / "d")
        write(here / "d/tmp")
        os.rename(here / "d/tmp", here / "d/f")
        append(here / "d/f")
        return read(here / "d/f"), os.listdir(here / "d")

    here, _ = nodes
    assert not taken(done(here, work, unknown="foreign"))


@pytest.mark.only("hooks")
def test_a_reused_file_id_inherits_nothing(nodes):
    if not os.path.exists("/sys/kernel/btf/nfs"):
        pytest.skip("this kernel has no BTF for its nfs module")
    here, there = nodes
    done(here, write, here / "f")
    number = os.stat(there / "f").st_ino
    os.unlink(there / "f")

    def reused():
        """The server lets go of the old file later, and gives out lower free numbers first."""
        descriptor, path = tempfile.mkstemp(dir=there)
        os.close(descriptor)
        return os.stat(path).st_ino == number and path

    os.rename(wait_for(reused), there / "g")
    write(there / "g")
    assert not taken(done(here, read, here / "g"))
