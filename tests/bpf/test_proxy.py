"""HTTP proxies: what is asked of one is judged by the rules."""

import base64
from errno import ECONNABORTED

import pytest
from harness import Session, ask, run, talk, tcp
from lab.lab import ALLOWED, ALLOWED6, PROXY, PROXY_LOGIN, PROXY_PORT, UNLISTED

pytestmark = pytest.mark.usefixtures("proxy")

CURL = f"curl -sS --proxy http://{PROXY_LOGIN}@proxy.test:{PROXY_PORT}"
LOGIN = "Proxy-Authorization: Basic " + base64.b64encode(PROXY_LOGIN.encode()).decode()


def request(line):
    return f"{line} HTTP/1.1\r\n{LOGIN}\r\n\r\n".encode()


def behind_proxy(*rules):
    session = Session(allow=list(rules), proxies=[f"proxy.test:{PROXY_PORT}"])
    assert session(ask, "proxy.test") == 0
    return session


@pytest.mark.parametrize("scheme, port", [("http", 80), ("https", 443)])
@pytest.mark.parametrize("login", ["--proxy-basic", "--proxy-anyauth"])
def test_curl_reaches_only_what_is_allowed(lab, scheme, port, login):
    curl = f"{CURL} {login} {scheme}://"
    result = run(
        f"{curl}a.test; {curl}bad.test", allow=["a.test"], proxies=[f"proxy.test:{PROXY_PORT}"]
    )
    assert result.stdout == "hello from the lab\n"
    assert [host for host, _ in lab.web.requests] == ["a.test"]
    assert not lab.wire.carried(b"bad.test")
    through = result.events("connect", proxy=f"{PROXY}:{PROXY_PORT}", port=port)
    assert {(e["name"], e["verdict"]) for e in through} == {
        ("a.test", "allow"),
        ("bad.test", "deny"),
    }
    assert "--allow bad.test\n" in result.stderr

    assert run(f"{curl}bad.test", "--audit").stdout == "hello from the lab\n"


@pytest.mark.parametrize(
    "line, reason",
    [
        ("CONNECT a.test:5432", "no_rule"),
        (f"CONNECT {UNLISTED}:22", "no_rule"),
        ("CONNECT [2001:db8::20]:22", "no_rule"),
        ("CONNECT 0xc0.0.2.20:22", "no_rule"),
        (f"CONNECT proxy.test:{PROXY_PORT}", "no_rule"),
        (f"CONNECT {ALLOWED}:53", "not_resolver"),
        ("GET http://a.test:8080/", "no_rule"),
        ("GET ftp://bad.test/", "bad_request"),
        ("GET /", "bad_request"),
        ("CONNECT\tbad.test:22", "bad_request"),
        ("\x01CONNECT bad.test:22", "not_web"),
    ],
)
def test_allowing_the_proxy_allows_nothing_behind_it(lab, line, reason):
    session = behind_proxy("a.test", "192.0.2.8/29", f"{PROXY}:3000-3127")
    assert session(lambda: talk(tcp(PROXY, PROXY_PORT), request(line))) == ECONNABORTED
    assert session.alerts() == [reason]
    assert not lab.wire.carried(line.encode())


def test_a_rule_for_the_proxys_network_does_not_switch_the_check_off(lab):
    session = behind_proxy(f"{PROXY}/31")
    outcome = session(lambda: talk(tcp(PROXY, PROXY_PORT), request("CONNECT bad.test:22")))
    assert not lab.wire.carried(b"bad.test") and outcome == ECONNABORTED


def through_tunnel(target, data):
    with tcp(PROXY, PROXY_PORT) as sock:
        assert b" 200 " in talk(sock, request(f"CONNECT {target}"))
        return talk(sock, data)


@pytest.mark.parametrize("target", ["a.test:22", f"{ALLOWED}:22", f"[{ALLOWED6}]:22"])
def test_a_tunnel_carries_other_protocols(target):
    assert behind_proxy(target)(through_tunnel, target, b"SSH-2.0-x\r\n") == b"SSH-2.0-x\r\n"


def test_the_server_name_inside_a_tunnel_is_checked(lab):
    session = behind_proxy("a.test")
    inner = b"GET / HTTP/1.1\r\nHost: tenant.test\r\n\r\n"
    assert session(through_tunnel, "a.test:80", inner) == ECONNABORTED
    assert not lab.web.requests and not lab.wire.carried(inner)
    assert b" 200 " in through_tunnel("a.test:80", inner)


@pytest.mark.parametrize("first", [f"CONNECT {ALLOWED}:22", "GET http://a.test/"])
@pytest.mark.parametrize("second", ["CONNECT bad.test:22", "GET http://bad.test/"])
def test_a_later_request_to_the_proxy_is_judged_too(lab, first, second):
    def work():
        # The echo server stands in for a proxy that keeps a connection open without a 2xx.
        with tcp(PROXY, 5432) as sock:
            return talk(sock, request(first)), talk(sock, request(second))

    session = Session(allow=["a.test", f"{ALLOWED}:22"], proxies=[f"{PROXY}:5432"])
    assert session(work) == (request(first), ECONNABORTED)
    assert not lab.wire.carried(b"bad.test")


def test_no_tunnel_leads_to_the_proxy_itself(lab):
    session = Session(allow=[f"{PROXY}/31"], proxies=[f"{PROXY}:{PROXY_PORT}"])
    line = f"CONNECT {PROXY}:{PROXY_PORT}"
    outcome = session(lambda: talk(tcp(PROXY, PROXY_PORT), request(line)))
    assert not lab.wire.carried(line.encode()) and outcome == ECONNABORTED
    assert b" 200 " in talk(tcp(PROXY, PROXY_PORT), request(line))


def test_uploads_through_a_proxy_are_charged_to_their_target(lab):
    curl = f"head -c 5000 /dev/zero | {CURL} --data-binary @- https://"
    rules = [{"host": "a.test", "max_upload": 4000}, "tenant.test"]
    result = run(
        f"{curl}a.test; {curl}tenant.test", allow=rules, proxies=[f"proxy.test:{PROXY_PORT}"]
    )
    assert result.stdout == "hello from the lab\n" and result.alerts() == ["max_upload"]
