"""Stopping a session needs only the kernel."""

import contextlib
import fcntl
import signal
import sqlite3
import subprocess
from errno import EPERM

import pytest
from attached import Cgroup, reload
from disk import fill, small_disk, zero_pages
from files import done, member, read, write
from harness import Session, attempt, connect, portcullis, process_state, run, send, udp
from lab import dns
from lab.lab import ALLOWED, RESOLVER, UDP_PORT, UNLISTED
from lab.system import PATIENCE, join_cgroup, wait_for
from pins import keepers, listed

pytestmark = pytest.mark.usefixtures("own_instance")


def is_frozen(session):
    return "frozen 1" in (session.cgroup / "cgroup.events").read_text()


@contextlib.contextmanager
def store_held(state):
    db = sqlite3.connect(state / "events.db", isolation_level=None)
    db.execute("BEGIN IMMEDIATE")
    yield
    db.close()


def denied_lookup_is_answered():
    with udp() as sock:
        attempt(sock.sendto, dns.question("bad.test", dns.A), (RESOLVER, 53))
        return sock.recv(512)


def start_in(group, *command):
    return subprocess.Popen(
        command, preexec_fn=lambda: join_cgroup(group.cgroup), stdout=subprocess.DEVNULL
    )


@pytest.mark.parametrize("action", ["isolate", "kill"])
def test_a_policy_cuts_off_before_the_next_call_with_nobody_collecting(lab, action):
    s = Session(policy={"respond": {"on_denials": {"count": 2, "action": action}}}, allow=[ALLOWED])
    s.process.send_signal(signal.SIGSTOP)
    outcomes = s(lambda: [connect(host, 22) for host in (UNLISTED, ALLOWED, UNLISTED, ALLOWED)])
    s.process.send_signal(signal.SIGCONT)
    assert outcomes == [EPERM, 0, EPERM, EPERM]
    assert [(e["action"], e["trigger"]) for e in s.events("control")] == [(action, "on_denials")]


@pytest.mark.heavy
def test_a_response_waits_neither_for_a_full_disk_nor_a_backlog_and_fires_once(own_instance):
    with small_disk(own_instance, "64m"):
        s = Session(policy={"respond": {"on_alert": "freeze"}}, allow=[ALLOWED])
        filler = fill(own_instance)
        s(lambda: {send(ALLOWED, UDP_PORT) for _ in range(5000)})
        wait_for(lambda: "cannot store events for now" in s.stderr)
        with s.stepping(lambda step: (step(), connect(UNLISTED, 22))) as step:
            step()
            step.go()
            wait_for(lambda: is_frozen(s))
            assert "could not be recorded" in portcullis("thaw", s.name).stderr
        filler.unlink()
        assert s(connect, UNLISTED, 22) == EPERM and s.stored("control") and not is_frozen(s)
        assert [e["action"] for e in s.events("control")] == ["freeze"]
        assert portcullis("unload").returncode == 0


@pytest.mark.only("best")
def test_a_foreign_read_ends_the_whole_session_while_the_store_is_held(volume, own_instance):
    done(volume, write, volume / "f")
    s = member(volume, foreign="kill")
    with store_held(own_instance):
        start_in(s, "cat", volume / "f").wait(PATIENCE)
        wait_for(lambda: not process_state(s.pid))
    assert s.finish().status == 128 + signal.SIGKILL


@pytest.mark.only("best")
def test_a_finding_fires_a_trigger_too(volume):
    policy = {
        "volumes": [{"path": str(volume), "expect": ["*.o"]}],
        "respond": {"on_alert": "isolate"},
    }
    s = Session(policy=policy, allow=[ALLOWED])
    s(write, volume / "orders.txt")
    wait_for(lambda: s.stored("control"))
    assert s(connect, ALLOWED, 22) == EPERM and len(s.events("control")) == 1


def test_a_reload_keeps_the_count_of_denials_and_can_remove_a_trigger():
    respond = {"respond": {"on_denials": {"count": 2, "action": "isolate"}}}
    kept, removed = (Session(policy=respond, allow=[ALLOWED]) for _ in range(2))
    for s, policy in (kept, respond), (removed, None):
        s(connect, UNLISTED, 22)
        reload(s, policy, allow=[ALLOWED])
        s(connect, UNLISTED, 22)
    assert (kept(connect, ALLOWED, 22), removed(connect, ALLOWED, 22)) == (EPERM, 0)


