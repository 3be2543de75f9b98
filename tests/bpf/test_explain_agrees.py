"""`policy explain` and the kernel share no code, and must give the same answers."""

import ipaddress
import json
import os
import random
import socket
from errno import EPERM

import pytest
from harness import Session, ask, attempt, portcullis, udp
from lab import dns
from lab.lab import SCRIPTED
from lab.servers import family_of

COUNT = int(os.environ.get("PORTCULLIS_TEST_SEEDS", 12))
SEEDS = [pytest.param(seed, marks=[pytest.mark.heavy] * (seed > 0)) for seed in range(COUNT)]
LABELS = ["a", "b", "ab"]
PORTS = [22, 79, 80, 81, 443, 8080, 65535]


def random_name(rng, least=0):
    return ".".join(rng.choices(LABELS, k=rng.randint(least, 3)) + ["test"])


def random_address(rng):
    return rng.choice([f"198.51.100.{rng.randrange(64)}", f"2001:db8:3::{rng.randrange(64):x}"])


def random_rule(rng):
    kind = rng.randrange(3)
    if kind < 2:
        host = "*." + random_name(rng) if kind else random_name(rng, 1)
    else:
        address = ipaddress.ip_address(random_address(rng))
        bits = address.max_prefixlen - rng.randrange(7)
        host = str(ipaddress.ip_network((address, bits), strict=False))
    low, high = sorted(rng.choices(PORTS, k=2))
    ports = rng.choice(["", "", f":{low}", f":{low}-{high}", ":*"])
    return host + ports + (rng.choice(["", "/tcp", "/udp"]) if ports else "")


def try_target(host, address, port, proto):
    """Whether the kernel lets it through. Any other error comes after the verdict."""
    if host != address and ask(host, dns.A, SCRIPTED):
        return False
    if proto == "udp":
        with udp(address) as sock:
            return attempt(sock.sendto, b"", (address, port)) != EPERM
    with socket.socket(family_of(address)) as sock:
        sock.setblocking(False)
        return sock.connect_ex((address, port)) != EPERM


@pytest.mark.parametrize("seed", SEEDS)
def test_on_random_policies(lab, seed):
    rng = random.Random(seed)
    session = Session(
        allow=[random_rule(rng) for _ in range(25)],
        deny=[random_rule(rng) for _ in range(4)],
        resolvers=[SCRIPTED],
    )
    expected = []
    for n in range(30):
        # Each name gets an address of its own that no address rule covers.
        host = random_name(rng, 1) if n % 2 else random_address(rng)
        address = f"198.51.100.{100 + n}" if n % 2 else host
        port, proto = rng.choice(PORTS), rng.choice(["tcp", "tcp", "udp"])
        target = f"[{host}]:{port}/{proto}" if ":" in host else f"{host}:{port}/{proto}"
        said = json.loads(
            portcullis("policy", "explain", "--json", f"{session.name}.json", target).stdout
        )

        lab.scripted.answers(dns.address(dns.ASKED, address))
        allowed = session(try_target, host, address, port, proto)
        assert allowed == (said["verdict"] == "allow"), target
        expected += [said["rule"]] if allowed else []

    assert expected, "this seed allows nothing, and so shows little"
    reported = [e["rule"] for e in session.events("connect", verdict="allow")]
    assert reported == expected
