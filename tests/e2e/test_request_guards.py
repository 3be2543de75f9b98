# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Requests that a server might read otherwise than the gateway did. None of them reaches it."""

import os
import signal

import pytest
from attached import reload
from harness import talk
from inspected import SECURE, Inspected, ask_for, head, network
from lab.system import wait_for
from protocols import PROTOCOL_ERROR, Http2, each_build, plain  # noqa: F401

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("each_build")]

RULES = {"allow": ["GET,POST,MOVE,WEBSOCKET /open/**"], "deny": ["* /open/private/**"]}
AMBIGUOUS_PATHS = [
    *("/open/../secret", "/open/%2e%2e/secret", "/open/.%2E/secret", "/open/%2e/private/key"),
    *("/open//private/key", "/open/..;/secret", "/open/private;v=1/key", "/open/..%2fsecret"),
    *("/open/..%5csecret", "/open/%252e%252e/secret", "/open/a%00", "/open/%zz", "/open/%c0%ae"),
]
OVERRIDES = ["x-http-method-override", "x_http_method_override", "x-original-url", "x-rewrite-url"]


def over_tls(session, request):
    """In the clear, the kernel would stop much of this before the gateway saw it."""
    with session.secure() as sock:
        return ask_for(sock, request)[0]


def in_both(line, *fields):
    """The status in each version of HTTP."""
    with plain() as sock:
        first = ask_for(sock, head(line, *map(": ".join, fields)))[0]
    return first, Http2().ask(line, *fields).status


def test_a_path_counts_as_the_server_will_read_it_or_is_refused(origin):
    denied = ["/open/%70rivate/key", "/open/private%2Fkey"]
    allowed = ["/open/@scope%2Fname", "/open/a..b/.c?next=/../x"]
    session = Inspected(RULES)
    statuses = session(lambda: [in_both(f"GET {p}") for p in AMBIGUOUS_PATHS + denied + allowed])
    assert statuses == [(403, 403)] * (len(AMBIGUOUS_PATHS) + 2) + [(200, 200)] * 2
    assert origin.seen() == [f"GET {path}" for path in allowed for _ in range(2)]
    reasons = ["ambiguous_request"] * 2 * len(AMBIGUOUS_PATHS) + ["request_rule"] * 4
    assert session.alerts() == reasons


def test_no_header_changes_the_method_or_the_path(origin):
    session = Inspected(RULES)
    for name in OVERRIDES:
        assert session(in_both, "POST /open/a", (name, "DELETE")) == (403, 403), name
    for target in ("/secret", "/open/../secret", "http://bad.test/open/b"):
        assert session(in_both, "MOVE /open/a", ("destination", target)) == (403, 403), target
    assert session(in_both, "MOVE /open/a", ("destination", "/open/b")) == (200, 200)
    assert session(lambda: Http2().ask("WEBSOCKET /open/a").status) == 403
    assert origin.seen() == ["MOVE /open/a"] * 2


def test_every_name_in_a_request_is_that_of_its_tls(origin):
    def first(request):
        return over_tls(session, request)

    def second(*fields, **options):
        return Http2(session.secure(alpn=["h2"])).ask("GET /", *fields, **options).status

    def refused():
        return [
            *(first(head("GET /", host=host)) for host in others),
            *(second(authority=host) for host in others),
            first(head("GET /", "Host: tenant.test")),
            first(head("GET https://tenant.test/")),
            second(("host", "tenant.test")),
        ]

    others = ["tenant.test", "a.test:443", "a.test@tenant.test", "a.test,tenant.test"]
    session = Inspected(allow=[{"host": "a.test:*", "http": "log"}, "tenant.test:*"])
    assert session(refused) == [403] * 11 and not origin.seen()
    assert session(first, head("GET /", host=f"A.Test.:{SECURE}")) == 200
    assert session.alerts() == ["wrong_host"] * 11


