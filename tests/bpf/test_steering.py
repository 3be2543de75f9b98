# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Which connections the kernel sends to the gateway, and that none gets around it."""

import os
import signal
import socket
import ssl
from errno import ECONNABORTED, ECONNREFUSED, EPERM
from pathlib import Path

import pytest
from attached import Cgroup, policy_file, reload
from harness import Session, ask, attempt, connect, portcullis, send, talk, tcp
from inspected import Inspected, ask_for, gateways, head, network
from lab import dns, system
from lab.lab import ALLOWED, ALLOWED6, UDP_PORT, UNLISTED

READ_ONLY = {"preset": "read-only"}


def status_of(request, host="a.test", port=80):
    with socket.create_connection((host, port)) as sock:
        return ask_for(sock, request)[0]


def kill_gateway(session):
    """It stays dead, as `run` is stopped."""
    pid = session.gateway
    session.process.send_signal(signal.SIGSTOP)
    os.kill(pid, signal.SIGKILL)
    system.wait_for(lambda: not Path(f"/proc/{pid}/fd/3").exists())


@pytest.mark.parametrize("address", [ALLOWED, ALLOWED6, f"::ffff:{ALLOWED}"])
def test_a_steered_socket_still_shows_its_peer_and_its_process_is_named(lab, address):
    def call():
        ask("a.test"), ask("a.test", dns.AAAA)
        with tcp(address, 80) as sock:
            answers = [ask_for(sock, head(f"{verb} /"))[0] for verb in ("GET", "DELETE", "GET")]
            return sock.getpeername()[:2], answers, os.getpid()

    session = Inspected(READ_ONLY)
    peer, answers, pid = session(call)
    assert (peer, answers) == ((address, 80), [200, 403, 200])
    assert lab.web.requests == [("a.test", "/")] * 2
    events = session.events("request")
    assert [(e["method"], e["verdict"], e["status"]) for e in events] == [
        ("GET", "allow", 200),
        ("DELETE", "deny", 403),
        ("GET", "allow", 200),
    ]
    assert {(e["pid"], e["addr"], e["port"]) for e in events} == {
        (pid, address.removeprefix("::ffff:"), 80)
    }


def test_a_session_with_no_inspected_host_has_no_gateway_and_no_ca():
    session = Session(allow=["a.test"])
    assert session(status_of, head("GET /")) == 200
    assert not gateways(session.id) and not Path(f"/run/portcullis-ca/{session.id}").exists()
    assert not session.events("request")


def test_other_hosts_and_ports_go_straight_to_their_servers():
    def local_end(host, port):
        with socket.create_connection((host, port)) as sock:
            return sock.getsockname()[0] in ("127.0.0.1", "::1")

    session = Inspected(allow=[{"host": "a.test", "http": "log"}, "a.test:22", "bad.test"])
    places = [("a.test", 80), ("a.test", 443), ("a.test", 22), ("bad.test", 80)]
    assert [session(local_end, *place) for place in places] == [True, True, False, False]


def test_a_name_that_shares_the_address_passes_unread(lab):
    def fetch():
        ask("a.test"), ask("tenant.test")
        context = ssl.create_default_context(cafile=lab.certificate)
        with context.wrap_socket(tcp(ALLOWED, 443), server_hostname="tenant.test") as sock:
            secure = ask_for(sock, head("POST /", host="tenant.test"))[0]
        with tcp(ALLOWED, 80) as sock:
            hosts = ("tenant.test", "a.test")
            return secure, [ask_for(sock, head("POST /", host=host))[0] for host in hosts]

    session = Inspected(allow=[{"host": "a.test", "http": READ_ONLY}, "tenant.test"])
    assert session(fetch) == (200, [200, 403])
    assert [event["name"] for event in session.events("request")] == ["a.test"]


def test_a_name_that_lives_elsewhere_does_not_open_an_inspected_server(lab):
    def pose(name):
        ask("a.test"), ask(name)
        context = ssl._create_unverified_context()
        hello = attempt(lambda: context.wrap_socket(tcp(ALLOWED, 443), server_hostname=name))
        return bool(hello), status_of(head("POST /", host=name), ALLOWED)

    for rule in ("bad.test", {"host": "bad.test", "http": "log"}):
        session = Inspected(allow=[{"host": "a.test", "http": READ_ONLY}, rule])
        assert session(pose, "bad.test") == (True, 403)
        assert session.alerts() == ["wrong_host"] * 2
    assert not lab.web.requests


