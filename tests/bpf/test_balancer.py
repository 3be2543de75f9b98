# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A program above the session's turns a service's address into a backend's, on the socket."""

import shutil
from errno import ECONNABORTED, EPERM

import pytest
from attached import Cgroup, reload
from harness import ask, connect, talk, tcp, udp
from lab import dns
from lab.lab import ALLOWED, BUILD, RESOLVER
from lab.system import sh

WEB, DNS = "203.0.113.10", "203.0.113.53"
PINNED = "/sys/fs/bpf/balancer"
POLICY = {"allow": ["service.test:80"], "resolvers": [DNS]}


@pytest.fixture
def session():
    node = Cgroup()
    sh("bpftool", "prog", "loadall", BUILD / "tests/clients/balancer.o", PINNED)
    for hook in ("connect4", "sendmsg4", "recvmsg4"):
        sh("bpftool", "cgroup", "attach", node.cgroup, hook, "pinned", f"{PINNED}/{hook}", "multi")
    shutil.rmtree(PINNED)
    return Cgroup(node.cgroup).attach(**POLICY)


def request(host):
    return f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()


def by_sendto():
    assert ask("service.test", resolver=DNS) == 0


def by_connected_udp():
    with udp() as sock:
        sock.connect((DNS, 53))
        talk(sock, dns.question("service.test"))


def by_tcp():
    with tcp(DNS, 53) as sock:
        sock.sendall(dns.framed(dns.question("service.test")))
        assert dns.read_framed(sock)


@pytest.mark.parametrize("look_up", [by_sendto, by_connected_udp, by_tcp])
def test_a_service_is_reached_by_its_name_and_its_backend_is_not(lab, session, look_up):
    assert session(connect, WEB, 80) == EPERM
    session(look_up)
    assert session(lambda: talk(tcp(WEB, 80), request("service.test"))).startswith(b"HTTP/1")
    assert session(lambda: (connect(ALLOWED, 8080), ask("service.test", resolver=RESOLVER))) == (
        EPERM,
        EPERM,
    )
    assert session(ask, "secret.test", dns.A, DNS) == EPERM and not lab.wire.carried(b"secret")
    (named,) = session.events("server_name")
    assert (named["addr"], named["port"]) == (WEB, 80)
    assert session.events("dns", verdict="allow")[0]["resolver"] == DNS


def test_its_connection_outlasts_a_reload_and_can_be_ended(lab, session, needs):
    def client(step):
        by_sendto()
        sock = tcp(WEB, 80)
        step()
        return talk(sock, request("service.test"))[:6], talk(tcp(WEB, 80), request("secret.test"))

    needs("reset")
    with session.stepping(client) as step:
        step()
        reload(session, **POLICY)
    assert step.result == (b"HTTP/1", ECONNABORTED) and not lab.wire.carried(b"secret")
