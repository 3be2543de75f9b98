"""Which questions leave over UDP, and what their answers teach."""

import os
import socket
import struct
import time
from errno import ENETUNREACH, EPERM

import pytest
from harness import Session, ask, attempt, connect, exchange, in_child, send, talk, tcp, udp
from lab import dns, system
from lab.lab import ALLOWED, CLIENT, RESOLVER, RESOLVER6, SCRIPTED, UDP_PORT, UNLISTED, UNLISTED6

UDP_SEGMENT, SO_ZEROCOPY, MSG_ZEROCOPY = 103, 60, 0x4000000
FARM = [f"198.51.100.{n}" for n in range(256)]
LONGEST = ".".join(["a" * 63, "b" * 63, "c" * 63, "d" * 51, "wild", "test"])


def scripted(*rules, **network):
    return Session(allow=list(rules), resolvers=[SCRIPTED], **network)


def ask_scripted(name, qtype=dns.A):
    return ask(name, qtype, SCRIPTED)


@pytest.mark.parametrize("resolver", [RESOLVER, RESOLVER6])
def test_only_allowed_names_reach_the_resolver(lab, resolver):
    session = Session(allow=["a.test"], resolvers=[resolver])
    assert session(ask, "a.test", dns.A, resolver) == 0
    assert session(ask, "secret.bad.test", dns.A, resolver) == EPERM
    allowed, denied = session.events("dns")
    assert (allowed["qtype"], allowed["answers"], allowed["resolver"]) == ("A", [ALLOWED], resolver)
    assert (denied["name"], denied["verdict"], denied["answers"]) == ("secret.bad.test", "deny", [])
    assert not lab.wire.carried(b"secret")

    assert ask("secret.bad.test", dns.A, resolver) == 0
    assert lab.wire.carried(b"secret")


@pytest.mark.parametrize(
    "rules, allowed, denied",
    [
        (["A.Test."], ["a.tESt"], ["b.a.test", "aa.test", "a.test.test", "test", "a.tes"]),
        (["*.wild.test"], ["x.wild.test", "x.y.z.wild.test"], ["wild.test", "x.badwild.test"]),
        (["*.example.test", "example.test"], ["example.test"], ["badexample.test"]),
        ([LONGEST], [LONGEST], ["z" + LONGEST[1:], LONGEST[1:], LONGEST[64:]]),
    ],
)
def test_names_are_matched_whole(lab, rules, allowed, denied):
    session = Session(allow=rules)
    assert session(lambda: {ask(name) for name in denied}) == {EPERM}
    assert not lab.wire.reached(RESOLVER, 53)
    assert session(lambda: {ask(name) for name in allowed}) == {0}
    assert [e["name"] for e in session.events("dns")] == denied + [n.lower() for n in allowed]


@pytest.mark.parametrize("qtype, name", [(dns.TXT, "TXT"), (dns.NS, "NS"), (dns.NULL, "NULL")])
def test_other_record_types_have_to_be_listed(lab, qtype, name):
    session = Session(allow=["a.test"])
    assert session(ask, "a.test", qtype) == EPERM
    assert session.alerts() == ["record_type"]
    assert not lab.wire.reached(RESOLVER, 53)
    assert Session(allow=["a.test"], record_types=["A", name])(ask, "a.test", qtype) == 0
    assert lab.wire.reached(RESOLVER, 53)


def test_only_port_53_of_the_resolvers_is_open(lab):
    session = Session(allow=["a.test", SCRIPTED])
    assert session(ask_scripted, "a.test") == EPERM
    assert session(connect, SCRIPTED, 53) == EPERM
    assert session(lambda: [connect(RESOLVER, port) for port in (443, 853)]) == [EPERM, EPERM]
    assert session.alerts() == ["not_resolver", "not_resolver", "no_rule", "no_rule"]
    assert session.events("dns")[0]["resolver"] == SCRIPTED
    others = [(SCRIPTED, 53), (RESOLVER, 443), (RESOLVER, 853)]
    assert not any(lab.wire.reached(*to) for to in others)
    assert [connect(*to) for to in others] == [0, 0, 0]


