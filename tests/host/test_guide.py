# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The guide to protecting a CI runner, on a machine that does not have the package yet."""

import os
import shutil
from pathlib import Path

import pytest
from ci import UID, pull_request
from guide import HOME, blocks, follow, reader
from host.machine import configure, install, package, systemctl, worker
from lab.system import PATIENCE, sh, wait_for
from pins import listed

RUNNER, CACHE = Path("/srv/actions-runner"), Path("/srv/cache")
APT_DIRECTORIES = ["/etc/apt/apt.conf.d", "/var/cache/apt", "/var/lib/apt/lists", "/var/log/apt"]


@pytest.fixture
def page():
    """The guide as the package installs it. The test begins with no package and no store."""
    install()
    shown = blocks("/usr/share/doc/portcullis/guides/ci-runner.md")
    sh("dpkg", "--purge", "portcullis")
    shutil.rmtree("/var/lib/portcullis")
    for directory in APT_DIRECTORIES:
        Path(directory).mkdir(parents=True, exist_ok=True)
    yield shown
    install()
    configure({})
    systemctl("restart", "portcullis")


def job(script, fails=False, **context):
    """Runs a job of one step between the hooks that the reader has named. Returns its log."""
    runner = worker(**context)
    named = dict(line.split("=") for line in (RUNNER / ".env").read_text().splitlines())
    for name in ("started", "completed"):
        (hook,) = runner.scripts.glob(f"job-{name}.*")
        assert named[f"ACTIONS_RUNNER_HOOK_JOB_{name.upper()}"] == str(hook)
    started, step, completed = runner.hooked(f"sh {HOME / script}")
    assert (started.status, completed.status) == (0, 123 if fails else 0), started.log
    wait_for(lambda: not listed())
    return started.log + step.log + completed.log


def first_job():
    job("build.sh")


def job_of_a_fork():
    return job("hostile.sh", fails=True, event="pull_request", payload=pull_request())


def job_of_main():
    return job("build.sh")


def test_protect_a_ci_runner(lab, page):
    for directory in (RUNNER, CACHE):
        directory.mkdir()
        os.chown(directory, UID, UID)
    with reader(lab) as account:
        shutil.copy(package(), HOME)
        follow(page, first_job, job_of_a_fork, job_of_main, patience=5 * PATIENCE, **account)
    hosts = [host.split(".")[0] for host, _ in lab.web.requests]
    assert hosts == ["packages", "git", "packages"] and not lab.wire.carried(b"chatbot")
