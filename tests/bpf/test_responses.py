"""What the kernel does about a foreign read or a secret, and `write: deny`."""

import os
import signal
import subprocess
from errno import EPERM, EXDEV
from pathlib import Path

import pytest
from files import append, done, exchange, member, read, taken, write, writers
from harness import Run, Session, attempt, connect, portcullis, run
from lab.lab import ALLOWED
from lab.system import PATIENCE, mounted, wait_for

OPEN = {"allow": [ALLOWED]}


@pytest.fixture
def note(volume):
    done(volume, write, volume / "note", "wb", b"call home")
    return volume / "note"


def policy_for(volume, **settings):
    return {"volumes": [{"path": str(volume), **settings}]}


def test_log_is_quiet_and_summed_up_and_alert_is_not(volume):
    a = done(volume, lambda: [write(volume / str(n)) for n in range(20)])
    script = f"cat {volume}/* >/dev/null"
    quiet = run(script, policy=policy_for(volume))
    assert not quiet.alerts() and len(quiet.stderr.splitlines()) == 2
    assert f"took from {a.name} ({a.id}): foreign 21, trusted 0" in quiet.stderr
    (end,) = quiet.events("session_end")
    assert end["sources"] == [{"writer": a.name, "writer_id": a.id, "foreign": 21, "consumed": 0}]
    loud = run(script, policy=policy_for(volume, foreign="alert"))
    assert len(loud.alerts()) == 21 and loud.status == 0
    assert f"foreign: read {volume}:7, written by {a.name}" in loud.stderr


@pytest.mark.only("hooks")
def test_deny_keeps_every_form_of_a_note_from_the_reader(note):
    volume = note.parent
    write(volume / "early")
    write(volume / "plain")

    def leave():
        os.symlink("call home", volume / "link")
        os.setxattr(volume / "plain", "trusted.note", b"x")
        append(volume / "early")

    def pick_up(step):
        early = os.open(volume / "early", os.O_RDONLY)
        step()
        return [
            attempt(read, note),
            attempt(read, note),
            attempt(os.listdir, volume),
            attempt(os.readlink, volume / "link"),
            attempt(os.getxattr, volume / "plain", "trusted.note"),
            attempt(os.link, note, "out"),
            attempt(os.rename, note, "out"),
            attempt(os.read, early, 9),
            attempt(read, volume / "plain"),
        ]

    b = member(volume, foreign="deny")
    with b.stepping(pick_up) as step:
        step()
        done(volume, leave)
    assert step.result == [EPERM] * 8 + [0]
    assert not os.path.exists("out")
    assert {e["verdict"] for e in b.events("foreign")} == {"deny"}
    assert len(b.events("foreign", path="note")) == 1
    assert done(volume, read, note).result == b"call home"


def test_kill_ends_the_whole_session_before_the_reader_can_act(lab, note):
    script = f"sleep 600 & cat {note}; wait"
    b = run(script, policy=policy_for(note.parent, foreign="kill"))
    assert (b.status, b.stdout) == (128 + signal.SIGKILL, "")
    assert "killed for read" in b.stderr


def test_kill_cuts_the_network_with_no_collector(lab, note):
    b = member(note.parent, foreign="kill", network=OPEN, keep=[ALLOWED])
    assert b(connect, ALLOWED, 22) == 0
    b.process.send_signal(signal.SIGSTOP)
    try:
        status = b(lambda: subprocess.run(["cat", note], capture_output=True).returncode)
        assert status == -signal.SIGKILL
        lab.wire.clear()
        assert b(connect, ALLOWED, 22) == EPERM
        assert not lab.wire.reached(ALLOWED, 22)
    finally:
        b.process.send_signal(signal.SIGCONT)
    assert b.process.wait(PATIENCE) == 128 + signal.SIGKILL