def test_a_request_of_http1_has_one_end_or_is_refused(origin):
    hidden = head("GET /secret")
    chunked, length = "Transfer-Encoding: chunked", f"Content-Length: {len(hidden)}"
    framings = [
        [length, "Content-Length: 0"],
        [length, chunked],
        [chunked, length],
        [chunked, chunked],
        ["Transfer-Encoding: gzip, chunked"],
        ["Transfer-Encoding: identity"],
        ["Transfer-Encoding : chunked"],
        ["Content-Length: +5"],
        ["Content-Length: 5, 5"],
        [f"X-A: b\n{length}"],
        [f"X-A: b\r{length}"],
        [length, "Connection: content-length"],
    ]
    requests = [head("POST /open/a", *fields) + hidden for fields in framings]
    requests += [head("GET /open/a", length) + hidden, head("CONNECT a.test:8000") + hidden]
    session = Inspected(RULES)
    for request in requests:
        assert session(over_tls, session, request) == 403, request
    assert session(over_tls, session, head("GET /open/last")) == 200
    assert origin.seen() == ["GET /open/last"] and len(session.alerts()) >= len(requests)


def test_a_bad_chunk_ends_the_request_before_what_follows_it(origin):
    session = Inspected(RULES)
    for chunks in (b"1\r\nabc\r\n0\r\n\r\n", b"0x0\r\n\r\n", b"1;a\nb\r\n0\r\n\r\n"):
        request = head("POST /open/a", "Transfer-Encoding: chunked") + chunks + head("GET /open/b")
        assert session(over_tls, session, request) == 403, chunks
    assert session(over_tls, session, head("GET /open/last")) == 200
    assert "GET /open/b" not in origin.seen() and session.alerts() == ["bad_request"] * 3


def test_a_malformed_request_of_http2_ends_only_its_stream(origin):
    def call():
        client = Http2()
        resets = [client.ask(line, *fields).reset for line, *fields in malformed]
        stream = client.begin("GET /open/a", end=False)
        client.send(stream, head("GET /secret"), end=True)
        return resets, client.finish(stream).status, client.ask("GET /open/last").status

    malformed = [
        ["GET /open/a HTTP/1.1\r\n\r\nGET /secret"],
        ["GET /open/a", ("x-a", "b\r\nx-original-url: /secret")],
        ["GET /open/a", (":path", "/secret")],
        ["POST /open/a", ("transfer-encoding", "chunked")],
        ["POST /open/a", ("content-length", "0"), ("content-length", "5")],
        ["POST /open/a", ("content-length", "5")],
    ]
    session = Inspected(RULES)
    assert session(call) == ([PROTOCOL_ERROR] * len(malformed), 403, 200)
    assert origin.seen() == ["GET /open/last"]
    assert session.alerts() == ["bad_request"] * len(malformed) + ["ambiguous_request"]


def test_a_client_that_breaks_http2_itself_is_reported(origin):
    def call():
        client = Http2()
        client.flush()
        client.sock.sendall(bytes(9))  # data for no stream
        client.until(lambda: client.goaway)
        return client.goaway

    session = Inspected()
    assert session(call) == PROTOCOL_ERROR and session.alerts() == ["bad_request"]


def test_one_dot_in_a_read_passes_if_it_does_in_both_readings(origin):
    session = Inspected(RULES)
    lines = ["GET /open/./a", "GET /open/./private/key", "GET /./open/a", "POST /open/./a"]
    assert [session(over_tls, session, head(line)) for line in lines] == [200, 403, 403, 403]
    assert origin.seen() == lines[:1]


def test_a_reload_during_a_servers_handshake_does_not_fail_it(lab, origin):
    def ask_twice(step):
        with session.secure(alpn=["http/1.1"]) as before:
            step()
            with session.secure(alpn=["http/1.1"]) as after:
                step()
                return [ask_for(sock, head("GET /"))[0] for sock in (before, after)]

    def hellos():
        return sum(b"\x16\x03\x01" in packet for packet in lab.wire.all())

    session = Inspected()
    os.kill(origin.pid, signal.SIGSTOP)
    with session.stepping(ask_twice) as step:
        try:
            step()
            wait_for(lambda: hellos() >= 1)
            reload(session, **network({"preset": "read-only"}))
            step()
            wait_for(lambda: hellos() >= 2)
        finally:
            os.kill(origin.pid, signal.SIGCONT)
    assert step.result == [200, 200] and not session.alerts()


def test_a_reload_ends_a_websocket_that_no_rule_allows_now(origin):
    def chat(step):
        with session.secure() as sock:
            fields = ["Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Key: eA=="]
            assert b" 101 " in talk(sock, head("GET /open/chat", *fields))
            step()
            return talk(sock, b"later")

    session = Inspected(RULES)
    with session.stepping(chat) as step:
        step()
        reload(session, **network({"preset": "read-only"}))
    assert step.result != b"later" and session.alerts() == ["tunnel"]
