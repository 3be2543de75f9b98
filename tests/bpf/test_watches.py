# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Watching a directory is listing it."""

import fcntl
import os
from errno import EPERM

import pytest
from files import done, member, taken, write
from harness import attempt
from lab.system import check, libc

CREATE = 0x100


def inotify(directory):
    fd = check(libc.inotify_init())
    check(libc.inotify_add_watch(fd, bytes(directory), CREATE))
    return fd


def fanotify(directory):
    report_names, add, at_fdcwd = 0xC00, 1, -100
    fd = check(libc.fanotify_init(report_names, 0))
    check(libc.fanotify_mark(fd, add, CREATE, at_fdcwd, bytes(directory)))
    return fd


def dnotify(directory):
    fcntl.fcntl(os.open(directory, os.O_RDONLY), fcntl.F_NOTIFY, fcntl.DN_CREATE)


@pytest.mark.parametrize("watch", [inotify, fanotify])
def test_a_name_that_a_watch_reports_is_taken(volume, watch):
    def listen(step):
        fd = watch(volume)
        write(volume / "own")
        assert b"own" in os.read(fd, 4096)
        step()
        return os.read(fd, 4096)

    watcher, writer = member(volume, foreign="taint"), member(volume)
    with watcher.stepping(listen) as step:
        step()
        writer(write, volume / "message")
    assert b"message" in step.result
    assert taken(watcher) == [("list", ".", writer.name)] and watcher.events("taint")


@pytest.mark.only("hooks")
def test_a_directory_that_cannot_be_listed_cannot_be_watched(volume):
    done(volume, write, volume / "message")
    watcher = member(volume, foreign="deny")
    for watch in (inotify, fanotify, dnotify):
        assert watcher(attempt, watch, volume) == EPERM