@pytest.mark.only("hooks")
def test_write_deny_leaves_the_volume_as_it_was(disk):
    def snapshot():
        return {path: os.lstat(path) for path in [disk, *disk.iterdir()]}

    def try_all():
        return [
            attempt(os.mkdir, disk / "new"),
            attempt(write, disk / "new"),
            attempt(os.symlink, "x", disk / "new"),
            attempt(os.mkfifo, disk / "new"),
            attempt(os.link, "own", disk / "new"),
            attempt(os.rename, "own", disk / "new"),
            attempt(os.rename, disk / "f", "stolen"),
            attempt(exchange, Path("own"), disk / "f"),
            attempt(os.open, disk / "f", os.O_WRONLY),
            attempt(os.open, disk / "f", os.O_RDONLY | os.O_TRUNC),
            attempt(os.truncate, disk / "f", 0),
            attempt(os.chmod, disk / "f", 0o777),
            attempt(os.utime, disk / "f"),
            attempt(os.setxattr, disk / "f", "trusted.note", b"x"),
            attempt(os.unlink, disk / "f"),
            attempt(os.rmdir, disk / "d"),
        ], attempt(os.link, disk / "f", "way in")

    write(disk / "f")
    write("own")
    (disk / "d").mkdir()
    before = {path: (s.st_ctime_ns, s.st_size) for path, s in snapshot().items()}
    b = done(disk, try_all, write="deny")
    assert b.result == ([EPERM] * 16, EXDEV)
    assert {path: (s.st_ctime_ns, s.st_size) for path, s in snapshot().items()} == before
    assert b.alerts() == ["write_deny"] * 16
    assert done(disk, read, disk / "f", write="deny").result == b"x"
    assert done(disk, lambda: attempt(os.mkdir, disk / "new")).result == 0


@pytest.mark.only("hooks")
def test_write_deny_covers_an_inherited_file_and_btrfs_subvolumes(backend, disks):
    volume = disks.mount("btrfs") / Path.cwd().name
    volume.mkdir()
    with open(volume / "f", "w") as file:
        script = f"echo x >&{file.fileno()}; btrfs subvolume create {volume}/NOTE"
        policy = policy_for(volume, write="deny")
        b = run(["bash", "-c", script], policy=policy, popen={"pass_fds": [file.fileno()]})
    assert os.listdir(volume) == ["f"] and not read(volume / "f")
    assert b.alerts() == ["write_deny"] * 2
    a = run(["btrfs", "subvolume", "create", volume / "NOTE"], "--volume", volume)
    assert writers(done(volume, os.listdir, volume)) == {a.name}


@pytest.mark.parametrize(
    "settings, nearest",
    [({"foreign": "miss"}, "write: private"), ({"foreign": "deny"}, "foreign: kill")],
)
@pytest.mark.only("fsnotify")
def test_fsnotify_refuses_what_it_cannot_enforce(backend, settings, nearest):
    b = run("touch ran", policy=policy_for(os.getcwd(), **settings))
    assert b.status == 125 and nearest in b.stderr and not os.path.exists("ran")
    assert "readlink" in portcullis("doctor").stdout


@pytest.mark.parametrize("action", ["deny", "kill"])
@pytest.mark.parametrize("how", [{"mode": "audit"}, {"mode": "enforce"}], ids=["volume", "flag"])
def test_audit_mode_changes_nothing(note, action, how):
    flags = ["--audit"] * (how["mode"] == "enforce")
    b = member(note.parent, None, *flags, foreign=action, write="deny", **how)
    assert b(lambda: (read(note), os.mkdir(note.parent / "d"))[0]) == b"call home"
    found = [(e["type"], e["verdict"]) for e in b.events(alert=True)]
    assert found == [("foreign", "audit"), ("file", "audit")]


def test_ignored_files_and_their_names_are_traced_but_never_foreign(volume):
    settings = {"ignore": ["**/stats", "logs", "*.lo[a-k]k"], "foreign": "taint"}
    paths = ["stats", "a/b/stats", "logs/deep/x", "x.lock"]
    for directory in ("a/b", "logs/deep"):
        os.makedirs(volume / directory)

    def look():
        return [read(volume / path) for path in paths], list(os.walk(volume))

    a = done(volume, lambda: [write(volume / path) for path in paths], **settings)
    b = done(volume, look, **settings)
    assert not taken(b) and not b.events("taint")
    assert taken(b, "consume")[:4] == [("read", path, a.name) for path in paths]

    done(volume, lambda: [write(volume / path) for path in ("a/mystats", "a/x.lock")], **settings)
    done(volume, os.rename, volume / "stats", volume / "moved", group="g")
    paths = ["a/mystats", "a/x.lock", "moved"]
    c = done(volume, lambda: [read(volume / path) for path in paths], group="g", **settings)
    assert [path for _, path, _ in taken(c)] == paths


