# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Names that no resolver gives, and questions that libraries ask of their own accord."""

import socket
from errno import EPERM

import pytest
from files import done, member, read, write
from harness import Session, ask, connect, exchange, portcullis, run, udp
from lab import dns, system
from lab.lab import ALLOWED, CLIENT, RESOLVER, RESOLVER6

VAULT = "198.51.100.7"
SEARCH = "search svc.cluster.test cluster.test\noptions ndots:5\n"


@pytest.fixture
def port():
    """Of a server outside any session."""
    with socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True) as server:
        yield server.getsockname()[1]


def test_a_deny_rule_for_one_port_of_a_name_in_the_hosts_file(lab):
    lab.write_etc("hosts", f"{VAULT} vault.lan.test\n")
    session = Session(allow=["198.51.100.0/24"], deny=["vault.lan.test:443"])
    assert [session(connect, VAULT, port) for port in (443, 22)] == [EPERM, 0]


def test_an_allowed_name_does_not_open_a_denied_one_on_its_address(lab):
    lab.write_etc("hosts", f"{VAULT} vault.lan.test wiki.lan.test\n")
    rules = {"allow": ["198.51.100.0/24", "wiki.lan.test"], "deny": ["vault.lan.test:80"]}
    result = run("curl -s vault.lan.test; curl -s wiki.lan.test", **rules)
    assert result.stdout == "hello from the lab\n"
    assert [host for host, _ in lab.web.requests] == ["wiki.lan.test"]


@pytest.mark.parametrize("name", ["localhost", "app.localhost", "*.localhost"])
def test_a_rule_for_localhost_is_one_for_its_addresses(lab, port, name):
    def reach():
        return [connect(host, port) for host in ("127.0.0.1", "::1", "127.0.0.2")]

    assert Session(allow=[f"{name}:{port}"])(reach) == [0, 0, EPERM]
    denied = Session(loopback="allow", deny=[f"{name}:{port}"], allow=["rebind.test:*"])
    assert denied(ask, "rebind.test") == 0
    assert denied(reach) == [EPERM, EPERM, 0]


def test_a_replay_judges_localhost_as_the_kernel_does(port, tmp_path):
    session = Session(loopback="allow")
    assert session(connect, "127.0.0.1", port) == 0
    session.finish()
    for network, breaks in [
        (f"allow: ['localhost:{port}']", False),
        (f"loopback: allow, deny: ['localhost:{port}']", True),
    ]:
        (tmp_path / "p.yaml").write_text(f"network: {{{network}}}")
        said = portcullis("policy", "test", tmp_path / "p.yaml", "--session", session.id)
        assert (said.returncode, "deny rule" in said.stdout) == (breaks, breaks), said


@pytest.mark.parametrize("allowed", [False, True], ids=["loopback", "rule"])
def test_a_taint_is_named_as_what_keeps_a_session_from_a_local_server(volume, port, allowed):
    rule = f"127.0.0.1:{port}"
    done(volume, write, volume / "note")
    network = {"allow": [rule]} if allowed else {"loopback": "allow"}
    session = member(volume, None, foreign="taint", network=network)
    assert session(connect, "127.0.0.1", port) == 0
    session(read, volume / "note")
    assert session(connect, "127.0.0.1", port) == EPERM
    assert session.events("connect", verdict="deny")[0]["reason_code"] == "tainted"
    assert f"--allow {rule} and the same rule in tainted.allow" in session.stderr

    mended = member(volume, None, foreign="taint", keep=[rule], network={"allow": [rule]})
    mended(read, volume / "note")
    assert mended(connect, "127.0.0.1", port) == 0


@pytest.mark.parametrize("search", ["search .\n", SEARCH], ids=["plain", "search"])
@pytest.mark.parametrize("resolver", [RESOLVER, RESOLVER6])
@pytest.mark.parametrize("allow", [[], ["*.localhost"]], ids=["no rule", "rule"])
def test_names_below_localhost_resolve_and_never_leave(lab, resolver, search, allow):
    lab.write_etc("resolv.conf", f"nameserver {resolver}\n{search}")
    result = run("getent ahosts secret.localhost", "--fail-on-deny", allow=allow)
    assert {line.split()[0] for line in result.stdout.splitlines()} == {"127.0.0.1", "::1"}
    assert result.status == 0 and result.alerts() == []
    assert not lab.wire.carried(b"secret")


@pytest.mark.parametrize("resolver", [RESOLVER, RESOLVER6])
def test_an_answer_for_localhost_whose_client_has_gone_carries_nothing_out(lab, resolver):
    def work():
        for _ in range(20):
            with udp(resolver) as sock:
                sock.sendto(dns.question("secret.localhost"), (resolver, 53))
        return exchange(resolver, 53, dns.question("last.localhost"))[-4:]

    assert Session(resolvers=[resolver])(work) == dns.packed("127.0.0.1")
    assert not lab.wire.carried(b"secret")


