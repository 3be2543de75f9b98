# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The guest's systemd and Docker, and a lab whose near side is the guest itself."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ci import Worker
from lab import system
from lab.lab import Lab
from lab.system import sh

IMAGE = "localhost/busybox"
SHARE = Path("/usr/share/portcullis")
CONFIG = Path("/etc/portcullis/agent.yaml")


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


def package() -> Path:
    (found,) = Path("/job/packages").glob("*.deb")
    return found


def is_installed() -> bool:
    return Path("/usr/bin/portcullis").exists()


def install(file: Path | None = None) -> None:
    sh("dpkg", "--force-confold", "--install", file or package())


def configure(default: object, **config: object) -> None:
    CONFIG.write_text(json.dumps({"default": default, **config}, indent=1))


def link(source: Path, directory: str) -> None:
    Path(directory).mkdir(parents=True, exist_ok=True)
    (Path(directory) / source.name).symlink_to(source)


def service(name: str, *lines: str) -> None:
    """Makes a unit that has the drop-in."""
    Path(f"/etc/systemd/system/{name}.service").write_text("\n".join(["[Service]", *lines, ""]))
    link(SHARE / "systemd/portcullis.conf", f"/etc/systemd/system/{name}.service.d")
    systemctl("daemon-reload")


def worker(**context: object) -> Worker:
    """One that has the installed hooks."""
    made = Worker(**context)
    made.scripts = SHARE / "ci/github"
    return made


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
    """Sets it up as the manual says, unless that has been done. Anyone may use it."""
    if Path("/run/docker.pid").exists():
        return
    Path("/etc/docker").mkdir(exist_ok=True)
    shutil.copy(SHARE / "oci/daemon.json", "/etc/docker")
    for unit in "docker", "containerd":
        link(SHARE / "oci/docker.conf", f"/etc/systemd/system/{unit}.service.d")
    systemctl("daemon-reload")
    systemctl("start", "docker")
    os.chmod("/run/docker.sock", 0o666)
    make_image()
