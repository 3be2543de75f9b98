# SPDX-License-Identifier: GPL-2.0-only OR MIT
import os
from pathlib import Path

import pytest
from ci import runner_host
from host.machine import HostLab, install, is_guest, is_installed, start_docker, systemctl


@pytest.fixture(scope="session")
def whole_lab():
    if not is_guest():
        pytest.exit("these tests change the whole machine; run them through tests/vm/host")
    lab = HostLab()
    os.environ["LAB_CGROUP"] = str(lab.cgroup)
    with runner_host(lab):
        yield lab
    lab.close()


@pytest.fixture
def installed(lab):
    """The package is, and a runner may call it as the manual says."""
    if not is_installed():
        install()
    rules = Path("/usr/share/portcullis/ci/github/sudoers").read_text()
    lab.write_etc("sudoers", f"Defaults env_reset, !syslog\n{rules}")


@pytest.fixture
def engine(installed):
    """Docker runs with the wrapper, and has the image."""
    start_docker()
    assert systemctl("is-active", "docker") == "active"
