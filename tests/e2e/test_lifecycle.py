"""Sessions beside each other, their ends, and the deaths of their owners."""

import os
import shutil
import signal
import subprocess
from errno import EPERM
from pathlib import Path

import pytest
from harness import Run, Session, ask, attempt, connect, in_child, portcullis, run, send, stored
from harness import process_state, tcp, udp
from pins import PINS, leftovers, listed, pin_dir
from lab import dns, system
from lab.lab import ALLOWED, RESOLVER, SINK_PORT, UDP_PORT, UNLISTED


def kill_owner(session):
    session.process.kill()
    session.process.wait()


def test_nothing_outlasts_a_session(lab):
    session = Session(allow=["alias.test", "*.wild.test", "192.0.2.0/28"])
    session(lambda: (ask("alias.test"), ask("x.wild.test"), connect(ALLOWED, 22)))
    (session.cgroup / "a/b").mkdir(parents=True)
    assert len(leftovers(lab, session.id)) == 3
    session.finish()
    assert leftovers(lab, session.id) == []


def test_what_the_command_left_running_is_ended():
    session = Run("setsid sh -c 'echo $$; exec sleep 999 >&-' & read line")
    pid = session.readline()
    assert process_state(pid)
    session.finish()
    system.wait_for(lambda: not process_state(pid))


def test_concurrent_first_runs_share_one_load_and_keep_their_own_policies(monkeypatch):
    monkeypatch.setenv("PORTCULLIS_STATE_DIR", os.path.abspath("state"))
    names = [f"n{n}.wild.test" for n in range(8)]
    runs = [Run(["getent", "ahostsv4", *names], "--allow", name) for name in names]
    for name, result in zip(names, runs):
        assert {event["name"] for event in result.events("dns", verdict="allow")} == {name}
        assert len({event["name"] for event in result.events("dns", verdict="deny")}) == 7
        assert [event["seq"] for event in result.all] == list(range(1, len(result.all) + 1))
    pins = pin_dir()
    shutil.rmtree("state")
    monkeypatch.undo()
    portcullis("ps")
    assert not pins.exists(), "an instance whose state is gone keeps its programs"


def test_verdicts_hold_with_every_portcullis_process_killed(lab):
    session = Session(allow=["a.test:22"])
    kill_owner(session)
    assert session(lambda: (ask("a.test"), connect(ALLOWED, 22))) == (0, 0)
    assert session(lambda: (ask("secret.test"), connect(UNLISTED, 22))) == (EPERM, EPERM)
    assert not lab.wire.carried(b"secret") and not lab.wire.reached(UNLISTED, 22)

    assert listed()[session.name]["state"] == "orphaned"
    assert session(connect, UNLISTED, 22) == EPERM, "a sweep released a running command"
    session.finish()
    system.wait_for(lambda: not system.is_populated(session.cgroup))
    assert session.name not in listed()
    assert leftovers(lab, session.id) == []
    events = stored("--session", session.id)
    assert [event["verdict"] for event in events].count("deny") == 3
    assert (events[-1]["type"], events[-1]["exit_status"]) == ("session_end", None)


def test_a_sweep_ends_what_an_ownerless_command_left_running(lab):
    result = Run("sleep 999 >&- & echo $$; read line")
    pid = result.readline()
    session_id = listed()[result.name]["session_id"]
    kill_owner(result)
    result.finish()
    system.wait_for(lambda: not process_state(pid))
    run(["true"])
    assert leftovers(lab, session_id) == []


def test_an_owner_may_be_killed_at_any_point_of_its_start(lab):
    for calls in range(1, 120, 7):
        inject = ["strace", "-qqo/dev/null", f"-einject=bpf:signal=KILL:when={calls}", "-ebpf"]
        subprocess.run([*inject, "portcullis", "run", "-q", "--allow", "a.test", "true"])
    system.wait_for(lambda: not listed() and not list((pin_dir() / "sessions").iterdir()))
    assert not list(lab.cgroup.glob("portcullis-*"))


@pytest.mark.parametrize("owner_lives", [True, False])
def test_denied_data_that_is_still_queued_never_leaves(lab, owner_lives):
    def queue():
        ask("a.test")
        for host, port in ((RESOLVER, 53), (ALLOWED, 80)):
            data = dns.framed(dns.question("secret.test")) if port == 53 else request
            attempt(tcp(host, port).sendall, data)

    def orphans():
        return [line for line in Path("/proc/net/tcp").open() if line.split()[3] == "04"]

    request = b"GET / HTTP/1.1\r\nHost: secret.test\r\n\r\n"
    session = Session(allow=["a.test"])
    if not owner_lives:
        kill_owner(session)
    session(queue)
    assert owner_lives or len(orphans()) == 2
    session.finish()
    system.wait_for(lambda: listed() == {} and not leftovers(lab, session.id))
    assert not orphans() and not lab.wire.carried(b"secret")


