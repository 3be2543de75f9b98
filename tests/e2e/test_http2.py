# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""HTTP/2 through the gateway."""

import hashlib
import os
from pathlib import Path

import pytest
from inspected import CLEAR_HTTP2, NARROW, SECURE, Inspected, inspected
from lab.lab import ALLOWED6
from protocols import CANCEL, INTERNAL_ERROR, NO_ERROR
from protocols import HELLO, READ_ONLY, Http2, each_build, facts  # noqa: F401

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("each_build")]

URL = f"https://a.test:{SECURE}"


def test_curl_is_judged_over_tls_and_in_the_clear(origin):
    session = Inspected(READ_ONLY)
    ways = [[URL, "-4"], [URL, "-6"], [f"http://a.test:{CLEAR_HTTP2}", "--http2-prior-knowledge"]]
    for way in ways:
        assert session.curl(*way) == (200, HELLO)
        status, text = session.curl(*way, "-d", "secret")
        assert status == 403 and text.startswith("portcullis: this request is denied")
    assert [(r["method"], r["httpVersion"]) for r in origin.requests()] == [("GET", "2.0")] * 3
    assert facts(session, "http_version", "status") == [("2", 200), ("2", 403)] * 3
    assert session.events("request")[2]["addr"] == ALLOWED6


def test_many_streams_carry_large_bodies_whole(origin):
    Path("body").write_bytes(body := os.urandom(3 << 20))
    run = inspected(
        f"nghttp -m 6 -d body {URL}/digest && echo && nghttp -m 300 {URL}/bytes/70000 | wc -c"
    )
    sizes = [(200, len(body), 64)] * 6 + [(200, 0, 70000)] * 300
    assert facts(run, "status", "sent", "received") == sizes
    assert run.stdout.split() == [hashlib.sha256(body).hexdigest() * 6, str(300 * 70000)]


def test_a_client_keeps_to_the_servers_limit_on_streams(origin):
    def talk():
        client = Http2(session.secure(port=NARROW, alpn=["h2"]))
        client.ask("GET /")
        return client.h2.remote_settings.max_concurrent_streams

    session = Inspected()
    assert session(talk) == 2


def test_both_directions_stream_and_end_with_trailers(origin):
    def talk():
        client = Http2(session.secure(alpn=["h2"]))
        stream = client.begin("POST /echo", end=False)
        for word in (b"one", b"two"):
            client.send(stream, word)
            client.until(lambda: client.answers[stream].body.endswith(word))
        client.h2.send_headers(stream, [("x-sum", "6")], end_stream=True)
        return client.finish(stream)

    session = Inspected()
    answer = session(talk)
    assert (answer.body, answer.trailers) == (b"onetwo", {"grpc-status": "0", "x-sum": "6"})


def test_interim_answers_and_answers_without_a_body_pass(origin):
    def talk():
        client = Http2()
        stream = client.begin("PUT /", ("expect", "100-continue"), end=False)
        client.until(lambda: client.answers[stream].interim)
        client.send(stream, b"body", end=True)
        return client.finish(stream), client.ask("GET /hints"), client.ask("HEAD /bytes/9")

    continued, hinted, bare = Inspected()(talk)
    assert (continued.interim, continued.status) == ([{":status": "100"}], 200)
    assert hinted.interim == [{":status": "103", "link": "</a.css>; rel=preload"}]
    assert (hinted.body, bare.body, bare.fields["content-length"]) == (b"after hints", b"", "9")


def test_a_stream_that_is_refused_cut_or_cancelled_leaves_the_others_alone(origin):
    def talk():
        client = Http2()
        lasting, cancelled = client.begin("POST /echo", end=False), client.begin("GET /events")
        refused = client.begin("PUT /", end=False)
        client.send(refused, bytes(10 << 20), end=True)
        client.until(lambda: client.answers[cancelled].body)
        client.h2.reset_stream(cancelled, CANCEL)
        cut = client.ask("GET /cut")
        client.send(lasting, b"still here", end=True)
        return client.finish(refused), cut, client.finish(lasting)

    session = Inspected({"allow": ["GET,POST /**"]})
    refused, cut, lasting = session(talk)
    assert refused.status == 403 and refused.fields["proxy-status"].startswith("portcullis;")
    assert (cut.has_ended, cut.reset) == (False, INTERNAL_ERROR)
    assert lasting.body == b"still here" and "PUT /" not in origin.seen()
    assert session.events("request", path="/cut", reason_code="no_answer")
    assert session.events("request", path="/events", status=200, received=13)


def test_an_answer_that_comes_before_the_requests_end_stops_it(origin):
    def talk():
        client = Http2()
        answer = client.answers[client.begin("PUT /early", end=False)]
        client.until(lambda: answer.reset is not None)
        return answer

    answer = Inspected()(talk)
    assert (answer.body, answer.has_ended, answer.reset) == (b"enough", True, NO_ERROR)


def test_a_reset_that_names_no_error_comes_after_all_that_was_sent(origin):
    answer = Inspected()(lambda: Http2().ask("GET /stop"))
    assert (len(answer.body), answer.has_ended, answer.reset) == (2 << 16, False, NO_ERROR)


def test_streams_that_nobody_reads_do_not_stall_another(origin):
    def talk():
        client = Http2()
        client.stalled = {client.begin("GET /bytes/100000000") for _ in range(7)}
        return len(client.ask("GET /bytes/10000000").body)

    assert Inspected()(talk) == 10_000_000


def test_a_server_that_says_goodbye_still_answers_and_one_that_dies_does_not(origin):
    def talk(path):
        client = Http2()
        answer = client.ask(f"GET {path}")
        with pytest.raises(EOFError):
            client.until(lambda: False)
        return answer.status, client.goaway

    session = Inspected()
    assert session(talk, "/goodbye") == (200, NO_ERROR)
    assert session(talk, "/die") == (502, NO_ERROR)
    assert facts(session, "status") == [(200,), (None,)]


def test_a_client_does_not_stay_on_a_connection_that_has_no_server(origin):
    def talk():
        client = Http2(session.secure(port=1, alpn=["h2"]))
        answer = client.ask("GET /")
        client.until(lambda: client.goaway is not None)
        return answer

    session = Inspected()
    answer = session(talk)
    assert answer.status == 502 and b"Connection refused" in answer.body
