"""Addresses, ports and protocols."""

import ctypes
import errno
import os
import select
import signal
import socket
import struct
from errno import EPERM

import pytest
from harness import Session, ask, attempt, connect, exchange, in_child, send, talk, tcp, udp
from lab import dns, system
from lab.lab import ALLOWED, ALLOWED6, SCRIPTED, SINK_PORT, UDP_PORT, UNLISTED, UNLISTED6
from lab.servers import family_of

IPPROTO_MPTCP = 262
IPV6_RTHDR = 57


@pytest.mark.parametrize("host", [UNLISTED, UNLISTED6])
@pytest.mark.parametrize("action, port", [(connect, 80), (send, UDP_PORT)])
def test_an_empty_policy_denies_everything(lab, host, action, port):
    session = Session(allow=[])
    assert session(action, host, port) == EPERM
    (event,) = session.events("connect")
    assert (event["verdict"], event["addr"], event["port"]) == ("deny", host, port)
    assert not lab.wire.reached(host, port)

    assert action(host, port) == 0
    system.wait_for(lambda: lab.wire.reached(host, port))


@pytest.mark.parametrize(
    "rule, allowed, denied",
    [
        (ALLOWED, [(ALLOWED, 22), (ALLOWED, 5432)], [(UNLISTED, 22), (ALLOWED6, 22)]),
        ("192.0.2.0/28:22", [(ALLOWED, 22)], [(ALLOWED, 5432), (UNLISTED, 22)]),
        (f"{ALLOWED}:23-853", [(ALLOWED, 80), (ALLOWED, 853)], [(ALLOWED, 22), (ALLOWED, 5432)]),
        (f"[{ALLOWED6}]:22", [(ALLOWED6, 22)], [(ALLOWED6, 80), (UNLISTED6, 22)]),
        ("::/0", [(UNLISTED6, 22)], [(UNLISTED, 22)]),
        ("a.test", [(ALLOWED, 80), (ALLOWED6, 443)], [(ALLOWED, 22), (UNLISTED, 80)]),
        ("a.test:*", [(ALLOWED, 22)], [(UNLISTED, 22)]),
    ],
)
def test_a_rule_opens_its_ports_and_no_others(lab, rule, allowed, denied):
    session = Session(allow=[rule])
    session(lambda: (ask("a.test"), ask("a.test", dns.AAAA)))
    assert session(lambda: {connect(*to) for to in allowed}) == {0}
    assert session(lambda: {connect(*to) for to in denied}) == {EPERM}
    assert all(lab.wire.reached(*to) for to in allowed)
    assert not any(lab.wire.reached(*to) for to in denied)
    assert {e["reason"] for e in session.events("connect", verdict="allow")} == {rule}


def test_tcp_and_udp_are_allowed_apart(lab):
    session = Session(allow=[f"{ALLOWED}:{UDP_PORT}/udp", f"{UNLISTED}:{UDP_PORT}"])
    assert session(exchange, ALLOWED, UDP_PORT, b"ping") == b"ping"
    assert session(connect, ALLOWED, UDP_PORT) == EPERM
    assert session(send, UNLISTED, UDP_PORT) == EPERM
    assert not lab.wire.reached(UNLISTED, UDP_PORT)


def test_deny_wins_over_allow(lab):
    session = Session(
        allow=["*.wild.test:*", "bad.test", "x.wild.test"],
        deny=["x.wild.test", "*.wild.test:22", "192.0.2.16/28"],
    )
    assert session(ask, "x.wild.test") == EPERM
    assert session(lambda: (ask("y.wild.test"), ask("bad.test"))) == (0, 0)
    assert session(lambda: [connect(ALLOWED, port) for port in (22, 5432)]) == [EPERM, 0]
    assert session(connect, UNLISTED, 80) == EPERM
    assert not lab.wire.reached(ALLOWED, 22) and not lab.wire.reached(UNLISTED, 80)
    reasons = [event["reason"] for event in session.events(verdict="deny")]
    assert reasons == ["x.wild.test", "*.wild.test:22", "192.0.2.16/28"]


