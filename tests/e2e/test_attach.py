# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Putting a cgroup that is in use under a policy, and releasing it."""

import json
import os
import signal
import socket
import subprocess
from errno import EAFNOSUPPORT, ECONNABORTED, EPERM
from pathlib import Path

import pytest
from attached import Cgroup, policy_file
from files import done, read, write
from harness import Session, ask, attempt, connect, exchange, portcullis, process_state, send
from harness import talk, tcp, udp
from lab import dns, system
from lab.lab import ALLOWED, ALLOWED6, CLIENT, RESOLVER, SCRIPTED, SINK_PORT, UDP_PORT, UNLISTED
from pins import keepers, leftovers, listed, programs_on


def test_a_cgroup_is_under_the_policy_from_attach_to_detach(lab):
    group = Cgroup()
    assert group(connect, UNLISTED, 22) == 0
    group.attach(allow=["a.test:22"])
    below = Cgroup(group.cgroup)
    assert below(lambda: (connect(UNLISTED, 22), ask("bad.test"))) == (EPERM, EPERM)
    assert group(lambda: (ask("a.test"), connect(ALLOWED, 22))) == (0, 0)
    shown = listed()[group.name]
    assert (shown["kind"], shown["state"], shown["escapable"]) == ("cgroup", "running", True)

    group.detach()
    assert group(lambda: (connect(UNLISTED, 22), ask("bad.test"))) == (0, 0)
    assert not programs_on(group.cgroup) and not leftovers(lab, group.id)
    events = group.events()
    assert [e["seq"] for e in events] == list(range(1, len(events) + 1))
    assert (events[-1]["type"], events[-1]["reason"]) == ("session_end", "it was detached")
    assert events[-1]["totals"]["denied"] == 2
    assert "has ended" in portcullis("detach", group.id).stdout
    system.wait_for(lambda: not keepers())


def test_the_session_ends_with_its_cgroup_and_not_when_that_is_empty(lab):
    group = Cgroup(name="service").attach()
    assert group(connect, UNLISTED, 22) == EPERM and "service" in listed()
    group.remove()
    successor = Cgroup(name="service")
    system.wait_for(lambda: not keepers())
    assert group.events("session_end")[0]["reason"] == "its cgroup was removed"
    assert successor.cgroup.exists() and successor(connect, UNLISTED, 22) == 0
    system.wait_for(lambda: not listed() and not leftovers(lab, group.id))


@pytest.mark.parametrize(
    "rule, host, goes_on",
    [
        (f"{ALLOWED}:22", ALLOWED, True),
        ("a.test:22", ALLOWED, True),
        ("a.test:22", ALLOWED6, True),
        ("alias.test:22", "198.51.100.3", True),
        ("*.cdn.test:22", "198.51.100.3", True),
        ("a.test:443", ALLOWED, False),
        ("a.test:22", UNLISTED, False),
    ],
)
def test_a_connection_from_before_goes_on_if_the_policy_allows_it(lab, needs, rule, host, goes_on):
    def client(step):
        sock = tcp(host, 22)
        assert talk(sock, b"before") == b"before"
        step()
        return talk(sock, b"after")

    needs("reset")
    group = Cgroup()
    with group.stepping(client) as step:
        step()
        group.attach(allow=[rule])
    assert step.result == (b"after" if goes_on else ECONNABORTED)
    assert bool(lab.wire.carried(b"after")) == goes_on
    (event,) = group.events("connect")
    assert (event["preexisting"], event["pid"]) == (True, None)
    assert event["verdict"] == ("allow" if goes_on else "deny")


def test_a_connection_to_a_proxy_from_before_is_ended(lab, needs):
    def client(step):
        sock = tcp(ALLOWED, SINK_PORT)
        step()
        return talk(sock, b"secret")

    needs("reset")
    group = Cgroup()
    with group.stepping(client) as step:
        step()
        group.attach(proxies=[f"{ALLOWED}:{SINK_PORT}"])
    assert step.result == ECONNABORTED and not lab.sunk
    assert group.events("connect")[0]["reason_code"] == "unread_proxy"


