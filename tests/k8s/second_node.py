# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What the second guest of tests/k8s/run does. It ends when the first one has."""

import subprocess
from pathlib import Path

from k8s import cluster
from lab.system import sh

FIRST, ADDRESS, PODS = "10.99.0.1", "10.99.0.2", "10.244.1.0/24"
TAINTS = [("example.com/other", "PreferNoSchedule"), ("example.com/unwatched", "NoSchedule")]


def first_answers():
    return not subprocess.run(
        ["busybox", "ping", "-c1", "-W60", FIRST], capture_output=True
    ).returncode


if __name__ == "__main__":
    sh("mkdir", "-p", "/var/lib/portcullis", "/opt")
    sh("mount", "--bind", "-o", "noexec", "/var/lib/portcullis", "/var/lib/portcullis")
    cluster.prepare_machine()
    cluster.join_link(ADDRESS)
    sh("ip", "route", "add", "default", "via", FIRST)
    sh("sh", "-c", "echo nameserver 127.0.0.1 >/etc/resolv.conf")
    cluster.write_credentials(knows_server=False)
    cluster.configure_containerd(PODS)
    cluster.start_containerd()
    cluster.import_images()
    cluster.eventually(first_answers, 3600)
    cluster.start_kubelet("node-2", ADDRESS, TAINTS)
    cluster.eventually(Path("/job/keep/over").exists, 3600)
