# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Containers of runc and crun, with no engine."""

import contextlib
import itertools
import json
import os
import select
import shutil
import subprocess
from pathlib import Path

from lab import system
from lab.lab import CLIENT, RESOLVER
from lab.system import PATIENCE

SERVICE = "203.0.113.2"

numbers = itertools.count()


def hook(*flags):
    names = ("PORTCULLIS_STATE_DIR", "PORTCULLIS_FILE_BACKEND")
    variables = [f"{name}={os.environ[name]}" for name in names if name in os.environ]
    words = ["portcullis", "hook", *map(str, flags)]
    entry = {"path": shutil.which("portcullis"), "args": words, "env": variables}
    return {"createRuntime": [entry], "poststop": [entry]}


def is_hybrid():
    return system.cgroup_mount() != Path("/sys/fs/cgroup")


def cgroup_for(name):
    """With version 1 it stays below our own, and so within this machine's limits."""
    return f"{'' if is_hybrid() else '/'}{Path(os.environ['LAB_CGROUP']).name}-{name}"


@contextlib.contextmanager
def bridge(lab):
    """A network namespace one veth away, as an engine makes one, and a way to set it up."""

    def set_up():
        with system.in_network(network):
            lab.ip("link set lo up", *side(SERVICE), "route add default via 203.0.113.1")

    def side(address):
        return ["link set c0 up", f"addr add {address}/24 dev c0"]

    with system.in_network(os.open("/proc/thread-self/ns/net", os.O_RDONLY)):
        network = system.new_network()
    path = f"/proc/{os.getpid()}/fd/{network}"
    lab.ip(f"link add c0 type veth peer name c0 netns {path}", *side("203.0.113.1"))
    yield path, set_up
    lab.ip("link del c0")
    os.close(network)


@contextlib.contextmanager
def routed_network(lab):
    """The path of such a namespace, from which the lab's servers can be reached."""
    forwarding = Path("/proc/sys/net/ipv4/ip_forward")  # the lab's own
    pin = Path("netns").resolve()  # an enforcing session may not look into our /proc

    def route(verb):
        with system.in_network(lab.server_network):
            lab.ip(f"route {verb} {SERVICE} via {CLIENT}")

    with bridge(lab) as (path, set_up):
        set_up()
        forwarding.write_text("1")
        route("add")
        pin.touch()
        system.mount(path, pin, flags=system.MS_BIND)
        yield str(pin)
        system.unmount(pin)
        route("del")
        forwarding.write_text("0")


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

    def with_clients(self, certificate):
        """Its root is read-only, and has this machine's programs and that CA as its only one."""
        root, file = self.bundle / "rootfs", self.bundle / "config.json"
        spec = json.loads(file.read_text())
        spec["root"]["readonly"] = True
        spec["process"].setdefault("env", ["PATH=/usr/bin"])
        usr = {"destination": "/usr", "source": "/usr", "type": "bind", "options": ["bind", "ro"]}
        spec["mounts"].append(usr)
        file.write_text(json.dumps(spec))
        for name in ("lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        (root / "etc/ssl/certs").mkdir(parents=True)
        shutil.copy(certificate, root / "etc/ssl/certs/ca-certificates.crt")
        return self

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
