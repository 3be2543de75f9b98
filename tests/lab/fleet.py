"""A fleet in the lab. Each node is an instance with an agent, in a network namespace of its own."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import system
from .caches import unpacked
from .lab import Lab
from .postgres import Postgres
from .system import sh, wait_for

numbers = itertools.count(1)


@contextlib.contextmanager
def bindfs_mounts(*names: str) -> Iterator[list[Path]]:
    """Mounts of one new directory through FUSE, which know as little of each other as NFS's."""
    os.mkdir("server")
    points = [Path(name).resolve() for name in names]
    for point in points:
        point.mkdir()
        sh(*unpacked("bindfs", "bindfs"), "server", point)
    yield points
    for point in points:
        system.unmount(point)


class Node:
    """Within `with node:`, this thread and what it starts are on that node."""

    def __init__(self, lab: Lab, name: str) -> None:
        self.lab, self.name, self.number = lab, name, next(numbers)
        self.home = lab.dir / f"node-{self.number}"
        self.home.mkdir()
        self.state, self.log = self.home / "state", self.home / "agent.log"
        self.config = self.home / "agent.yaml"
        self.agent: subprocess.Popen[bytes] | None = None
        self.uri = ""
        self.ways_out: list[tuple[dict[str, str], contextlib.ExitStack]] = []
        self.make_network()

    def make_network(self) -> None:
        subnet, link = f"198.18.{self.number}", f"node{self.number}"
        with system.in_network(self.lab.server_network):
            self.network = system.new_network()
            peer = f"/proc/{os.getpid()}/fd/{self.lab.server_network}"
            self.lab.ip(
                f"link add lab0 type veth peer name {link} netns {peer}",
                *self.lab.interface([f"{subnet}.2"]),
                f"route add default via {subnet}.1",
            )
        with system.in_network(self.lab.server_network):
            self.lab.ip(f"addr add {subnet}.1/24 dev {link}", f"link set {link} up")

    def __enter__(self) -> "Node":
        stack = contextlib.ExitStack()
        stack.enter_context(system.in_network(self.network))
        self.ways_out.append((dict(os.environ), stack))
        os.environ.update(PORTCULLIS_STATE_DIR=str(self.state), PORTCULLIS_NODE=self.name)
        os.environ.pop("PORTCULLIS_FLEET", None)
        return self

    def __exit__(self, *_: object) -> None:
        variables, stack = self.ways_out.pop()
        os.environ.clear()
        os.environ.update(variables)
        stack.close()

    def start(self, **variables: str) -> None:
        """Starts its agent, with `uri` in a config that only root can read."""
        self.config.touch(0o600)
        self.config.write_text(json.dumps({"events": "/dev/null", "fleet": self.uri or None}))
        with self, open(self.log, "a") as log:
            self.agent = subprocess.Popen(
                ["portcullis", "agent", "--config", self.config],
                stdin=subprocess.DEVNULL,
                stderr=log,
                cwd=self.home,
                env={**os.environ, **variables},
            )

    def stop(self, how: int = signal.SIGTERM) -> None:
        if self.agent:
            self.agent.send_signal(how)
            self.agent.wait()
        self.agent = None

    @contextlib.contextmanager
    def stopped(self, how: int = signal.SIGTERM) -> Iterator[None]:
        self.stop(how)
        try:
            yield
        finally:
            self.start()
            self.await_health()

    def get(self, path: str) -> tuple[int, str]:
        """From its agent. The status is 0 while that does not listen."""
        assert self.agent and self.agent.poll() is None, self.log.read_text()
        try:
            with self, urllib.request.urlopen(f"http://127.0.0.1:9474{path}") as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def await_health(self, status: int = 200) -> str:
        try:
            wait_for(lambda: self.get("/healthz")[0] == status)
        except TimeoutError as error:
            raise TimeoutError(f"{self.get('/healthz')}\n{self.log.read_text()}") from error
        return self.get("/healthz")[1]

    @contextlib.contextmanager
    def cut_off(self, port: int, only_answers: bool = False) -> Iterator[None]:
        """Drops its packets to that port of the servers, or those that come back."""
        link = f"node{self.number}"
        hook, match = (
            ("output", "oifname {} tcp sport {}")
            if only_answers
            else ("input", "iifname {} tcp dport {}")
        )
        chain = f"type filter hook {hook} priority 0\n {match.format(link, port)} drop"
        with system.in_network(self.lab.server_network):
            sh("nft", "-f", "-", input=f"table ip {link} {{\n chain c {{\n {chain}\n }}\n}}\n")
        try:
            yield
        finally:
            with system.in_network(self.lab.server_network):
                sh("nft", "delete", "table", "ip", link)

    def close(self) -> None:
        self.stop()
        with self:
            wait_for(
                lambda: not subprocess.run(["portcullis", "unload"], capture_output=True).returncode
            )


class Fleet:
    """A database with a fleet's tables, and the URIs of its owner, an operator and a reader."""

    def __init__(self, server: Postgres, options: str = "", *other_ports: int) -> None:
        self.server, self.name = server, f"fleet{next(numbers)}"
        self.owner = server.add_database(self.name, options, *other_ports)
        self.manage("init")
        self.operator = self.manage("add-user", "--operator", "desk")
        self.reader = self.manage("add-user", "grafana")
        self.nodes: list[Node] = []

    def manage(self, *words: str) -> str:
        variables = {**os.environ, "PORTCULLIS_FLEET": self.owner}
        return sh("portcullis", "fleet", *words, env=variables).strip()

    def sql(self, text: str) -> str:
        return self.server.sql(f"SET search_path = portcullis; {text}", self.name)

    def join(self, *nodes: Node) -> None:
        for node in nodes:
            node.uri = self.manage("add-node", node.name)
            node.start()
            self.nodes.append(node)
        self.await_health()

    def await_health(self) -> None:
        for node in self.nodes:
            node.await_health()

    def status(self) -> dict[str, Any]:
        return {node["node"]: node for node in json.loads(self.manage("status", "--json"))}

    def catch_up(self) -> None:
        """Waits until the database has the last event that each node has made so far."""
        for node in self.nodes:
            with node:
                last = sh("portcullis", "tail", "--json", "-n", 1)
            for event in map(json.loads, last.splitlines()):
                key = f"session = x'{event['session_id']}'::bigint AND seq = {event['seq']}"
                wait_for(lambda: self.sql(f"SELECT 1 FROM event_rows WHERE {key}"))
        wait_for(lambda: all(not self.status()[node.name]["behind"] for node in self.nodes))
