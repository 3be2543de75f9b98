"""
The packet program on its own. A socket hook refuses most things first, so each test here makes a
packet that no hook has judged, or that is no longer what the hook allowed.
"""

import socket
import struct
from errno import ECONNABORTED, EPERM
from pathlib import Path

import pytest
from attached import Cgroup, reload
from files import read, write
from harness import Session, attempt, in_child, talk, tcp, udp
from lab import dns, system
from lab.lab import ALLOWED, ALLOWED6, RESOLVER, SINK_PORT, UNLISTED, UNLISTED6

IPPROTO_MPTCP, IPV6_FREEBIND, TCP_FASTOPEN_CONNECT, TCP_FASTOPEN_NO_COOKIE = 262, 78, 30, 34
OPTION = b"\x9e\x0asmuggled\0\0"
ECHO_REQUEST = b"\x08" + bytes(7)


def across_attach(function, **network):
    """Runs `function(step)` in a cgroup that is attached at its step. Returns its result."""
    group = Cgroup()
    with group.stepping(function) as step:
        step()
        group.attach(**network)
    return step.result


def raw_socket(step):
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, 253) as sock:
        step()
        return attempt(sock.sendto, b"smuggled", (UNLISTED, 0))


def ping_socket(step):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP) as sock:
        step()
        sent = attempt(sock.sendto, ECHO_REQUEST + b"smuggled", (UNLISTED, 0))
        return sent and attempt(sock.connect, (UNLISTED, 0))


@pytest.mark.parametrize("way", [raw_socket, ping_socket])
def test_a_socket_of_another_protocol_from_before_sends_nothing(lab, way):
    Path("/proc/sys/net/ipv4/ping_group_range").write_text("0 0")
    outcome = across_attach(way, allow=[ALLOWED])
    assert not lab.wire.carried(b"smuggled") and outcome == EPERM

    assert way(lambda: None) == 0
    system.wait_for(lambda: lab.wire.carried(b"smuggled"))


def test_an_mptcp_connection_from_before_is_judged_like_any_other(lab, needs):
    def client(step):
        with socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_MPTCP) as sock:
            sock.connect((UNLISTED, 22))
            assert talk(sock, b"before") == b"before"
            step()
            sock.sendall(b"smuggled")

    if attempt(socket.socket, socket.AF_INET, socket.SOCK_STREAM, IPPROTO_MPTCP):
        pytest.skip("the kernel lacks CONFIG_MPTCP")
    needs("reset")
    across_attach(client, allow=[ALLOWED])
    assert lab.wire.carried(b"before") and not lab.wire.carried(b"smuggled")


def test_a_syn_that_fast_open_has_put_off_is_judged_when_it_leaves(lab):
    def client(step):
        with socket.socket() as sock:
            for option in (TCP_FASTOPEN_CONNECT, TCP_FASTOPEN_NO_COOKIE):
                sock.setsockopt(socket.IPPROTO_TCP, option, 1)
            sock.connect((UNLISTED, 22))
            step()
            attempt(sock.send, b"smuggled", socket.MSG_DONTWAIT)

    across_attach(client, allow=[ALLOWED])
    assert not lab.wire.reached(UNLISTED, 22)

    client(lambda: None)
    system.wait_for(lambda: lab.wire.reached(UNLISTED, 22))


def test_a_connection_to_the_resolver_from_before_is_ended(lab, needs):
    def client(step):
        with tcp(RESOLVER, 53) as sock:
            step()
            return talk(sock, dns.framed(dns.question("secret.test")))

    needs("reset")
    outcome = across_attach(client, allow=["a.test"])
    assert not lab.wire.carried(b"secret") and outcome == ECONNABORTED


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_an_address_that_has_left_the_host_is_no_longer_loopback(lab, kind):
    def call():
        with socket.socket(type=kind) as own, socket.socket(type=kind) as sock:
            own.bind(("0.0.0.0", 7003))
            if kind == socket.SOCK_STREAM:
                own.listen()
            sock.setblocking(False)
            sock.connect_ex((former, 7003))
            attempt(sock.send, b"smuggled")

    former = "198.51.100.77"
    lab.ip(f"addr add {former}/32 dev lo")
    session = Session()
    lab.ip(f"addr del {former}/32 dev lo")
    session(call)
    assert not lab.wire.reached(former, 7003)
    assert session.alerts() == ["loopback_foreign"]

    call()
    system.wait_for(lambda: lab.wire.reached(former, 7003))