def test_other_sockets_from_before_are_judged_as_they_are_used(lab):
    def process(step):
        allowed, unlisted, resolver, unbound = udp(), udp(), udp(), udp()
        allowed.connect((ALLOWED, UDP_PORT))
        unlisted.connect((UNLISTED, UDP_PORT))
        resolver.connect((RESOLVER, 53))
        listener = socket.create_server(("", 7000))
        step()
        served = listener.accept()[0]
        step()
        served.send(b"served")
        return (
            talk(allowed, b"ping"),
            talk(unlisted, b"secret"),
            talk(resolver, dns.question("secret.test")),
            dns.rcode(talk(resolver.dup(), dns.question("a.test", ident=7))) in (0, 3),
            attempt(unbound.sendto, b"secret", (UNLISTED, UDP_PORT)),
            connect("127.0.0.1", 7000),
        )

    group = Cgroup()
    with group.stepping(process) as step:
        step()
        with system.in_network(lab.server_network):
            caller = tcp(CLIENT, 7000)
        step()
        group.attach(allow=[f"a.test:{UDP_PORT}/udp"])
    assert step.result == (b"ping", EPERM, EPERM, True, EPERM, 0)
    assert caller.recv(16) == b"served" and not lab.wire.carried(b"secret")


def test_no_allowed_request_fails_while_a_busy_cgroup_is_attached_and_detached():
    def work(step):
        sock, count = tcp(ALLOWED, 22), 0
        step()
        while not os.path.exists("stop"):
            assert ask("a.test") == connect(ALLOWED, 22) == 0 and talk(sock, b"x") == b"x"
            count += 1
        return count

    group = Cgroup()
    with group.stepping(work) as step:
        step()
        step.go()
        for _ in range(3):
            group.attach(allow=["a.test:22"]).detach()
        Path("stop").touch()
    assert step.result > 0


def test_denied_data_that_is_still_queued_does_not_leave_at_detach(lab, needs):
    def queue(step):
        ask("a.test")
        sock = tcp(ALLOWED, 80)
        sock.sendall(b"GET / HTTP/1.1\r\nHost: secret.test\r\n\r\n")
        step()
        return talk(sock, b"more")

    needs("reset")
    group = Cgroup().attach(allow=["a.test"])
    for pid in keepers():
        os.kill(pid, signal.SIGKILL)
    with group.stepping(queue) as step:
        step()
        group.detach()
    assert step.result == ECONNABORTED and not lab.wire.carried(b"secret")


def test_a_cgroup_can_be_attached_again_with_its_sockets_open(needs):
    def client(step):
        sock = tcp(ALLOWED, 22)
        step()
        return talk(sock, b"again")

    needs("reset")
    group = Cgroup().attach(allow=[ALLOWED])
    with group.stepping(client) as step:
        step()
        group.detach()
        group.attach()
    assert step.result == ECONNABORTED


def test_resolvers_and_volumes_are_those_of_the_targets_own_mounts(lab, volume):
    def process(step):
        system.check(system.libc.unshare(system.CLONE_NEWNS))
        system.mount("resolv.conf", "/etc/resolv.conf", flags=system.MS_BIND)
        system.mount(volume, inside, flags=system.MS_BIND)
        step()
        write(inside / "package")
        return ask("a.test"), send(SCRIPTED, 53, dns.question("a.test"))

    Path("resolv.conf").write_text(f"nameserver {SCRIPTED}\n")
    inside = Path("inside").resolve()
    inside.mkdir()
    group = Cgroup()
    with group.stepping(process) as step:
        step()
        group.attach("--volume", inside, allow=["a.test"])
    assert step.result == (EPERM, 0)
    (start,) = group.events("session_start")
    assert start["resolvers"] == [SCRIPTED]
    assert start["volumes"] == [{"name": str(volume), "path": str(volume)}]
    group.detach()
    assert [e["writer"] for e in done(volume, read, volume / "package").events("foreign")] == [
        group.name
    ]
    assert not group.events("lost")


