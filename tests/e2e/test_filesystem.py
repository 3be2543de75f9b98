# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""With `filesystem`, even root in a session leaves nothing behind but in the places named."""

import os
import subprocess
import sys
from errno import EACCES, EBUSY, ENOENT, ENOSPC, EROFS, EXDEV
from pathlib import Path

import pytest
from attached import Cgroup, policy_file, reload
from files import done, read, write
from harness import Session, attempt, portcullis, run
from lab import system

heavy = pytest.mark.heavy
USER = 61001


@pytest.fixture
def home(lab, monkeypatch):
    """A home outside /tmp, with the working directory `project` in it."""
    top = Path("/run", Path.cwd().name)
    for name in ("project/.git/hooks", ".ssh", "other"):
        (top / name).mkdir(parents=True)
    for name in (".ssh/key", ".profile", ".netrc", "project/.git/config"):
        write(top / name, data=b"")
    monkeypatch.setenv("HOME", str(top))
    return top


def confined(home, *flags, policy=None, **filesystem):
    """Its policy lies outside its places."""
    file = policy_file({"filesystem": {"writable": ["."], **filesystem}, **(policy or {})})
    os.chdir(home)
    return Session("--policy", file, *flags, popen={"cwd": home / "project"})


def writes(session, *paths):
    return [session.inside(attempt, write, path) for path in paths]


def test_root_can_write_only_to_the_places_and_what_is_private_goes(home):
    name = f"note-{os.getpid()}"
    private = [Path(top, name) for top in filter(os.path.isdir, ("/tmp", "/var/tmp", "/dev/shm"))]
    s = confined(home, hidden=["~/.ssh", "~/.netrc"])
    assert s.inside(os.listdir, "/tmp") == []
    assert set(writes(s, home / "project/a", "/dev/null", *private)) == {0}
    assert set(writes(s, home / ".profile", home / "new", "/etc/new", "/dev/new")) == {EROFS}
    assert s.inside(attempt, os.chmod, home / ".profile", 0o777) == EROFS
    assert s.inside(attempt, os.link, home / ".profile", home / "project/link") == EXDEV
    assert s.inside(attempt, read, home / ".ssh/key") == ENOENT
    assert s.inside(attempt, read, home / ".netrc") == EACCES
    assert confined(home).inside(os.listdir, "/tmp") == []
    s.finish()
    assert (home / "project/a").exists() and not any(path.exists() for path in private)


@heavy
def test_root_finds_no_way_around(home):
    target = home / ".profile"
    ways = [
        f"mount -o remount,rw /run; echo y >{target}",
        f"unshare -rm sh -c 'mount -o remount,bind,rw /run; umount -l /run; echo y >{target}'",
        f"echo y >/proc/{os.getpid()}/root{target}",
        "echo y >/proc/self/fd/0",
        "mknod log c 1 11 && echo y >log",
        f'{sys.executable} -c \'import ctypes; exit(ctypes.CDLL(None).syscall(248, b"user",'
        + ' b"note", b"y", 1, -4) < 0)\'',
    ]
    script = "".join(f"({way}) 2>/dev/null && echo {n}\n" for n, way in enumerate(ways))
    words = ["portcullis", "run", "-q", "--writable", ".", "--", "sh", "-c", script + "ipcmk -Q"]
    queues = system.sh("ipcs", "-q")
    with open(target) as given:
        said = subprocess.run(words, stdin=given, cwd=home / "other", stdout=-1, text=True).stdout
    assert said.startswith("Message queue") and read(target) == b""
    assert system.sh("ipcs", "-q") == queues


@heavy
def test_what_the_host_mounts_later_is_not_writable_and_another_mount_is_hidden_too(home):
    with system.mounted(home, home / "alias", "", system.MS_BIND):
        s = confined(home, hidden=["~/.ssh"])
        assert s.inside(attempt, read, home / "alias/.ssh/key") == ENOENT
        with system.mounted("late", home / "late", "tmpfs", options="size=1m"):
            assert writes(s, home / "late/a", home / "alias/project/a") == [EROFS] * 2
        s.finish()


@heavy
def test_places_nest_and_cannot_be_moved_away(home):
    (home / "project/build").mkdir()
    write(home / "project/build/old")
    s = confined(home, read_only=[".git/hooks", ".git/config"], private=["build"])
    git = home / "project/.git"
    assert writes(s, git / "HEAD", git / "hooks/a", git / "config") == [0, EROFS, EROFS]
    assert s.inside(attempt, os.rename, git, home / "project/moved") == EBUSY
    assert s.inside(os.listdir, home / "project/build") == []
    assert writes(s, home / "project/build/new", "/tmp/a") == [0, EROFS]
    assert os.listdir(home / "project/build") == ["old"] and "warning" not in s.stderr


@heavy
def test_what_is_replaced_from_outside_is_protected_again_and_that_is_told(home):
    config = home / "project/.git/config"
    s = confined(home, read_only=[".git/config"], hidden=["late/key"])
    system.sh("git", "config", "--file", config, "a.b", "c")
    system.wait_for(lambda: len(s.stored("control")) == 1)
    (home / "project/late").mkdir(), write(home / "project/late/key")
    system.wait_for(lambda: len(s.stored("control")) == 2)
    assert writes(s, config) == [EROFS] and b"b = c" in s.inside(read, config)
    assert s.inside(attempt, read, home / "project/late/key") == EACCES
    assert [e["path"] for e in s.events("control", alert=True)] == [
        str(config),
        f"{home}/project/late/key",
    ]


