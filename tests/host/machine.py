# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The guest's systemd and Docker, and a lab whose near side is the guest itself."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from lab import system
from lab.lab import Lab
from lab.system import sh

IMAGE = "localhost/busybox"


def is_guest() -> bool:
    return Path("/job/services").is_dir() and Path("/run/systemd/system").is_dir()


class HostLab(Lab):
    """Stays in the namespaces of PID 1, so that services and containers reach the servers too."""

    def enter(self) -> None:
        self.host_network = os.open("/proc/self/ns/net", os.O_RDONLY)
        self.dir = Path("/srv/lab")  # a service may have a /tmp of its own
        (self.dir / "www").mkdir(parents=True)
        self.cgroup = system.own_cgroup()
        self.write_etc("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
        self.reset_names()

    def enter_client_network(self) -> None:
        system.check(system.libc.setns(self.host_network, system.CLONE_NEWNET))

    def close(self) -> None:
        for daemon in self.daemons:
            daemon.kill()
            daemon.wait()


def systemctl(*words: object) -> str:
    return sh("systemctl", *words).strip()


def unit_property(unit: str, name: str) -> str:
    return systemctl("show", "--value", "--property", name, unit)


def journal(unit: str) -> str:
    """All that the unit, and systemd about it, has said so far."""
    sh("journalctl", "--sync")
    return sh("journalctl", "--output", "cat", "--unit", unit)


def docker(*words: object) -> str:
    return sh("docker", *words).strip()


def make_image(engine: str = "docker") -> None:
    """Gives Docker or Podman IMAGE, which holds busybox with all its commands in /bin."""
    with tempfile.TemporaryDirectory() as work:
        root = Path(work) / "root"
        for name in ("bin", "etc", "tmp"):
            (root / name).mkdir(parents=True)
        shutil.copy("/bin/busybox", root / "bin")
        for name in set(sh("busybox", "--list").split()) - {"busybox"}:
            (root / "bin" / name).symlink_to("busybox")
        archive = shutil.make_archive(str(root), "tar", root)
        subprocess.run([engine, "import", archive, IMAGE], check=True, stdout=subprocess.DEVNULL)


def start_docker() -> None:
    """Starts the engine unless it runs, and sees that it has IMAGE."""
    systemctl("start", "docker")
    if not docker("images", "--quiet", IMAGE):
        make_image()
