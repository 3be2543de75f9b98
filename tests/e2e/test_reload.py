# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Replacing a live session's policy."""

import json
import os
import signal
import subprocess
from errno import ECONNABORTED, EPERM
from pathlib import Path

import pytest
from attached import Cgroup, policy_file, reload
from files import done, member, read, write
from harness import Session, ask, connect, portcullis, send, start_child, stored, succeed, talk, tcp
from lab import dns, system
from lab.lab import ALLOWED, SCRIPTED, SINK_PORT, UDP_PORT, UNLISTED
from pins import keepers, leftovers, listed


def test_the_new_policy_holds_at_once_and_each_event_names_its_own_rule(lab):
    session = Session(allow=[f"{ALLOWED}:22"])
    assert session(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))) == (0, EPERM)
    reload(session, allow=[f"{UNLISTED}:22"])
    assert session(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))) == (EPERM, 0)
    now = listed()[session.name]["policy_digest"]
    allowed = session.events("connect", verdict="allow")
    assert [e["rule"] for e in allowed] == [f"{ALLOWED}:22", f"{UNLISTED}:22"]
    (start,), (change,) = session.events("session_start"), session.events("policy")
    assert (change["previous_digest"], change["policy_digest"]) == (start["policy_digest"], now)
    assert change["policy"]["network"]["allow"] == [f"{UNLISTED}:22"]
    assert [e["seq"] for e in session.all] == list(range(1, len(session.all) + 1))
    assert not leftovers(lab, session.id)


@pytest.mark.parametrize("kind", ["run", "attach"])
def test_good_and_bad_policies_under_load_leave_no_instant_with_neither(lab, kind):
    def load():
        lasting, rounds = tcp(ALLOWED, 5432), 0
        while not rounds or not os.path.exists("stop"):
            assert ask("a.test") == connect(ALLOWED, 22) == 0 and talk(lasting, b"x") == b"x"
            assert ask("secret.test") == send(UNLISTED, UDP_PORT, b"secret") == EPERM
            assert connect(UNLISTED, 22) == EPERM
            rounds += 1
        return rounds

    needed = ["a.test:22", f"{ALLOWED}:5432"]
    policies = [
        {"allow": needed, "record_types": ["A", "AAAA"]},
        {"allow": [f"n{i}.test" for i in range(500)] + needed[::-1], "record_types": ["TXT", "A"]},
    ]
    Path("broken.yaml").write_text("network:\n  allow: [a.test:99999]\n")
    unusable = policy_file({"volumes": [{"path": "/missing"}]})
    session = Session("--quiet", **policies[0]) if kind == "run" else Cgroup().attach(**policies[0])
    loads = [start_child(load, session.cgroup) for _ in range(2)]
    for turn in range(1, 9):
        reload(session, **policies[turn % 2])
        bad = portcullis("reload", session.id, "--policy", ["broken.yaml", unusable][turn % 2])
        assert bad.returncode == 125 and ["broken.yaml:2:11: ", "/missing"][turn % 2] in bad.stderr
    Path("stop").touch()
    assert all(rounds() for rounds in loads)
    assert not lab.wire.carried(b"secret") and len(session.stored("policy")) == 8
    assert {e["rule"] for e in session.stored("connect") if e["verdict"] == "allow"} == set(needed)


def test_learned_addresses_stay_and_follow_the_new_rules_of_their_own_names():
    session = Session(allow=["a.test:22", "tenant.test:22"])
    assert session(lambda: (ask("a.test"), ask("tenant.test"))) == (0, 0)
    reload(session, allow=["tenant.test:5432"])
    assert session(lambda: (connect(ALLOWED, 5432), connect(ALLOWED, 22))) == (0, EPERM)


def test_an_open_connection_goes_on_only_if_the_new_policy_allows_it(lab, needs):
    def client(step):
        ask("a.test")
        kept, lost = tcp(ALLOWED, 22), tcp(ALLOWED, 5432)
        assert talk(kept, b"1") == talk(lost, b"1") == b"1"
        step()
        return talk(kept, b"2"), talk(lost, b"secret")

    needs("reset")
    session = Session(allow=["a.test:22", "a.test:5432"])
    with session.stepping(client) as step:
        step()
        reload(session, allow=["a.test:22"])
    assert step.result == (b"2", ECONNABORTED) and not lab.wire.carried(b"secret")