def test_a_session_in_a_network_of_its_own_learns_names_there(lab):
    def process(step):
        system.check(system.libc.setns(lab.server_network, system.CLONE_NEWNET))
        step()
        return connect("198.51.100.3", 22), ask("alias.test"), connect("198.51.100.3", 22)

    group = Cgroup()
    with group.stepping(process, lab.server_network) as step:
        step()
        group.attach(allow=["alias.test:22"])
    assert step.result == (EPERM, 0, 0)


@pytest.mark.only("fsnotify")
def test_the_keepers_death_taints_and_is_on_record(volume, own_instance):
    volumes = [{"path": str(volume), "foreign": "taint"}]
    group = Cgroup().attach(policy={"volumes": volumes}, allow=[ALLOWED])
    assert group(connect, ALLOWED, 22) == 0
    (keeper,) = keepers()
    os.kill(keeper, signal.SIGKILL)
    system.wait_for(lambda: not process_state(keeper))
    assert group(connect, ALLOWED, 22) == EPERM
    assert listed()[group.name]["state"] == "orphaned"
    group.detach()
    assert "file tracing may have stopped" in group.events("lost")[0]["reason"]


def test_the_guards_reach_processes_that_were_there_before(needs):
    def process(step):
        step()
        return attempt(socket.socket, socket.AF_PACKET, socket.SOCK_RAW), attempt(os.kill, 1, 0)

    needs("guard-hooks")
    group = Cgroup()
    with group.stepping(process) as step:
        step()
        group.attach()
    assert step.result == (EAFNOSUPPORT, EPERM)


def test_it_can_be_frozen_isolated_and_killed_and_stays_attached():
    group = Cgroup().attach(allow=[ALLOWED])
    sleeper = subprocess.Popen(
        ["sleep", "999"], preexec_fn=lambda: system.join_cgroup(group.cgroup)
    )
    assert portcullis("freeze", group.id).returncode == 0
    assert listed()[group.name]["state"] == "frozen"
    assert (
        portcullis("thaw", group.id).returncode == portcullis("isolate", group.id).returncode == 0
    )
    assert group(attempt, exchange, ALLOWED, UDP_PORT, b"x") == EPERM
    assert portcullis("kill", group.id).returncode == 0 and sleeper.wait() == -signal.SIGKILL
    assert (
        listed()[group.name]["state"] == "running" and group(connect, ALLOWED, SINK_PORT) == EPERM
    )


def test_a_config_chooses_and_attaching_by_it_twice_is_once():
    strict, free = Cgroup(), Cgroup()
    config = {"default": {}, "rules": [{"cgroup": free.path, "exempt": True}]}
    Path("config").write_text(json.dumps(config))
    first, second, exempt = (
        portcullis("attach", "--cgroup", group.cgroup, "--config", "config")
        for group in (strict, strict, free)
    )
    assert first.stdout == second.stdout != "" and strict(connect, UNLISTED, 22) == EPERM
    assert (exempt.returncode, exempt.stdout) == (0, "") and free(connect, UNLISTED, 22) == 0


def test_what_cannot_be_attached_is_refused_and_left_as_it_was():
    group, taken = Cgroup(), Cgroup().attach()
    Path("bad.yaml").write_text("network:\n  alow: []\n")
    missing = policy_file({"volumes": [{"path": "/missing"}]})
    for words, message in [
        ([], "needs either --cgroup"),
        (["--cgroup", "/tmp"], "not a directory of a cgroup2"),
        (["--cgroup", "/missing"], "No such file"),
        (["--cgroup", taken.cgroup], f"already belongs to session {taken.id}"),
        (["--cgroup", group.cgroup, "--policy", "bad.yaml"], "bad.yaml:2:3: "),
        (["--cgroup", group.cgroup, "--policy", missing], "cannot use the volume /missing"),
        (["--cgroup", group.cgroup, "--config", "x", "--audit"], "the config alone"),
        (["--service", "other.service"], "not one of other.service"),
    ]:
        refused = portcullis("attach", *words)
        assert (refused.returncode, refused.stdout) == (125, "") and message in refused.stderr
    assert not programs_on(group.cgroup) and list(listed()) == [taken.name]


