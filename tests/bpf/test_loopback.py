"""The session's own network namespace, and sessions that serve."""

import os
import select
import socket
from errno import ECONNREFUSED, EPERM

import pytest
from harness import Session, ask, attempt, connect, exchange, in_child, send, talk, tcp, udp
from lab import dns, system
from lab.lab import ALLOWED, CLIENT, CLIENT6, RESOLVER6, UDP_PORT, UNLISTED, UNLISTED6
from lab.servers import Wire, family_of, in_thread

LOCAL = ["127.0.0.1", "::1", "0.0.0.0", CLIENT, CLIENT6]
IPV6_FREEBIND = 78


def listen(port=0):
    return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)


def has_caller(sock):
    return bool(select.select([sock], [], [], 0)[0])


def call_self(host):
    with listen() as server, udp("::") as receiver, udp(host) as sender:
        receiver.bind(("::", 0))
        stream = connect(host, server.getsockname()[1])
        if attempt(sender.sendto, b"ping", (host, receiver.getsockname()[1])):
            return stream, None
        receiver.sendto(*receiver.recvfrom(9))
        return stream, sender.recv(9)


@pytest.mark.parametrize("host", LOCAL)
def test_own_reaches_only_the_sessions_listeners(host):
    session = Session()
    assert session(call_self, host) == (0, b"ping")
    with listen() as server, udp("::") as receiver:
        receiver.bind(("::", 0))
        assert session(connect, host, server.getsockname()[1]) == EPERM
        assert session(send, host, receiver.getsockname()[1]) == EPERM
        assert not has_caller(server) and not has_caller(receiver)
        assert connect(host, server.getsockname()[1]) == 0
    assert session.alerts() == ["loopback_foreign"] * 2


def serve_in(session, work):
    """Runs `work` while the session serves one echo on TCP and one on UDP. Returns its result."""

    def serve():
        with listen(7000) as server, udp("::") as datagrams:
            datagrams.bind(("::", 7000))
            open("listening", "w").close()
            while not os.path.exists("done"):
                for ready in select.select([server, datagrams], [], [], 0.01)[0]:
                    if ready is datagrams:
                        datagrams.sendto(*datagrams.recvfrom(99))
                        continue
                    with server.accept()[0] as client:
                        client.sendall(client.recv(99) * 2)

    ended = []
    in_thread(lambda: ended.append(session(serve)))
    system.wait_for(lambda: os.path.exists("listening"))
    try:
        return work()
    finally:
        open("done", "w").close()
        system.wait_for(lambda: ended)


def test_one_session_cannot_call_another():
    server, client = Session(), Session()
    outcomes = serve_in(server, lambda: [client(f, "127.0.0.1", 7000) for f in (connect, send)])
    assert outcomes == [EPERM, EPERM]
    assert not server.events("connect")


def test_inbound_connections_work_and_are_recorded(lab):
    def call():
        with system.in_network(lab.server_network), tcp(CLIENT, 7000) as sock:
            return talk(sock, b"hello"), exchange(CLIENT, 7000, b"ping")

    session = Session(loopback="deny")
    assert serve_in(session, call) == (b"hellohello", b"ping")
    inbound = session.events("connect", inbound=True, verdict="allow", local_port=7000)
    assert [event["proto"] for event in inbound] == ["tcp", "udp"]
    (flow,) = session.events("flow", proto="tcp")
    assert (flow["sent"], flow["received"], flow["local_addr"]) == (10, 5, CLIENT)
    assert session.alerts() == []


def test_a_closed_port_is_refused_as_usual_and_raises_no_alert():
    session, wire = Session("--fail-on-deny"), Wire("lo")
    assert session(connect, "127.0.0.1", 7001) == ECONNREFUSED
    assert session(send, "127.0.0.1", 7001) == 0
    assert session.alerts() == [] and session.status == 0
    assert not wire.reached("127.0.0.1", 7001), "a listener that came just then would have had it"
    assert send("127.0.0.1", 7001) == 0 and wire.reached("127.0.0.1", 7001)


