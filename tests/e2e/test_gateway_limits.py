# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The gateway's limits, its memory, its sandbox and its death."""

import hashlib
import os
import re
import resource
import signal
import socket
from errno import ECONNRESET
from pathlib import Path

import pytest
from harness import Run, attempt, process_state, talk
from inspected import SECURE, Inspected, ask_for, gateways, head, network
from lab.system import wait_for
from protocols import REFUSED_STREAM, Http2, each_build, plain, raw, read_all  # noqa: F401

pytestmark = pytest.mark.heavy
in_each_build = pytest.mark.usefixtures("each_build")

CONNECTIONS, STREAMS, HEAD, FIELDS, INTERIM = 1024, 256, 64 << 10, 256, 16
LARGE = 64 << 20


def status_field(pid, name):
    return re.search(rf"^{name}:\s*(\S*)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


@in_each_build
def test_a_head_past_its_limits_is_refused_in_either_version(origin):
    def call(fields):
        with plain() as sock:
            status, _, text = ask_for(sock, head("GET /", *map(": ".join, fields)))
        return status, Http2().ask("GET /", *fields).status, "too large" in text

    def large(size):
        return [(f"x-{n}", "a" * (size // 8)) for n in range(8)]

    session = Inspected()
    assert session(call, large(HEAD - 1000)) == (200, 200, False)
    for fields in (large(HEAD), [(f"x-{n}", "a") for n in range(FIELDS)]):
        assert session(call, fields) == (403, 403, True)
    assert len(origin.seen()) == 2 and session.alerts() == ["gateway_limit"] * 4


@in_each_build
def test_an_answer_past_the_limits_becomes_a_502(origin):
    def call(answer):
        with plain() as sock:
            sock.sendall(head(f"GET {raw(answer)}"))
            return list(map(int, re.findall(rb"HTTP/1.1 (\d+)", read_all(sock))))

    session = Inspected()
    assert session(call, "HTTP/1.1 103 Hints\r\n\r\n" * 20) == [103] * INTERIM + [502]
    assert session(call, "HTTP/1.1 200 OK\r\n" + "a: b\r\n" * FIELDS + "\r\n") == [502]
    assert session(lambda: Http2().ask(f"GET /fields/{FIELDS}").status) == 502


@in_each_build
def test_a_stream_past_the_limit_is_refused(origin):
    def call():
        client = Http2()
        streams = [client.begin("GET /silent") for _ in range(STREAMS + 1)]
        settings = client.h2.remote_settings
        client.until(lambda: settings.max_concurrent_streams == STREAMS)
        return client.finish(streams[-1]).reset

    session = Inspected()
    assert session(call) == REFUSED_STREAM and session.curl(f"https://a.test:{SECURE}")[0] == 200
    assert 0 < len(session.events("request", path="/silent")) <= STREAMS


@in_each_build
@pytest.mark.parametrize("files, most", [(4096, CONNECTIONS), (512, 240)])
def test_a_connection_past_the_limit_is_reset_until_another_ends(origin, files, most):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))

    def call():
        limit_files()
        place = socket.gethostbyname("a.test"), 8000
        held = [socket.create_connection(place) for _ in range(most)]
        refused = attempt(lambda: socket.create_connection(place).recv(1))
        assert ask_for(held[-1], head("GET /"))[0] == 200
        held[0].shutdown(socket.SHUT_WR)
        read_all(held[0])
        return refused, ask_for(socket.create_connection(place), head("GET /"))[0]

    session = Inspected(popen={"preexec_fn": limit_files})
    assert session(call) == (ECONNRESET, 200) and session.alerts() == ["gateway_limit"]


def test_a_client_that_stops_in_its_opening_is_dropped_but_not_one_between_requests(origin):
    def call():
        with plain() as resting:
            ask_for(resting, head("GET /first"))
            stalled = [plain(), plain(), plain(SECURE)]
            stalled[1].sendall(head("GET /unfinished")[:-2])
            stalled[2].sendall(b"\x16\x03\x01\x02\x00\x01")
            ends = [attempt(read_all, sock) for sock in stalled]
            return set(ends) <= {0, ECONNRESET}, ask_for(resting, head("GET /second"))[0]

    assert Inspected()(call) == (True, 200)
    assert origin.seen() == ["GET /first", "GET /second"]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_memory_does_not_grow_with_a_body_that_the_other_side_does_not_read(origin, version):
    def transfer(path, *words):
        """Returns when the gateway and both of its peers have nothing left that they can do."""
        curl = session.start_curl(version, url + path, *words)
        wait_for(lambda: path in origin.seen()[-1])
        is_spinning = words and version == "--http2"  # as curl 7 does before a shut window
        pids = [gateway, origin.pid, *[curl.pid] * (not is_spinning)] * 100
        wait_for(lambda: all(process_state(pid) == "S" for pid in pids))
        return curl

    url = f"https://a.test:{SECURE}"
    with open("body", "wb") as body:
        body.truncate(LARGE)
    session = Inspected()
    gateway = session.gateway
    session.curl(version, url)
    before = int(status_field(gateway, "VmHWM"))
    assert len(transfer(f"/bytes/{LARGE}").communicate()[0]) == LARGE
    upload = transfer("/later", "-T", "body")
    session.curl(f"{url}/wake")
    assert upload.communicate()[0] == hashlib.sha256(bytes(LARGE)).hexdigest()
    assert int(status_field(gateway, "VmHWM")) - before < 4096


def test_the_gateway_has_no_privileges_and_is_out_of_the_sessions_reach():
    session = Inspected()
    assert session.curl("http://a.test")[0] == 200
    gateway = session.gateway
    for name in ("CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(status_field(gateway, name), 16) == 0
    wanted = {
        "NoNewPrivs": "1",
        "Seccomp": "2",
        "Uid": "65533",
        "Gid": "65533",
        "Groups": "NStgid:",
    }
    assert {name: status_field(gateway, name) for name in wanted} == wanted
    assert re.search(r"data size +536870912 ", Path(f"/proc/{gateway}/limits").read_text())
    assert session.id not in Path(f"/proc/{gateway}/cgroup").read_text()


def test_a_session_can_neither_signal_its_gateway_nor_read_its_key():
    plans = '"$PORTCULLIS_STATE_DIR"/gateways/*/*'
    tries = ["kill -0 $pid", "head -c1 /proc/$pid/maps", f"grep -l PRIVATE {plans}"]
    script = "echo ${SSL_CERT_FILE%/*}; read pid; " + "".join(f"{t} && echo yes; " for t in tries)
    run = Run(script, **network())
    run.tell(*gateways(run.readline()[-16:]))
    assert run.finish().stdout == "" and run.status


def test_a_gateway_that_is_killed_in_mid_request_lets_nothing_more_through(lab, origin):
    def upload(step):
        with plain() as sock:
            sock.sendall(head("POST /digest", "Content-Length: 11") + b"first")
            step()
            return talk(sock, b"second", head("DELETE /"))

    session = Inspected({"allow": ["POST /digest"]})
    with session.stepping(upload) as step:
        step()
        wait_for(lambda: lab.wire.carried(b"first"))
        os.kill(gateway := session.gateway, signal.SIGKILL)
        wait_for(lambda: not process_state(gateway))
    assert not step.result or isinstance(step.result, int)
    wait_for(lambda: session.curl("-XDELETE", "http://a.test:8000")[0] == 403)
    assert not lab.wire.carried(b"second") and origin.seen() == ["POST /digest"]
    assert "gateway died" in session.events("lost")[0]["reason"]
