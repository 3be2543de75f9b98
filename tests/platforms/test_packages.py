# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The archive, the package and the image of `make dist`, each unpacked outside the checkout."""

import os
import platform
import subprocess
from pathlib import Path

import pytest
from installed import does_its_job
from lab.system import mounted, sh

PACKAGES, MACHINE = Path("/job/packages"), platform.machine()


def test_the_archive(lab):
    (archive,) = PACKAGES.glob(f"*-{MACHINE}.tar.gz")
    sh("tar", "-xf", archive, "--strip-components=1")
    assert does_its_job(os.path.abspath("bin/portcullis"))


def test_the_package(lab):
    (package,) = PACKAGES.glob(f"{MACHINE}/*.deb")
    assert sh("dpkg-deb", "--field", package, "Architecture") == sh("dpkg", "--print-architecture")
    sh("dpkg-deb", "--extract", package, ".")
    assert does_its_job(os.path.abspath("usr/bin/portcullis"))


@pytest.mark.parametrize("program", ["portcullis", "curl"])
def test_the_image(lab, program):
    os.makedirs("root/proc")
    image = PACKAGES / MACHINE / "portcullis-image.tar"
    sh("sh", "-c", f"tar -xOf {image} layer.tar | tar -xC root")
    with mounted("proc", "root/proc", "proc", options=""):
        assert sh("chroot", "root", program, "--version").startswith(program)
    assert subprocess.run(["chroot", "root", "portcullis-gate"], input=b"").returncode == 125
    assert does_its_job(os.path.abspath("root/usr/bin/portcullis"))
