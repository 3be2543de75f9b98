# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What clients are told of requests and what is recorded, whichever version of HTTP they use."""

import base64
import os
import socket
import sys
from errno import ECONNABORTED, ECONNRESET

import peers
import pytest
from files import done, read, write
from harness import Run, connect, talk
from inspected import PLAIN, SECURE, Inspected, ask_for, head, inspected, network
from lab import system
from lab.lab import ALLOWED, PROXY, PROXY_LOGIN, PROXY_PORT
from protocols import HELLO, READ_ONLY, Http2, each_build, facts, plain  # noqa: F401

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("each_build")]

URL = f"https://a.test:{SECURE}"
VERSIONS = ("--http1.1", "--http2")
PEERS = f"{sys.executable} {peers.__file__}"


@pytest.fixture(scope="module")
def real_servers(whole_lab):
    with system.in_network(whole_lab.server_network):
        whole_lab.start_daemon(*PEERS.split(), "serve", whole_lab.certificate)
    system.wait_for(lambda: not connect(ALLOWED, peers.WEBSOCKET))


def test_grpc_has_its_calls_streams_and_errors(real_servers):
    run = inspected(f"{PEERS} grpc", {"allow": ["POST /lab.Echo/*"], "deny": ["* /*/Forbidden"]})
    said = ["True", "NOT_FOUND", "PERMISSION_DENIED", "ONE", "TWO", "[] OK"]
    assert run.stdout.splitlines() == said, run.stderr
    assert run.alerts() == ["request_rule"]


def test_a_real_websocket_carries_a_large_message_and_closes(real_servers):
    url = f"wss://a.test:{peers.WEBSOCKET}"
    run = inspected(f"{PEERS} websocket {url}/chat {url}/other", {"allow": ["WEBSOCKET /chat"]})
    assert run.stdout.splitlines() == ["True 1000", "403"], run.stderr


def test_a_refusal_says_who_made_it_and_why(origin):
    session = Inspected({"allow": ["GET /**"], "deny": ["* /private/**"]})
    for version in VERSIONS:
        for words, code, why in [
            ([f"{URL}/private/key"], "request_rule", 'by the rule "* /private/**"'),
            (["-XPUT", f"{URL}/a%20b"], "no_request_rule", 'permit it with "PUT /a b"'),
        ]:
            status, text = session.curl(version, "-i", *words)
            fields, body = text.split("\n\n")
            assert (
                f'proxy-status: portcullis; error=http_request_denied; details="{code}"' in fields
            )
            assert status == 403 and why in body and body.count("\n") == 1
    assert not origin.seen() and session.alerts() == ["request_rule", "no_request_rule"] * 2


def test_an_event_has_the_request_its_sizes_and_no_secret(origin):
    def give_up():
        with plain() as sock:
            sock.sendall(head("GET /silent"))
            system.wait_for(lambda: "GET /silent" in origin.seen())

    session = Inspected()
    for version in VERSIONS:
        session.curl(version, "-d", "12345", f"{URL}/digest/a%2Fb?page=2&token=hunter2hunter2")
    session(give_up)
    *answered, silent = session.events("request")
    for event, version in zip(answered, ("1.1", "2"), strict=True):
        wanted = {"method": "POST", "name": "a.test", "port": SECURE, "path": "/digest/a%2Fb"}
        wanted |= {"http_version": version, "status": 200, "sent": 5, "received": 64}
        assert event.items() >= {**wanted, "verdict": "allow", "comm": "curl"}.items()
        assert "token=" in event["query"] and "hunter2" not in str(event)
    assert (silent["path"], silent["status"], silent["query"]) == ("/silent", None, None)
    assert origin.requests()[0]["url"].endswith("token=hunter2hunter2")


def test_audit_mode_records_what_it_would_refuse_and_refuses_nothing(origin):
    session = Inspected(READ_ONLY, "--audit")
    requests = [["-XDELETE", URL], ["--path-as-is", f"{URL}/a/../b"], ["-HHost: bad.test", URL]]
    for version in VERSIONS:
        assert [session.curl(version, *words) for words in requests] == [(200, HELLO)] * 3
    reasons = ["no_request_rule", "ambiguous_request", "wrong_host"]
    assert facts(session, "verdict", "reason_code") == [("audit", why) for why in reasons] * 2


def test_a_server_that_is_down_gives_a_502_and_no_alert():
    session = Inspected()
    for words in (["http://a.test:1"], *([version, "https://a.test:1"] for version in VERSIONS)):
        status, text = session.curl("-i", *words)
        assert status == 502 and "destination_unavailable" in text and "refused" in text
    assert facts(session, "status", "reason_code") == [(None, "no_answer")] * 3
    assert not session.alerts()


@pytest.mark.parametrize(
    "name, keys, why",
    [("a.test", {"upstream_ca": []}, "self-signed"), ("x.wild.test", {}, "hostname mismatch")],
)
def test_a_server_with_a_bad_certificate_gets_no_request(origin, name, keys, why):
    session = Inspected(**network("log", f"{name}:*", **keys))
    for version in VERSIONS:
        status, text = session.curl("-i", version, f"https://{name}:{SECURE}")
        assert status == 502 and "tls_certificate_error" in text and why in text
    assert not origin.seen() and session.alerts() == ["server_certificate"] * 2


