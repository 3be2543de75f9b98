"""`policy explain` and the kernel find rules in different ways, and must give the same answers."""

import ipaddress
import json
import os
import random
import socket
from errno import ECONNABORTED, EPERM

import pytest
from files import done, member, read, write
from harness import Session, ask, attempt, portcullis, talk, tcp, udp
from lab import dns
from lab.lab import CLIENT, PROXY, PROXY_PORT, SCRIPTED
from lab.servers import family_of, in_thread

COUNT = int(os.environ.get("PORTCULLIS_TEST_SEEDS", 12))
SEEDS = [pytest.param(seed, marks=[pytest.mark.heavy] * (seed > 0)) for seed in range(COUNT)]
LABELS = ["a", "b", "ab"]
PORTS = [22, 79, 80, 81, 443, 8080, 65535]


def random_name(rng, least=0):
    return ".".join(rng.choices(LABELS, k=rng.randint(least, 3)) + ["test"])


def random_address(rng):
    return rng.choice([f"198.51.100.{rng.randrange(64)}", f"2001:db8:3::{rng.randrange(64):x}"])


def random_rule(rng):
    kind = rng.randrange(4)
    if kind == 3:
        host = f"{rng.choice(LABELS)}*.{random_name(rng)}"
    elif kind < 2:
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


def explain(session, target, *flags):
    said = portcullis("policy", "explain", "--json", *flags, f"{session.name}.json", target)
    return json.loads(said.stdout)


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
        said = explain(session, target)

        lab.scripted.answers(dns.address(dns.ASKED, address))
        allowed = session(try_target, host, address, port, proto)
        assert allowed == (said["verdict"] == "allow"), target
        expected += [said["rule"]] if allowed else []

    assert expected, "this seed allows nothing, and so shows little"
    reported = [e["rule"] for e in session.events("connect", verdict="allow")]
    assert reported == expected


NAMES = ["a.test", "ab.test", "b.test", "a.b.test", "b.b.test"]
LOCAL_NAMES = ["localhost", "app.localhost"]
ADDRESSES = ["198.51.100.1", "198.51.100.2", "2001:db8:3::1", "127.0.0.1", "::1", CLIENT]
PATTERNS = ["*.test", "a*.test", "*.b.test", "*.localhost", "198.51.100.0/24", "127.0.0.0/8"]
WEB_PORTS = [80, 8080]


def bracketed(host):
    return f"[{host}]" if ":" in host else host


def rules_among_few(rng, count):
    hosts = rng.choices(NAMES + LOCAL_NAMES + ADDRESSES + PATTERNS, k=count)
    return [bracketed(host) + rng.choice(["", ":80", ":8080", ":*"]) for host in hosts]


def is_served(addresses, port, request):
    """Like a client, it tries each address."""
    for address in addresses:
        try:
            with tcp(address, port) as sock:
                if talk(sock, request.encode()) != ECONNABORTED:
                    return True
        except PermissionError:
            pass
    return False


@pytest.fixture
def local_servers(lab):
    def serve(server):
        while True:
            in_thread(lab.web.plain, server.accept()[0])

    options = {"family": socket.AF_INET6, "dualstack_ipv6": True}
    servers = [socket.create_server(("::", port), **options) for port in WEB_PORTS]
    for server in servers:
        in_thread(serve, server)
    yield
    for server in servers:
        server.shutdown(socket.SHUT_RDWR)
        server.close()


@pytest.mark.parametrize("tainted", [False, True], ids=["clean", "tainted"])
@pytest.mark.parametrize("seed", SEEDS[: max(COUNT // 3, 1)])
def test_with_a_hosts_file_loopback_and_a_proxy(lab, local_servers, proxy, volume, seed, tainted):
    rng = random.Random(seed)
    hosts = {name: rng.sample(ADDRESSES, rng.randint(1, 2)) for name in NAMES}
    lines = [f"{address} {name}\n" for name in NAMES for address in hosts[name]]
    lab.write_etc("hosts", "".join(lines))
    hosts.update({name: ["127.0.0.1", "::1"] for name in LOCAL_NAMES})
    network = {
        "allow": rules_among_few(rng, 10),
        "deny": rules_among_few(rng, 2),
        "proxies": [f"{PROXY}:{PROXY_PORT}"],
        "loopback": rng.choice(["own", "allow", "deny"]),
    }
    session = member(volume, None, foreign="taint", keep=rules_among_few(rng, 12), network=network)
    flags = ["--tainted"] * tainted
    if tainted:
        done(volume, write, volume / "note")
        session(read, volume / "note")

    verdicts = set()
    for host in NAMES + LOCAL_NAMES + ADDRESSES:
        port = rng.choice(WEB_PORTS)
        target = f"{bracketed(host)}:{port}"
        direct = hosts.get(host, [host]), port, f"GET / HTTP/1.1\r\nHost: {target}\r\n\r\n"
        proxied = [PROXY], PROXY_PORT, f"CONNECT {target} HTTP/1.1\r\n\r\n"
        for way, more in (direct, []), (proxied, ["--proxied"]):
            said = explain(session, target, *flags, *more)
            assert session(is_served, *way) == (said["verdict"] == "allow"), (said, more)
            verdicts.add(said["verdict"])
    assert verdicts == {"allow", "deny"}, "this seed shows little"
