# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The agent: its output, its endpoints, its config, and its death."""

import json
import os
import shutil
import signal
import subprocess
import time
from errno import EPERM
from pathlib import Path

import pytest
from agent import Agent, get, metrics, write_config, written
from attached import Cgroup
from files import done, read, write
from harness import Session, ask, connect, portcullis, run, send, start_child, stored
from lab import system
from lab.lab import ALLOWED, UDP_PORT, UNLISTED
from pins import keepers, listed, pin_dir

pytestmark = pytest.mark.usefixtures("own_instance")

# For what does not depend on the kernel.
heavy = pytest.mark.heavy

DENIALS = 'events_total{type="connect",verdict="deny"}'


def allowing(*rules):
    return {"network": {"allow": list(rules)}}


def in_order(events):
    return sorted(events, key=lambda event: (event["session_id"], event["seq"]))


@heavy
def test_every_event_is_a_line_of_its_file_or_its_standard_output():
    write_config()
    agent = Agent()
    first = run(["curl", "-s", f"http://{UNLISTED}/"])
    system.wait_for(lambda: written("session_end"))
    write_config(events="-")
    agent.stop()
    second = run(["true"])
    with open("out", "w") as out:
        assert Agent(stdout=out).stop() == 0
    assert in_order(written()) == first.all and in_order(written(file="out")) == second.all
    assert os.stat("events.jsonl").st_mode & 0o007 == 0


def test_killing_it_changes_no_verdict_and_its_file_has_each_event_once(lab):
    def load():
        rounds = 0
        while not rounds or not os.path.exists("stop"):
            assert ask("a.test") == connect(ALLOWED, 22) == 0
            assert send(UNLISTED, UDP_PORT, b"secret") == EPERM
            rounds += 1
            time.sleep(0.002)
        return rounds

    group = Cgroup()
    write_config(rules=[{"cgroup": group.path, "policy": allowing("a.test:22")}])
    agent = Agent()
    finished = start_child(load, group.cgroup)
    for _ in range(3):
        size = os.path.getsize("events.jsonl")
        system.wait_for(lambda: os.path.getsize("events.jsonl") > size)
        agent.stop(signal.SIGKILL)
        agent = Agent()
    Path("stop").touch()
    rounds = finished()
    group.remove()
    system.wait_for(lambda: written("session_end"))
    assert [event["seq"] for event in in_order(written())] == list(range(1, len(stored()) + 1))
    assert len(written(verdict="deny")) == rounds and not lab.wire.carried(b"secret")


@heavy
def test_a_line_that_was_cut_short_or_not_noted_is_written_once(own_instance):
    write_config()
    agent = Agent()
    noted = (own_instance / "agent.position").read_text()
    events = run(["true"]).all
    agent.stop()
    (own_instance / "agent.position").write_text(noted)
    os.truncate("events.jsonl", os.path.getsize("events.jsonl") - 20)
    Agent().stop()
    assert in_order(written()) == events


@heavy
def test_a_rotated_file_is_reopened_at_sigusr1():
    write_config()
    agent = Agent()
    first = run(["true"])
    system.wait_for(lambda: written("session_end"))
    os.rename("events.jsonl", "old.jsonl")
    agent.process.send_signal(signal.SIGUSR1)
    system.wait_for(Path("events.jsonl").exists)
    second = run(["true"])
    agent.stop()
    assert in_order(written(file="old.jsonl")) == first.all and in_order(written()) == second.all


@heavy
def test_a_reader_that_stalls_holds_nothing_up_and_misses_nothing():
    write_config(events="-")
    agent = Agent(stdout=subprocess.PIPE)
    session = Session("--quiet")
    session(lambda: [send(UNLISTED, UDP_PORT) for _ in range(500)])
    system.wait_for(lambda: metrics()[DENIALS] == 500)
    assert metrics()["output_backlog_events"] > 0 and get("/healthz") == (200, "ok\n")
    events = session.finish().all
    assert in_order(json.loads(agent.process.stdout.readline()) for _ in events) == events


