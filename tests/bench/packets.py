# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The time in the kernel's programs for the costliest packets, by the kernel's own statistics."""

import itertools
import os
import socket
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from lab import dns, system
from lab.lab import SCRIPTED
from lab.pinned import ENABLE_STATS, bpf, program_number

from .rig import BenchLab, under

ROUNDS = 200
MESSAGE_MAX = 16384
RELAY = f"""
import socket, sys
sock = socket.socket(type=socket.SOCK_DGRAM)
print(flush=True)
for line in sys.stdin:
    try:
        sock.sendto(bytes.fromhex(line), ("{SCRIPTED}", 53)) if line.strip() else sock.recv(1)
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


ANSWERS: dict[str, tuple[str, Callable[[], list[bytes]]]] = {
    "one new address": ("a.test", lambda: [new_address()]),
    "64 new addresses": ("a.test", lambda: [new_address() for _ in range(64)]),
    "16 KiB of new addresses": ("a.test", lambda: [new_address() for _ in range(1000)]),
    "16 KiB of new aliases": ("a.test", lambda: [new_alias() for _ in range(520)]),
    "16 KiB of address hints": ("a.test", lambda: [new_hints()]),
    "16 KiB of addresses for the longest name": (
        "a." * 124 + "test",
        lambda: [new_address() for _ in range(1000)],
    ),
}


def show(title: str, nanoseconds: list[int]) -> None:
    median, top = statistics.median(nanoseconds) / 1000, max(nanoseconds) / 1000
    print(f"  {title:44}{median:9.0f}{top:9.0f}")


def main(lab: BenchLab) -> None:
    with system.in_network(lab.server_network):
        resolver = socket.socket(type=socket.SOCK_DGRAM)
        resolver.bind((SCRIPTED, 53))
    network = {"allow": ["*.test"], "resolvers": [SCRIPTED]}
    command = [*map(str, under(network=network)), sys.executable, "-c", RELAY]
    stats = system.check(bpf(ENABLE_STATS, 0))
    pipe = subprocess.PIPE
    with resolver, subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as relay:

        def tell(data: bytes) -> None:
            assert relay.stdin and relay.stdout
            relay.stdin.write(data.hex().encode() + b"\n")
            relay.stdout.readline()

        def spent(program: str) -> int:
            pin = next(Path("/sys/fs/bpf/portcullis").glob(f"*/*/{program}"))
            return program_number(pin, "run_time_ns")

        def answer(name: str, records: list[bytes]) -> int:
            tell(dns.question(name))
            asked, client = resolver.recvfrom(512)
            before = spent("ingress")
            resolver.sendto(dns.answer(asked, *records), client)
            tell(b"")
            return spent("ingress") - before

        def ask(ident: int) -> int:
            before = spent("egress")
            tell(dns.question("a.test", ident=ident))
            return spent("egress") - before

        assert relay.stdout
        relay.stdout.readline()
        for _ in range(256):
            answer("a.test", [new_alias() if n % 3 else new_address() for n in range(96)])
        print(f"\n{'µs for one packet, past the quotas':46}{'median':>9}{'highest':>9}")
        for title, (name, make) in ANSWERS.items():
            show(title, [answer(name, make()) for _ in range(ROUNDS)])
        show("a question, with 2,048 waiting", [ask(n) for n in range(2048 + ROUNDS)][-ROUNDS:])
    os.close(stats)
