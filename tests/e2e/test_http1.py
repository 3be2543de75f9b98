# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""HTTP/1 through the gateway, and WebSockets."""

import hashlib
import http.client
import os
import socket
from errno import ECONNRESET
from pathlib import Path

import pytest
from harness import attempt, talk
from inspected import PLAIN, SECURE, Inspected, ask_for, head, read_answer
from protocols import HELLO, READ_ONLY, each_build, facts, plain, raw, read_all  # noqa: F401

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("each_build")]

WEBSOCKET = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: " + "A" * 22 + "=="]


def read_until(sock, end):
    data = b""
    while not data.endswith(end):
        assert (more := sock.recv(1)), data
        data += more
    return data


def test_curl_sends_and_gets_bodies_with_a_length_or_in_chunks(origin):
    Path("body").write_bytes(body := os.urandom(2 << 20))
    digest = hashlib.sha256(body).hexdigest()
    session = Inspected()
    for url, family in [(f"https://a.test:{SECURE}", "-4"), (f"http://a.test:{PLAIN}", "-6")]:
        curl = ["--http1.1", family]
        for framing in ("X-Plain: 1", "Transfer-Encoding: chunked"):
            assert session.curl(*curl, "-T", "body", "-H", framing, f"{url}/digest") == (
                200,
                digest,
            )
        for route in ("bytes", "chunks"):
            assert session.curl(*curl, f"{url}/{route}/300000") == (200, "x" * 300000)
    sizes = [("1.1", len(body), 64)] * 2 + [("1.1", 0, 300000)] * 2
    assert facts(session, "http_version", "sent", "received") == sizes * 2


def test_pipelined_requests_are_each_judged_and_answered_in_order(origin):
    def call():
        lines = ["GET /bytes/1", "DELETE /a", "GET /bytes/200000", "MKCOL /b", "GET /bytes/3"]
        with session.secure() as sock:
            sock.sendall(b"".join(map(head, lines)))
            file = sock.makefile("rb")
            return [read_answer(file) for _ in lines]

    session = Inspected(READ_ONLY)
    answers = session(call)
    assert [status for status, *_ in answers] == [200, 403, 200, 403, 200]
    assert [len(body) for *_, body in answers[::2]] == [1, 200000, 3]
    assert origin.seen() == ["GET /bytes/1", "GET /bytes/200000", "GET /bytes/3"]


def test_both_directions_stream_and_end_with_trailers(origin):
    def call():
        with plain() as sock:
            sock.sendall(head("POST /echo", "Transfer-Encoding: chunked"))
            for chunk in (b"3\r\none\r\n", b"3\r\ntwo\r\n"):
                sock.sendall(chunk)
                read_until(sock, chunk)
            sock.sendall(b"0\r\nx-sum: 6\r\n\r\n")
            return read_until(sock, b"\r\n\r\n"), ask_for(sock, head("GET /"))[2]

    assert Inspected()(call) == (b"0\r\ngrpc-status: 0\r\nx-sum: 6\r\n\r\n", HELLO)


def test_interim_answers_pass_but_a_refused_upload_is_not_invited(origin):
    def call():
        expecting = ["Expect: 100-continue", "Content-Length: 4"]
        with plain() as sock:
            file = sock.makefile("rb")
            answers = []
            for data in (head("PUT /", *expecting), b"body", head("GET /hints"), b""):
                sock.sendall(data)
                answers.append(read_answer(file))
            return [*answers, ask_for(sock, head("POST /", *expecting))]

    session = Inspected({"allow": ["GET,PUT /**"]})
    answers = session(call)
    assert [status for status, *_ in answers] == [100, 200, 103, 200, 403]
    assert answers[2][1] == {"link": "</a.css>; rel=preload"}
    assert answers[4][1]["connection"] == "close"
    assert facts(session, "status", "sent") == [(200, 4), (200, 0), (403, 0)]


