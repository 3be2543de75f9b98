"""`flow` events and max_upload."""

import socket
from errno import ECONNABORTED, EPERM

from harness import Session, ask, attempt, connect, talk, tcp, udp
from lab import system
from lab.lab import ALLOWED, ALLOWED6, CLIENT6, SINK_PORT, UDP_PORT, UNLISTED


def upload(size):
    with tcp(ALLOWED, SINK_PORT) as sock:
        failure = attempt(sock.sendall, bytes(size))
        attempt(sock.shutdown, socket.SHUT_WR)
        return failure or talk(sock)


def test_a_flow_has_both_ends_and_exact_counts():
    def work():
        with tcp(ALLOWED6, 22) as sock:
            for _ in range(30):
                sock.sendall(bytes(10000))
                sock.recv(10000, socket.MSG_WAITALL)
            return sock.getsockname()[1]

    session = Session(allow=[ALLOWED6])
    port = session(work)
    (flow,) = session.events("flow")
    assert (flow["addr"], flow["port"]) == (ALLOWED6, 22)
    assert (flow["local_addr"], flow["local_port"]) == (CLIENT6, port)
    assert (flow["sent"], flow["received"]) == (300000, 300000)


def test_udp_has_one_flow_for_each_destination():
    def work():
        with udp() as sock:
            for host, size in ((ALLOWED, 10), (ALLOWED, 20), (UNLISTED, 5)):
                sock.sendto(bytes(size), (host, UDP_PORT))
                sock.recv(99)

    session = Session(allow=[ALLOWED, UNLISTED])
    session(work)
    flows = [(e["addr"], e["sent"], e["received"]) for e in session.events("flow")]
    assert flows == [(ALLOWED, 30, 30), (UNLISTED, 5, 5)]
    assert len(session.events("connect")) == 2


def test_what_was_written_before_the_end_is_still_delivered(lab):
    def work():
        with tcp(ALLOWED, SINK_PORT) as sock:
            sock.sendall(bytes(4 << 20))

    session = Session(allow=[ALLOWED])
    session(work)
    assert session.events("flow")[0]["sent"] == 4 << 20
    system.wait_for(lambda: len(lab.sunk) == 4 << 20)


def test_max_upload_bounds_a_session_across_connections(lab):
    session = Session(allow=[{"host": f"a.test:{SINK_PORT}", "max_upload": "100KiB"}, "a.test:22"])
    session(ask, "a.test")
    assert session(upload, 60 << 10) == b""
    assert session(upload, 60 << 10) == ECONNABORTED
    assert session(connect, ALLOWED, SINK_PORT) == EPERM
    assert session(lambda: talk(tcp(ALLOWED, 22), b"\0other rule")) == b"\0other rule"
    assert session.alerts() == ["max_upload"] * 2
    assert 60 << 10 <= len(lab.sunk) <= 100 << 10

    assert upload(200 << 10) == b""
    assert len(lab.sunk) >= 260 << 10


def test_max_upload_follows_the_server_name_on_a_shared_address(lab):
    def post(host):
        head = f"POST / HTTP/1.1\r\nHost: {host}\r\nContent-Length: 5000\r\n\r\n"
        return talk(tcp(ALLOWED, 80), head.encode() + bytes(5000))

    session = Session(allow=[{"host": "a.test", "max_upload": 1000}, "tenant.test"])
    session(lambda: (ask("a.test"), ask("tenant.test")))
    assert session(post, "a.test") == ECONNABORTED
    assert b" 200 " in session(post, "tenant.test")
    assert [host for host, _ in lab.web.requests] == ["tenant.test"]


def test_a_later_request_does_not_take_an_earlier_one_off_its_meter(lab):
    first = b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 600\r\n\r\n" + b"secret" * 100
    second = b"GET / HTTP/1.1\r\nHost: tenant.test\r\n\r\n"
    rules = [{"host": "a.test", "max_upload": 200}, {"host": "tenant.test", "max_upload": "1MiB"}]
    session = Session(allow=rules)
    session(ask, "a.test")
    assert session(lambda: talk(tcp(ALLOWED, 80), first + second)) == ECONNABORTED
    assert not lab.wire.carried(b"secret") and session.alerts() == ["max_upload"]


def test_max_upload_holds_for_udp(lab):
    def work():
        with udp() as sock:
            return [attempt(sock.sendto, b"%d" % n * 400, (ALLOWED, UDP_PORT)) for n in range(4)]

    assert Session(allow=[{"host": ALLOWED, "max_upload": 1000}])(work) == [0, 0, EPERM, EPERM]
    assert lab.wire.carried(b"1" * 400) and not lab.wire.carried(b"2" * 400)


def test_max_upload_in_audit_mode_is_reported_once(lab):
    session = Session("--audit", allow=[{"host": ALLOWED, "max_upload": 1000}])
    assert session(upload, 1 << 20) == b""
    assert len(lab.sunk) == 1 << 20
    assert session.alerts() == ["max_upload"]


def test_naming_another_allowed_host_does_not_stop_the_meter(lab):
    head = b"POST / HTTP/1.1\r\nHost: bad.test\r\nContent-Length: 5000\r\n\r\n"
    session = Session(allow=[{"host": "a.test", "max_upload": 1000}, "bad.test"])
    session(lambda: (ask("a.test"), ask("bad.test")))
    assert session(lambda: talk(tcp(ALLOWED, 80), head + bytes(5000))) == ECONNABORTED
    assert session.alerts() == ["max_upload"] and not lab.web.requests
