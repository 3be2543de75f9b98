"""`file` events, on each back end that the kernel has."""

import ctypes
import json
import mmap
import os
import subprocess
from pathlib import Path

import pytest
from files import exchange, write
from harness import Session, attempt, portcullis, run
from lab import system
from lab.lab import BUILD
from lab.system import mount, mounted, sh, unmount

AT_FDCWD = -100


@pytest.fixture(params=["tmpfs", "ext4", "overlay"])
def any_volume(request, volume):
    if request.param == "ext4":
        sh("mkfs.ext4", "-q", "-O", "^has_journal", "disk", "8M")
        sh("mount", "-o", "loop", "disk", volume)
    elif request.param == "overlay":
        for layer in ("lower", "upper", "work"):
            os.mkdir(layer)
        Path("lower/old").write_text("from below")
        mount("x", volume, "overlay", options="lowerdir=lower,upperdir=upper,workdir=work")
    else:
        mount("x", volume, "tmpfs")
    yield volume
    unmount(volume)


def changes(session):
    return [
        (e["op"], e["path"], e["from"]) if "from" in e else (e["op"], e["path"])
        for e in session.events("file")
    ]


def test_every_operation(any_volume, backend):
    def work():
        os.chdir(any_volume)
        os.mkdir("d")
        write("d/a")
        os.truncate("d/a", 0)
        os.chmod("d/a", 0o600)
        os.rename("d/a", "b")
        os.link("b", "d/c")
        os.symlink("b", "s")
        os.mkfifo("p")
        os.mknod("n")
        os.unlink("d/c")
        os.rmdir("d")

    session = Session("--volume", any_volume)
    session(work)
    blind = "does not report changes of a file's attributes" in session.stderr
    assert blind == (backend == "fsnotify" and os.path.exists("upper"))
    assert changes(session) == [
        ("mkdir", "d"),
        ("create", "d/a"),
        ("write", "d/a"),
        ("truncate", "d/a"),
        *([] if blind else [("attr", "d/a")]),
        ("rename", "b", "d/a"),
        ("link", "d/c"),
        ("symlink", "s"),
        ("create", "p"),
        ("create", "n"),
        ("unlink", "d/c"),
        ("rmdir", "d"),
    ]
    assert {event["volume"] for event in session.events("file")} == {str(any_volume)}


def test_a_thousand_writes_to_one_open_file_are_one_event(any_volume):
    def work():
        for _ in range(2):
            with open(any_volume / "old", "ab", buffering=0) as file:
                for _ in range(1000):
                    file.write(b"x")

    existed = (any_volume / "old").exists()  # on overlayfs, so this is a copy-up
    session = Session("--volume", any_volume)
    session(work)
    assert changes(session) == [("create", "old")] * (not existed) + [("write", "old")] * 2


def test_attributes_and_timestamps_are_not_writes(volume):
    def work():
        only_mtime = (ctypes.c_long * 4)(0, (1 << 30) - 2, 1, 0)  # UTIME_OMIT for atime
        os.close(os.open(volume / "f", os.O_WRONLY))
        os.utime(volume / "f")
        system.check(system.libc.utimensat(AT_FDCWD, bytes(volume / "f"), only_mtime, 0))
        os.setxattr(volume / "f", "trusted.note", b"x")
        os.removexattr(volume / "f", "trusted.note")
        os.chown(volume, 1, 1)

    write(volume / "f")
    session = Session("--volume", volume)
    session(work)
    assert changes(session) == [("attr", "f")] * 4 + [("attr", ".")]


def by_mapping(fd):
    with mmap.mmap(fd, 1) as memory:
        memory[0] = 1


@pytest.mark.parametrize(
    "way",
    [
        by_mapping,
        lambda fd: os.sendfile(fd, os.open("source", os.O_RDONLY), 0, 1),
        lambda fd: os.copy_file_range(os.open("source", os.O_RDONLY), fd, 1),
        lambda fd: os.posix_fallocate(fd, 0, 9999),
    ],
    ids=["mmap", "sendfile", "copy_file_range", "fallocate"],
)
def test_other_ways_to_write(volume, way):
    write(volume / "f")
    write("source")
    session = Session("--volume", volume)
    session(lambda: way(os.open(volume / "f", os.O_RDWR if way is by_mapping else os.O_WRONLY)))
    assert changes(session) == [("write", "f")]


def test_reads_failures_and_other_places_make_no_event(volume):
    def work():
        (volume / "f").read_bytes()
        os.listdir(volume)
        write("outside")
        write(f"{volume}-sibling")
        return attempt(os.mkdir, volume / "f"), attempt(os.rmdir, volume / "full")

    write(volume / "f")
    (volume / "full/child").mkdir(parents=True)
    session = Session("--volume", volume)
    assert all(session(work))
    write(volume / "by the host")
    other = Session("--volume", volume)
    other(write, volume / "by another")
    assert changes(session) == []
    assert changes(other) == [("create", "by another"), ("write", "by another")]


def test_moves_across_the_edge_and_exchanges(volume):
    def work():
        os.rename("outside", volume / "in")
        os.rename(volume / "tree", "gone")
        exchange(volume / "in", volume / "other")

    write("outside")
    write(volume / "other")
    (volume / "tree").mkdir()
    session = Session("--volume", volume)
    session(work)
    assert changes(session) == [
        ("rename", "in", None),
        ("rmdir", "tree"),
        ("rename", "other", "in"),
        ("rename", "in", "other"),
    ]
    assert session.events("file")[0]["moved_in"] and session.events("file")[1]["moved_out"]