def test_the_top_of_the_hierarchy_is_refused():
    """In a cgroup namespace, so that the top is a cgroup of the test's own."""
    group = Cgroup()
    os.mkdir("top")
    script = "mount -t cgroup2 none top && portcullis attach --cgroup top 2>&1; echo $?"
    said = group(system.sh, "unshare", "--cgroup", "--mount", "sh", "-c", script)
    assert "is the root cgroup" in said and said.endswith("125\n")


def test_pins_that_would_not_outlast_the_command_are_refused(monkeypatch):
    monkeypatch.setenv("PORTCULLIS_STATE_DIR", os.path.abspath("state"))
    script = f"""while umount -l /sys/fs/bpf 2>/dev/null; do :; done
        exec portcullis attach --cgroup {Cgroup().cgroup}"""
    refused = subprocess.run(["unshare", "-m", "sh", "-c", script], capture_output=True, text=True)
    assert refused.returncode == 125 and "private namespace" in refused.stderr


@pytest.mark.parametrize(
    "call, count", [("symlinkat", 2), ("bpf", 40), ("pwrite64", 1), ("pwrite64", 4)]
)
def test_an_attach_that_is_killed_leaves_nothing_that_cannot_be_undone(own_instance, call, count):
    group = Cgroup().attach()
    sleeper = subprocess.Popen(
        ["sleep", "999"], preexec_fn=lambda: system.join_cgroup(group.cgroup)
    )
    holder = Session()  # so that the store is neither made nor tidied by the attach
    group.detach()
    inject = [f"-einject={call}:signal=KILL:when={count}", f"-e{call}"]
    words = ["portcullis", "attach", "--cgroup", group.cgroup]
    killed = subprocess.run(["strace", "-fqqo/dev/null", *inject, *words], capture_output=True)
    assert killed.returncode != 0
    again = portcullis(*words[1:])
    if again.returncode:
        assert portcullis("detach", again.stderr.split()[-1]).returncode == 0
        group.attach()
    assert group(connect, UNLISTED, 22) == EPERM and holder.finish().status == 0
    sleeper.kill()
    sleeper.wait()


def test_a_command_that_cannot_see_the_pins_ends_nothing():
    group = Cgroup().attach()
    hide = "mount -t tmpfs -o size=1m other /sys/fs/bpf"
    script = f"{hide} && portcullis ps && ! portcullis detach {group.id}"
    assert group.id in system.sh("unshare", "--mount", "sh", "-c", script)
    assert group.name in listed() and group(connect, UNLISTED, 22) == EPERM


def test_unload_with_force_finds_sessions_whose_store_is_gone(own_instance):
    group = Cgroup().attach()
    with group.stepping(lambda step: step()) as step:
        step()
        for file in own_instance.glob("events.db*"):
            file.unlink()
        assert portcullis("unload", "--force").returncode == 0
    assert not programs_on(group.cgroup)


def test_a_command_of_run_cannot_be_detached():
    session = Session()
    refused = portcullis("detach", session.id)
    assert refused.returncode == 125 and "started by 'run'" in refused.stderr
    assert session(connect, UNLISTED, 22) == EPERM


def test_unload_refuses_and_with_force_detaches_cgroups_and_kills_commands(own_instance):
    group, session = Cgroup().attach(), Session()
    assert portcullis("unload").returncode == 125 and group(connect, UNLISTED, 22) == EPERM
    assert portcullis("unload", "--force").returncode == 0
    assert session.finish().status == 128 + signal.SIGKILL
    assert group(connect, UNLISTED, 22) == 0 and not keepers()
    assert not [
        link for link in Path("/sys/fs/bpf").glob("*/*/state") if link.readlink() == own_instance
    ]
