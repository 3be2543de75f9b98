# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A runner's host from the package's installation to its removal."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from agent import get, written
from attached import Cgroup
from ci import pull_request, session_in
from harness import connect, select_events, stored
from host.machine import CONFIG, IMAGE, configure, install, journal, package, systemctl
from host.machine import unit_property, worker
from lab.lab import UNLISTED
from lab.system import sh, wait_for
from pins import PINS, programs_on
from upgrade import relabelled

EVENTS = "/var/log/portcullis/events.jsonl"
PATIENCE = 300

# Each round is one allowed request and one denied, and leaves a line in the job's own directory.
ROUNDS = f"""until [ -e /CACHE/stop ]; do
    busybox wget -qO- a.test/?NAME >/dev/null && echo ok || echo failed
    busybox wget -qO- {UNLISTED}/?secret 2>/dev/null && echo leaked
    busybox sleep 0.5
done >OUT"""


def earlier_package():
    sh("dpkg-deb", "--raw-extract", package(), "earlier")
    relabelled("earlier/usr/bin/portcullis", "earlier/usr/bin/portcullis")
    control = Path("earlier/DEBIAN/control")
    control.write_text(re.sub(r"(Version: .*)", r"\1~earlier", control.read_text()))
    sh("dpkg-deb", "-Znone", "--build", "earlier", "earlier.deb")
    return Path("earlier.deb")


def agent_pid():
    return int(unit_property("portcullis", "MainPID"))


def test_two_jobs_outlast_the_agents_death_and_an_upgrade(lab, engine):
    cache = Path("cache").resolve()
    cache.mkdir()
    cache.chmod(0o777)
    runners = {
        "fork": worker(event="pull_request", payload=pull_request(), job="fork"),
        "main": worker(job="main"),
    }
    outputs = {name: runner.workspace / "rounds" for name, runner in runners.items()}

    def fork(w):
        script = (
            ROUNDS.replace("/CACHE", str(cache)).replace("NAME", "fork").replace("OUT", "rounds")
        )
        return w.hook("started"), w.step(f"echo orders >{cache}/package\n{script}")

    def main(w):
        script = (
            ROUNDS.replace("CACHE", "cache").replace("NAME", "main").replace("OUT", "/w/rounds")
        )
        script += "\ncat /cache/package; wget -qO- a.test/?tainted || echo narrowed"
        mounts = f"-v {cache}:/cache -v {w.workspace}:/w"
        return w.hook("started"), w.step(f"docker run --rm {mounts} {IMAGE} sh -c '{script}'")

    def rounds(name):
        return outputs[name].read_text().split() if outputs[name].exists() else []

    def both_go_on():
        for name in runners:
            count = len(rounds(name))
            wait_for(lambda: len(rounds(name)) > count + 1, PATIENCE)

    install(earlier_package())
    policy = {
        "network": {"allow": ["a.test"], "sockets": ["/run/docker.sock"]},
        "volumes": [{"path": str(cache), "name": "cache", "foreign": "taint", "ignore": ["stop"]}],
    }
    configure({}, rules=[{"job": {"repository": "acme/*"}, "policy": policy}], events=EVENTS)
    systemctl("restart", "portcullis")
    finished = {name: runners[name].begin(job) for name, job in (("fork", fork), ("main", main))}
    both_go_on()
    cgroups = [
        *lab.cgroup.glob("portcullis-*"),
        *Path("/sys/fs/cgroup/system.slice").glob("docker-*"),
    ]
    before = [programs_on(cgroup) for cgroup in cgroups]
    assert len(cgroups) == 3

    killed = agent_pid()
    os.kill(killed, signal.SIGKILL)
    both_go_on()
    wait_for(
        lambda: agent_pid() not in (0, killed)
        and systemctl("show", "-P", "SubState", "portcullis") == "running"
    )
    install()
    both_go_on()
    swapped = [len(old - programs_on(cgroup)) for old, cgroup in zip(before, cgroups)]
    assert swapped == [11] * 3, journal("portcullis")

    good = CONFIG.read_text()
    CONFIG.write_text(good.replace('"allow"', '"alow"'))
    assert subprocess.run(["systemctl", "reload", "portcullis"]).returncode != 0
    line = good[: good.index('"allow"')].count("\n") + 1
    assert f"{CONFIG}:{line}:" in journal("portcullis") and get("/readyz")[0] == 200
    both_go_on()
    CONFIG.write_text(good)

    (cache / "stop").touch()
    results = {name: wait() for name, wait in finished.items()}
    assert results["main"][1].log.split()[0] == "orders" and "narrowed" in results["main"][1].log
    assert not lab.wire.carried(b"secret") and not lab.wire.carried(b"tainted")
    wait_for(lambda: len(written("session_end", file=EVENTS)) == 2)
    for name, (started, _) in results.items():
        session = session_in(started.log)["session_id"]
        events = sorted(written(file=EVENTS, session_id=session), key=lambda event: event["seq"])
        count = len(rounds(name))
        assert (
            rounds(name) == ["ok"] * count
            and lab.web.requests.count(("a.test", f"/?{name}")) == count
        )
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        assert len(events) == len(stored("--session", session)) and not select_events(
            events, "lost"
        )
        assert len(select_events(events, "connect", verdict="deny", addr=UNLISTED)) == count
        assert len(select_events(events, "flow", name="a.test")) == count
        assert {event["labels"]["commit"] for event in events} == {events[0]["labels"]["commit"]}
        print(f"{name}: {count} rounds, {len(events)} events")
    assert [event["writer"] for event in written("taint", file=EVENTS)] == ["fork"]


def test_removing_the_package_releases_every_pin(installed, monkeypatch):
    configure({})
    ours = Cgroup().attach()
    monkeypatch.setenv("PORTCULLIS_STATE_DIR", os.path.abspath("state"))
    others = Cgroup().attach()
    monkeypatch.delenv("PORTCULLIS_STATE_DIR")
    sh("dpkg", "--remove", "portcullis")
    assert not PINS.exists() and unit_property("portcullis", "ActiveState") == "inactive"
    assert ours(connect, UNLISTED, 22) == others(connect, UNLISTED, 22) == 0
    wait_for(
        lambda: "trace_exec" not in {p.get("name") for p in json.loads(sh("bpftool", "-j", "prog"))}
    )
    assert Path("/var/lib/portcullis/events.db").exists()
    install()
    assert get("/readyz")[0] == 200
    assert stored("--session", ours.id)[-1]["reason"] == "it was detached"
