"""Who is the writer of what, and when a session has taken it."""

import errno
import fcntl
import mmap
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from files import append, done, exchange, member, next_tick, read, taken, write, writers
from harness import attempt, run
from lab.lab import BUILD
from lab.system import sh


def test_a_note_is_traced_to_its_writer_in_each_of_its_forms(disk, backend):
    def leave():
        write(disk / "content")
        write(disk / "names/CALL THE CHATBOT")
        os.mkdir(disk / "directories/CALL THE CHATBOT")
        os.symlink("CALL THE CHATBOT", disk / "links/l")
        os.setxattr(disk / "plain", "trusted.note" if weak else "user.note", b"CALL")

    def pick_up():
        read(disk / "content")
        for name in ("names", "directories", "links"):
            os.listdir(disk / name)
        os.readlink(disk / "links/l")
        return [os.getxattr(disk / "plain", name) for name in os.listxattr(disk / "plain")]

    for name in ("names", "directories", "links"):
        (disk / name).mkdir()
    write(disk / "plain")
    weak = attempt(os.setxattr, disk, "user.try", b"") == errno.EOPNOTSUPP  # tmpfs before 6.6
    a = done(disk, leave)
    b = done(disk, pick_up)
    seen = [("read", "content"), ("list", "names"), ("list", "directories"), ("list", "links")]
    if backend == "hooks":
        seen += [("readlink", "links/l"), ("getxattr", "plain")]
    assert taken(b) == [(op, path, a.name) for op, path in seen]
    assert {e["writer_id"] for e in b.events("foreign")} == {a.id}
    assert not taken(a) and not b.alerts()


def test_the_writer_follows_the_inode_as_package_tools_move_it(disk):
    def install():
        write(disk / "tmp")
        os.rename(disk / "tmp", disk / "renamed")
        os.makedirs(disk / "staging/deep")
        write(disk / "staging/deep/f")
        write(disk / "stored")
        write(disk / "hit")

    def use():
        os.rename(disk / "staging", disk / "tree")
        os.link(disk / "stored", "linked")
        os.utime(disk / "hit")
        os.chmod(disk / "hit", 0o600)
        for flags in (os.O_RDONLY, os.O_WRONLY):
            fd = os.open(disk / "hit", flags)
            fcntl.flock(fd, fcntl.LOCK_EX)
            os.close(fd)

    a = done(disk, install)
    b = done(disk, use)
    paths = ["renamed", "tree/deep/f", "hit"]
    c = done(disk, lambda: [read(path) for path in [*(disk / p for p in paths), "linked"]])
    assert ("link", "stored", a.name) in taken(b)
    assert taken(c) == [("read", path, a.name) for path in [*paths, "stored"]]
    assert c.events("foreign")[-1]["outside"].endswith("/linked")


