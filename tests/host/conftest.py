# SPDX-License-Identifier: GPL-2.0-only OR MIT
import os
import shutil

import pytest
from host.machine import HostLab, is_guest, start_docker


@pytest.fixture(scope="session")
def whole_lab():
    if not is_guest():
        pytest.exit("these tests change the whole machine; run them through tests/vm/host")
    lab = HostLab()
    os.environ["LAB_CGROUP"] = str(lab.cgroup)
    yield lab
    lab.close()


@pytest.fixture(scope="module")
def installed(whole_lab):
    shutil.copy("/job/build/portcullis", "/usr/bin")


@pytest.fixture(scope="module")
def engine(whole_lab):
    """Docker runs, and has the image."""
    start_docker()