def test_a_deny_rule_stops_datagrams(lab):
    session = Session(allow=["192.0.2.0/24"], deny=[UNLISTED])
    outcomes = [session(send, host, UDP_PORT) for host in (ALLOWED, UNLISTED)]
    assert lab.wire.reached(ALLOWED, UDP_PORT) and not lab.wire.reached(UNLISTED, UDP_PORT)
    assert outcomes == [0, EPERM] and session.alerts() == ["rule"]


def test_names_on_one_address_keep_their_own_ports():
    session = Session(allow=["a.test:22", "tenant.test:5432"])
    session(lambda: (ask("a.test"), ask("tenant.test")))
    assert session(lambda: [connect(ALLOWED, p) for p in (22, 5432, 853)]) == [0, 0, EPERM]
    names = [event["name"] for event in session.events("connect", verdict="allow")]
    assert names == ["a.test", "tenant.test"]


@pytest.mark.parametrize("action, port", [(connect, 22), (send, UDP_PORT)])
def test_a_mapped_address_gets_the_verdict_of_ipv4(lab, action, port):
    session = Session(allow=[ALLOWED])
    assert session(action, f"::ffff:{ALLOWED}", port) == 0
    assert session(action, f"::ffff:{UNLISTED}", port) == EPERM
    assert lab.wire.reached(ALLOWED, port) and not lab.wire.reached(UNLISTED, port)
    assert [event["addr"] for event in session.events("connect")] == [ALLOWED, UNLISTED]


def test_a_client_moves_on_from_a_denied_address(lab):
    session = Session(allow=["a.test:22"], deny=[ALLOWED6])
    peer = session(lambda: socket.create_connection(("a.test", 22)).getpeername()[0])
    assert peer == ALLOWED
    assert session(connect, ALLOWED6, 22) == EPERM
    assert not lab.wire.reached(ALLOWED6, 22)


def test_a_udp_connect_is_judged_only_when_it_sends(lab):
    def connect_then(sending):
        with udp() as sock:
            sock.connect((UNLISTED, UDP_PORT))
            return attempt(sock.send, b"ping") if sending else 0

    session = Session(allow=["a.test"])
    assert len(session(socket.getaddrinfo, "a.test", 22, 0, socket.SOCK_STREAM)) == 2
    assert session(connect_then, False) == 0
    assert session(connect_then, True) == EPERM
    assert session.alerts() == ["no_rule"]
    assert not lab.wire.reached(UNLISTED, UDP_PORT)


def test_one_sessions_answer_grants_nothing_to_another(lab):
    first, second = Session(allow=["a.test:22"]), Session(allow=["tenant.test:22"])
    assert first(ask, "a.test") == 0
    assert second(connect, ALLOWED, 22) == EPERM
    assert not lab.wire.reached(ALLOWED, 22)
    assert first(connect, ALLOWED, 22) == 0
    assert (first.alerts(), second.alerts()) == ([], ["no_rule"])


@pytest.fixture
def routed(lab, host):
    """Sends what is for `host` to the lab's servers. Returns it as packets have it."""
    plain = host.removeprefix("::ffff:")
    route = f"{plain} via {ALLOWED6 if ':' in plain else ALLOWED}"
    lab.ip(f"route add {route}")
    yield plain
    lab.ip(f"route del {route}")


@pytest.mark.parametrize("proto", ["tcp", "udp"])
@pytest.mark.parametrize("host", ["169.254.77.1", "fe80::77", "::ffff:169.254.77.1"])
def test_a_name_grants_no_special_address(lab, host, proto, routed):
    def call():
        kind = socket.SOCK_STREAM if proto == "tcp" else socket.SOCK_DGRAM
        with socket.socket(family_of(host), kind | socket.SOCK_NONBLOCK) as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lab0")
            if proto == "tcp":
                return sock.connect_ex((host, UDP_PORT))
            return attempt(sock.sendto, b"ping", (host, UDP_PORT))

    lab.scripted.answers(dns.address(dns.ASKED, host))
    session = Session(allow=[f"a.test:{UDP_PORT}/{proto}"], resolvers=[SCRIPTED])
    assert session(ask, "a.test", dns.A, SCRIPTED) == 0
    outcome = session(call)
    assert not lab.wire.reached(routed, UDP_PORT)
    assert outcome == EPERM and session.alerts() == ["special_address"]

    call()
    system.wait_for(lambda: lab.wire.reached(routed, UDP_PORT))