def test_a_connection_cannot_have_its_replies_sent_elsewhere(lab):
    def call():
        with socket.socket(socket.AF_INET6) as sock:
            sock.setsockopt(socket.IPPROTO_IPV6, IPV6_FREEBIND, 1)
            sock.bind((UNLISTED6, 0))
            sock.setblocking(False)
            sock.connect_ex((ALLOWED6, 22))

    session = Session(allow=[ALLOWED6])
    session(call)
    assert not lab.wire.reached(ALLOWED6, 22)
    assert session.alerts() == ["forged_source"]

    call()
    system.wait_for(lambda: lab.wire.reached(ALLOWED6, 22))


@pytest.mark.parametrize("data", [b"x", b""], ids=["data", "reset"])
def test_no_ip_option_rides_on_an_allowed_connection(lab, data):
    def work():
        with tcp(ALLOWED, 22) as sock:
            sock.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, OPTION)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            sock.send(data)

    Session(allow=[ALLOWED])(work)
    assert not lab.wire.carried(b"smuggled")

    in_child(work)
    assert lab.wire.carried(b"smuggled")


def cork_and_turn(change, turns_first):
    """Corks a datagram for UNLISTED6, and sends it once the socket names ALLOWED6."""
    with udp(ALLOWED6) as sock:
        sock.connect((UNLISTED6, SINK_PORT))
        sock.send(b"smuggled", socket.MSG_MORE)
        if turns_first:
            sock.connect((ALLOWED6, SINK_PORT))
        change()
        if not turns_first:
            sock.connect((ALLOWED6, SINK_PORT))
        return attempt(sock.send, b"")


@pytest.mark.parametrize("turns_first", [True, False])
def test_a_corked_datagram_does_not_outlast_its_rule(lab, turns_first):
    session = Session(allow=[ALLOWED6, UNLISTED6])
    with session.stepping(lambda step: cork_and_turn(step, turns_first)) as step:
        step()
        reload(session, allow=[ALLOWED6])
    assert not lab.wire.carried(b"smuggled") and step.result == EPERM

    assert cork_and_turn(lambda: None, turns_first) == 0
    system.wait_for(lambda: lab.wire.carried(b"smuggled"))


@pytest.mark.only("best")
@pytest.mark.parametrize("turns_first", [True, False])
def test_a_corked_datagram_does_not_outlast_a_taint(lab, backend, turns_first):
    secret = Path("token").resolve()
    write(secret)
    policy = {"secrets": [{"path": str(secret)}], "tainted": {"allow": [ALLOWED6]}}
    session = Session(policy=policy, allow=[ALLOWED6, UNLISTED6])
    outcome = session(cork_and_turn, lambda: read(secret), turns_first)
    assert not lab.wire.carried(b"smuggled") and outcome == EPERM


@pytest.mark.parametrize("kind", [socket.SOCK_RAW, socket.SOCK_DGRAM], ids=["raw", "ping"])
@pytest.mark.parametrize("call", ["sendto", "connect"])
def test_an_icmp_socket_from_before_an_attach_is_reported_once(lab, kind, call):
    def client(step):
        with socket.socket(socket.AF_INET, kind, socket.IPPROTO_ICMP) as sock:
            step()
            if call == "connect":
                attempt(sock.connect, (UNLISTED, 0))
            return {
                attempt(sock.sendto, b"\x08" + bytes(7) + b"secret", (UNLISTED, 0)) for _ in "ab"
            }

    groups = Path("/proc/sys/net/ipv4/ping_group_range")
    before = groups.read_text()
    groups.write_text("0 0")
    group = Cgroup()
    with group.stepping(client) as step:
        step()
        groups.write_text(before)
        group.attach()
    group.detach()
    assert step.result == {EPERM} and not lab.wire.carried(b"secret")
    (event,) = group.events("connect")
    assert (event["reason_code"], event["alert"], event["preexisting"]) == ("protocol", True, True)