def test_a_name_is_ignored_only_where_it_was_made(volume):
    def smuggle():
        for path in ("logs/x/NOTE", "a/b/NOTE.lock"):
            os.makedirs(volume / path)
        os.rename(volume / "logs/x", volume / "x")
        os.rename(volume / "a", volume / "c")

    ignore = ["logs", "a/b/*.lock"]
    done(volume, smuggle, ignore=ignore)
    b = done(volume, lambda: [os.listdir(volume / d) for d in ("x", "c/b")], ignore=ignore)
    assert [path for _, path, _ in taken(b)] == ["x", "c/b"]


def test_ignore_counts_from_the_volume_across_a_mount(volume):
    with mounted("x", volume / "disk", "tmpfs"):
        done(volume, lambda: (write(volume / "disk/stats"), write(volume / "disk/data")))
        names = ["disk/stats", "disk/data"]
        b = done(volume, lambda: [read(volume / n) for n in names], ignore=["disk/stats", "data"])
    assert [path for _, path, _ in taken(b)] == ["disk/data"]


@pytest.fixture
def home(backend):
    os.makedirs("home/.aws/sso")
    for path in ("home/.aws/sso/token", "home/.netrc", "home/readme"):
        write(path)
    return Path("home").resolve()


def guarding(*paths, read="taint"):
    return Session(policy={"secrets": [{"path": str(p), "read": read} for p in paths]}, **OPEN)


def test_a_session_that_reads_a_secret_loses_its_egress(lab, home):
    s = guarding(home / ".aws", home / ".netrc")
    assert s(lambda: (read(home / "readme"), os.listdir(home), connect(ALLOWED, 22))[2]) == 0
    lab.wire.clear()
    assert s(lambda: (read(home / ".aws/sso/token"), connect(ALLOWED, 22))[1]) == EPERM
    assert not lab.wire.reached(ALLOWED, 22)
    assert [e["path"] for e in s.events("secret")] == [f"{home}/.aws/sso/token"]
    assert f"tainted: read {home}/.aws/sso/token, a secret" in s.stderr


def test_a_secret_is_one_by_any_way_to_it_and_when_it_is_replaced(home):
    def look():
        os.listdir(home / ".aws")
        read("old link"), read(home / ".netrc"), read(home / ".later")
        os.link(home / ".aws/sso/token", "link")
        os.rename(home / ".aws/sso", home / ".aws/moved within")
        os.rename(home / ".aws/moved within", "moved out")

    os.link(home / ".netrc", "old link")
    s = guarding(home / ".aws", home / ".netrc", home / ".later", read="log")
    write("new")
    os.rename("new", home / ".netrc")
    write(home / ".later")
    s(look)
    assert [(e["op"], e["path"].removeprefix(f"{home}/")) for e in s.events("secret")] == [
        ("list", ".aws"),
        ("read", ".netrc"),
        ("read", ".netrc"),
        ("read", ".later"),
        ("link", ".aws/sso/token"),
        ("link", ".aws/moved within"),
    ]
    assert not s.alerts()


@pytest.mark.only("hooks")
def test_a_secret_can_be_denied_also_on_a_mount_below_it(home):
    with mounted("x", home / ".aws/keys", "tmpfs"):
        write(home / ".aws/keys/k")
        s = guarding(home / ".aws", read="deny")
        paths = [".aws/sso/token", ".aws/keys/k", "readme"]
        assert s(lambda: [attempt(read, home / path) for path in paths]) == [EPERM, EPERM, 0]
        assert s.alerts() == ["secret"] * 2


def test_moving_one_secret_onto_a_milder_one_counts(home):
    secrets = [{"path": f"{home}/.aws"}, {"path": f"{home}/.netrc", "read": "log"}]
    assert run("mv home/.aws/sso/token home/.netrc", policy={"secrets": secrets}).events("taint")


def test_a_secret_can_kill(home):
    policy = {"secrets": [{"path": f"{home}/.netrc", "read": "kill"}]}
    b = run(f"cat {home}/.netrc", policy=policy)
    assert (b.status, b.stdout) == (128 + signal.SIGKILL, "")


def test_a_session_that_counts_on_fsnotify_is_tainted_when_its_owner_dies(lab, note, backend):
    b = Run("echo ready; cat", policy=policy_for(note.parent, foreign="taint"), **OPEN)
    b.readline()
    b.process.kill()
    b.process.wait()
    s = portcullis("tail", "--session", b.name, "--type", "taint").stdout
    assert ("kept file tracing on has ended" in s) == (backend == "fsnotify")
    b.finish()
    wait_for(lambda: b.name not in portcullis("ps").stdout)
    done(note.parent, os.getpid)  # which closes the gap