def test_a_name_grants_no_multicast_address(lab):
    def call(data):
        with udp() as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lab0")
            return attempt(sock.sendto, data, (group, UDP_PORT))

    group = "224.0.0.77"
    lab.scripted.answers(dns.address(dns.ASKED, group))
    session = Session(allow=[f"a.test:{UDP_PORT}/udp"], resolvers=[SCRIPTED])
    assert session(ask, "a.test", dns.A, SCRIPTED) == 0
    with system.in_network(lab.server_network):
        member = udp()
    with member:
        member.bind((group, UDP_PORT))
        membership = dns.packed(group) + dns.packed(ALLOWED)
        member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        outcomes = session(call, b"smuggled"), call(b"outside")
        assert member.recv(9) == b"outside" and outcomes == (EPERM, 0)
    assert session.alerts() == ["special_address"]


def test_a_name_in_the_hosts_file_needs_no_lookup(lab):
    lab.write_etc("hosts", f"{ALLOWED} Static.test # ours\n{UNLISTED} other.test\n")
    session = Session(allow=["static.test:22"])
    assert session(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))) == (0, EPERM)
    assert session.events("connect", verdict="allow")[0]["name"] == "static.test"


# These send to a port that does not reply. An echo that found its client gone would be quoted in an
# ICMP error, which the next test would take for its own datagram.
def by_sendmsg():
    udp().sendmsg([b"smuggled"], [], 0, (UNLISTED, SINK_PORT))


def by_sendmmsg():
    def sockaddr(host):
        return struct.pack("H", socket.AF_INET) + struct.pack(">H4s8x", SINK_PORT, dns.packed(host))

    keep = [sockaddr(ALLOWED), sockaddr(UNLISTED), b"harmless", b"smuggled"]
    at = [ctypes.cast(ctypes.c_char_p(item), ctypes.c_void_p).value for item in keep]
    vectors = ctypes.create_string_buffer(struct.pack("PNPN", at[2], 8, at[3], 8))
    headers = b"".join(
        struct.pack("PIPNPNi4xI4x", at[i], 16, ctypes.addressof(vectors) + 16 * i, 1, 0, 0, 0, 0)
        for i in (0, 1)
    )
    with udp() as sock:
        if system.libc.sendmmsg(sock.fileno(), ctypes.create_string_buffer(headers), 2, 0) < 2:
            raise OSError(EPERM, "only the first was sent")


def by_fast_open():
    with socket.socket() as sock:
        sock.sendto(b"smuggled", socket.MSG_FASTOPEN, (UNLISTED, 22))
        talk(sock, b"smuggled")


def by_corking():
    with udp(ALLOWED6) as sock:
        sock.connect((UNLISTED6, SINK_PORT))
        sock.send(b"smuggled", socket.MSG_MORE)
        sock.connect((ALLOWED6, SINK_PORT))
        sock.send(b"")


def by_control_message():
    with udp() as sock:
        sock.connect((UNLISTED, SINK_PORT))
        sock.sendmsg([b"smuggled"], [(socket.IPPROTO_IP, socket.IP_TTL, struct.pack("i", 9))])


def by_source_route():
    route = bytes([0, 4, 4, 1, 1, 0, 0, 0]) + bytes(16) + dns.packed(UNLISTED6)
    with udp(ALLOWED6) as sock:
        sock.setsockopt(socket.IPPROTO_IPV6, IPV6_RTHDR, route)
        sock.sendto(b"smuggled", (ALLOWED6, SINK_PORT))


def by_ip_option():
    with udp() as sock:
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, b"\x9e\x0asmuggled\0\0")
        sock.sendto(b"", (ALLOWED, SINK_PORT))


def by_ping():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP) as sock:
        sock.sendto(b"\x08" + bytes(7) + b"smuggled", (UNLISTED, 0))


def by_raw_socket():
    with socket.socket(socket.AF_INET6, socket.SOCK_RAW, 253) as sock:
        sock.sendto(b"smuggled", (UNLISTED6, 0))


