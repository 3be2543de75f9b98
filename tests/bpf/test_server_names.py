"""The name in a TLS hello or an HTTP request, on an address that a name granted."""

import contextlib
import http.client
import os
import socket
import ssl
from errno import ECONNABORTED

import pytest
from harness import Session, ask, talk, tcp
from lab.lab import ALLOWED, RESOLVER
from lab.servers import echo, in_thread
from lab.system import in_network


def hello(name):
    out = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    return out.read()


def in_records(record, size):
    body = record[5:]
    pieces = [body[at : at + size] for at in range(0, len(body), size)]
    return b"".join(record[:3] + len(piece).to_bytes(2, "big") + piece for piece in pieces)


def get(host, target="/"):
    return f"GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()


def granted(*rules, flags=()):
    session = Session(*flags, allow=list(rules or ["a.test"]))
    assert session(ask, "a.test") == 0
    return session


def say(port, *pieces):
    with tcp(ALLOWED, port) as sock:
        return talk(sock, *pieces)


SHAPES = {
    "whole": lambda data: [data],
    "in two segments": lambda data: [data[:100], data[100:]],
    "byte by byte": lambda data: [data[at : at + 1] for at in range(len(data))],
    "in small records": lambda data: [in_records(data, 7)],
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_only_an_allowed_hello_gets_a_reply(lab, shape):
    good, other, nameless = (shape(hello(name)) for name in ("A.test", "tenant.test", None))
    session = granted()
    assert session(say, 443, *good)[0] == 22
    assert isinstance(session(say, 443, *other), int)
    assert isinstance(session(say, 443, *nameless), int)
    seen = [(e["name"], e["reason_code"]) for e in session.events("server_name")]
    assert seen == [("a.test", "rule"), ("tenant.test", "no_rule"), (None, "no_server_name")]
    assert not lab.wire.carried(b"tenant.test")
    assert say(443, *other)[0] == 22


def test_a_second_name_cannot_hide_behind_the_first(lab):
    def grow(data, at, size, by):
        value = int.from_bytes(data[at : at + size], "big") + by
        return data[:at] + value.to_bytes(size, "big") + data[at + size :]

    second = b"\0\0\0\x10\0\x0e\0\0\x0btenant.test"
    data = hello("a.test")
    at = 44 + data[43]
    at += 2 + int.from_bytes(data[at : at + 2], "big") + 2
    for field, size in ((3, 2), (6, 3), (at, 2)):
        data = grow(data, field, size, len(second))
    session = granted()
    assert session(say, 443, data + second) == ECONNABORTED
    assert session.alerts() == ["bad_request"]
    assert not lab.wire.carried(b"tenant.test")


def test_a_hello_from_pages_that_can_change_is_refused(lab):
    def work(data):
        with tcp(ALLOWED, 443) as sock, open("hello", "w+b", buffering=0) as file:
            os.sendfile(sock.fileno(), file.fileno(), 0, file.write(data))
            return talk(sock)

    session, data = granted(), hello("a.test")
    assert session(work, data) == ECONNABORTED
    assert session.alerts() == ["zero_copy"]
    assert not lab.wire.carried(data)
    assert work(data)[0] == 22 and lab.wire.carried(data)


def test_a_name_on_the_first_packet_of_fast_open_is_read(lab):
    def work():
        with socket.socket() as sock:
            sock.setsockopt(socket.IPPROTO_TCP, 34, 1)  # TCP_FASTOPEN_NO_COOKIE
            with contextlib.suppress(OSError):
                sock.sendto(get("tenant.test"), socket.MSG_FASTOPEN, (ALLOWED, 80))

    session = granted()
    session(work)
    assert session.alerts() == ["no_rule"]
    assert not lab.wire.carried(b"tenant.test")


BAD_REQUESTS = {
    "another host": (get("tenant.test"), "no_rule"),
    "an address": (get(ALLOWED), "no_rule"),
    "an absolute target": (get("a.test", "http://tenant.test/"), "no_rule"),
    "a second Host": (get("a.test")[:-2] + b"hOST:\ttenant.test:80 \r\n\r\n", "no_rule"),
    "blank lines first": (b"\r\n\r\n" + get("tenant.test"), "no_rule"),
    "bare newlines": (get("tenant.test").replace(b"\r", b""), "no_rule"),
    "no Host": (b"GET /tenant HTTP/1.0\r\n\r\n", "no_server_name"),
    "two spaces": (get("tenant.test", " /"), "bad_request"),
    "a form feed first": (b"\x0c" + get("tenant.test"), "bad_request"),
    "a folded Host": (get("a.test\r\n tenant.test"), "bad_request"),
    "user info": (get("a.test", "http://a.test@tenant.test/"), "bad_request"),
    "two framings": (
        get("a.test\r\nContent-Length: 50\r\nTransfer-Encoding: chunked")
        + b"0\r\n\r\n"
        + get("tenant.test"),
        "bad_request",
    ),
}


@pytest.mark.parametrize("request_, reason", BAD_REQUESTS.values(), ids=BAD_REQUESTS)
def test_http_requests_for_other_hosts(lab, request_, reason):
    session = granted("a.test:80")
    assert session(say, 80, request_) == ECONNABORTED
    assert session.alerts() == [reason]
    assert not lab.web.requests and not lab.wire.carried(request_)
    say(80, request_)
    assert lab.wire.carried(request_)


def test_a_deny_rule_holds_for_a_name_on_an_allowed_address(lab):
    session = Session(allow=["*.wild.test"], deny=["secret.wild.test"])
    assert session(ask, "x.wild.test") == 0
    assert b" 200 " in session(say, 80, get("y.wild.test"))
    assert session(say, 80, get("secret.wild.test")) == ECONNABORTED
    assert not lab.wire.carried(b"secret") and session.alerts() == ["rule"]


def test_every_request_on_a_connection_is_checked_and_no_body_is(lab):
    def work():
        client = http.client.HTTPConnection(ALLOWED)
        decoy = get("tenant.test") * 5000
        for host, body in (("a.test", decoy), ("a.test", iter([decoy, b"x"])), ("a.test", None)):
            client.request("POST", "/", body, {"Host": host})
            client.getresponse().read()
        return talk(client.sock, get("tenant.test"))

    session = granted()
    assert session(work) == ECONNABORTED
    assert [host for host, _ in lab.web.requests] == ["a.test"] * 3
    assert [event["verdict"] for event in session.events("server_name")] == ["allow", "deny"]


@pytest.mark.parametrize(
    "greeting",
    [
        b"SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n",
        b"\0\0\0\x08\x04\xd2\x16\x2f",
        b"GET k\r\n",
        b"\x16\1\0\0\1\0\0\0",
        b'CONNECT {"verbose":false}\r\n',
    ],
)
def test_other_protocols_pass_only_on_a_port_that_the_rule_names(lab, greeting):
    session = granted("a.test", "a.test:22")
    assert session(say, 22, greeting) == greeting
    lab.wire.clear()
    assert session(say, 443, greeting) == ECONNABORTED
    assert session.alerts() == ["not_web"]
    assert not lab.wire.carried(greeting)
    assert "--allow a.test:443" in session.stderr


@pytest.mark.parametrize("method, outcome", [(b"PUT", b"\x81\x80mask"), (b"HEAD", ECONNABORTED)])
def test_a_connection_changes_protocol_only_if_the_server_agrees(lab, method, outcome):
    def work():
        with tcp(ALLOWED, 80) as sock:
            talk(sock, method + get("a.test\r\nUpgrade: websocket")[3:])
            return talk(sock, b"\x81\x80mask")

    assert granted()(work) == outcome
    assert lab.wire.carried(b"\x81\x80mask") == (method == b"PUT")


def test_urgent_data_cannot_make_the_server_read_other_text(lab):
    def work():
        with tcp(ALLOWED, 80) as sock:
            sock.sendall(b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 9")
            sock.sendall(b"9", socket.MSG_OOB)
            return talk(sock, b"\r\n\r\n123456789" + get("tenant.test"))

    session = granted()
    assert isinstance(session(work), int)
    assert session.alerts() == ["bad_request"] and not lab.wire.carried(b"tenant.test")


@pytest.mark.parametrize(
    "rules, flags",
    [
        ([{"host": "a.test", "check_server_name": False}], []),
        (["a.test", ALLOWED], []),
        (["a.test", "tenant.test"], []),
        (["a.test"], ["--audit"]),
    ],
    ids=["switched off", "an address rule", "both allowed", "audit"],
)
def test_when_another_name_passes(rules, flags):
    session = granted(*rules, flags=flags)
    assert b" 200 " in session(say, 80, get("tenant.test"))
    assert session(say, 443, hello("tenant.test"))[0] == 22
    assert len(session.events("server_name", verdict="audit")) == 2 * len(flags)


@pytest.mark.parametrize(
    "rule, search, short, passes",
    [
        ("db.other.svc.cluster.test", "svc.cluster.test", "db.other", True),
        ("*.other.svc.cluster.test", "svc.cluster.test", "db.other", True),
        ("*.wild.test", "wild.test", "db", True),
        ("*.wild.test", "wild.test", "secret.example", False),
        ("db.other.svc.cluster.test", "example.test", "db.other", False),
    ],
)
def test_a_name_may_be_as_short_as_the_search_list_makes_it(lab, rule, search, short, passes):
    def fetch():
        assert ask(full) == 0
        sock = tcp(ALLOWED, 80)
        return talk(sock, f"GET / HTTP/1.1\r\nHost: {short}\r\n\r\n".encode())

    full = f"{short}.{'wild.test' if 'wild' in rule else 'svc.cluster.test'}"
    lab.write_etc("resolv.conf", f"nameserver {RESOLVER}\nsearch {search}\n")
    session = Session(allow=[rule])
    session(fetch)
    (event,) = session.events("server_name")
    assert (event["name"], event["verdict"]) == ((full, "allow") if passes else (short, "deny"))
    assert bool(lab.web.requests) == passes


INTERIM = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"


@pytest.mark.parametrize("cut", [0, 5, 30, len(INTERIM) + 10])
@pytest.mark.parametrize("status, outcome", [(101, b"\x81\x80mask"), (200, ECONNABORTED)])
def test_interim_responses_may_come_before_an_upgrade(lab, cut, status, outcome):
    response = INTERIM + b"HTTP/1.1 %d Fine\r\n\r\n" % status

    def serve():
        with server.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.recv(999)
            client.sendall(response[:cut])
            client.sendall(response[cut:])
            echo(client)

    def work():
        with tcp(ALLOWED, port) as sock:
            sock.sendall(get("a.test\r\nUpgrade: websocket"))
            sock.recv(len(response), socket.MSG_WAITALL)
            return talk(sock, b"\x81\x80mask")

    with in_network(lab.server_network):
        server = socket.create_server((ALLOWED, 0))
    with server:
        port = server.getsockname()[1]
        in_thread(serve)
        session = Session(allow=[f"a.test:{port}"])
        assert session(ask, "a.test") == 0 and session(work) == outcome


@pytest.mark.parametrize("flags", [(), ("--audit",)])
def test_a_segment_of_many_requests_is_read_in_parts_and_to_its_end(lab, flags):
    def work():
        requests = [b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"] * 400
        requests.append(b"GET /secret HTTP/1.1\r\nHost: tenant.test\r\n\r\n")
        ask("a.test")
        with tcp(ALLOWED, 22) as sock, contextlib.suppress(ConnectionAbortedError):
            sock.sendall(b"".join(requests))
            return sock.makefile("rb").read(sum(map(len, requests))).endswith(requests[-1])

    session = Session(*flags, allow=["a.test:22"])
    assert bool(session(work)) == bool(flags) == lab.wire.carried(b"tenant.test")
    assert [e["name"] for e in session.events("server_name")] == ["a.test", "tenant.test"]