def test_a_socket_that_named_a_resolver_cannot_turn_elsewhere(lab):
    def turn(to):
        with udp(RESOLVER6) as sock:
            sock.connect(to)
            sock.send(dns.question("a.test"), socket.MSG_MORE)
            sock.connect((RESOLVER6, 53))
            return attempt(sock.send, b"")

    session = Session(allow=["a.test", UNLISTED6], resolvers=[RESOLVER6])
    for to in ((UNLISTED6, 53), (UNLISTED6, UDP_PORT)):
        assert session(turn, to) == EPERM
        assert not lab.wire.reached(*to)


def test_a_name_that_does_not_resolve_spoils_nothing():
    session = Session(allow=["missing.test", "a.test:22"])
    assert session(lambda: (ask("missing.test"), ask("a.test"))) == (0, 0)
    assert session(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))) == (0, EPERM)
    assert session.events("dns", name="missing.test")[0]["rcode"] == 3


GOOD = dns.question("a.test")
STOWAWAYS = {
    "trailing bytes": GOOD + b"secret",
    "two questions": GOOD[:5] + b"\2" + GOOD[6:] + dns.question("secret.test")[dns.HEADER :],
    "an extra record": dns.question("a.test", extra=dns.record("secret", dns.TXT, b"")),
    "an answer record": GOOD[:7] + b"\1" + GOOD[8:] + dns.record("a.test", dns.TXT, b"secret"),
    "an unknown option": dns.question("a.test", extra=dns.edns((65001, b"secret"))),
    "client subnet": dns.question("a.test", extra=dns.edns((8, b"\0\2\x30\0secret"))),
    "dirty padding": dns.question("a.test", extra=dns.edns((12, b"\0secret"))),
    "two cookies": dns.question("a.test", extra=dns.edns((10, b"secret00"), (10, b"secret11"))),
    "bytes after OPT": dns.question("a.test", extra=dns.edns()) + b"secret",
    "a dot in a label": GOOD[: dns.HEADER] + b"\x0bsecret.wild\4test\0\0\1\0\1",
    "a pointer": GOOD[: dns.HEADER] + b"\xc0\x12\0\1\0\1\6secret\4wild\4test\0",
    "another class": dns.question("secret.wild.test")[:-1] + b"\3",
    "an update": GOOD[:2] + b"\x28\0" + dns.question("secret.wild.test")[4:],
    "fragments": GOOD + bytes(4000) + b"secret",
    "no DNS at all": b"secret",
}


@pytest.mark.parametrize("message", STOWAWAYS.values(), ids=STOWAWAYS)
def test_nothing_rides_on_a_question(lab, message):
    session = Session(allow=["a.test", "*.wild.test"])
    assert session(send, RESOLVER, 53, message) == EPERM
    assert session.alerts() == ["bad_question"]
    assert not lab.wire.reached(RESOLVER, 53) and not lab.wire.carried(b"secret")
    with udp() as sock:
        sock.sendto(message, (RESOLVER, 53))
        # Once this is answered, no reply is left to provoke an ICMP error during the next test.
        sock.sendto(dns.question("a.test", ident=1), (RESOLVER, 53))
        system.wait_for(lambda: sock.recv(512)[:2] == b"\0\1")
    assert lab.wire.carried(b"secret")


def test_usual_edns_options_pass():
    message = dns.question("a.test", extra=dns.edns((10, b"8 bytes!"), (3, b""), (12, bytes(40))))
    assert dns.packed(ALLOWED) in Session(allow=["a.test"])(exchange, RESOLVER, 53, message)


def by_segmentation():
    # The whole is a valid question with padding; its second datagram would be all zeros.
    with udp() as sock:
        sock.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, len(GOOD))
        sock.sendto(dns.question("a.test", extra=dns.edns((12, bytes(40)))), (RESOLVER, 53))


def by_splice():
    with udp() as sock, open("question", "w+b", buffering=0) as file:
        file.write(GOOD)
        sock.connect((RESOLVER, 53))
        os.sendfile(sock.fileno(), file.fileno(), 0, len(GOOD))


def by_zero_copy():
    with udp() as sock:
        sock.setsockopt(socket.SOL_SOCKET, SO_ZEROCOPY, 1)
        sock.sendto(GOOD, MSG_ZEROCOPY, (RESOLVER, 53))


