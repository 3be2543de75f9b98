"""`volume ls`, `quarantine`, `restore` and `accept`."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from files import append, done, member, read, taken, write, writers
from harness import portcullis, stored
from lab.system import MS_BIND, mounted


def command(word, *args, status=0):
    shown = portcullis("volume", word, "--json", *args)
    assert shown.returncode == status, shown.stderr
    return {e["path"]: e for e in map(json.loads, shown.stdout.splitlines())}


def tree(top):
    found = {str(path.relative_to(top)) for path in top.rglob("*")}
    return {path for path in found if not path.startswith(".portcullis-quarantine")}


def read_all(volume):
    return [read(f"{top}/{name}") for top, _, names in walk(volume) for name in names]


def walk(volume):
    for top, directories, names in os.walk(volume):
        directories[:] = set(directories) - {".portcullis-quarantine"}
        yield top, directories, [name for name in names if not os.path.islink(f"{top}/{name}")]


@pytest.fixture(params=["beside the store", "another mount"])
def cache(request, volume, disks):
    if request.param == "another mount":
        os.chdir(tempfile.mkdtemp(dir=disks.mount("ext4")))
        os.mkdir("volume")
    return Path("volume").resolve()


@pytest.fixture
def poisoned(cache):
    def poison():
        os.makedirs(cache / "shared/NOTE")
        write(cache / "shared/bad\udcff")
        append(cache / "appended")
        os.symlink(os.path.abspath("precious"), cache / "link")
        os.rename("brought", cache / "brought")

    os.makedirs("precious/inner")
    os.mkdir("brought")
    write("brought/f")
    done(cache, lambda: (write(cache / "good"), write(cache / "appended")), group="ci")
    bad = done(cache, poison)
    done(cache, write, cache / "shared/good", group="ci")
    return bad


BAD = {"shared/NOTE", "shared/bad\ufffd", "appended", "link", "brought", "brought/f"}


def test_quarantine_takes_only_the_writers_entries_and_restore_undoes_it(cache, poisoned):
    before, writer = tree(cache), ["--writer", poisoned.name]
    assert set(command("ls", cache, *writer)) == BAD | {"shared"}
    assert set(command("quarantine", cache, *writer, "--dry-run")) == BAD and tree(cache) == before

    assert set(command("quarantine", cache, *writer)) == BAD
    assert tree(cache) == {"good", "shared", "shared/good"} and os.path.isdir("precious/inner")
    aside = command("ls", cache, "--quarantined")
    assert set(aside) == BAD and read(aside["appended"]["aside"]) == b"xx"
    assert {e["path"] for e in stored("--session", "volume-quarantine", "--type", "control")} == BAD
    after = done(cache, read_all, cache, group="ci", unknown="foreign")
    assert taken(after) == [("list", ".", poisoned.name)]  # `shared` is still its name

    assert set(command("restore", cache)) == BAD and tree(cache) == before
    again = done(cache, read_all, cache, group="ci", unknown="foreign")
    assert writers(again) == {poisoned.name}
    assert {("list", "shared"), ("read", "appended"), ("read", "brought/f")} <= {
        t[:2] for t in taken(again)
    }
    assert not command("ls", cache, "--quarantined")


def test_accept_clears_the_labels_of_what_is_chosen(cache, poisoned):
    write(cache / "by the host")
    assert set(command("accept", cache / "shared")) == {
        "shared",
        "shared/NOTE",
        "shared/bad\ufffd",
        "shared/good",
    }
    assert set(command("ls", cache, "--writer", poisoned.id)) == {
        p for p in BAD if "shared" not in p
    }
    assert "by the host" in command("ls", cache, "--unknown")
    command("accept", cache)
    assert not taken(done(cache, read_all, cache, unknown="foreign"))
    later = done(cache, append, cache / "good")
    assert writers(done(cache, read_all, cache)) == {later.name}


def test_no_command_follows_a_planted_link_or_replaces_a_file(cache, poisoned):
    for word in ("ls", "quarantine", "accept"):
        shown = portcullis("volume", word, cache / "link/inner")
        assert shown.returncode == 125 and "are not followed" in shown.stderr
    command("quarantine", cache / "shared/good", cache / "good")
    done(
        cache,
        lambda: (
            shutil.rmtree(cache / "shared"),
            os.symlink("../precious", cache / "shared"),
            write(cache / "good", data=b"new"),
        ),
    )
    assert not command("restore", cache, status=125)
    assert os.listdir("precious") == ["inner"] and read(cache / "good") == b"new"
    assert set(command("ls", cache, "--quarantined")) == {"shared/good", "good"}


def test_a_planted_quarantine_directory_is_an_entry_like_any_other(volume):
    def plant():
        os.symlink(elsewhere, volume / ".portcullis-quarantine")
        os.mkdir(volume / ".portcullis-quarantine1", 0o700)
        write(volume / ".portcullis-quarantine1/x")

    elsewhere = os.path.abspath("elsewhere")
    os.mkdir(elsewhere, 0o700)
    with mounted("x", volume, "tmpfs"):
        writer = ["--writer", done(volume, plant).name]
        assert len(command("quarantine", volume, *writer)) == 3
        assert os.listdir(volume) == [".portcullis-quarantine2"] and not os.listdir(elsewhere)
        assert not command("ls", volume, *writer)


def test_a_walk_leaves_out_a_bind_mount_and_a_nested_volumes_quarantine(volume):
    with mounted("x", volume, "tmpfs"):
        for name in ("inner", "source", "bound"):
            os.mkdir(volume / name)
        done(volume, write, volume / "source/f")
        done(volume / "inner", write, volume / "inner/f")
        command("quarantine", volume / "inner/f")
        with mounted(volume / "source", volume / "bound", flags=MS_BIND):
            assert set(command("ls", volume)) == {".", "inner", "source", "source/f"}


def test_a_file_of_a_moved_tree_keeps_its_writer_while_the_tree_is_accepted(volume):
    os.mkdir("tree")
    write("tree/f")
    bad = done(volume, os.rename, "tree", volume / "tree")
    done(volume, write, volume / "tree/good", group="ci")
    assert set(command("quarantine", volume, "--writer", bad.name)) == {"tree/f"}
    command("accept", volume / "tree")
    command("restore", volume)
    assert taken(done(volume, read, volume / "tree/f")) == [("read", "tree/f", bad.name)]


def test_accepting_one_writer_does_not_vouch_for_another(volume):
    a, b = (done(volume, append, volume / "f") for _ in range(2))
    assert not command("accept", volume, "--writer", a.name, status=125)
    assert writers(done(volume, read, volume / "f")) == {a.name, b.name}
    assert set(command("accept", volume, "--writer", a.name, "--writer", b.name)) == {"f"}


def test_ls_by_taint_and_by_the_volumes_name(volume):
    name = volume.parent.name
    done(volume, write, volume / "note", name=name)
    b = member(volume, foreign="taint", name=name)
    b(lambda: (write(volume / "before"), read(volume / "note"), write(volume / "after\x1b")))
    shown = portcullis("volume", "ls", "--tainted", name).stdout
    assert shown == f"after\\x1b\t{b.name} ({b.id}, tainted)\n"
    assert set(command("ls", f"{name}:before")) == {"before"}
    refused = portcullis("volume", "quarantine", name)
    assert refused.returncode == 125 and "would empty the volume" in refused.stderr
    assert "is in no volume" in portcullis("volume", "ls", "/etc").stderr


@pytest.mark.rootless
def test_the_help_says_what_is_chosen_without_an_option():
    assert "refuses a whole volume" in portcullis("volume", "quarantine", "--help").stdout
    assert "every entry is chosen" in portcullis("volume", "accept", "--help").stdout
