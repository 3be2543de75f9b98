# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A volume's `paths`, `exec`, `trust` and `foreign: miss`."""

import ctypes
import mmap
import os
import shutil
import subprocess
from errno import ENOENT, EPERM, EROFS

import pytest
from attached import policy_file, reload
from files import append, descend, done, member, read, taken, write
from harness import attempt, portcullis
from lab import system

GUARDED = [{"match": ["hooks", "a/b/config"], "foreign": "taint", "trust": "nobody"}]


def verdicts(session):
    return [(e["path"], e["reason_code"], e["action"]) for e in session.events("foreign")]


def write_all(volume, *paths):
    for path in paths:
        os.makedirs((volume / path).parent, exist_ok=True)
        write(volume / path)


def test_the_first_path_rule_that_matches_replaces_what_it_states(volume):
    paths = [
        {"match": "hooks/*.sample"},
        *GUARDED,
        {"match": "**/*.so", "foreign": "alert", "trust": []},
        {"match": "public", "trust": ["strangers"]},
    ]
    ours = ["hooks/x.sample", "hooks/run", "a/b/config", "a/b/other", "a/lib.so"]
    done(volume, write_all, volume, *ours, group="team")
    done(volume, write_all, volume, "friend", "friend.so", "public/friend", group="friends")
    done(volume, write_all, volume, "public/x", "private", group="strangers")
    reader = member(volume, "team", paths=paths, trust=["friends"])
    others = ["friend", "friend.so", "public/friend", "public/x", "private"]
    reader(lambda: [read(volume / path) for path in ours + others])
    assert verdicts(reader) == [
        ("hooks/run", "trusts_nobody", "taint"),
        ("a/b/config", "trusts_nobody", "taint"),
        ("friend.so", "untrusted", "alert"),
        ("public/friend", "untrusted", "log"),
        ("private", "untrusted", "log"),
    ]


def test_nobody_leaves_a_sessions_own_files_and_the_hosts(volume):
    write(volume / "hosts")
    session = member(volume, "team", trust="nobody", foreign="taint")
    session(lambda: (write(volume / "own"), read(volume / "own"), read(volume / "hosts")))
    assert not session.events("foreign")
    later = done(volume, read, volume / "own", group="team", trust="nobody")
    assert verdicts(later) == [("own", "trusts_nobody", "log")]


def test_where_nobody_is_trusted_the_one_who_named_a_file_counts(volume):
    write_all(volume, "hooks/x.sample", "a/b/hosts")
    namer = done(volume, os.rename, volume / "hooks/x.sample", volume / "hooks/x", group="team")
    planter = done(volume, write, volume / "a/b/config", group="team")
    os.rename(volume / "a/b/hosts", volume / "a/b/config")  # as `git config` on the host does
    reader = member(volume, "team", paths=GUARDED)
    reader(lambda: [read(volume / path) for path in ("hooks/x", "a/b/config")])
    assert taken(reader) == [("read", "hooks/x", namer.name), ("read", "a/b/config", planter.name)]
    assert portcullis("volume", "accept", volume / "a/b/config").returncode == 0
    assert not done(volume, read, volume / "a/b/config", paths=GUARDED).events("foreign")


def test_a_rule_whose_path_is_a_symlink_is_warned_of(volume):
    os.symlink("/tmp", volume / "hooks")
    assert "hooks is reached by a symlink" in member(volume, paths=GUARDED).finish().stderr


def test_a_path_too_long_to_match_falls_under_the_strictest_rule(volume):
    top = volume / "top"
    done(volume, lambda: (descend(top, 2100, make=True), write("f")), group="team")
    reader = done(volume, lambda: (descend(top, 2100), read("f")), group="team", paths=GUARDED)
    assert reader.events("taint")
    system.sh("rm", "-r", volume)


def test_putting_other_files_at_a_guarded_path_is_an_alert(volume):
    def redirect():
        write_all(volume, "tree/b/config", "x/y")
        os.symlink("x", volume / "harmless")
        os.rename(volume / "x", volume / "z")
        os.symlink("z", volume / "hooks")
        os.rename(volume / "tree", volume / "a")
        os.rename(volume / "harmless", volume / "a/b/config")

    found = done(volume, redirect, paths=GUARDED).events("file", alert=True)
    assert [(e["path"], e["reason_code"]) for e in found] == [
        (path, "redirects_path") for path in ("hooks", "a", "a/b/config")
    ]


def test_a_pattern_trusts_earlier_and_later_groups_but_no_fork(volume):
    app = "git.example.com/acme/app:refs"
    trusted = [f"{app}/heads/main", f"{app}/heads/later/on"]
    others = [f"{app}/pull/7/merge", f"{app}/heads/main:fork", None]
    done(volume, write, volume / "0", group=trusted[0])
    reader = member(volume, trust=["release", f"{app}/heads/**"])
    forks = member(volume, "forks", trust=["**:fork"])
    for number, group in enumerate(trusted[1:] + others, 1):
        done(volume, write, volume / str(number), group=group)
    forks(read, volume / "3")
    reader(lambda: [read(volume / str(number)) for number in range(5)])
    assert [e["path"] for e in reader.events("consume", reason_code="trusted")] == ["0", "1"]
    assert [e["path"] for e in reader.events("foreign")] == ["2", "3", "4"]
    assert not forks.events("foreign")


@pytest.mark.heavy
def test_a_pattern_still_matches_after_the_programs_are_unloaded(own_instance, volume):
    done(volume, write, volume / "f", group="team-a", trust=["team-*"])
    assert portcullis("unload").returncode == 0
    assert done(volume, read, volume / "f", trust=["team-*"]).events("consume")


