# SPDX-License-Identifier: GPL-2.0-only OR MIT
import os

import pytest
from host.machine import HostLab, is_guest
from k8s import cluster


@pytest.fixture(scope="session")
def whole_lab():
    if not is_guest() or not cluster.SUITE:
        pytest.exit("these tests change the whole machine; run them through tests/k8s/run")
    lab = HostLab()
    os.environ["LAB_CGROUP"] = str(lab.cgroup)
    yield lab
    lab.close()


@pytest.fixture(scope="session")
def dns(whole_lab):
    """The cluster is up, and this is its DNS server's pod."""
    return cluster.bring_up(whole_lab)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed and (cluster.HOME / "cert.pem").exists():
        report.sections.append(("the cluster", cluster.diagnosis()))