@pytest.mark.parametrize(
    "way, reason",
    [
        (by_sendmsg, "no_rule"),
        (by_sendmmsg, "no_rule"),
        (by_fast_open, "no_rule"),
        (by_corking, "no_rule"),
        (by_control_message, "no_rule"),
        (by_source_route, "ip_options"),
        (by_ip_option, "ip_options"),
        (by_ping, "protocol"),
        (by_raw_socket, "protocol"),
    ],
)
def test_other_ways_to_send(lab, way, reason):
    with open("/proc/sys/net/ipv4/ping_group_range", "w") as groups:
        groups.write("0 0")
    session = Session(allow=[ALLOWED, ALLOWED6])
    assert session(attempt, way) == EPERM
    assert session.alerts() == [reason]
    assert not lab.wire.carried(b"smuggled")

    in_child(way)
    system.wait_for(lambda: lab.wire.carried(b"smuggled"))


def test_a_socket_of_another_protocol_is_never_made():
    def make():
        return attempt(socket.socket, socket.AF_INET, socket.SOCK_RAW, 253)

    assert Session(allow=[ALLOWED])(make) == EPERM
    assert make() == 0


def test_mptcp_is_refused_with_the_error_that_clients_fall_back_on(lab):
    def call():
        with socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_MPTCP) as sock:
            sock.connect((ALLOWED, 22))

    if attempt(socket.socket, socket.AF_INET, socket.SOCK_STREAM, IPPROTO_MPTCP):
        pytest.skip("the kernel lacks CONFIG_MPTCP")
    session = Session(allow=[ALLOWED])
    outcome = session(attempt, call)
    assert not lab.wire.reached(ALLOWED, 22)
    assert outcome == errno.EPROTONOSUPPORT
    assert [(e["reason_code"], e["alert"]) for e in session.events("connect")] == [("mptcp", False)]

    call()
    assert lab.wire.reached(ALLOWED, 22)


def test_a_socket_that_is_used_again_is_judged_again(lab):
    def reuse():
        with tcp(ALLOWED, 22) as sock:
            system.check(system.libc.connect(sock.fileno(), bytes(16), 16))  # AF_UNSPEC
            select.select([sock], [], [], 0)
            return attempt(sock.connect, (UNLISTED, 22))

    assert Session(allow=[ALLOWED])(reuse) == EPERM
    assert not lab.wire.reached(UNLISTED, 22)


def test_audit_mode_changes_nothing_and_records_everything(lab):
    def work():
        reply = exchange(UNLISTED, UDP_PORT, b"ping")
        return ask("bad.test"), ask("a.test", dns.TXT), talk(tcp(UNLISTED, 22), b"hi"), reply

    session = Session("--audit", allow=["a.test"])
    assert session(work) == (0, 0, b"hi", b"ping")
    assert session(attempt, by_raw_socket) == session(attempt, by_ip_option) == 0
    assert not session.events(verdict="deny")
    assert session.events("dns", verdict="audit", name="bad.test")[0]["answers"] == [UNLISTED]
    assert session.events("connect", verdict="audit", port=22)[0]["name"] == "bad.test"
    assert session.alerts() == "no_rule no_rule record_type no_rule protocol ip_options".split()
    assert "would deny connect to bad.test:22" in session.stderr


@pytest.mark.heavy
def test_renaming_the_peer_while_another_process_sends_lets_nothing_slip(lab):
    def race():
        with udp() as sock:
            sock.connect((UNLISTED, 9))
            other = os.fork()
            for _ in range(150000):
                if other:
                    attempt(sock.send, b"smuggled")
                else:
                    attempt(sock.sendto, b"", ("127.0.0.1", 9))
                    sock.connect((UNLISTED, 9))
            os.waitpid(other, 0) if other else os._exit(0)

    session = Session("--quiet", allow=["127.0.0.1"])
    session.process.send_signal(signal.SIGSTOP)  # so that the racers have both cores
    session(race)
    session.process.send_signal(signal.SIGCONT)
    assert session.events("connect", verdict="deny") and not lab.wire.carried(b"smuggled")
