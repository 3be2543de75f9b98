# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The runtime's side of NRI, with real processes and cgroups where it would have pods."""

import itertools
import json
import os
import socket
import subprocess
from pathlib import Path

import nri
from attached import Cgroup
from lab import system
from lab.lab import BUILD
from lab.system import PATIENCE

RUN_POD, STOP_POD, START_CONTAINER = 1, 2, 6

numbers = itertools.count()


def occupy(group, network, mounts, directory, is_privileged):
    """With a list of `mounts`, each (source, target), it has a mount namespace of its own."""

    def enter():
        if mounts is not None:
            system.check(system.libc.unshare(system.CLONE_NEWNS))
            system.mount("", "/", flags=system.MS_REC | system.MS_PRIVATE)
            system.mount("dev", "/dev", "tmpfs", options="size=1m")
        for source, target in mounts or []:
            system.mount(source, target, flags=system.MS_BIND)
        os.chdir(directory)
        system.join_cgroup(group.cgroup)
        if network:
            system.check(system.libc.setns(network, system.CLONE_NEWNET))

    drop = [] if is_privileged else ["setpriv", "--bounding-set=-all"]
    process = subprocess.Popen([*drop, "sleep", "999"], preexec_fn=enter)
    system.wait_for(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "sleep\n")
    return process


class Container(Cgroup):
    def __init__(self, pod, name, network=None, mounts=None, directory=".", is_privileged=False):
        super().__init__(pod.cgroup)
        self.pod, self.given_name = pod, name
        self.process = occupy(self, network, mounts, directory, is_privileged)
        self.pid, self.env = self.process.pid, []

    def remove(self):
        super().remove()
        self.process.wait()

    def message(self):
        env = [(8, variable) for variable in self.env]
        return [(2, self.pod.uid), (3, self.given_name), *env, (12, self.process.pid)]

    def run(self, script):
        """As a process of its own would, with its variables. Returns the output."""
        words = ["nsenter", "-t", str(self.pid), "-m", "-n", "env", "-i", *self.env]
        return self(system.sh, *words, "sh", "-c", script)

    def at_gate(self):
        """What the gate says against it, if anything."""
        annotations = self.pod.annotations(self.given_name)
        state = json.dumps({"pid": self.pid, "annotations": annotations, "bundle": self.pod.BUNDLE})
        done = subprocess.run("gate/portcullis-gate", input=state, capture_output=True, text=True)
        assert bool(done.returncode) == bool(done.stderr)
        return done.stderr


class Pod(Cgroup):
    BUNDLE = "/run/containerd/io.containerd.runtime.v2.task/k8s.io/0"

    def __init__(
        self, namespace, labels=None, uid=None, cgroup=None, has_mounts=False, network=None
    ):
        self.namespace, self.labels = namespace, labels or {}
        self.uid = uid or f"uid-{next(numbers)}"
        super().__init__(name=cgroup or f"pod{self.uid}")
        self.id = f"{namespace}/{self.uid}"
        self.sandbox = Container(self, "", network, mounts=[] if has_mounts else None)
        self.volumes = Path(f"kubelet/pods/{self.uid}/volumes").resolve()
        self.volumes.mkdir(parents=True)

    def message(self):
        names = [(1, self.uid), (2, self.uid), (3, self.uid), (4, self.namespace)]
        labels = [(5, [(1, key), (2, value)]) for key, value in self.labels.items()]
        return [*names, *labels, (8, [(3, self.path)]), (9, self.sandbox.process.pid)]

    def annotations(self, name):
        words = {
            "sandbox-namespace": self.namespace,
            "sandbox-uid": self.uid,
            "container-name": name,
        }
        return {f"io.kubernetes.cri.{key}": value for key, value in words.items()}


class CrioPod(Pod):
    """One with no infra container, after CRI-O's server/nri-api.go and its container factory."""

    BUNDLE = "/run/containers/storage/overlay-containers/0/userdata"

    def __init__(self, namespace, labels, network):
        super().__init__(namespace, labels)
        self.sandbox.remove()
        self.network = network

    def message(self):
        return [
            *(pair for pair in super().message() if pair[0] < 8),
            (8, [(3, self.path), (5, [(1, "network"), (2, self.network)])]),
        ]

    def annotations(self, name):
        """The last is one that the pod's author has written."""
        return {
            "io.kubernetes.pod.namespace": self.namespace,
            "io.kubernetes.container.name": name,
            "io.kubernetes.cri.sandbox-namespace": "kube-system",
        }


def install_gate(*exempt):
    system.sh(BUILD / "portcullis-gate", "install", "gate", *exempt)


class Runtime:
    """Listens on nri.sock."""

    def __init__(self):
        self.listener = socket.create_server("nri.sock", family=socket.AF_UNIX)
        self.listener.settimeout(PATIENCE)
        self.streams = itertools.count(1, 2)

    def accept(self):
        self.sock = self.listener.accept()[0]
        self.sock.settimeout(PATIENCE)
        self.file = self.sock.makefile("rb")
        self.frames = nri.frames(self.file)
        channel, stream, _, call = next(self.frames)
        assert (channel, call[2], nri.fields(call[3])[1]) == (2, b"RegisterPlugin", b"portcullis")
        self.sock.sendall(nri.frame(channel, stream, nri.OUTCOME, []))

    def hang_up(self):
        self.file.close()
        self.sock.close()

    def call(self, method, payload):
        """The status's code and words, and the payload's fields."""
        stream = next(self.streams)
        call = [(1, nri.SERVICE + b"Plugin"), (2, method), (3, payload)]
        self.sock.sendall(nri.frame(nri.PLUGIN, stream, nri.CALL, call))
        *head, outcome = next(self.frames)
        assert head == [nri.PLUGIN, stream, nri.OUTCOME]
        status = nri.fields(outcome.get(1, b""))
        return status.get(1, 0), status.get(2, b"").decode(), nri.fields(outcome.get(2, b""))

    def greet(self, pods=(), containers=(), patience=2 * PATIENCE):
        self.accept()
        settings = [(2, "stand-in"), (3, "1"), (5, int(patience * 1000))]
        assert self.call("Configure", settings) == (0, "", {2: 0b101111})
        for field, all_of_them, more in ((1, pods, 1), (2, containers, 0)):
            inventory = [*((field, each.message()) for each in all_of_them), (3, more)]
            assert self.call("Synchronize", inventory) == (0, "", {2: 1} if more else {})

    def ask_to_create(self, pod, *container):
        """The refusal, and the paths of the hooks that the plugin adds."""
        _, words, answer = self.call(
            "CreateContainer", [(1, pod.message()), (2, [(3, "main"), *container])]
        )
        hooks = nri.decode(nri.fields(answer.get(1, b"")).get(5, b""))
        return words, [nri.fields(hook)[1].decode() for _, hook in hooks]

    def create(self, pod, name, *env):
        """The variables of a container that is to be made, with those that the plugin adds."""
        container = [(2, pod.uid), (3, name), *((8, variable) for variable in env)]
        code, words, answer = self.call("CreateContainer", [(1, pod.message()), (2, container)])
        assert not code, words
        added = [nri.fields(pair) for _, pair in nri.decode(answer.get(1, b""))]
        return [*env, *(f"{pair[1].decode()}={pair[2].decode()}" for pair in added)]

    def tell(self, event, pod, container=None):
        """The plugin's refusal, if any."""
        change = [(1, event), (2, pod.message())] + (
            [(3, container.message())] if container else []
        )
        code, words, _ = self.call("StateChange", change)
        assert bool(code) == bool(words)
        return words