def test_what_sessions_do_is_not_taken_for_a_change_from_outside(disk, backend):
    def work():
        os.mkdir(disk / "d")
        write(disk / "d/f", data=bytes(4096))
        steps = [
            lambda: append(disk / "d/f"),
            lambda: os.link(disk / "d/f", "out"),
            lambda: append("out"),
            lambda: os.unlink("out"),
            lambda: os.link(disk / "d/f", disk / "d/g"),
            lambda: (write(disk / "h"), os.rename(disk / "h", disk / "d/g")),
            lambda: os.truncate(disk / "d/f", 4000),
            lambda: os.rename(disk / "d", disk / "e") or os.rename(disk / "e", disk / "d"),
            store_through_a_mapping,
        ]
        if not (backend == "fsnotify" and "overlay" in str(disk)):
            steps += [lambda: os.chmod(disk / "d/f", 0o600), lambda: os.utime(disk / "d/f", (1, 1))]
        for step in steps:
            next_tick(disk / "d/f")
            step()
            read(disk / "d/f"), os.listdir(disk / "d"), os.listdir(disk)

    def store_through_a_mapping():
        with open(disk / "d/f", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            next_tick(disk / "d/f")
            memory[0] = 1
            read(disk / "d/f")

    assert taken(done(disk, work, unknown="foreign")) == []


def test_appending_keeps_the_writer_and_replacing_does_not(volume):
    names = ["appended", "overwritten", "shortened", "emptied", "renamed over"]

    def change():
        append(volume / "appended")
        os.write(os.open(volume / "overwritten", os.O_WRONLY), b"y")
        os.truncate(volume / "shortened", 1)
        write(volume / "emptied")
        write(volume / "tmp")
        os.rename(volume / "tmp", volume / "renamed over")

    a = done(volume, lambda: [write(volume / name, data=b"xx") for name in names])
    b = done(volume, change, group="good")
    c = done(volume, lambda: [read(volume / name) for name in names], group="good")
    assert taken(c) == [("read", name, a.name) for name in names[:3]]
    assert taken(c, "consume") == [("read", name, b.name) for name in names]


def test_a_writer_that_keeps_the_file_open_is_not_replaced(volume):
    a = member(volume)
    with a.stepping(
        lambda step: (os.write(os.open(volume / "f", os.O_WRONLY | os.O_CREAT), b"x"), step())
    ) as step:
        step()
        done(volume, write, volume / "f", group="good")
        assert writers(done(volume, read, volume / "f", group="good")) == {a.name}


def test_a_write_through_a_link_outside_the_volume_is_the_writers(volume):
    write(volume / "f")
    a = done(volume, lambda: (os.link(volume / "f", "out"), append("out")))
    assert [(e["op"], e["outside"][-4:]) for e in a.events("file")] == [("write", "/out")]
    assert taken(done(volume, read, volume / "f")) == [("read", "f", a.name)]


def test_what_is_moved_in_is_the_movers(disk):
    def reshuffle():
        os.rename(disk / "tree/a/b", disk / "b")
        os.rename(disk / "tree/a/loose", disk / "loose")
        append(disk / "tree/a/grown")
        write(disk / "tree/a/own")

    os.makedirs("tree/a/b")
    for path in ("file", "link", "tree/a/b/f", "tree/a/loose", "tree/a/grown", "tree/a/still"):
        write(path)
    a = done(
        disk,
        lambda: (
            os.rename("file", disk / "file"),
            os.link("link", disk / "link"),
            os.rename("tree", disk / "tree"),
        ),
    )
    done(disk, reshuffle, group="good")
    paths = ["file", "link", "b/f", "loose", "tree/a/grown", "tree/a/still"]
    c = member(disk, "good", unknown="foreign")
    c(lambda: [read(disk / path) for path in [*paths, "tree/a/own"]])
    c(os.listdir, disk / "tree/a")
    assert taken(c) == [*(("read", path, a.name) for path in paths), ("list", "tree/a", a.name)]


def test_moving_a_tree_out_takes_it(volume):
    a = done(volume, lambda: (os.mkdir(volume / "d"), write(volume / "d/f")))
    b = done(volume, lambda: (os.rename(volume / "d", "mine"), read("mine/f")))
    assert taken(b) == [("link", "d", a.name), ("read", "d/f", a.name)]


def test_an_overlay_of_the_sessions_own_hides_nothing(volume):
    a = done(volume, write, volume / "f")
    script = "mkdir e m; mount -t overlay -o lowerdir=volume:e x m && cat m/f"
    b = run(["unshare", "-Urm", "sh", "-c", script], "--volume", volume)
    assert b.stdout == "x" and writers(b) == {a.name}


def test_a_snapshot_cannot_fill_a_volume_unseen(backend, disks):
    script = "touch volume/f; btrfs subvolume snapshot live volume/copy"
    os.chdir(tempfile.mkdtemp(dir=disks.mount("btrfs")))
    os.mkdir("volume")
    sh("btrfs", "subvolume", "create", "live")
    assert "not permitted" in run(script, "--volume", "volume").stderr
    assert os.listdir("volume") == ["f"]
    run(script)
    assert os.path.exists("volume/copy")


def test_a_reused_inode_number_inherits_nothing(backend, disks):
    volume = disks.mount("ext4") / f"reuse-{backend}"
    volume.mkdir()
    done(volume, write, volume / "f")
    number = os.stat(volume / "f").st_ino
    os.unlink(volume / "f")
    write(volume / "f")
    assert os.stat(volume / "f").st_ino == number
    assert not taken(done(volume, read, volume / "f"))


def test_a_btrfs_snapshot_has_labels_of_its_own(backend, disks):
    top = disks.mount("btrfs") / f"snapshots-{backend}"
    top.mkdir()
    sh("btrfs", "subvolume", "create", top / "live")
    a = done(top, write, top / "live/f")
    sh("btrfs", "subvolume", "snapshot", top / "live", top / "copy")
    assert os.stat(top / "copy/f").st_ino == os.stat(top / "live/f").st_ino
    done(top, os.unlink, top / "copy/f")
    assert taken(done(top, read, top / "live/f")) == [("read", "live/f", a.name)]


def test_the_label_of_a_copied_up_file_holds_when_the_inode_is_dropped(backend, disks):
    overlay = disks.mount("overlay")
    (disks.dir / "lower" / backend).mkdir()
    write(disks.dir / "lower" / backend / "f")
    volume = overlay / backend
    a = done(volume, append, volume / "f")
    sh("mount", "-o", "remount", overlay)  # which drops its unused dentries
    assert taken(done(volume, read, volume / "f")) == [("read", "f", a.name)]


def test_each_version_is_reported_once_also_through_a_file_opened_before(volume):
    write(volume / "f")
    a, b = member(volume), member(volume)

    def follow(step):
        fd = os.open(volume / "f", os.O_RDONLY)
        for _ in range(3):
            for _ in range(5):
                os.pread(fd, 9, 0), read(volume / "f")
            step()

    with b.stepping(follow) as step:
        step()
        assert not b.stored("foreign")
        a(append, volume / "f")
        step()
        a(append, volume / "f")
        step()
    assert taken(b) == [("read", "f", a.name)] * 2


def test_a_file_that_is_unlinked_while_open_keeps_its_writer(volume):
    write(volume / "f")
    a, b = member(volume), member(volume)

    def follow(step):
        fd = os.open(volume / "f", os.O_RDONLY)
        step()
        os.read(fd, 9)

    with b.stepping(follow) as step:
        step()
        a(lambda: (append(volume / "f"), os.unlink(volume / "f")))
    assert writers(b) == {a.name}


def by_mapping(path):
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[0]


@pytest.mark.parametrize(
    "op, way",
    [
        ("read", by_mapping),
        ("read", lambda path: shutil.copyfile(path, "copy")),
        ("exec", lambda path: subprocess.run([path]).returncode),
    ],
    ids=["mmap", "sendfile", "exec"],
)
def test_other_ways_to_take(volume, op, way):
    a = done(volume, shutil.copy, "/bin/true", volume / "f")
    assert taken(done(volume, way, volume / "f")) == [(op, "f", a.name)]


def test_a_file_given_as_standard_input_and_one_written_by_io_uring(volume):
    a = run([BUILD / "tests/clients/uring", "files", volume], "--volume", volume)
    b = run(f"cat < {volume}/f", "--volume", volume)
    assert taken(b) == [("read", "f", a.name)]
    with open(volume / "f") as file:
        shown = sh("portcullis", "run", "--volume", volume, "--events", "c", "cat", stdin=file)
    assert shown and f'"writer":"{a.name}"' in Path("c").read_text()


def test_a_listing_takes_the_names_that_are_there_now(volume):
    def list_it():
        return writers(done(volume, os.listdir, volume))

    a = done(volume, lambda: (write(volume / "1"), write(volume / "2")))
    b = done(volume, lambda: (write(volume / "3"), write(volume / "4")))
    done(volume, lambda: (os.mkdir(volume / "5"), os.rmdir(volume / "5")))
    assert list_it() == {a.name, b.name}
    done(volume, lambda: (os.unlink(volume / "1"), os.unlink(volume / "3")))
    c = done(volume, os.rename, volume / "2", volume / "4")
    assert list_it() == {c.name}


def test_an_exchange_of_names_hides_neither(volume):
    write(volume / "old")
    a = done(volume, lambda: (write(volume / "NOTE"), exchange(volume / "old", volume / "NOTE")))
    done(volume, os.unlink, volume / "old")
    assert writers(done(volume, os.listdir, volume)) == {a.name}


def test_a_volume_that_was_emptied_from_outside_is_clean(volume):
    done(volume, write, volume / "f")
    next_tick(volume)
    os.unlink(volume / "f")
    assert not taken(done(volume, os.listdir, volume, unknown="foreign"))


def test_trust_decides_between_foreign_and_consume(volume):
    names = {}
    for group in ("own", "release", "other", None):
        names[group] = done(volume, write, volume / str(group), group=group).name

    def read_all():
        write(volume / "mine")
        return [read(volume / name) for name in ("own", "release", "other", "None", "mine")]

    b = done(volume, read_all, group="own", trust=["release"])
    assert [(e["type"], e["writer"], e["reason_code"]) for e in b.events() if "writer" in e] == [
        ("consume", names["own"], "own_group"),
        ("consume", names["release"], "trusted"),
        ("foreign", names["other"], "untrusted"),
        ("foreign", names[None], "untrusted"),
    ]
    assert writers(done(volume, read, volume / "None")) == {names[None]}


def test_a_change_from_outside_is_unknown_and_never_trusted(disk):
    def sneak(path):
        before = os.stat(path)
        next_tick(path)
        write(path, "r+b", b"y")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def read_all():
        return [read(disk / name) for name in ("good", "bad", "host", "untouched")]

    done(disk, lambda: (write(disk / "good"), write(disk / "untouched")), group="good")
    bad = done(disk, write, disk / "bad")
    write(disk / "host")
    sneak(disk / "good")
    sneak(disk / "bad")
    wary = done(disk, read_all, group="good", unknown="foreign")
    assert [path for _, path, writer in taken(wary) if not writer] == ["good", "bad", "host"]
    easy = done(disk, read_all, group="good")
    assert taken(easy) == [("read", "bad", bad.name)]
    assert easy.events("foreign")[0]["changed_outside"]


def test_a_later_touch_or_append_does_not_hide_a_change_from_outside(volume):
    names = ["touched", "appended", "linked", "host's"]

    def tend():
        os.utime(volume / "touched")
        append(volume / "appended")
        os.link(volume / "linked", "out")
        append(volume / "host's")

    done(volume, lambda: [write(volume / name) for name in names[:3]], group="good")
    for name in names:
        append(volume / name)
    done(volume, tend, group="good")
    c = member(volume, "good", unknown="foreign")
    c(lambda: [read(volume / name) for name in names])
    assert taken(c) == [("read", name, None) for name in names]


def test_a_name_from_outside_is_unknown_to_a_listing(volume):
    done(volume, os.mkdir, volume / "d", group="good")
    next_tick(volume / "d")
    write(volume / "d/NOTE")
    c = done(volume, os.listdir, volume / "d", group="good", unknown="foreign")
    assert taken(c) == [("list", "d", None)]