@heavy
def test_a_link_that_is_read_only_stays_in_its_place(home):
    (home / "project/scripts").mkdir()
    os.symlink("../scripts", hooks := home / "project/.git/linked")
    s = confined(home, read_only=[".git/linked"])
    assert writes(s, hooks / "a") == [EROFS] and s.inside(attempt, os.unlink, hooks) == EBUSY
    assert s.inside(attempt, os.rename, hooks.parent, home / "project/moved") == EBUSY


@heavy
def test_a_file_of_variables_does_not_move_the_home(home):
    write(home / "project/.env", data=f"HOME={home}/other".encode())
    s = confined(home, "--env-file", ".env", hidden=["~/.ssh", "~/.late/key"])
    (home / ".late").mkdir(), write(home / ".late/key")
    assert [s.inside(attempt, read, home / d / "key") for d in (".ssh", ".late")] == [ENOENT] * 2


@heavy
def test_a_private_place_has_a_limit(home):
    s = confined(home, private_size="1MiB")
    assert s.inside(attempt, lambda: [write(f"/tmp/{n}", data=bytes(1 << 19)) for n in range(3)])
    assert writes(s, "/tmp/more") == [ENOSPC]


@heavy
def test_a_directory_below_tmp_stays_in_sight_and_a_refused_write_is_explained():
    os.mkdir("out"), write("in")
    s = run("cat in; touch out/a; touch b", "--writable", "out")
    assert s.stdout == "x" and os.listdir("out") == ["a"] and "Read-only file system" in s.stderr
    assert f"only to {os.getcwd()}/out and its private" in s.stderr and "--writable DIR" in s.stderr
    assert s.events("session_start")[0]["policy"]["filesystem"]["writable"] == ["out"]


@heavy
def test_a_missing_place_in_the_home_is_made_for_its_user(home):
    os.chown(home, USER, USER)
    write("variables", data=f"HOME={home}".encode())
    flags = ["--user", USER, "--env-file", "variables", "--writable", "~/.cache/tool"]
    assert run("touch ~/.cache/tool/a", *flags).status == 0
    assert {path.stat().st_uid for path in [home / ".cache", *home.glob(".cache/**")]} == {USER}


@heavy
@pytest.mark.parametrize(
    "filesystem, message",
    [
        ({"writable": ["missing"]}, "missing: No such file or directory; make it first"),
        ({"writable": [".", "link"]}, "link is a link that a session could have made"),
        ({"private": ["/"]}, "cannot be private"),
        ({"hidden": [".."]}, "cannot be hidden, as the session needs"),
        ({"writable": ["$HOME"]}, "neither is expanded"),
    ],
)
def test_a_place_that_cannot_be_stops_the_start(filesystem, message):
    os.symlink("/etc", "link")
    s = run("echo ran", policy={"filesystem": filesystem})
    assert (s.status, s.stdout) == (125, "") and message in s.stderr


@heavy
def test_it_warns_of_its_own_policy_and_of_what_runs_later(home):
    policy = home / "policy.yaml"
    policy.write_text("filesystem: {writable: [~, .], hidden: [~/.ssh]}")
    for words in (["run", "--policy", policy, "--", "true"], ["policy", "check", policy]):
        said = portcullis(*words, cwd=home / "project").stderr
        assert f"can change {policy}, and so its own policy" in said
        assert f"{home}/project/.git/hooks, " in said and f"{home}/.profile, and so what" in said
        assert ".ssh" not in said


@heavy
def test_only_run_can_have_it_and_only_from_its_start(home):
    policy = {"filesystem": {"writable": ["/run"]}}
    for words in (["attach", "--cgroup", Cgroup().cgroup], ["reload", Session().id]):
        refused = portcullis(*words, "--policy", policy_file(policy))
        assert refused.returncode == 125 and "only 'run' can" in refused.stderr
    s = confined(home)
    assert "keeps the 'filesystem'" in reload(s, policy).stderr
    assert writes(s, home / "a") == [EROFS]
    assert s.events("policy")[0]["policy"]["filesystem"]["writable"] == ["."]


@heavy
def test_audit_mode_refuses_no_write_and_says_so(home):
    s = confined(home, "--audit")
    assert writes(s, home / "a") == [0] and "neither enforced nor recorded" in s.stderr


@heavy
def test_an_agents_own_bubblewrap_works_and_stays_inside(home):
    os.chown(home, USER, USER)
    sandbox = "bwrap --unshare-all --bind / / --dev /dev --proc /proc".split()
    words = ["portcullis", "run", "-q", "--user", str(USER), "--writable", ".", "--", *sandbox]
    script = f"touch /tmp/a && ! touch {home}/a"
    inner = subprocess.run(["setpriv", "--no-new-privs", *words, "sh", "-c", script], stderr=-1)
    assert inner.returncode == 0 and b"Read-only" in inner.stderr, inner.stderr


@heavy
@pytest.mark.parametrize("write_key", ["allow", "private", "deny"])
def test_a_volume_follows_its_own_write_and_is_traced(home, volume, write_key):
    planter = done(volume, write, volume / "note")
    s = confined(home, policy={"volumes": [{"path": str(volume), "write": write_key}]})
    s.inside(read, volume / "note")
    assert (writes(s, volume / "a") == [0]) == (write_key != "deny")
    assert s.events("foreign")[0]["writer"] == planter.name
    assert (volume / "a").exists() == bool(s.events("file", verdict="allow"))
    assert (volume / "a").exists() == (write_key == "allow")
