# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A locked-down job, and a container outside its session. tests/host/current has real engines."""

import os

import pytest
from attached import Cgroup
from ci import Worker
from harness import select_events, stored
from lab.system import cgroup_mount


@pytest.fixture
def as_root(lab):
    """Runs steps as root in a job, and gives their statuses and its `escape` events."""

    def run(*steps, flags=()):
        def job(w):
            started = w.start(
                "portcullis", "job", "start", "github", "--policy", "/dev/null", *flags
            )
            assert started.status == 0, started.log
            return started.log.partition("session ")[2][:16], [
                w.step(step).status for step in steps
            ]

        worker = Worker()
        os.chown(worker.payload, 0, 0)
        session, statuses = worker(job, uid=0)
        return statuses, select_events(stored("--session", session), "escape", alert=True)

    return run


def test_root_in_a_locked_down_job_keeps_its_files_and_loses_the_kernel(needs, as_root):
    needs("guard-hooks")
    outside = Cgroup()
    refused = [
        "unshare -m true",
        "ls $PORTCULLIS_STATE_DIR",
        "ls /sys/fs/bpf/portcullis",
        f"echo $$ >{outside.cgroup}/cgroup.procs",
        "bpftool map list",
    ]
    statuses, events = as_root("touch f; chown 1 f; cat f", *refused, flags=["--lock-down"])
    assert [bool(status) for status in statuses] == [False] + [True] * len(refused)
    assert {(e["verdict"], e["target"]) for e in events} == {("deny", "cgroupfs"), ("deny", "bpf")}


def test_a_container_that_a_job_makes_outside_its_cgroup_is_an_alert(as_root):
    outside = Cgroup()
    move = "mkdir {0}; (echo $BASHPID >{0}/cgroup.procs; exec {1} true); rmdir {0}"
    steps = [
        move.format(outside.cgroup / "plain", "env"),
        move.format(f"{cgroup_mount()}$(sed -n s/^0:://p /proc/self/cgroup)/inner", "unshare -m"),
        move.format(outside.cgroup / "stray", "unshare -m"),
    ]
    statuses, events = as_root(*steps)
    assert statuses == [0, 0, 0]
    assert [(e["reason_code"], e["target"], e["comm"]) for e in events] == [
        ("left_session", "stray", "true")
    ]