@pytest.mark.parametrize("other", [ALLOWED, {"host": "tenant.test", "check_server_name": False}])
def test_another_rule_for_the_address_does_not_lead_around_the_gateway(lab, other):
    def call(host):
        ask("tenant.test")
        with tcp(ALLOWED, 80) as sock:
            return talk(sock, head("POST /", host=host))

    session = Inspected(allow=[{"host": "a.test", "http": READ_ONLY}, other])
    assert session(call, "a.test") == ECONNABORTED
    assert session(call, "anything.test").startswith(b"HTTP/1.1 200")
    assert session(status_of, head("POST /")) == 403
    assert [host for host, _ in lab.web.requests] == ["anything.test"]
    assert session.events("server_name", name="a.test", reason_code="not_steered")


def test_an_address_can_be_inspected(lab):
    session = Inspected(allow=[{"host": f"{ALLOWED}:80", "http": READ_ONLY}])
    for host in (ALLOWED, "anything.test"):
        verbs = ("GET", "POST")
        assert [session(status_of, head(f"{v} /", host=host), ALLOWED) for v in verbs] == [200, 403]
    assert len(lab.web.requests) == 2


def test_udp_to_an_inspected_port_is_denied_as_explain_says(lab):
    rules = [{"host": f"a.test:{UDP_PORT}", "http": "log"}, f"a.test:{UDP_PORT}/udp"]
    session = Session(allow=rules)
    assert session(lambda: ask("a.test") or send(ALLOWED, UDP_PORT)) == EPERM
    assert session.alerts() == ["not_steered"] and not lab.wire.reached(ALLOWED, UDP_PORT)
    said = portcullis("policy", "explain", policy_file(allow=rules), rules[1])
    assert said.stdout.startswith("deny")


def test_while_the_gateway_is_dead_only_inspected_hosts_are_out_of_reach(lab):
    def listen_in_its_place(port):
        with socket.create_server(("127.0.0.1", port)):
            return connect(ALLOWED, 80)

    def port_of_gateway():
        with socket.create_connection(("a.test", 80)) as sock:
            own = f"0100007F:{sock.getsockname()[1]:04X}"
            lines = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
            return next(int(line[2].split(":")[1], 16) for line in lines if line[1] == own)

    lab.write_etc("hosts", f"{ALLOWED} a.test\n")
    session = Inspected(allow=[{"host": "a.test", "http": "log"}, "bad.test"])
    port, first = session(port_of_gateway), session.gateway
    kill_gateway(session)
    try:
        assert session(connect, ALLOWED, 80) == session(listen_in_its_place, port) == ECONNREFUSED
        assert session(status_of, head("GET /", host="bad.test"), "bad.test") == 200
    finally:
        session.process.send_signal(signal.SIGCONT)
    assert not lab.wire.reached(ALLOWED, 80)
    system.wait_for(lambda: not session(connect, ALLOWED, 80))
    assert session(status_of, head("GET /")) == 200 and session.gateway != first
    assert "gateway_down" in session.alerts()
    assert "gateway died" in session.events("lost")[0]["reason"]


def test_the_gateway_serves_nobody_else(lab):
    session = Inspected()
    listening = system.sh("ss", "-Hltnp4").splitlines()
    (line,) = [line for line in listening if f"pid={session.gateway}," in line]
    port = int(line.split()[3].split(":")[1])
    with tcp("127.0.0.1", port) as sock:
        assert not isinstance(answer := talk(sock, head("GET /")), bytes) or not answer
    neighbour = Session(loopback="allow")
    assert neighbour(connect, "127.0.0.1", port) == session(connect, "127.0.0.1", port) == EPERM
    assert not lab.web.requests


def test_max_upload_and_isolate_hold_for_steered_connections(lab):
    def upload():
        with socket.create_connection(("a.test", 80)) as sock:
            return talk(sock, head("POST /", "Content-Length: 200000"), b"~" * 200_000)

    session = Inspected(allow=[{"host": "a.test", "http": "log", "max_upload": "50kB"}])
    assert isinstance(session(upload), int) and "max_upload" in session.alerts()
    assert sum(packet.count(b"~" * 100) for packet in lab.wire.all()) <= 500

    def twice(step):
        with socket.create_connection(("a.test", 80)) as sock:
            ask_for(sock, head("GET /"))
            step()
            return talk(sock, head("GET /later"))

    session = Inspected()
    with session.stepping(twice) as step:
        step()
        assert portcullis("isolate", session.id).returncode == 0
    assert step.result == ECONNABORTED and not lab.wire.carried(b"/later")