@heavy
def test_a_full_disk_under_its_file_is_told_and_loses_nothing():
    with system.mounted("small", "small", "tmpfs", options="size=256k") as small:
        (small / "filler").write_bytes(bytes(250_000))
        write_config(events=f"{small}/events")
        agent = Agent()
        session = Session("--quiet")
        session(lambda: [send(UNLISTED, UDP_PORT) for _ in range(100)])
        events = session.finish().all
        system.wait_for(lambda: get("/healthz")[0] == 503)
        assert "No space left" in agent.log.read_text()
        (small / "filler").unlink()
        system.wait_for(lambda: not metrics()["output_backlog_events"])
        assert in_order(written(file=small / "events")) == events and get("/healthz")[0] == 200


@heavy
def test_metrics_count_and_are_served_on_loopback_alone():
    write_config()
    Agent()
    assert metrics()[DENIALS] == 0 and metrics()["ready"] == 1
    session = Session()
    session(connect, UNLISTED, 22)
    system.wait_for(lambda: metrics()[DENIALS] == 1)
    assert metrics()['sessions{kind="run",mode="enforce"}'] == metrics()["alerts_total"] == 1
    assert get("/readyz") == (200, "ready\n") and get("/other")[0] == 404
    assert system.sh("ss", "-Hltn", "sport", "=", "9474").split()[3] == "127.0.0.1:9474"


@heavy
def test_promtool_accepts_the_metrics_and_each_is_documented():
    write_config()
    Agent()
    assert system.sh("promtool", "check", "metrics", input=get("/metrics")[1]) == ""
    page = (Path(__file__).parents[2] / "docs/agent.md").read_text()
    assert [name for name in metrics() if f"`{name.partition('{')[0]}`" not in page] == []


@heavy
def test_it_is_not_ready_unless_a_live_try_is_denied():
    write_config()
    run(["true"])
    (pin_dir() / "core/connect4").unlink()
    os.link(pin_dir() / "core/connect6", pin_dir() / "core/connect4")
    failed = portcullis("agent", "--config", "agent.yaml")
    assert failed.returncode == 125 and "connect4" in failed.stderr and "ready" not in failed.stderr


@heavy
def test_it_feeds_the_watchdog_and_says_when_it_stops():
    write_config()
    agent = Agent(WATCHDOG_USEC="100000")
    for _ in range(3):
        agent.await_notice("WATCHDOG=1")
    agent.process.terminate()
    assert agent.await_notice("STOPPING=1") and agent.process.wait() == 0


@heavy
def test_it_keeps_only_the_capabilities_that_it_needs():
    write_config()
    status = Path(f"/proc/{Agent().process.pid}/status").read_text()
    sets = dict(line.split(":\t") for line in status.splitlines())
    kept = system.sh("capsh", f"--decode={sets['CapBnd']}").strip().partition("=")[2]
    assert (
        kept.replace("cap_", "").split(",")
        == (
            "chown dac_override dac_read_search net_admin net_raw "
            "sys_chroot sys_ptrace sys_admin perfmon bpf"
        ).split()
    )
    assert sets["CapPrm"] == sets["CapEff"] == sets["CapBnd"] and sets["NoNewPrivs"] == "1"


def test_cgroups_get_the_first_rule_that_matches_also_when_they_appear_later():
    top = Cgroup()
    early, exempt = Cgroup(top.cgroup, "job-1"), Cgroup(top.cgroup, "job-admin")
    write_config(
        rules=[
            {"cgroup": exempt.path, "exempt": True},
            {"cgroup": f"{top.path}/job-*", "policy": allowing(ALLOWED), "group": "jobs"},
            {"cgroup": f"{top.path}/*/step", "policy": {}},
        ]
    )
    Agent()
    assert early(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))) == (0, EPERM)
    late, other = Cgroup(top.cgroup, "job-2"), Cgroup(top.cgroup, "other")
    step = Cgroup(other.cgroup, "step")
    system.wait_for(lambda: set(listed()) == {"job-1", "job-2", "step"})
    assert late(connect, UNLISTED, 22) == step(connect, ALLOWED, 22) == EPERM
    assert exempt(connect, UNLISTED, 22) == other(connect, UNLISTED, 22) == 0
    assert listed()["job-2"]["group"] == "jobs" and not keepers()