def with_host_name(name):
    def enter():
        system.check(system.libc.unshare(0x04000000))  # CLONE_NEWUTS
        socket.sethostname(name)

    return {"preexec_fn": enter}


def test_the_machines_own_name_resolves_and_grants_nothing(lab):
    lab.write_etc("resolv.conf", f"nameserver {RESOLVER}\nsearch other.test test\n")
    result = run("getent ahostsv4 $(hostname)", "--fail-on-deny", popen=with_host_name("tenant"))
    assert result.stdout.startswith(ALLOWED) and result.status == 0 and result.alerts() == []

    session = Session(popen=with_host_name("tenant"))
    assert session(ask, "tenant.test") == 0
    assert session(connect, ALLOWED, 80) == session(ask, "secret.tenant.test") == EPERM
    assert not lab.wire.carried(b"secret")


@pytest.mark.parametrize("address", [ALLOWED, CLIENT, "2001:db8::10"])
def test_a_reverse_lookup_fails_and_is_no_alert(lab, address):
    result = run(f"getent hosts {address} || echo none", "--fail-on-deny", allow=["a.test"])
    assert (result.stdout, result.status, result.alerts()) == ("none\n", 0, [])
    assert not lab.wire.carried(b"arpa")


def test_grpc_is_told_that_there_is_no_service_config(lab):
    session = Session(allow=["a.test", "*.wild.test"])
    for host in ("a.test", "x.wild.test"):
        asked = dns.question(f"_grpc_config.{host}", dns.TXT)
        answer = session(exchange, RESOLVER, 53, asked)
        assert dns.rcode(answer) == 0 and answer[4:] == asked[4:]
    assert session.alerts() == [] and not lab.wire.carried(b"grpc")


@pytest.mark.parametrize(
    "name, qtype",
    [
        ("_grpc_config.secret.test", dns.TXT),
        ("secret.in-addr.arpa", dns.PTR),
        ("secret.notlocalhost", dns.A),
        ("secret.localhost.test", dns.A),
    ],
)
def test_what_only_looks_routine_is_an_alert(lab, name, qtype):
    session = Session(allow=["a.test"])
    assert session(ask, name, qtype) == EPERM
    assert session.alerts() == ["no_rule"] and not lab.wire.carried(b"secret")


def test_a_partial_wildcard_matches_one_label_that_begins_so():
    session = Session(allow=["results*.wild.test"], deny=["results-old*.wild.test"])
    names = [
        "results",
        "results7",
        "result",
        "xresults",
        "a.results7",
        "results7.a",
        "results-old1",
    ]
    assert [session(ask, f"{name}.wild.test") for name in names] == [0, 0] + [EPERM] * 5


@pytest.mark.parametrize(
    "policy, warning",
    [
        ({"network": {"allow": ["192.0.2.1:53"]}}, "has no effect"),
        ({"network": {"allow": ["a.b.test"], "deny": ["*.test"]}}, "a deny rule covers"),
        ({"network": {"allow": ["10.1.0.0/16:22"], "deny": ["10.0.0.0/8"]}}, "a deny rule covers"),
        ({"network": {"allow": ["a.test:81"]}, "tainted": {"allow": ["a.test"]}}, "keeps nothing"),
        ({"network": {"allow": ["db.test:5432"]}}, "does not allow 127.0.0.1"),
        ({"network": {"allow": ["ab.test"]}, "tainted": {"allow": ["a*.test"]}}, None),
        ({"network": {"allow": ["*.test", "localhost:80"], "deny": ["a.test"]}}, None),
    ],
)
def test_run_warns_of_a_rule_that_can_have_no_effect(lab, policy, warning):
    lab.write_etc("hosts", "127.0.0.1 localhost db.test\n")
    said = run("true", policy=policy).stderr
    assert warning in said if warning else "warning: '" not in said


@pytest.mark.parametrize("loopback, verdict", [("own", "deny"), ("allow", "allow")])
def test_explain_takes_the_machines_short_name_for_its_address(lab, port, loopback, verdict):
    lab.write_etc("resolv.conf", f"nameserver {RESOLVER}\nsearch test\n")
    named = with_host_name("box")
    session = Session(popen=named, allow=[f"box:{port}"], loopback=loopback)
    policy = f"{session.name}.json"
    assert (
        portcullis("policy", "explain", policy, f"box:{port}", **named).stdout.split()[0] == verdict
    )
    assert session(connect, CLIENT, port) == (0 if verdict == "allow" else EPERM)
    for warnings in (session.stderr, portcullis("policy", "check", policy, **named).stderr):
        assert "does not allow this machine" in warnings


def test_a_denied_name_gets_no_advice_for_its_search_domains(lab):
    lab.write_etc("resolv.conf", f"nameserver {RESOLVER}\n{SEARCH}")
    result = run("getent ahostsv4 bad.wild.test", allow=["*.wild.test"], deny=["bad.wild.test"])
    assert result.stderr.count("deny rule") == 1 and "permit it" not in result.stderr
