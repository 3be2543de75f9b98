# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The guide to protecting a cluster. It starts and ends with the chart not installed."""

import shutil
from pathlib import Path

from guide import blocks, follow
from k8s.cluster import DEPLOY, PATIENCE, add_namespace, eventually
from pins import PINS

STATE = Path("/var/lib/portcullis")


def test_protect_a_cluster(lab, dns, monkeypatch):
    monkeypatch.setenv("PATH", "/job/build", prepend=":")
    if STATE.exists():  # an earlier installation has left its store
        shutil.rmtree(STATE)
    Path("deploy").symlink_to(DEPLOY.parent)
    Path("/var/cache/shared").mkdir(parents=True)
    for name in ("ci-web", "ci-forks"):
        add_namespace(name)
    eventually(dns.is_ready)
    follow(blocks("/job/docs/guides/cluster.md"), patience=2 * PATIENCE)
    hosts = [host for host, _ in lab.web.requests]  # the pods of other tests call other hosts
    assert [host for host in hosts if host.endswith(".example.test")] == ["git.example.test"]
    assert "git.example.test" in dns.log() and "chatbot" not in dns.log()
    assert not PINS.exists()