@pytest.mark.parametrize("host", LOCAL)
def test_allow_and_deny(host):
    with listen() as server:
        assert Session(loopback="allow")(connect, host, server.getsockname()[1]) == 0
    assert Session(loopback="deny")(call_self, host) == (EPERM, None)


def test_allow_opens_nothing_beyond_the_namespace(lab):
    assert Session(loopback="allow")(connect, UNLISTED, 22) == EPERM
    assert not lab.wire.reached(UNLISTED, 22)


def test_an_address_rule_grants_loopback_and_a_name_does_not():
    with listen() as server:
        port = server.getsockname()[1]
        by_name = Session(allow=[f"rebind.test:{port}"])
        assert by_name(lambda: (ask("rebind.test"), ask("rebind.test", dns.AAAA))) == (0, 0)
        assert by_name(lambda: {connect(host, port) for host in ("127.0.0.1", "::1")}) == {EPERM}
        assert not has_caller(server)
        assert (
            Session(allow=[f"127.0.0.1:{port}"], loopback="deny")(connect, "127.0.0.1", port) == 0
        )


def test_a_deny_rule_holds_for_the_unspecified_address():
    with listen() as server:
        session = Session(deny=["127.0.0.1"], loopback="allow")
        assert session(connect, "0.0.0.0", server.getsockname()[1]) == EPERM
        assert not has_caller(server)


def test_a_session_cannot_forge_a_caller_to_reply_to(lab):
    def work():
        with udp("::") as server, socket.socket(family_of("::"), socket.SOCK_DGRAM) as forger:
            server.bind(("::", 0))
            forger.setsockopt(socket.IPPROTO_IPV6, IPV6_FREEBIND, 1)
            forger.bind((UNLISTED6, UDP_PORT))
            forged = attempt(forger.sendto, b"x", (CLIENT6, server.getsockname()[1]))
            return forged, attempt(server.sendto, b"smuggled", (UNLISTED6, UDP_PORT))

    session = Session()
    assert session(work) == (EPERM, EPERM)
    assert session.alerts() == ["forged_source", "no_rule"]
    assert not lab.wire.carried(b"smuggled")


def test_a_caller_in_another_network_namespace_gets_no_reply(lab):
    def work():
        system.check(system.libc.setns(lab.server_network, system.CLONE_NEWNET))
        with udp() as server:
            server.bind((ALLOWED, 0))
            caller.sendto(b"?", server.getsockname())
            return attempt(server.sendto, b"smuggled", server.recvfrom(9)[1])

    with system.in_network(lab.server_network):
        caller = udp()
    with caller:
        caller.bind((UNLISTED, 0))
        outcome = in_child(work, Session().cgroup, keep=[lab.server_network, caller.fileno()])
        assert not has_caller(caller) and outcome == EPERM


def test_a_port_in_time_wait_can_be_called_from_again():
    def work():
        with listen() as server:
            for _ in range(3):
                with socket.socket() as client:
                    client.bind(("127.0.0.1", 7002))
                    client.connect(("127.0.0.1", server.getsockname()[1]))
                    server.accept()[0].close()
                    client.recv(1)

    assert Session()(attempt, work) == 0


def test_a_caller_with_ip_options_does_not_spoil_the_listener(lab):
    def call():
        with system.in_network(lab.server_network), socket.socket() as odd:
            odd.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, b"\x07\x27\x04" + bytes(37))
            odd.setblocking(False)
            odd.connect_ex((CLIENT, 7000))
            system.wait_for(lambda: "IP options" in session.stderr)
            with tcp(CLIENT, 7000) as sock:
                return talk(sock, b"hello")

    session = Session()
    assert serve_in(session, call) == b"hellohello"


def test_a_session_cannot_have_replies_sent_elsewhere(lab):
    def work():
        with udp("::") as forger:
            forger.setsockopt(socket.IPPROTO_IPV6, IPV6_FREEBIND, 1)
            forger.bind((UNLISTED6, UDP_PORT))
            return attempt(forger.sendto, dns.question("a.test"), (RESOLVER6, 53))

    assert Session(allow=["a.test"], resolvers=[RESOLVER6])(work) == EPERM
    assert not lab.wire.reached(RESOLVER6, 53)
    assert work() == 0 and lab.wire.reached(RESOLVER6, 53)
