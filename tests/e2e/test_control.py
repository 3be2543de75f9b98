"""isolate, freeze, thaw, kill and distrust, and a policy's `respond`."""

import json
import os
import signal
from errno import ECONNABORTED, EPERM, EROFS
from pathlib import Path

import pytest
from files import done, member, read, taken, write
from harness import Run, Session, ask, attempt, connect, portcullis, process_state, run, talk, tcp
from lab.lab import ALLOWED, UNLISTED
from lab.system import PATIENCE, wait_for


def control(*args, **options):
    shown = portcullis(*args, **options)
    assert shown.returncode == 0, shown.stderr
    return shown


def listed(session):
    return next(
        row for row in json.loads(control("ps", "--json").stdout) if row["session"] == session.name
    )


@pytest.mark.parametrize("flags", [[], ["--audit"]], ids=["enforce", "audit"])
def test_isolate_cuts_all_egress_of_several_sessions_at_once(lab, flags):
    def work(step):
        sock = tcp(UNLISTED if flags else ALLOWED, 22)
        assert talk(sock, b"before") == b"before"
        step()
        return talk(sock, b"AFTER"), connect(ALLOWED, 22), ask("a.test")

    policy = {"tainted": {"allow": [ALLOWED, "a.test"]}}
    a, b, other = (Session(*flags, policy=policy, allow=[ALLOWED, "a.test"]) for _ in range(3))
    with a.stepping(work) as step:
        step()
        control("isolate", a.name, b.id)
        lab.wire.clear()
    assert step.result == (ECONNABORTED, EPERM, EPERM) and b(connect, ALLOWED, 22) == EPERM
    assert not lab.wire.carried(b"AFTER") and not lab.wire.reached(ALLOWED, 22)
    assert other(connect, ALLOWED, 22) == 0
    assert listed(a)["isolated"] and not listed(other)["isolated"]
    assert [e["action"] for e in a.events("control")] == ["isolate"]
    assert [e["seq"] for e in a.all] == list(range(1, len(a.all) + 1))


def test_isolate_stops_writes_to_volumes(volume, backend):
    script = f"echo; read _; mkdir {volume}/d; echo x > {volume}/f; echo x > own"
    job = Run(script, "--volume", volume)
    job.readline()
    shown = control("isolate", job.name)
    job.tell()
    job.finish()
    assert os.listdir(volume) == [] and os.path.exists("own")
    assert os.strerror(EPERM if backend == "hooks" else EROFS) in job.stderr
    assert ("that it has open" in shown.stderr) == (backend == "fsnotify")
    write(volume / "the host still can")


def test_freeze_pauses_every_process_until_thaw():
    job = Run("echo; while :; do echo >> ticks; done & read _")
    job.readline()
    wait_for(Path("ticks").exists)
    control("freeze", job.name)
    size = os.path.getsize("ticks")
    assert listed(job)["state"] == "frozen" and os.path.getsize("ticks") == size
    control("thaw", job.name)
    wait_for(lambda: os.path.getsize("ticks") > size)
    assert [e["action"] for e in job.events("control")] == ["freeze", "thaw"]


def test_kill_ends_what_it_can_and_names_the_rest():
    ended, a, b = run("true"), Session(), Session()
    control("freeze", b.name)
    shown = portcullis("kill", "nobody", "-", input=f"{a.id}\n{ended.name}\n\n{b.id}\n")
    assert shown.returncode == 125 and "nobody: there is no such session" in shown.stderr
    assert "has ended" in shown.stdout and shown.stdout.count("is killed") == 2
    assert not process_state(a.pid) and not process_state(b.pid)
    assert a.finish().status == b.finish().status == 128 + signal.SIGKILL
    assert [e["type"] for e in a.all[-2:]] == ["control", "session_end"] and not a.events("lost")


def test_the_exposed_can_be_fed_to_isolate(volume):
    done(volume, write, volume / "note")
    b, c = (member(volume, network={"allow": [ALLOWED]}) for _ in range(2))
    b(read, volume / "note")
    control("isolate", *control("trace", "--exposed", volume / "note").stdout.split())
    assert (b(connect, ALLOWED, 22), c(connect, ALLOWED, 22)) == (EPERM, 0)


def test_a_policy_can_freeze_at_the_first_alert_and_kill_after_denials():
    respond = {"on_alert": "freeze", "on_denials": {"count": 3, "action": "kill"}}
    script = f"echo; while read _; do curl -s {UNLISTED}; echo; done"
    job = Run(script, policy={"respond": respond})
    job.readline()
    job.tell()
    wait_for(lambda: listed(job)["state"] == "frozen")
    control("thaw", job.name)
    job.readline()
    job.tell()
    job.readline()
    assert listed(job)["state"] == "running"
    job.tell()
    assert job.process.wait(PATIENCE) == 128 + signal.SIGKILL
    found = [(e["action"], e.get("trigger")) for e in job.events("control")]
    assert found == [("freeze", "on_alert"), ("thaw", None), ("kill", "on_denials")]
    assert "kill: the policy asks for it after 3 denials" in job.stderr


@pytest.mark.parametrize(
    "flags, outcome", [([], EPERM), (["--audit"], 0)], ids=["enforce", "audit"]
)
def test_a_policy_can_isolate_but_not_in_audit_mode(flags, outcome):
    s = Session(*flags, policy={"respond": {"on_alert": "isolate"}}, allow=[ALLOWED])
    assert s(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))[0]) == 0
    (event,) = wait_for(lambda: s.stored("control"))
    assert s(connect, ALLOWED, 22) == outcome and event.get("audit", False) == bool(flags)


def test_distrust_makes_a_sessions_work_foreign_even_through_an_open_file(volume):
    def follow(step):
        fd = os.open(volume / "f", os.O_RDONLY)
        os.pread(fd, 1, 0)
        step()
        return attempt(os.pread, fd, 1, 0), connect(ALLOWED, 22)

    a = done(volume, write, volume / "f", group="ci")
    b = member(volume, "ci", foreign="taint", network={"allow": [ALLOWED]})
    with b.stepping(follow) as step:
        step()
        control("distrust", a.name)
    assert step.result == (0, EPERM)
    assert [e["reason_code"] for e in b.events("foreign")] == ["distrusted"]
    assert "distrusted" in control("volume", "ls", volume, "--tainted").stdout
    control("distrust", "--undo", a.name)
    assert not taken(done(volume, read, volume / "f", group="ci"))
    assert [e["action"] for e in a.stored("control")] == ["distrust", "trust"]