def test_the_path_is_the_same_however_the_volume_is_reached(volume):
    (volume / "d").mkdir()
    os.symlink(volume, "link")
    with mounted(volume / "d", "bound", flags=system.MS_BIND):
        ways = ["link/d", "volume/d/../d", f"/proc/self/root{volume}/d", "bound"]
        result = run(
            "; ".join(f"mkdir {way}/{n}" for n, way in enumerate(ways)), "--volume", "link"
        )
    assert changes(result) == [("mkdir", f"d/{n}") for n in range(4)]
    assert {event["volume"] for event in result.events("file")} == {str(volume)}


def test_named_nested_and_mounted_volumes(volume):
    (volume / "inner").mkdir()
    volumes = [{"path": str(volume), "name": "cache"}, {"path": f"{volume}/inner", "name": "inner"}]
    with mounted("x", volume / "disk", "tmpfs"):
        result = run(f"cd {volume}; mkdir a inner/b disk/c", policy={"volumes": volumes})
    places = [(event["volume"], event["path"]) for event in result.events("file")]
    assert places == [("cache", "a"), ("inner", "b"), ("cache", "disk/c")]


@pytest.mark.parametrize("name, depth", [("d", 2500), ("n" * 255, 20)], ids=["deep", "long"])
def test_deep_and_long_paths_keep_their_volume_and_their_end(volume, name, depth):
    def descend(make):
        os.chdir(volume)
        for _ in range(depth):
            if make:
                os.mkdir(name)
            os.chdir(name)

    here = os.getcwd()
    descend(True)
    os.chdir(here)
    session = Session("--volume", volume)
    session(lambda: (descend(False), os.mkdir("leaf"), os.mkdir(f"{volume}/{name}/near")))
    far, near = session.events("file")
    assert far["volume"] == str(volume) and far["path_truncated"]
    assert far["path"].endswith(f"/{name}/leaf") and len(far["path"]) > 3800
    assert near["path"] == f"{name}/near" and "path_truncated" not in near


def test_io_uring_makes_the_same_events(volume):
    result = run([BUILD / "tests/clients/uring", "files", volume], "--volume", volume)
    assert result.status == 0, result.stderr
    assert changes(result) == [("create", "f"), ("write", "f"), ("mkdir", "d")]
    assert {event["comm"] for event in result.events("file")} == {"uring"}


def test_hostile_names_stay_text(volume):
    names = [b"\xff\xfe", b"two\nlines", b"\x1b[2J\x07", "\u009b31m\u202e".encode(), b'"},{\\']
    session = Session("--volume", volume)
    session(lambda: [os.mkdir(bytes(volume) + b"/" + name) for name in names])
    exact = [
        bytes.fromhex(e["path_hex"]) if "path_hex" in e else e["path"].encode()
        for e in session.events("file")
    ]
    assert exact == names
    assert session.events("file")[0]["path"] == "\ufffd\ufffd"
    for flags in ([], ["--json"]):
        shown = portcullis("tail", "--session", session.name, "--type", "file", *flags).stdout
        assert len(shown.splitlines()) == len(names)
        assert all(line.isascii() and line.isprintable() for line in shown.splitlines())


def test_events_name_the_right_process_in_nested_cgroups_on_a_busy_host(volume):
    script = f"""
        cd {system.cgroup_mount()}; mkdir -p a/b/c; echo $$ > a/b/c/cgroup.procs
        echo $$; exec mkdir {volume}/ours"""
    noise = subprocess.Popen(["sh", "-c", f"while :; do echo > {volume}/noise; done"])
    try:
        result = run(script, "--volume", volume)
    finally:
        noise.kill()
        noise.wait()
    (event,) = result.events("file")
    assert (event["path"], event["pid"], event["comm"]) == ("ours", int(result.stdout), "mkdir")
    assert os.path.samefile(event["exe"], "/bin/mkdir")


def test_tracing_outlasts_the_session_that_began_it(volume):
    first = Session("--volume", volume)
    second = Session("--volume", volume)
    first.finish()
    second(os.mkdir, volume / "d")
    assert changes(second) == [("mkdir", "d")]


def test_a_killed_owner_leaves_either_the_events_or_a_marked_gap(volume, backend):
    session = Session("--volume", volume)
    session.process.kill()
    session.process.wait()
    session(os.mkdir, volume / "d")
    session.finish()
    system.wait_for(lambda: not system.is_populated(session.cgroup))
    kind = "file" if backend == "hooks" else "lost"
    shown = portcullis("tail", "--json", "--session", session.name, "--type", kind).stdout
    assert json.loads(shown)["type"] == kind


def test_a_process_that_stays_in_a_directory_is_followed_when_that_is_moved(volume):
    """The programs remember the volume of the last directory, on each processor."""
    outside, inside = volume.parent / "tree", volume / "tree"
    (outside / "deep").mkdir(parents=True)

    def stay(step):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.chdir(outside / "deep")
        for name in "abc":
            os.mkdir(name)
            step()

    s = Session("--volume", volume)
    with s.stepping(stay) as step:
        step()
        outside.rename(inside)
        step()
        inside.rename(outside)
        step()
    assert [e["path"] for e in s.events("file")] == ["tree/deep/b"]
