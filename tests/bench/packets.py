# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The time in the kernel's programs for the costliest packets, by the kernel's own statistics."""

import contextlib
import itertools
import os
import socket
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from lab import dns, system
from lab.lab import SCRIPTED
from lab.pinned import ENABLE_STATS, bpf, program_number

from .rig import BenchLab, under

ROUNDS = 50
MESSAGE_MAX, SEGMENT = 16384, 61440
LONGEST = "a." * 124 + "test"
WEB_PORT = 8000
RELAY = f"""
import socket, sys
sock = socket.socket(type=socket.SOCK_DGRAM)
for line in sys.stdin:
    verb, *data = line.split()
    try:
        if verb == "ask":
            sock.sendto(bytes.fromhex(data[0]), ("{SCRIPTED}", 53))
        elif verb == "receive":
            sock.recv(1)
        elif verb == "connect":
            stream = socket.create_connection(("{SCRIPTED}", int(data[0])))
        elif verb == "send":
            stream.send(bytes.fromhex(data[0]))
    except PermissionError:
        pass
    print(flush=True)
"""
numbers = itertools.count()


def new_address(owner: bytes = dns.ASKED) -> bytes:
    return dns.record(owner, dns.A, (10 << 24 | next(numbers)).to_bytes(4, "big"))


def new_alias() -> bytes:
    return dns.record(dns.ASKED, dns.SRV, bytes(6) + dns.name(f"{next(numbers)}.test"))


def new_hints() -> bytes:
    hints = b"".join(new_address()[-4:] for _ in range(MESSAGE_MAX // 4 - 100))
    return dns.record(dns.ASKED, dns.HTTPS, b"\0\1\0\0\4" + dns.framed(hints))


def questions(name: str) -> bytes:
    count = min(SEGMENT // (len(name) + 20), 2000)
    return b"".join(dns.framed(dns.question(name, ident=n)) for n in range(count))


ANSWERS: dict[str, tuple[str, Callable[[], list[bytes]]]] = {
    "one new address": ("a.test", lambda: [new_address()]),
    "64 new addresses": ("a.test", lambda: [new_address() for _ in range(64)]),
    "16 KiB of new addresses": ("a.test", lambda: [new_address() for _ in range(1000)]),
    "16 KiB of new aliases": ("a.test", lambda: [new_alias() for _ in range(520)]),
    "16 KiB of address hints": ("a.test", lambda: [new_hints()]),
    "16 KiB for the longest name": (LONGEST, lambda: [new_address() for _ in range(1000)]),
}
REQUEST = b"GET / HTTP/1.1\r\nHost: a.test\r\n"
SEGMENTS = {
    "60 KiB of questions": (53, questions("a.test")),
    "60 KiB of the longest questions": (53, questions(LONGEST)),
    "60 KiB of HTTP requests": (WEB_PORT, (REQUEST + b"\r\n") * (SEGMENT // 32)),
    "60 KiB of HTTP headers": (WEB_PORT, REQUEST + b"a: b\r\n" * (SEGMENT // 6)),
}


def count(program: str) -> tuple[int, int]:
    pin = next(Path("/sys/fs/bpf/portcullis").glob(f"*/*/{program}"))
    return program_number(pin, "run_time_ns"), program_number(pin, "run_cnt")


def time_of_a_run(program: str, call: Callable[[], object]) -> float:
    """In µs. One write can make several segments."""
    time, runs = count(program)
    call()
    later_time, later_runs = count(program)
    return (later_time - time) / (later_runs - runs) / 1000


class Client(contextlib.ExitStack):
    """A session that sends what it is told to."""

    def __init__(self, lab: BenchLab, resolver: socket.socket) -> None:
        super().__init__()
        self.lab, self.resolver = lab, resolver
        network = {"allow": [f"*.test:{WEB_PORT}"], "resolvers": [SCRIPTED]}
        command = [*map(str, under(network=network)), sys.executable, "-c", RELAY]
        pipe = subprocess.PIPE
        self.relay = self.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0)
        )
        self.answer("a.test", [dns.address(dns.ASKED, SCRIPTED)])

    def tell(self, verb: str, data: object = "") -> None:
        assert self.relay.stdin and self.relay.stdout
        self.relay.stdin.write(f"{verb} {data}\n".encode())
        self.relay.stdout.readline()

    def ask(self, ident: int) -> float:
        question = dns.question("a.test", ident=ident).hex()
        return time_of_a_run("egress", lambda: self.tell("ask", question))

    def answer(self, name: str, records: list[bytes]) -> float:
        self.tell("ask", dns.question(name).hex())
        asked, client = self.resolver.recvfrom(512)
        answer = dns.answer(asked, *records)

        def deliver() -> None:
            self.resolver.sendto(answer, client)
            self.tell("receive")

        return time_of_a_run("ingress", deliver)

    def send(self, port: int, data: bytes) -> float:
        with system.in_network(self.lab.server_network):
            server = socket.create_server((SCRIPTED, port))
        with server:
            self.tell("connect", port)
            return time_of_a_run("egress", lambda: self.tell("send", data.hex()))


def show(title: str, times: list[float]) -> None:
    print(f"  {title:44}{statistics.median(times):9.0f}{max(times):9.0f}", flush=True)


def main(lab: BenchLab) -> None:
    def new_clients() -> Iterator[Client]:
        for _ in range(ROUNDS):
            with Client(lab, resolver) as client:
                yield client

    with system.in_network(lab.server_network):
        resolver = socket.socket(type=socket.SOCK_DGRAM)
        resolver.bind((SCRIPTED, 53))
    system.sh("ip", "route", "add", SCRIPTED, "dev", "lab0", "initcwnd", 64)
    stats = system.check(bpf(ENABLE_STATS, 0))
    with resolver:
        print(f"\n{'µs for one packet, in a new session':46}{'median':>9}{'highest':>9}")
        for title, (name, make) in ANSWERS.items():
            show(title, [client.answer(name, make()) for client in new_clients()])
        for title, segment in SEGMENTS.items():
            show(title, [client.send(*segment) for client in new_clients()])
        print("past its quotas")
        with Client(lab, resolver) as client:
            for _ in range(256):
                client.answer(
                    "a.test", [new_alias() if n % 3 else new_address() for n in range(96)]
                )
            for title, (name, make) in ANSWERS.items():
                show(title, [client.answer(name, make()) for _ in range(ROUNDS)])
            show("a question", [client.ask(n) for n in range(2048 + ROUNDS)][-ROUNDS:])
    os.close(stats)