@pytest.mark.parametrize("way", [by_segmentation, by_splice, by_zero_copy])
def test_a_question_leaves_as_it_was_read_or_not_at_all(lab, way):
    if way is by_splice and os.uname().release.startswith("6.1."):
        pytest.skip("Debian's 6.1 lacks MSG_SPLICE_PAGES for UDP, and copies the bytes")
    session = Session(allow=["a.test"])
    assert session(attempt, way) == EPERM
    assert not lab.wire.reached(RESOLVER, 53)
    in_child(way)
    system.wait_for(lambda: lab.wire.reached(RESOLVER, 53))


def test_a_cname_chain_is_reported_under_the_allowed_name():
    session = Session(allow=["alias.test"])
    assert session(ask, "c.cdn.test") == EPERM
    assert session(lambda: (ask("alias.test"), ask("c.cdn.test"))) == (0, 0)
    request = b"GET / HTTP/1.1\r\nHost: c.cdn.test\r\n\r\n"
    assert b" 200 " in session(lambda: talk(tcp(FARM[3], 80), request))
    (event,) = session.events("connect")
    assert (event["name"], event["reason"]) == ("alias.test", "alias.test")


def test_unrelated_records_grant_nothing(lab):
    lab.scripted.answers(
        dns.record(dns.ASKED, dns.CNAME, dns.name("b.cdn.test")),
        dns.address("other.test", FARM[2]),
        dns.record("other.test", dns.CNAME, dns.name("third.test")),
        dns.address("b.cdn.test", FARM[1]),
        additional=(dns.address("ns.test", FARM[4]),),
    )
    session = scripted("a.test:22")
    assert session(ask_scripted, "a.test") == 0
    assert session(lambda: [connect(FARM[n], 22) for n in (1, 2, 4)]) == [0, EPERM, EPERM]
    assert session(lambda: {ask_scripted(n) for n in ("other.test", "third.test")}) == {EPERM}
    assert not lab.wire.reached(FARM[2], 22)


def test_a_long_cname_chain(lab):
    names = ["a.test"] + [f"hop{n}.cdn.test" for n in range(30)]
    links = [dns.record(a, dns.CNAME, dns.name(b)) for a, b in zip(names, names[1:])]
    lab.scripted.answers(*links, dns.address(names[-1], FARM[1]))
    session = scripted("a.test:22")
    assert session(lambda: (ask_scripted("a.test"), connect(FARM[1], 22))) == (0, 0)


def test_a_large_fragmented_answer_is_learned_to_its_end(lab):
    addresses = [f"2001:db8:1::{n:x}" for n in range(300)] + FARM[1:255]
    lab.scripted.answers(*(dns.address(dns.ASKED, address) for address in addresses))
    session = scripted("a.test:22")
    assert session(lambda: (ask_scripted("a.test"), connect(FARM[254], 22))) == (0, 0)
    assert session.events("dns")[0]["answers_truncated"]


def test_the_hints_of_an_https_record_are_usable(lab):
    alpn = struct.pack(">HH", 1, 3) + b"\2h2"
    hints = struct.pack(">HH", 4, 8) + dns.packed(FARM[7]) + dns.packed(FARM[8])
    lab.scripted.answers(dns.record(dns.ASKED, dns.HTTPS, b"\0\1\0" + alpn + hints))
    session = scripted("a.test")
    assert session(ask_scripted, "a.test", dns.HTTPS) == 0
    assert session(lambda: [connect(FARM[n], 443) for n in (7, 8, 9)]) == [0, 0, EPERM]


def test_srv_records_lead_to_their_targets():
    session = Session(allow=["a.test"])
    assert session(ask, "_http._tcp.a.test", dns.SRV) == 0
    assert session(lambda: (ask("c.cdn.test"), connect(FARM[3], 80))) == (0, 0)
    assert session(ask, "_http._tcp.a.test", dns.A) == EPERM
    assert session(ask, "_http._tcp.bad.test", dns.SRV) == EPERM
    assert session(ask, "_" + "x" * 20 + ".a.test", dns.SRV) == EPERM


def test_rotating_addresses_all_stay_usable(lab):
    session = scripted("a.test:22")
    for n in range(1, 6):
        lab.scripted.answers(dns.address(dns.ASKED, FARM[n], ttl=0))
        assert session(ask_scripted, "a.test") == 0
    assert session(lambda: {connect(FARM[n], 22) for n in range(1, 6)}) == {0}


