# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The agent's unit, and the drop-in for other services."""

import json
import os
import re
import signal
import subprocess
from errno import EPERM, EROFS
from pathlib import Path

import pytest
from agent import get
from attached import Cgroup, reload
from harness import Run, connect, portcullis, stored
from host.machine import CONFIG, configure, journal, service, systemctl, unit_property
from lab.lab import ALLOWED, UNLISTED
from lab.system import sh, wait_for
from pins import keepers, listed

pytestmark = pytest.mark.usefixtures("installed")


def test_the_unit_runs_ready_and_confined_and_logs_to_the_journal():
    assert (unit_property("portcullis", "UnitFileState"), get("/readyz")[0]) == ("enabled", 200)
    assert sh("systemd-analyze", "verify", "portcullis.service") == ""
    status = Path(f"/proc/{unit_property('portcullis', 'MainPID')}/status").read_text()
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status

    group, volume = Cgroup(), Path.cwd()
    policy = {"network": {"allow": ["a.test"]}, "volumes": [{"path": str(volume)}]}
    configure({}, rules=[{"cgroup": group.path, "policy": policy}])
    with group.stepping(lambda step: (step(), connect(UNLISTED, 22), Path("made").touch())) as step:
        step()
        systemctl("reload", "portcullis")
        wait_for(lambda: group.name in listed())
    assert step.result[1] == EPERM
    wait_for(lambda: '"path":"made"' in journal("portcullis"))
    events = [json.loads(line) for line in journal("portcullis").splitlines() if line[:1] == "{"]
    assert [e["addr"] for e in events if e["session"] == group.name and e["alert"]] == [UNLISTED]


def test_reloading_a_bad_config_fails_with_its_line_and_the_agent_stays():
    configure({})
    systemctl("reload", "portcullis")
    pid = unit_property("portcullis", "MainPID")
    CONFIG.write_text("default: {}\nlisten: [\n")
    assert subprocess.run(["systemctl", "reload", "portcullis"]).returncode != 0
    assert f"{CONFIG}:3:1: " in journal("portcullis")
    assert unit_property("portcullis", "MainPID") == pid and get("/readyz")[0] == 200
    configure({})


def test_the_drop_in_covers_a_services_first_process_with_or_without_the_agent(lab):
    configure(
        {}, rules=[{"cgroup": "/system.slice/web*", "policy": {"network": {"allow": [ALLOWED]}}}]
    )
    service(
        "web",
        "Type=notify",
        "NotifyAccess=all",
        "User=nobody",
        "ProtectSystem=strict",
        f"ExecStartPre=-/bin/busybox wget -qO- {UNLISTED}/?first",
        f"ExecStart=/bin/sh -c 'busybox wget -qO- {ALLOWED}/?main; "
        "systemd-notify --ready; exec sleep 999'",
    )
    for agent in ("stop", "start"):
        systemctl(agent, "portcullis")
        systemctl("restart", "web")
        (denied,) = stored("--session", "web.service", "--type", "connect", "--verdict", "deny")
        assert (denied["addr"], denied["labels"]) == (UNLISTED, {"unit": "web.service"})
    assert [path for _, path in lab.web.requests] == ["/?main"] * 2
    systemctl("stop", "web")
    wait_for(lambda: not listed())


def test_a_service_whose_policy_cannot_be_attached_fails(lab):
    configure({"volumes": [{"path": "/missing"}]})
    service("broken", "Type=oneshot", f"ExecStart=/bin/busybox wget -qO- {UNLISTED}")
    assert subprocess.run(["systemctl", "start", "broken"]).returncode != 0
    assert "cannot use the volume /missing" in journal("broken") and not lab.web.requests


@pytest.mark.parametrize("began", ["enforce", "audit"])
def test_the_agents_isolate_stops_writes_and_leaves_the_hosts_mounts_alone(began, monkeypatch):
    """Only the fsnotify back end needs a mount for it. GUEST_SUITE=trixie-backports has that."""
    checks = json.loads(portcullis("doctor", "--json").stdout)["checks"]
    mounts = any(check["name"] == "files-fsnotify" and check["ok"] for check in checks)
    monkeypatch.setenv("PORTCULLIS_FILE_BACKEND", "fsnotify" if mounts else "hooks")
    configure({})
    systemctl("restart", "portcullis")
    volume, before = Path("volume").resolve(), Path("/proc/1/mountinfo").read_text()
    volume.mkdir()
    policy = {"volumes": [{"path": str(volume)}], "respond": {"on_alert": "isolate"}}
    script = f"echo; read _; busybox nc {UNLISTED} 22; read _; echo x > {volume}/f"
    job = Run(script, policy={**policy, "mode": began})
    job.readline()
    job.id = job.name
    reload(job, policy)

    others = [job.process.pid, *keepers()]  # which could act in the agent's place
    for pid in others:
        os.kill(pid, signal.SIGSTOP)
    try:
        job.tell()
        wait_for(lambda: re.search(f'"{job.name}".*"type":"control"', journal("portcullis")))
        wait_for(lambda: not mounts or f"{job.name} can still write" in journal("portcullis"))
    finally:
        for pid in others:
            os.kill(pid, signal.SIGCONT)
    assert Path("/proc/1/mountinfo").read_text() == before
    (volume / "the host still can").touch()
    job.finish()
    if mounts and began == "audit":
        assert f"{job.name} can still write to its volumes" in journal("portcullis")
    else:
        assert os.strerror(EROFS if mounts else EPERM) in job.stderr
        assert not (volume / "f").exists()
    assert "mount_setattr" in unit_property("portcullis", "SystemCallFilter").split()