def certify(name, issuer=None, extension="basicConstraints=critical,CA:TRUE"):
    signing = ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    subject = ["-subj", f"/CN={os.path.basename(name)}", "-addext", extension]
    system.sh("openssl", "req", "-x509", "-config", "/dev/null", *key, *files, *subject, *signing)


def test_a_servers_chain_has_to_lead_to_a_trusted_ca_which_need_not_be_a_root(lab):
    os.mkdir("other")
    certify("root")
    certify("other/root")
    certify("middle", "root")
    certify("server", "middle", "subjectAltName=DNS:a.test")
    serve = "openssl s_server -quiet -www -accept 8457 -cert server.pem -key server.key"
    with system.in_network(lab.server_network):
        server = lab.start_daemon(*serve.split(), "-cert_chain", "middle.pem")
    try:
        system.wait_for(lambda: not connect(ALLOWED, 8457))
        for ca, status in ("root", 200), ("middle", 200), ("other/root", 502):
            session = Inspected(upstream_ca=[os.path.abspath(f"{ca}.pem")])
            assert session.curl("https://a.test:8457")[0] == status, ca
            assert session.alerts() == ["server_certificate"] * (status == 502)
    finally:
        server.kill()
        server.wait()


def test_a_client_that_does_not_take_the_gateways_certificate_is_reported(lab, origin):
    def leave_one_unused():
        with session.secure() as sock:
            ask_for(sock, head("GET /"))
            session.secure().close()

    system.sh("openssl", "pkey", "-in", lab.certificate, "-pubout", "-out", "server.pem")
    session = Inspected()
    assert session.curl("--pinnedpubkey", "server.pem", URL) == (0, "")
    session(leave_one_unused)
    assert sorted(facts(session, "reason_code", "alert"), key=str) == [
        ("client_handshake", False),
        ("request_rule", False),
    ]
    run = inspected(f"curl --cacert {lab.certificate} {URL}")
    assert run.alerts() == ["client_handshake"] and "may pin its own" in run.stderr
    script = f"https.get('{URL}', {{ca: fs.readFileSync('{lab.certificate}')}})"
    assert "npm's cafile" in inspected(["node", "-e", script]).stderr
    assert origin.seen() == ["GET /"]


def test_requests_are_judged_behind_a_proxy(lab, origin, proxy):
    curl = "curl -s -w '%{http_code}\n' -o /dev/null --proxy-anyauth"
    curl += f" -x http://{PROXY_LOGIN}@proxy.test:{PROXY_PORT}"
    ways = [f"{version} {URL}" for version in VERSIONS]
    ways += [f"http://a.test:{PLAIN}", f"--proxytunnel http://a.test:{PLAIN}"]
    script = [f"{curl} {way} -X {verb}" for way in ways for verb in ("GET", "DELETE")]
    script += [f"{curl} {scheme}://tenant.test -d x" for scheme in ("http", "https")]
    keys = network(READ_ONLY, "a.test:*", "tenant.test", proxies=[f"proxy.test:{PROXY_PORT}"])
    run = Run("\n".join(script), **keys).finish()
    assert run.stdout.split() == ["200", "403"] * 4 + ["200"] * 2
    assert origin.seen() == ["GET /"] * 4 and len(lab.web.requests) == 2
    assert origin.requests()[1]["httpVersion"] == "2.0"
    assert run.alerts() == ["no_request_rule"] * 4
    assert set(facts(run, "name", "proxy")) == {("a.test", f"{PROXY}:{PROXY_PORT}")}


def test_a_proxys_tunnel_carries_anything_only_to_a_host_that_is_not_inspected(proxy):
    def call(host):
        with socket.create_connection(("proxy.test", PROXY_PORT), system.PATIENCE) as sock:
            assert ask_for(sock, head(f"CONNECT {host}:22", login, host=host))[0] == 200
            return talk(sock, b"SSH-2.0-lab\r\n")

    login = "Proxy-Authorization: Basic " + base64.b64encode(PROXY_LOGIN.encode()).decode()
    keys = network("log", "a.test:*", "tenant.test:22", proxies=[f"proxy.test:{PROXY_PORT}"])
    session = Inspected(**keys)
    assert session(call, "tenant.test") == b"SSH-2.0-lab\r\n"
    assert session(call, "a.test") == ECONNRESET and session.alerts() == ["not_web"]


@pytest.mark.only("best")
def test_a_taint_holds_for_connections_that_are_open(origin, volume):
    def go_on():
        with plain() as first, plain(8080) as kept:
            second = Http2()
            before = ask_for(first, head("GET /"))[0], second.ask("GET /").status
            read(volume / "note")
            second.begin("GET /later")
            after = talk(first, head("GET /later")), talk(second.sock, second.h2.data_to_send())
            return before, after, [ask_for(kept, head(f"{verb} /"))[0] for verb in ("GET", "PUT")]

    done(volume, write, volume / "note")
    policy = {"volumes": [{"path": str(volume), "foreign": "taint"}]}
    session = Inspected(READ_ONLY, policy={**policy, "tainted": {"allow": ["a.test:8080"]}})
    assert session(go_on) == ((200, 200), (ECONNABORTED, ECONNABORTED), [200, 403])
    assert origin.seen() == ["GET /"] * 2