def test_a_rule_that_stays_keeps_what_it_has_spent(lab):
    def upload():
        with tcp(ALLOWED, SINK_PORT) as sock:
            sock.sendall(bytes(600))

    rule = {"host": f"{ALLOWED}:{SINK_PORT}", "max_upload": 1000}
    session = Session(allow=[rule])
    session(upload)
    system.wait_for(lambda: len(lab.sunk) == 600)
    reload(session, allow=["a.test", rule])
    session(upload)
    assert session.alerts() == ["max_upload"] and len(lab.sunk) == 600


def test_taint_and_isolation_outlast_it(volume):
    done(volume, write, volume / "orders")
    session = member(volume, foreign="taint", network={"allow": [ALLOWED]})
    session(read, volume / "orders")
    reload(session, {"tainted": {"allow": [UNLISTED]}}, allow=[ALLOWED, UNLISTED])
    assert session(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))) == (EPERM, 0)
    portcullis("isolate", session.id)
    reload(session, {"mode": "audit"}, allow=[UNLISTED])
    assert session(connect, UNLISTED, 22) == EPERM


@pytest.mark.parametrize("kind", ["run", "attach"])
def test_volumes_come_and_go_and_the_group_stays(volume, kind):
    def with_volumes(*paths):
        volumes = [{"path": str(path), "name": path.name, "foreign": "taint"} for path in paths]
        return reload(session, {"volumes": volumes, "group": "other"}, allow=[ALLOWED])

    second = volume.with_name("second")
    second.mkdir()
    session = Session("--group", "own") if kind == "run" else Cgroup().attach("--group", "own")
    assert "keeps the group" in with_volumes(volume).stderr
    session(write, volume / "one")
    with_volumes(second, volume)
    session(lambda: (write(second / "two"), write(volume / "three")))
    with_volumes()
    session(write, volume / "four")
    system.wait_for(lambda: len(keepers()) == (kind == "attach"))
    created = [(e["volume"], e["path"]) for e in session.stored("file") if e["op"] == "create"]
    assert created == [("volume", "one"), ("second", "two"), ("volume", "three")]
    assert session(connect, ALLOWED, 22) == 0
    assert done(volume, read, volume / "one", group="own").events("consume")


def test_audit_mode_can_be_left_and_entered():
    group = Cgroup().attach("--audit")
    outcomes = [group(connect, UNLISTED, 22)]
    for policy in ({}, {"mode": "audit"}):
        reload(group, policy)
        outcomes.append(group(connect, UNLISTED, 22))
    assert outcomes == [0, EPERM, 0] and listed()[group.name]["mode"] == "audit"
    assert [e["verdict"] for e in group.events("connect")] == ["audit", "deny", "audit"]
    assert "is not confined" in reload(Session("--audit")).stderr


def test_a_session_gains_nothing_by_editing_its_resolv_conf_and_hosts_first(lab):
    lab.write_etc("hosts", f"{ALLOWED} known.test\n")
    session = Session()
    lab.write_etc("resolv.conf", f"nameserver {SCRIPTED}\n")
    lab.write_etc("hosts", f"{UNLISTED} known.test\n")
    reload(session, allow=["known.test:22"])
    assert session(send, SCRIPTED, 53, dns.question("known.test")) == EPERM
    assert session(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))) == (0, EPERM)


def test_what_cannot_be_reloaded_is_refused():
    ended, live = Session().finish(), Session()
    Path("config").write_text("default: {}")
    for words, message in [
        ([ended.id, "--allow", "a.test"], "it has ended"),
        (["nobody", "--allow", "a.test"], "no such session"),
        ([live.id], "needs either --policy"),
        ([live.id, "--add"], "--add takes --allow and --volume"),
        ([live.id, "--add", "--allow", "a.test", "--audit"], "--add takes --allow and --volume"),
        ([live.id, "--config", "config"], "no config chose its policy"),
    ]:
        refused = portcullis("reload", *words)
        assert refused.returncode == 125 and message in refused.stderr
    assert not stored("--session", live.id, "--type", "policy")