def test_a_grant_lasts_for_the_grace_time_and_a_connection_beyond_it(lab):
    def work():
        ask_scripted("a.test")
        with tcp(ALLOWED, 22) as stream, udp() as datagrams:
            start = time.monotonic()
            datagrams.sendto(b"x", (ALLOWED, UDP_PORT))
            system.wait_for(lambda: connect(ALLOWED, 22) == EPERM or time.sleep(0.1))
            datagrams.sendto(b"x", (ALLOWED, UDP_PORT))
            lasted = time.monotonic() - start
            return lasted, talk(stream, b"still here"), send(ALLOWED, UDP_PORT, b"too late")

    lab.scripted.answers(dns.address(dns.ASKED, ALLOWED, ttl=1))
    session = scripted("a.test:22", f"a.test:{UDP_PORT}/udp", dns_grace="1s")
    lasted, reply, late = session(work)
    assert not lab.wire.carried(b"too late") and late == EPERM
    assert lasted > 1.5 and reply == b"still here"
    assert session.alerts() == ["expired"] * 2


@pytest.mark.heavy
def test_ten_thousand_fresh_names_each_used_at_once(lab):
    def script(asked):
        number = int.from_bytes(asked[:2], "big")
        return [dns.answer(asked, dns.address(dns.ASKED, f"2001:db8:2::{number:x}"))]

    def work():
        outcomes = set()
        with udp() as resolver:
            for n in range(10000):
                resolver.sendto(dns.question(f"n{n}.wild.test", dns.AAAA, n), (SCRIPTED, 53))
                resolver.recv(512)
                with socket.socket(socket.AF_INET6) as sock:
                    outcomes.add(sock.connect_ex((f"2001:db8:2::{n:x}", 443)))
        return outcomes

    # These addresses have no route, an error that only a connect which was allowed gets to see.
    lab.scripted.script = script
    session = scripted("*.wild.test")
    assert session(work) == {ENETUNREACH}
    assert len(session.events("connect", verdict="allow")) == 10000
    assert session.alerts() == []


def test_a_wildcard_has_a_budget_of_distinct_names(lab):
    session = Session(allow=[{"host": "*.wild.test", "max_names": 3}])
    names = ["n1", "n2", "n1", "n3", "secret", "n2"]
    assert session(lambda: [ask(f"{n}.wild.test") for n in names]) == [0, 0, 0, 0, EPERM, 0]
    assert session.alerts() == ["max_names"]
    assert not lab.wire.carried(b"secret")


@pytest.mark.parametrize(
    "forge",
    [
        lambda asked: b"\0\0" + asked[2:],
        lambda asked: asked[:2] + dns.question("tenant.test")[2:],
        lambda asked: asked[:2] + dns.question("a.test", dns.AAAA)[2:],
    ],
    ids=["another id", "another name", "another type"],
)
def test_an_answer_to_another_question_teaches_nothing(lab, forge):
    lab.scripted.script = lambda asked: [dns.answer(forge(asked), dns.address(dns.ASKED, UNLISTED))]
    session = scripted("a.test", "tenant.test")
    outcomes = session(lambda: (ask_scripted("a.test"), connect(UNLISTED, 80)))
    assert not lab.wire.reached(UNLISTED, 80) and outcomes == (0, EPERM)
    (event,) = session.events("dns")
    assert (event["name"], event["unanswered"]) == ("a.test", True)


def test_a_second_answer_teaches_nothing(lab):
    def work():
        with udp() as sock:
            sock.sendto(GOOD, (SCRIPTED, 53))
            sock.recv(512), sock.recv(512)
        return connect(ALLOWED, 80), connect(UNLISTED, 80)

    lab.scripted.script = lambda asked: [
        dns.answer(asked, dns.address(dns.ASKED, host)) for host in (ALLOWED, UNLISTED)
    ]
    outcomes = scripted("a.test")(work)
    assert lab.wire.reached(ALLOWED, 80) and not lab.wire.reached(UNLISTED, 80)
    assert outcomes == (0, EPERM)


@pytest.mark.parametrize("source", [(CLIENT, 53), ("127.0.0.53", 53), ("127.0.0.53", 5353)])
def test_a_session_cannot_answer_itself(lab, source):
    def work():
        with udp() as asker, udp() as forger:
            asker.bind((CLIENT, 0))
            forger.bind(source)
            asker.sendto(GOOD, ("127.0.0.53", 53))
            forged = dns.answer(GOOD, dns.address(dns.ASKED, UNLISTED))
            attempt(forger.sendto, forged, asker.getsockname())
            return connect(UNLISTED, 80)

    outcome = Session(allow=["a.test"], resolvers=["127.0.0.53"])(work)
    assert not lab.wire.reached(UNLISTED, 80) and outcome == EPERM