def test_answers_of_every_shape_pass_unchanged(origin):
    def call(method, answer):
        with plain() as sock:
            sock.sendall(head(f"{method} {raw(answer)}"))
            return read_all(sock).decode()

    session = Inspected()
    for method, answer in [
        ("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"),
        ("HEAD", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
        ("GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n"),
        ("GET", "HTTP/1.1 204 \r\nEmpty: \r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\n"),
        ("GET", "HTTP/1.0 200 OK\r\n\r\nuntil it closes"),
    ]:
        assert session(call, method, answer) == answer


def test_an_old_client_that_has_shut_its_side_gets_its_answer(lab):
    def call():
        with plain(80) as sock:
            sock.sendall(b"GET / HTTP/1.0\r\nHost: a.test\r\n\r\n")
            sock.shutdown(socket.SHUT_WR)
            return read_all(sock)

    session = Inspected()
    assert session(call).endswith(b"hello from the lab\n")
    assert facts(session, "http_version", "status") == [("1.0", 200)]


def test_an_answer_that_is_cut_does_not_look_whole(origin):
    def fetch_cut():
        with session.secure() as sock, pytest.raises(http.client.IncompleteRead):
            sock.sendall(head("GET /cut"))
            answer = http.client.HTTPResponse(sock)
            answer.begin()
            answer.read()

    def fetch_reset():
        with plain() as sock:
            sock.sendall(head("GET /reset"))
            read_until(sock, b"half")
            with plain() as other:
                ask_for(other, head("GET /wake"))
            return attempt(read_all, sock)

    session = Inspected()
    session(fetch_cut)
    assert session(fetch_reset) == ECONNRESET
    cut = session.events("request", reason_code="no_answer")
    assert [(e["path"], e["status"], e["received"]) for e in cut] == [
        ("/cut", 200, 4),
        ("/reset", 200, 4),
    ]


def test_what_is_no_answer_becomes_a_502(origin):
    def call(answer):
        with plain() as sock:
            return ask_for(sock, head(f"GET {raw(answer)}"))

    session = Inspected()
    answers = [
        "",
        "SSH-2.0-OpenSSH\r\n",
        "HTTP/1.1 200 OK\r\nContent-",
        "HTTP/1.1 200 O\0K\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n",
    ]
    for answer in answers:
        status, fields, _ = session(call, answer)
        assert status == 502 and "http_response_incomplete" in fields["proxy-status"], answer
    assert facts(session, "status", "reason_code") == [(None, "no_answer")] * len(answers)
    assert not session.alerts()


def test_a_websocket_needs_a_rule_that_names_it(origin):
    def call(path):
        with session.secure() as sock:
            status = ask_for(sock, head(f"GET {path}", *WEBSOCKET))[0]
            return talk(sock, b"anything") if status == 101 else status

    session = Inspected({"allow": ["GET /**", "GET /exact", "WEBSOCKET /chat/*"]})
    assert [session(call, path) for path in ("/chat/1", "/exact")] == [b"anything"] * 2
    assert session(call, "/other") == 403
    assert origin.seen() == ["GET /chat/1", "GET /exact"]
    assert facts(session, "websocket", "status") == [(True, 101), (True, 101), (True, 403)]


def test_no_other_upgrade_makes_a_tunnel(origin):
    def call(*fields, path="/"):
        with plain() as sock:
            first = ask_for(sock, head(f"GET {path}", *fields))[0]
            return first, first == 200 and ask_for(sock, head("DELETE /"))[0]

    session = Inspected({"allow": ["GET,WEBSOCKET /**"]})
    for offer in ("h2c", "websocket, h2c"):
        fields = ["Connection: Upgrade, HTTP2-Settings", f"Upgrade: {offer}", "HTTP2-Settings: "]
        assert session(call, *fields) == (200, 403)
    assert [list(request["headers"]) for request in origin.requests()] == [["host"]] * 2
    session(call, "Upgrade: websocket")
    assert "upgrade" not in origin.requests()[-1]["headers"]
    other = raw("HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\nConnection: Upgrade\r\n\r\n")
    assert session(lambda: call(*WEBSOCKET, path=other)) == (502, False)