def test_what_the_new_policy_lacks_is_named(volume):
    secret = Path("secret").resolve()
    policy = {
        "volumes": [{"path": str(volume), "foreign": "taint"}],
        "secrets": [str(secret)],
        "tainted": {"allow": ["a.test"]},
        "respond": {"on_alert": "isolate"},
    }
    allow = [{"host": "a.test", "max_upload": 9}, *(f"n{i}.test" for i in range(20))]
    session = Session(policy=policy, allow=allow, deny=["b.test"], loopback="deny")
    assert reload(session, policy, allow=allow, deny=["b.test"], loopback="deny").stderr == ""

    said = portcullis("reload", session.id, "--allow", "a.test", "--volume", "volume").stderr
    for dropped in [
        "allow rules: max_upload of a.test, n0.test, ",
        " and 11 more\n",
        "deny rules: b.test\n",
        "tainted.allow rules: a.test\n",
        f"volumes: foreign of {volume}\n",
        f"secrets: {secret}\n",
        "responses: on_alert\n",
        "settings: loopback\n",
        f"reload {session.id} --add --allow RULE",
    ]:
        assert dropped in said
    assert f"volumes: {volume}\n" in portcullis("reload", session.id, "--allow", "a.test").stderr


def test_add_keeps_all_that_the_session_has(volume):
    def add(*words):
        added = portcullis("reload", session.id, "--add", *words, cwd="/")
        assert (added.returncode, added.stderr) == (0, "")
        return session.stored("policy")[-1]["policy"]

    policy = {
        "secrets": [f"{Path.cwd()}/🔑"],
        "respond": {"on_denials": {"count": 9, "action": "kill"}},
    }
    network = {"allow": [{"host": f"{ALLOWED}:22", "max_upload": 9}], "deny": ["b.test"]}
    Path("p").write_text(json.dumps({**policy, "network": network}, ensure_ascii=False))
    session = Session("--policy", "p", "--volume", "volume", "--group", "own")
    wanted = session.stored("session_start")[0]["policy"]
    wanted["network"]["allow"].append(f"{UNLISTED}:22")
    wanted["volumes"] = [{"path": str(volume)}]
    assert add("--allow", f"{UNLISTED}:22", "--allow", f"{ALLOWED}:22") == wanted
    assert session(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))) == (0, 0)

    second = volume.with_name("second")
    second.mkdir()
    add("--volume", second)
    session(lambda: (write(volume / "one"), write(second / "two")))
    assert [e["path"] for e in session.events("file", op="create")] == ["one", "two"]


def test_additions_at_the_same_time_are_all_kept():
    session, names = Session(), [f"n{i}.test" for i in range(4)]
    command = ["portcullis", "reload", session.id, "--add", "--allow"]
    assert not any(adding.wait() for adding in [subprocess.Popen([*command, n]) for n in names])
    assert sorted(session.stored("policy")[-1]["policy"]["network"]["allow"]) == names


def test_add_weakens_no_volume_and_warns_of_a_rule_that_is_denied(volume):
    (volume / "inner").mkdir()
    session = Session(policy={"volumes": [{"path": str(volume)}]}, deny=["b.test"])
    refused = portcullis("reload", session.id, "--add", "--volume", volume / "inner")
    assert refused.returncode == 125 and "would lose that one's settings" in refused.stderr
    added = portcullis("reload", session.id, "--add", "--allow", "b.test")
    assert added.returncode == 0 and added.stderr.count("a deny rule covers all of it") == 1


@pytest.mark.heavy
def test_ctrl_c_does_not_cut_a_reload_short():
    session = Session()
    interrupting = "strace -fqo /dev/null -e trace=bpf -e inject=bpf:signal=SIGINT".split()
    words = ["portcullis", "reload", session.id, "--allow", ALLOWED]
    assert subprocess.run([*interrupting, *words]).returncode in (0, -signal.SIGINT)
    assert session(connect, ALLOWED, 22) == 0 and session.events("policy")


@pytest.mark.heavy
def test_a_grant_after_a_killed_reload_brings_no_rule_back():
    session, outcomes = Session(), set()

    def tighten(*injection):
        succeed("reload", session.id, "--allow", UNLISTED)
        tracing = ["strace", "-fqqo", "calls", "-ebpf", *injection]
        subprocess.run([*tracing, "portcullis", "reload", session.id, "--allow", "a.test"])

    tighten()
    tighten()
    callers = [line.split()[0] for line in Path("calls").read_text().splitlines() if "bpf(" in line]
    calls = max(map(callers.count, set(callers)))
    for count in range(calls - 15, calls + 2):
        tighten(f"-einject=bpf:signal=KILL:when={count}")
        verdict = session(connect, UNLISTED, 22)
        succeed("grant", session.id, "b.test")
        assert session(connect, UNLISTED, 22) == verdict, count
        succeed("revoke", session.id, "b.test")
        outcomes.add(verdict)
    assert outcomes == {0, EPERM}