@heavy
def test_a_cgroup_that_cannot_be_attached_shows_in_readiness():
    group = Cgroup()
    write_config(rules=[{"cgroup": group.path, "policy": {"volumes": [{"path": "/missing"}]}}])
    agent = Agent()
    assert get("/readyz") == (503, "cgroups that could not be attached: 1\n")
    assert "/missing" in agent.log.read_text()
    group.remove()
    system.wait_for(lambda: get("/readyz")[0] == 200)


@heavy
def test_sighup_reloads_live_sessions_and_a_bad_config_is_refused_with_its_line():
    group, untouched = Cgroup(), Session()
    Path("policy.yaml").write_text(json.dumps(allowing(ALLOWED)))
    config = write_config(rules=[{"cgroup": group.path, "policy": "policy.yaml"}], default={})
    agent = Agent()
    Path("policy.yaml").write_text(json.dumps(allowing(UNLISTED)))
    assert "in force" in agent.reload() and "in force" in agent.reload()
    assert len(stored("--type", "policy")) == 1 and untouched(connect, UNLISTED, 22) == EPERM

    config.write_text("events: events.jsonl\nrules:\n  - cgrop: /x\n")
    assert "refused" in agent.reload() and "agent.yaml:3:5: " in agent.log.read_text()
    assert metrics()["config_last_reload_successful"] == 0
    assert group(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))) == (EPERM, 0)
    checked = portcullis("agent", "--check", "--config", config)
    assert checked.returncode == 125 and checked.stderr.startswith(f"{config}:3:5: ")

    # What starts meanwhile, the agent included, goes by the config that was last accepted.
    assert portcullis("attach", "--cgroup", Cgroup().cgroup, "--config", config).returncode == 0
    agent.stop(signal.SIGKILL)
    Agent()
    assert metrics()["config_last_reload_successful"] == 0 and group(connect, UNLISTED, 22) == 0


@heavy
def test_a_restart_applies_no_edit_and_a_reload_leaves_a_policy_that_was_given_by_hand():
    ruled, by_hand = Cgroup(), Cgroup()

    def edit(policy):
        write_config(rules=[{"cgroup": g.path, "policy": policy} for g in (ruled, by_hand)])

    edit({})
    Agent().stop(signal.SIGKILL)
    assert portcullis("reload", by_hand.name, "--allow", UNLISTED).returncode == 0
    edit(allowing(ALLOWED))
    agent = Agent()
    assert ruled(connect, ALLOWED, 22) == EPERM and "until a reload" in agent.log.read_text()
    agent.reload()
    assert (ruled(connect, ALLOWED, 22), by_hand(connect, ALLOWED, 22)) == (0, EPERM)


@heavy
def test_a_config_that_cannot_be_put_to_use_leaves_the_running_one():
    write_config()
    agent = Agent()
    write_config(listen="127.0.0.1:9475", events="/missing/events")
    assert "refused" in agent.reload() and get("/healthz")[0] == 200
    write_config(listen="127.0.0.1:9475")
    assert "in force" in agent.reload() and get("/healthz", "127.0.0.1:9475")[0] == 200


@heavy
def test_it_does_not_start_with_a_bad_config_or_beside_another():
    Path("bad.yaml").write_text("listen: everywhere\n")
    failed = portcullis("agent", "--config", "bad.yaml")
    assert failed.returncode == 125 and failed.stderr.startswith("bad.yaml:1:9: ")
    write_config()
    Agent()
    assert "another agent is running" in portcullis("agent", "--config", "agent.yaml").stderr
    assert "stop it first" in portcullis("unload", "--force").stderr


def test_files_stay_traced_and_nothing_is_tainted_while_it_is_away(volume):
    writer = done(volume, write, volume / "orders")
    group = Cgroup()
    policy = {**allowing(ALLOWED), "volumes": [{"path": str(volume), "foreign": "taint"}]}
    write_config(rules=[{"cgroup": group.path, "policy": policy}])
    Agent().stop(signal.SIGKILL)
    assert group(connect, ALLOWED, 22) == 0
    group(read, volume / "orders")
    assert group(connect, ALLOWED, 22) == EPERM
    Agent().stop()
    assert [event["writer"] for event in written("foreign")] == [writer.name]


@heavy
def test_the_config_that_is_shipped_is_valid():
    shutil.copy(Path(__file__).parents[2] / "deploy/agent.yaml", "agent.yaml")
    assert portcullis("agent", "--check", "--config", "agent.yaml").stdout == "valid\n"