def install_programs(volume, *names):
    for name in names:
        os.makedirs((volume / name).parent, exist_ok=True)
        shutil.copy("/usr/bin/true", volume / name)


def execute(path):
    subprocess.run(path, check=True)


def test_exec_acts_on_running_what_any_other_session_wrote(volume):
    install_programs(volume, "hosts")
    done(volume, install_programs, volume, "friends", "logs/x", "bin/x", group="team")
    done(volume, install_programs, volume, "strangers")
    paths = [{"match": "bin", "exec": "none"}]
    session = member(volume, "team", exec="alert", ignore=["logs"], paths=paths)
    session(install_programs, volume, "own")
    for name in ("hosts", "own", "friends", "logs/x", "bin/x", "strangers"):
        session(lambda: (read(volume / name), execute(volume / name)))
    assert verdicts(session) == [
        ("friends", "executed", "alert"),
        ("logs/x", "executed", "alert"),
        ("strangers", "untrusted", "log"),
        ("strangers", "untrusted", "alert"),
    ]


@pytest.mark.only("hooks")
def test_exec_covers_mapping_a_file_that_is_open_for_reading(volume):
    def load():
        with open(volume / "lib", "rb") as file:
            file.read(1)
            return attempt(mmap.mmap, file.fileno(), 1, mmap.MAP_PRIVATE, 5)  # read and execute

    done(volume, write, volume / "lib", group="team")
    assert done(volume, load, group="team", exec="deny").result == EPERM


def test_write_deny_for_a_path_leaves_the_rest_writable(volume, backend):
    def replace_from_above():
        os.rename(volume / "a", volume / "aside")
        write_all(volume, "a/b/config")

    write_all(volume, "hooks/x", "a/b/config", "other")
    paths = [{"match": ["hooks", "a/b/config"], "write": "deny"}]
    session = member(volume, paths=paths)
    changes = [
        lambda: write(volume / "hooks/new"),
        lambda: append(volume / "a/b/config"),
        lambda: os.rename(volume / "other", volume / "a/b/config"),
        lambda: os.rename(volume / "hooks", volume / "aside"),
    ]
    errors = session.inside(lambda: [attempt(change) for change in changes])
    assert errors[:2] == [EPERM if backend == "hooks" else EROFS] * 2 and all(errors)
    assert session.inside(attempt, write_all, volume, "a/b/new", "new") == 0
    assert read(volume / "a/b/config") == b"x" and os.listdir(volume / "hooks") == ["x"]
    error = session.inside(attempt, replace_from_above)
    assert error == EPERM if backend == "hooks" else "around_mount" in session.alerts()


@pytest.mark.only("hooks")
def test_foreign_work_misses_until_it_is_replaced(volume):
    def plant():
        write_all(volume, "entry", "dir/ORDERS")
        os.symlink("hosts", volume / "link")

    def use():
        errors = [attempt(read, volume / name) for name in ("entry", "link", "hosts")]
        errors.append(attempt(os.link, volume / "entry", "copy"))
        return errors, os.listdir(volume / "dir")

    write(volume / "hosts")
    planter = done(volume, plant)
    job = member(volume, "main", "--fail-on-deny", foreign="miss")
    assert job(use) == ([ENOENT, ENOENT, 0, ENOENT], [])
    job(lambda: (write(volume / "new", data=b"ours"), os.rename(volume / "new", volume / "entry")))
    assert {(e["verdict"], e["action"], e["writer"]) for e in job.events("foreign")} == {
        ("allow", "miss", planter.name)
    }
    assert job.status == 0 and not job.events(alert=True)
    assert done(volume, read, volume / "entry", group="main", foreign="miss").result == b"ours"
    audit = done(volume, os.listdir, volume / "dir", foreign="miss", mode="audit")
    assert audit.result == ["ORDERS"] and audit.events("foreign", action="miss", audit=True)


@pytest.mark.only("hooks")
def test_a_name_that_a_watch_has_told_cannot_miss_and_so_taints(volume):
    def watch(step):
        fd = system.check(system.libc.inotify_init())
        system.check(system.libc.inotify_add_watch(fd, bytes(volume), ctypes.c_uint32(0x100)))
        step()
        return os.read(fd, 4096)

    job = member(volume, foreign="miss")
    with job.stepping(watch) as step:
        step()
        planter = done(volume, write, volume / "ORDERS")
    assert b"ORDERS" in step.result and taken(job, "taint") == [("list", ".", planter.name)]


@pytest.mark.heavy
def test_policy_test_judges_as_the_kernel_does(volume):
    def breaks(**settings):
        policy = policy_file({"volumes": [{"path": str(volume), "name": "cache", **settings}]})
        return portcullis("policy", "test", policy, "--session", job.name).returncode == 1

    done(volume, install_programs, volume, "hooks/x", group="team-a")
    job = done(volume, execute, volume / "hooks/x", group="team-b")
    trusting = {"foreign": "deny", "trust": ["team-*"]}
    assert breaks(foreign="deny") and not breaks(**trusting) and breaks(**trusting, exec="kill")
    assert breaks(**trusting, paths=[{"match": "hooks", "trust": "nobody"}])
    assert not breaks(**trusting, paths=[{"match": "other", "trust": "nobody"}])


def test_a_reload_changes_the_rules_for_a_file_that_is_open(volume):
    def read_twice(step):
        with open(volume / "hooks", "rb", buffering=0) as file:
            file.read(1)
            step()
            file.read(1)

    done(volume, write, volume / "hooks", "wb", b"xy", group="team")
    job = member(volume, "team")
    with job.stepping(read_twice) as step:
        step()
        reload(job, {"volumes": [{"path": str(volume), "paths": GUARDED}]})
    assert job.events("taint", reason_code="trusts_nobody")