def test_links_stay_while_a_socket_that_cannot_be_reset_could_still_send(lab):
    def queue():
        system.check(system.libc.setns(elsewhere, system.CLONE_NEWNET))
        tcp(ALLOWED, SINK_PORT).sendall(b"GET http://secret.test/ HTTP/1.1\r\n\r\n")

    def orphans():
        with system.in_network(elsewhere):
            return system.sh("ss", "-Htn", "state", "fin-wait-1", "dport", "=", SINK_PORT)

    elsewhere = lab.server_network
    session = Session(proxies=[f"{ALLOWED}:{SINK_PORT}"])
    kill_owner(session)
    in_child(queue, session.cgroup, keep=[elsewhere])
    session.finish()
    system.wait_for(lambda: listed() == {})
    assert orphans() and (pin_dir() / "sessions" / session.id / "egress").exists()
    assert "still using them" in portcullis("unload").stderr

    with system.in_network(elsewhere):
        system.sh("ss", "--kill", "-t", "dport", "=", SINK_PORT)
    system.wait_for(lambda: listed() == {} and not leftovers(lab, session.id))
    assert not lab.sunk


def test_the_collectors_role_is_handed_on():
    def wait_for_reply():
        with udp() as sock:
            sock.connect((RESOLVER, 53))
            attempt(sock.send, dns.question("bad.test"))
            return dns.rcode(sock.recv(512))

    first, second, third = Session(), Session(), Session()
    first.finish()
    assert third(wait_for_reply) == 3
    for stopped, other in ((second, third), (third, second)):
        stopped.process.send_signal(signal.SIGSTOP)
        outcome = other(wait_for_reply)
        stopped.process.send_signal(signal.SIGCONT)
        assert outcome == 3


@pytest.mark.heavy
def test_a_flood_loses_only_its_own_events_and_counts_them_exactly():
    def flood():
        with udp() as sock:
            return sum(attempt(sock.sendto, b"", (UNLISTED, 9)) == EPERM for _ in range(150000))

    session, other = Session("--quiet"), Session()
    for owner in (session, other):
        owner.process.send_signal(signal.SIGSTOP)
    denied = session(flood)
    other(connect, UNLISTED, 22)
    for owner in (session, other):
        owner.process.send_signal(signal.SIGCONT)
    assert other.alerts() == ["no_rule"]
    lost = sum(event["count"] for event in session.events("lost"))
    assert lost > 0 and len(session.events("connect")) + lost == denied == 150000
    assert session.all[-1]["seq"] == len(session.all) + lost


@pytest.mark.heavy
def test_a_collector_killed_in_mid_batch_loses_and_repeats_nothing():
    session = Session("--quiet")
    kill_owner(session)
    assert session(lambda: {send(UNLISTED, UDP_PORT) for _ in range(9000)}) == {EPERM}
    for writes in (3, 200, 500, 900):
        inject = [f"-einject=pwrite64:signal=KILL:when={writes}", "-epwrite64"]
        subprocess.run(["strace", "-qqo/dev/null", *inject, "portcullis", "tail", "-n0"])
    numbers = sorted(event["seq"] for event in stored("--session", session.id, "--type", "connect"))
    assert numbers == list(range(3, 9003))


def test_bpffs_is_mounted_when_it_is_missing_and_unload_empties_it(monkeypatch):
    monkeypatch.setenv("PORTCULLIS_STATE_DIR", os.path.abspath("state"))
    script = f"""
        while umount -l /sys/fs/bpf 2>/dev/null; do :; done
        portcullis run -q curl -s http://{UNLISTED}/; echo $?
        ls {PINS} | wc -l; portcullis unload; ls {PINS} | wc -l"""
    assert system.sh("unshare", "-m", "sh", "-c", script).split() == ["7", "1", "0"]
    assert len(stored("--verdict", "deny")) == 1


def test_a_full_disk_is_told_and_loses_nothing(monkeypatch):
    os.mkdir("state")
    system.mount("x", "state", "tmpfs", options="size=1m")
    monkeypatch.setenv("PORTCULLIS_STATE_DIR", os.path.abspath("state"))
    session = Session("--fail-on-deny")
    attempt(Path("state/filler").write_bytes, bytes(1 << 20))
    assert session(lambda: {connect(UNLISTED, 22) for _ in range(200)}) == {EPERM}
    assert session.finish().status == 123 and "disk is full" in session.stderr
    os.unlink("state/filler")
    assert len(stored("--verdict", "deny")) == 200
    portcullis("unload")
    system.unmount(Path("state"))