@pytest.mark.parametrize("fault", ["full", "damaged"])
def test_commands_work_when_nobody_can_open_the_store(own_instance, fault):
    with small_disk(own_instance):
        s = Session(allow=[ALLOWED])
        s.process.kill()
        s.process.wait()
        assert listed()[s.name]["state"] == "orphaned"
        if fault == "full":
            fill(own_instance)
        else:
            zero_pages(own_instance / "events.db", 1)
        assert listed()[s.name]["session_id"] == s.id

        def stop(command, name):
            shown = portcullis(command, name)
            assert shown.returncode == 0 and "could not be recorded" in shown.stderr, shown.stderr

        stop("isolate", s.name)
        assert s(connect, ALLOWED, 22) == EPERM and listed()[s.name]["isolated"]
        stop("freeze", s.id)
        assert listed()[s.name]["state"] == "frozen"
        stop("kill", s.name)
        assert not process_state(s.pid) and portcullis("kill", "nobody").returncode == 125
        shown = portcullis("unload", "--force")
        assert shown.returncode == 0, shown.stderr


def test_a_freeze_holds_while_a_process_outside_has_the_stores_lock(own_instance):
    group = Cgroup().attach(policy={"respond": {"on_alert": "freeze"}})
    sleeper = start_in(group, "sleep", "infinity")
    with open(own_instance / "store.lock", "r+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        start_in(group, "curl", "-s", UNLISTED)
        wait_for(lambda: is_frozen(group))
    assert portcullis("thaw", group.id).returncode == 0
    assert [e["action"] for e in group.events("control")].count("freeze") == 1
    assert not is_frozen(group) and sleeper.poll() is None


def test_nothing_is_written_or_checkpointed_without_the_stores_lock(own_instance):
    s = Session()
    s.stored("exec")
    with open(own_instance / "store.lock", "r+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        before = [read(own_instance / name) for name in ("events.db", "events.db-wal")]
        # The answer to a denied question shows that the collector has been at work.
        assert s(denied_lookup_is_answered)
        assert before == [read(own_instance / name) for name in ("events.db", "events.db-wal")]
    assert s.events("dns", verdict="deny")


def test_kill_from_inside_kills_and_is_recorded():
    group = Cgroup().attach()
    bystander = start_in(group, "sleep", "infinity")
    assert start_in(group, "portcullis", "kill", group.id).wait(PATIENCE) == -signal.SIGKILL
    assert bystander.wait(PATIENCE) == -signal.SIGKILL and not is_frozen(group)
    assert [e["action"] for e in group.events("control")] == ["kill"]


@pytest.mark.heavy
@pytest.mark.parametrize("by_policy", [False, True], ids=["command", "policy"])
def test_a_collector_that_is_frozen_with_its_session_keeps_nobody_waiting(by_policy):
    group = Cgroup().attach(policy={"respond": {"on_alert": "freeze"}} if by_policy else None)
    for keeper in keepers():
        subprocess.run(["kill", str(keeper)], check=True)
    collector = start_in(group, "portcullis", "tail", "-f")
    wait_for(lambda: group.events("exec"))
    flood = Session("--quiet", allow=[ALLOWED])
    flood.process.send_signal(signal.SIGSTOP)
    flood(lambda: {send(ALLOWED, UDP_PORT) for _ in range(20000)})
    if by_policy:
        start_in(group, "curl", "-s", UNLISTED)
    else:
        assert portcullis("freeze", group.id).returncode == 0
    wait_for(lambda: is_frozen(group))
    flood.process.send_signal(signal.SIGCONT)
    assert run("true").status == 0
    assert portcullis("kill", group.id).returncode == 0 and collector.wait(PATIENCE)


@pytest.mark.only("best")
def test_distrust_holds_on_a_full_disk_and_says_for_how_long(volume, own_instance):
    with small_disk(own_instance):
        writer, reader = done(volume, write, volume / "f", group="ci"), member(volume, "ci")
        filler = fill(own_instance)
        shown = portcullis("distrust", writer.name)
        assert shown.returncode == 125 and "only until a reboot" in shown.stderr
        reader(read, volume / "f")
        filler.unlink()
        assert [e["reason_code"] for e in reader.events("foreign")] == ["distrusted"]
        assert portcullis("unload").returncode == 0