def test_a_reload_changes_the_rules_of_open_connections_and_ends_those_that_it_cannot_read(lab):
    def go_on(step):
        with socket.create_connection(("a.test", 80)) as one:
            with socket.create_connection(("bad.test", 80)) as other:
                posts = [head("POST /"), head("POST /", host="bad.test")]
                before = [ask_for(one, posts[0])[0], ask_for(other, posts[1])[0]]
                step()
                return before, ask_for(one, posts[0])[0], talk(other, posts[1])

    session = Inspected(allow=[{"host": "a.test", "http": "log"}, "bad.test"])
    with session.stepping(go_on) as step:
        step()
        reload(session, allow=[{"host": h, "http": READ_ONLY} for h in ("a.test", "bad.test")])
    assert step.result == ([200, 200], 403, ECONNABORTED) and len(lab.web.requests) == 2
    assert session(status_of, head("GET /", host="bad.test"), "bad.test") == 200


def test_a_reload_ends_a_tunnel_whose_host_is_inspected_now(lab):
    def go_on(step):
        ask("a.test"), ask("tenant.test")
        context = ssl.create_default_context(cafile=lab.certificate)
        with context.wrap_socket(tcp(ALLOWED, 443), server_hostname="tenant.test") as sock:
            ask_for(sock, head("POST /", host="tenant.test"))
            step()
            talk(sock, head("POST /after", host="tenant.test"))

    session = Inspected(allow=[{"host": "a.test", "http": "log"}, "tenant.test"])
    with session.stepping(go_on) as step:
        step()
        reload(session, allow=[{"host": h, "http": READ_ONLY} for h in ("a.test", "tenant.test")])
    assert session.alerts() == ["not_steered"] and lab.web.requests == [("tenant.test", "/")]


def test_a_proxy_that_is_allowed_by_its_address_does_not_lead_around_the_gateway(lab):
    def call():
        with tcp(UNLISTED, 8080) as sock:
            return talk(sock, head("CONNECT a.test:443", host="a.test:443"))

    session = Inspected(allow=[{"host": "a.test", "http": READ_ONLY}, f"{UNLISTED}:8080"])
    assert session(call) == ECONNABORTED and session.alerts() == ["not_steered"]


def test_a_socket_that_is_tied_to_a_device_is_refused_at_once(lab):
    def call():
        ask("a.test")
        with socket.socket() as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lab0")
            return sock.connect_ex((ALLOWED, 80))

    session = Inspected()
    assert session(call) == EPERM and session.alerts() == ["not_steered"]


def test_a_gateway_serves_within_a_session_that_denies_loopback():
    outer = Cgroup().attach(allow=["a.test"], loopback="deny")
    inner = Cgroup(outer.cgroup).attach(**network(READ_ONLY))
    assert [inner(status_of, head(f"{verb} /")) for verb in ("GET", "POST")] == [200, 403]


def test_an_attached_cgroup_gets_a_gateway_by_a_reload_and_loses_it_at_its_end():
    group = Cgroup().attach(allow=["a.test"])
    assert group(status_of, head("POST /")) == 200
    reload(group, **network(READ_ONLY))
    assert group(status_of, head("POST /")) == 403
    os.kill(*gateways(group.id), signal.SIGKILL)
    system.wait_for(lambda: not group(attempt, status_of, head("GET /")))
    assert "SSL_CERT_FILE=" in Path(f"/run/portcullis-ca/{group.id}/environment").read_text()
    assert portcullis("detach", group.id).returncode == 0
    system.wait_for(lambda: not gateways(group.id))
    assert not Path(f"/run/portcullis-ca/{group.id}").exists()


@pytest.mark.parametrize("outer_inspects", [False, True])
def test_an_inner_sessions_gateway_is_under_the_outer_policy(lab, outer_inspects):
    def fetch(line, host):
        context = ssl.create_default_context(cafile=f"/run/portcullis-ca/{inner.id}/ca.pem")
        sock = context.wrap_socket(socket.create_connection((host, 443)), server_hostname=host)
        return ask_for(sock, head(line, host=host))[0]

    rules = {"allow": ["* /**"], "deny": ["* /outer"]}
    outer = Cgroup().attach(**(network(rules) if outer_inspects else {"allow": ["a.test"]}))
    inner_keys = network(READ_ONLY, "a.test", {"host": UNLISTED, "http": "log"})
    inner = Cgroup(outer.cgroup).attach(**inner_keys)
    statuses = [inner(fetch, line, "a.test") for line in ("GET /", "POST /", "GET /outer")]
    assert statuses == [200, 403, 403 if outer_inspects else 404]
    assert inner(status_of, head("GET /", host=UNLISTED), UNLISTED) == 502
    assert not lab.wire.reached(UNLISTED, 80)