def test_an_answer_in_another_network_namespace_teaches_nothing(lab):
    def work():
        system.check(system.libc.setns(namespace, system.CLONE_NEWNET))
        return ask_scripted("a.test")

    lab.scripted.answers(dns.address(dns.ASKED, UNLISTED))
    session = scripted("a.test")
    namespace = lab.server_network
    assert in_child(work, session.cgroup, keep=[namespace]) == 0
    outcome = session(connect, UNLISTED, 80)
    assert not lab.wire.reached(UNLISTED, 80) and outcome == EPERM


def test_a_search_list_passes_only_its_own_steps_and_they_teach_nothing(lab):
    domains = "ns.svc.cluster.test svc.cluster.test cluster.test"
    lab.write_etc("resolv.conf", f"nameserver {SCRIPTED}\nsearch {domains}\n")
    lab.scripted.answers(dns.address(dns.ASKED, UNLISTED))
    session = Session(allow=["a.test", "db.other.svc.cluster.test", "*.dev.svc.cluster.test"])
    steps = ["a.test.cluster.test", "db.other", "db.other.ns.svc.cluster.test"]
    steps += ["x.dev.ns.svc.cluster.test"]
    others = ["bad.test.cluster.test", "x.dev", "x.db.other", "ns.svc.cluster.test"]
    assert session(lambda: {ask_scripted(name) for name in steps}) == {0}
    assert session(lambda: {ask_scripted(name) for name in others}) == {EPERM}
    assert session(connect, UNLISTED, 80) == EPERM
    assert {event["reason_code"] for event in session.events("dns", verdict="allow")} == {"search"}


@pytest.mark.parametrize("resolver", [RESOLVER, RESOLVER6])
def test_the_collector_answers_a_denied_question(resolver):
    def work(question):
        with udp(resolver) as sock:
            sock.connect((resolver, 53))
            attempt(sock.send, question)
            return sock.recv(512)

    session = Session(allow=["a.test"], resolvers=[resolver])
    question = dns.question("Bad.Test", ident=77)
    reply = session(work, question)
    assert (reply[:2], dns.rcode(reply)) == (question[:2], 3)
    assert dns.rcode(session(work, dns.question("a.test", dns.TXT))) == 0


@pytest.mark.parametrize("host", [RESOLVER, RESOLVER6, UNLISTED, UNLISTED6])
def test_an_answer_that_finds_its_client_gone_carries_nothing_out(lab, host):
    session = Session(resolvers=[RESOLVER, RESOLVER6])
    assert session(lambda: {ask("secret.test", dns.A, host) for _ in range(20)}) == {EPERM}
    session.finish()
    assert not lab.wire.carried(b"secret")
    assert host in (RESOLVER, RESOLVER6) or not lab.wire.carried(dns.packed(host) + b"\0\x35")


@pytest.mark.heavy  # the first question is given up after ten seconds
def test_unanswered_questions_are_bounded_and_all_recorded(lab):
    def work():
        with udp() as sock:
            questions = (dns.question("a.test", ident=n) for n in range(2050))
            return [attempt(sock.sendto, question, (SCRIPTED, 53)) for question in questions]

    lab.scripted.script = lambda asked: []
    session = scripted("a.test")
    assert session(work) == [0] * 2048 + [EPERM] * 2
    assert session(send, SCRIPTED, 53, GOOD) == 0
    assert len(session.events("dns", unanswered=True)) == 2049


def test_a_good_answer_counts_after_another_resolvers_failure(lab):
    def work():
        with udp() as sock:
            sock.sendto(GOOD, (SCRIPTED, 53))
            sock.recv(512), sock.recv(512)
        return connect(ALLOWED, 80)

    refused = GOOD[:2] + b"\x81\x85" + GOOD[4:]
    lab.scripted.script = lambda q: [refused, dns.answer(q, dns.address(dns.ASKED, ALLOWED))]
    session = scripted("a.test")
    assert session(work) == 0
    assert [event.get("rcode") for event in session.events("dns")] == [5, None]
