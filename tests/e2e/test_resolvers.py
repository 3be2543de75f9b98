"""Real resolver libraries."""

import pytest
from harness import run
from lab import system
from lab.lab import BUILD, RESOLVER

CLIENTS = BUILD / "tests/clients"
RESOLVERS = {
    **{name: [CLIENTS / f"resolve-{name}"] for name in ("glibc", "musl", "ares", "go")},
    "java": ["java", "-XX:-UsePerfData", "-cp", CLIENTS, "Resolve"],
}
EACH = [
    pytest.param(command, id=name, marks=[pytest.mark.heavy] if name == "java" else [])
    for name, command in RESOLVERS.items()
]
SEARCH = "search ns.svc.cluster.test svc.cluster.test cluster.test\noptions ndots:5\n"


def outcomes(result):
    return result.stdout.split()[::2]


def milliseconds(result):
    return [float(word) for word in result.stdout.split()[1::2]]


@pytest.mark.parametrize("resolver", EACH)
def test_allowed_names_resolve_through_a_search_list_with_no_alert(lab, resolver):
    lab.write_etc("resolv.conf", f"nameserver {RESOLVER}\n{SEARCH}")
    names = ["a.test", "db.other", "alias.test", "c.cdn.test", "x.wild.test", "big.test"]
    rules = ["a.test", "db.other.svc.cluster.test", "alias.test", "*.wild.test", "big.test"]
    result = run([*resolver, *names], allow=rules)
    assert outcomes(result) == ["found"] * len(names)
    assert result.alerts() == []
    assert max(milliseconds(result)) < 4000, "it waited for a timeout"


@pytest.mark.heavy
@pytest.mark.parametrize("search", ["search .\n", SEARCH], ids=["plain", "search"])
@pytest.mark.parametrize("resolver", EACH)
def test_a_denied_lookup_fails_within_100_ms(lab, resolver, search):
    lab.write_etc("resolv.conf", f"nameserver {RESOLVER}\n{search}")
    result = run([*resolver, *(f"secret{n}.wild.test" for n in range(5))], allow=["a.test"])
    assert outcomes(result) == ["failed"] * 5
    assert sorted(milliseconds(result))[2] < 100 and max(milliseconds(result)) < 1000
    assert not lab.wire.carried(b"secret")


@pytest.mark.parametrize("flag", ["+notcp", "+tcp"])
def test_dig(lab, flag):
    result = run(f"dig +short {flag} a.test; dig {flag} +tries=1 secret.test", allow=["a.test"])
    assert result.stdout.startswith("192.0.2.10\n") and "timed out" not in result.stdout
    assert {event["name"] for event in result.events(alert=True)} == {"secret.test"}
    assert not lab.wire.carried(b"secret")


@pytest.mark.heavy
def test_dig_is_told_within_100_ms():
    result = run(["dig", "secret.test"])
    assert "status: NXDOMAIN" in result.stdout
    assert int(result.stdout.split("Query time: ")[1].split()[0]) < 100


def test_a_truncated_answer_is_fetched_again_over_tcp():
    result = run(
        "getent ahostsv4 big.test >/dev/null && curl -s http://big.test/", allow=["big.test"]
    )
    assert result.stdout == "hello from the lab\n"
    assert len(result.events("dns", proto="tcp", qtype="A")[0]["answers"]) == 100


@pytest.fixture
def stub(lab, request):
    """A caching resolver on loopback, as systemd-resolved is, or behind NAT, as Docker's is."""
    host, port = request.param
    options = [f"--listen-address={host}", f"--port={port}"]
    daemon = lab.start_daemon(
        *"dnsmasq -k -C /dev/null --pid-file= --user=root --no-resolv --bind-interfaces".split(),
        *options,
        f"--server={RESOLVER}",
    )
    rule = f"ip daddr {host} udp dport 53 dnat to {host}:{port}"
    chain = f"chain output {{ type nat hook output priority -100; {rule}; }}"
    system.sh("nft", "-f", "-", input=f"table ip lab {{\n{chain}\n}}\n")
    system.wait_for(lambda: lab.resolver_is_up(host))  # which also warms its cache
    lab.write_etc("resolv.conf", f"nameserver {host}\nsearch .\n")
    yield
    system.sh("nft", "delete", "table", "ip", "lab")
    daemon.terminate()


@pytest.mark.parametrize("stub", [("127.0.0.53", 53), ("127.0.0.11", 40053)], indirect=True)
def test_a_local_stub(lab, stub):
    result = run(f"{RESOLVERS['musl'][0]} secret.test; curl -s http://a.test/", allow=["a.test"])
    outcome, took, page = result.stdout.split(maxsplit=2)
    assert (outcome, page) == ("failed", "hello from the lab\n") and float(took) < 2400
    assert not lab.wire.carried(b"secret")


def test_audit_mode_changes_no_lookup(lab):
    lab.write_etc("resolv.conf", f"nameserver {RESOLVER}\n{SEARCH}")
    result = run([*RESOLVERS["musl"], "bad.test", "db.other", "big.test"], "--audit")
    assert outcomes(result) == ["found"] * 3
    assert result.events("dns", name="bad.test", verdict="audit")
    assert not result.events(verdict="deny")


@pytest.mark.parametrize("resolver", EACH)
def test_a_name_below_localhost_resolves_with_no_rule(lab, resolver):
    lab.write_etc("resolv.conf", f"nameserver {RESOLVER}\n{SEARCH}")
    result = run([*resolver, "secret.localhost"])
    assert outcomes(result) == ["found"] and result.alerts() == []
    assert not lab.wire.carried(b"secret")
