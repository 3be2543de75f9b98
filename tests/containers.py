# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Containers of runc and crun, with no engine."""

import itertools
import json
import os
import select
import shutil
import subprocess
from pathlib import Path

from lab import system
from lab.lab import RESOLVER
from lab.system import PATIENCE

numbers = itertools.count()


def hook(*flags):
    variable = f"PORTCULLIS_STATE_DIR={os.environ['PORTCULLIS_STATE_DIR']}"
    words = ["portcullis", "hook", *map(str, flags)]
    entry = {"path": shutil.which("portcullis"), "args": words, "env": [variable]}
    return {"createRuntime": [entry], "poststop": [entry]}


def is_hybrid():
    return system.cgroup_mount() != Path("/sys/fs/cgroup")


def cgroup_for(name):
    """With version 1 it stays below our own, and so within this machine's limits."""
    return f"{'' if is_hybrid() else '/'}{Path(os.environ['LAB_CGROUP']).name}-{name}"


class Container:
    """A busybox that runs `script`. Other keywords are keys of its config.json."""

    def __init__(self, runtime, script, *, network=None, mounts=(), capabilities=(), **keys):
        self.name = f"c{next(numbers)}"
        self.bundle = Path(self.name).resolve()
        self.runtime = [*runtime, "--root", f"{self.bundle}/state"]
        root = self.bundle / "rootfs"
        for name in ("bin", "etc"):
            (root / name).mkdir(parents=True)
        shutil.copy("/bin/busybox", root / "bin")
        (root / "etc/resolv.conf").write_text(f"nameserver {RESOLVER}\n")
        (root / "etc/nsswitch.conf").write_text("hosts: dns\n")
        namespaces = [{"type": "pid"}, {"type": "mount"}]
        if network is not None:
            namespaces.append({"type": "network", "path": network})
        sets = {name: list(capabilities) for name in ("bounding", "effective", "permitted")}
        spec = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "process": {
                "args": ["/bin/busybox", "sh", "-c", script],
                "cwd": "/",
                "user": {"uid": 0, "gid": 0},
                "capabilities": sets,
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["size=1m"]},
                *(
                    {"destination": to, "source": str(path), "type": "bind", "options": ["bind"]}
                    for path, to in mounts
                ),
            ],
            "linux": {"namespaces": namespaces, "cgroupsPath": cgroup_for(self.name)},
            **keys,
        }
        (self.bundle / "config.json").write_text(json.dumps(spec))

    def command(self, *words):
        return [*self.runtime, *words, self.name]

    def run(self):
        command = self.command("run", "--bundle", self.bundle)
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": PATIENCE}
        return subprocess.run(command, text=True, **options)

    def start(self, cgroup=None):
        """Leaves it running, for `ask`. The runtime is started in `cgroup`."""
        self.process = subprocess.Popen(
            self.command("run", "--bundle", self.bundle),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=cgroup and (lambda: system.join_cgroup(cgroup)),
        )
        assert self.ask("echo up") == "up"
        return self

    def ask(self, command):
        """For a script that is `sh`: the line that the command prints."""
        print(command, file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "no output"
        return self.process.stdout.readline().strip()

    def reaches(self, host, port=80):
        return self.ask(f"wget -qO- http://{host}:{port}/ 2>&1 | head -1") == "hello from the lab"

    def stop(self):
        self.process.communicate(timeout=PATIENCE)
        return self.process.returncode
