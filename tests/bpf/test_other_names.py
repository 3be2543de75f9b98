# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A volume whose directory is replaced, and a file that also has a name outside it."""

import os
import shutil
from errno import EPERM
from pathlib import Path

import pytest
from files import append, done, exchange, member, read, taken, write, writers
from harness import Session, attempt


@pytest.fixture
def cache(volume):
    (volume / "above/cache").mkdir(parents=True)
    return volume / "above/cache"


def remove(directory):
    shutil.rmtree(directory)


def rename(directory):
    os.rename(directory, "aside")


@pytest.mark.parametrize("way", [remove, rename])
@pytest.mark.parametrize("levels", [0, 1], ids=["itself", "above"])
@pytest.mark.parametrize("by_host", [False, True], ids=["session", "host"])
def test_a_directory_made_anew_is_the_volume(cache, way, levels, by_host):
    def replace():
        way(cache.parent if levels else cache)
        cache.mkdir(parents=True)

    writer, early = member(cache), member(cache, foreign="taint")
    replace() if by_host else writer(replace)
    writer(write, cache / "f")
    early(read, cache / "f")
    assert [(e["op"], e["path"]) for e in writer.events("file")] == [
        ("create", "f"),
        ("write", "f"),
    ]
    assert taken(early) == taken(done(cache, read, cache / "f")) == [("read", "f", writer.name)]
    assert early.events("taint")


@pytest.mark.parametrize("levels", [0, 1], ids=["itself", "above"])
@pytest.mark.parametrize("swap", [False, True], ids=["rename", "exchange"])
def test_a_tree_that_takes_the_volumes_place_is_the_movers(cache, levels, swap):
    def replace():
        if swap:
            return exchange(target, Path("prepared"))
        rename(target)
        os.rename("prepared", target)

    target = cache.parent if levels else cache
    inside = Path("prepared") / cache.relative_to(target) / "d"
    inside.mkdir(parents=True)
    write(inside / "f")
    mover = done(cache, replace)
    assert ("rename", ".") in [(e["op"], e["path"]) for e in mover.events("file", moved_in=True)]
    assert taken(done(cache, read, cache / "d/f")) == [("read", "d/f", mover.name)]


@pytest.mark.parametrize("levels", [0, 1], ids=["itself", "above"])
def test_a_symlink_in_the_volumes_place_makes_nothing_trusted(cache, levels):
    def replace():
        target = cache.parent if levels else cache
        (elsewhere / cache.relative_to(target)).mkdir(parents=True)
        remove(target)
        target.symlink_to(elsewhere)
        write(cache / "f")

    elsewhere = Path("elsewhere").resolve()
    done(cache, replace)
    reader = done(cache, read, cache / "f", foreign="taint")
    assert reader.events("taint") and "a symlink has taken the place" in reader.stderr
    assert not done(cache.resolve(), read, cache / "f", foreign="taint").events("taint")


def test_a_volume_that_was_always_a_symlink_is_as_trusted_as_any(cache):
    write(cache / "f")
    link = Path("link").absolute()
    link.symlink_to(cache)
    for _ in range(2):
        reader = done(link, read, link / "f", foreign="taint")
        assert not reader.events("taint") and "symlink" not in reader.stderr


@pytest.mark.only("hooks")
def test_a_replaced_volume_is_still_closed_to_writes(cache):
    session = member(cache, write="deny")
    os.mkdir("prepared")
    cache.rmdir()
    assert session(attempt, os.rename, "prepared", cache) == EPERM
    cache.mkdir()
    assert session(attempt, write, cache / "f") == EPERM


def test_a_replaced_volume_within_another_stays_itself(volume, cache):
    volumes = [{"path": str(volume), "name": "outer"}, {"path": str(cache), "name": "inner"}]
    session = Session(policy={"volumes": volumes})
    cache.rmdir()
    cache.mkdir()
    session(lambda: (os.mkdir(cache / "d"), os.mkdir(f"{cache}2")))
    places = [(event["volume"], event["path"]) for event in session.events("file")]
    assert places == [("inner", "d"), ("outer", "above/cache2")]


def append_once_removed(path):
    with open(path, "ab", buffering=0) as file:
        os.unlink(path)
        file.write(b"x")


@pytest.mark.parametrize(
    "change",
    [append, write, append_once_removed, lambda path: os.truncate(path, 1)],
    ids=["append", "rewrite", "removed", "truncate"],
)
def test_a_write_through_an_older_name_outside_has_its_writer(volume, change):
    write(volume / "f", data=b"before")
    os.link(volume / "f", "outside")
    writer = done(volume, change, "outside")
    assert writer.events("file") == []
    assert taken(done(volume, read, volume / "f")) == [("read", "f", writer.name)]


@pytest.mark.parametrize("then_inside", [False, True])
def test_such_a_write_does_not_hide_who_moved_the_file_in(volume, then_inside):
    os.mkdir("tree")
    write("tree/f")
    os.link("tree/f", "outside")
    mover = done(volume, os.rename, "tree", volume / "tree")
    writer = done(volume, append, "outside")
    if then_inside:
        done(volume, os.chmod, volume / "tree/f", 0o600)
    assert writers(done(volume, read, volume / "tree/f")) == {mover.name, writer.name}
