# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What sessions have in common in the kernel: the tables, and the verifier's budget."""

import itertools
import json
import os
import select
from errno import ENETUNREACH, EPERM

import pytest
from floods import PER_ANSWER, SHARE_OF_ADDRESSES, SHARE_OF_ALIASES
from floods import address_of, answer_with_news, learn_shares
from harness import Session, ask, attempt, connect, portcullis, tcp, udp
from lab import dns
from lab.lab import ALLOWED, CLIENT, RESOLVER, SCRIPTED, UDP_PORT
from lab.pinned import VERIFIER_LIMIT, fill_map, verified_instructions
from lab.system import sh, wait_for
from pins import leftovers, pin_dir

QUEUE_OF_ALIASES, ROOM_FOR_ALIASES = 5, 131072


def entries(table, session):
    dump = sh("bpftool", "map", "dump", "pinned", pin_dir() / "maps" / table)
    return dump.count(str(int(session.id, 16)))


def test_a_flood_of_answers_costs_a_session_its_own_oldest_and_nobody_else_any(lab):
    other = Session(allow=["alias.test:22"])
    assert other(ask, "alias.test") == 0
    flooder = Session(allow=["a.test:22"], resolvers=[SCRIPTED])
    answer_with_news(lab)
    assert flooder(learn_shares, 5) == {0}

    assert other(connect, "198.51.100.3", 22) == other(ask, "c.cdn.test") == 0
    assert flooder(connect, address_of(0), 22) == EPERM
    assert flooder(connect, address_of(4 * SHARE_OF_ADDRESSES), 22) == ENETUNREACH
    assert flooder(ask, "0.test", dns.A, SCRIPTED) == EPERM
    assert SHARE_OF_ALIASES <= entries("aliases", flooder) <= 3 * SHARE_OF_ALIASES
    assert not leftovers(lab, flooder.finish().id)


def test_a_flood_of_callers_does_not_keep_another_session_from_replying():
    def serve(step):
        with udp() as sock:
            sock.bind((CLIENT, UDP_PORT))
            step()
            caller = sock.recvfrom(1)[1]
            step()
            return attempt(sock.sendto, b"reply", caller)

    def be_called(step):
        with udp() as sock:
            sock.bind((CLIENT, UDP_PORT + 1))
            step()

    def call(source, port):
        with udp() as sock:
            sock.bind((source, 0))
            sock.sendto(b"?", (CLIENT, port))

    server, flooded = Session(), Session()
    with server.stepping(serve) as step, udp() as caller:
        step()
        caller.sendto(b"?", (CLIENT, UDP_PORT))
        step()
        with flooded.stepping(be_called) as flood:
            flood()
            for number in range(4 * SHARE_OF_ALIASES):
                call(f"127.1.{number >> 8}.{number & 255}", UDP_PORT + 1)
    assert step.result == 0
    assert SHARE_OF_ALIASES <= entries("callers", flooded) <= 3 * SHARE_OF_ALIASES


@pytest.mark.heavy
def test_a_full_table_keeps_what_it_has_and_tells_of_what_it_cannot_take(own_instance):
    early, late = Session(allow=["a.test:22"]), Session(allow=["a.test:22"])
    assert early(ask, "a.test") == 0
    fill_map(pin_dir() / "maps/grants")
    assert early(ask, "a.test") == early(connect, ALLOWED, 22) == 0
    assert late(ask, "a.test") == 0 and late(connect, ALLOWED, 22) == EPERM
    assert early.alerts() == [] and late.alerts() == ["answers_full", "no_rule"]
    assert "the table of answers is full" in late.stderr


def test_every_program_takes_under_half_of_the_verifiers_limit():
    assert portcullis("doctor").returncode == 0
    counts = verified_instructions(pin_dir())
    assert "egress" in counts and 0 < max(counts.values()) < VERIFIER_LIMIT / 2, counts


@pytest.mark.heavy
def test_a_session_keeps_its_share_of_questions_when_others_have_filled_the_table(
    lab, own_instance
):
    def flood():
        with udp() as sock:
            questions = (dns.question("a.test", ident=n) for n in range(33))
            return [attempt(sock.sendto, question, (SCRIPTED, 53)) for question in questions]

    lab.scripted.script = lambda asked: []
    rule = {"host": "a.test:22", "max_names": 2}
    session = Session(allow=[rule], resolvers=[RESOLVER, SCRIPTED])
    for table in ("questions", "counted_names"):
        fill_map(pin_dir() / "maps" / table)
    assert [session(ask, "a.test") for _ in range(3)] == [0] * 3
    assert session(connect, ALLOWED, 22) == 0
    assert session(flood) == [0] * 32 + [EPERM]
    assert len(session.events("dns", unanswered=True)) == 32
    assert not leftovers(lab, session.id)


@pytest.mark.heavy
def test_questions_age_out_whichever_socket_asked_them(lab):
    def hoard(step):
        with udp() as sock:
            for number in range(2048):
                sock.sendto(dns.question("a.test", ident=number), (SCRIPTED, 53))
            step()
        return os.getpid()

    lab.scripted.script = lambda asked: []
    session = Session(allow=["a.test"], resolvers=[RESOLVER, SCRIPTED])
    with session.stepping(hoard) as step:
        step()
        wait_for(lambda: session(ask, "a.test") == 0)
    unanswered = session.events("dns", unanswered=True)
    assert len(unanswered) == 2048 and {event["pid"] for event in unanswered} == {step.result}


def test_an_address_that_is_renewed_outlasts_a_flood(lab):
    def work():
        for _ in range(3 * SHARE_OF_ADDRESSES // PER_ANSWER):
            assert ask("a.test", dns.A, SCRIPTED) == connect(ALLOWED, 22) == ask("a.test") == 0

    session = Session(allow=["a.test:22"], resolvers=[RESOLVER, SCRIPTED])
    answer_with_news(lab)
    assert session(ask, "a.test") == 0
    session(work)


def test_incomplete_answers_are_bounded_and_end_with_their_sockets(lab):
    def work(step):
        socks = [tcp(SCRIPTED, 53) for _ in range(20)]
        for sock in socks:
            sock.sendall(dns.framed(dns.question("a.test")))
        waiting = set(socks)
        while len(waiting) > 4:
            waiting -= set(select.select(waiting, [], [])[0])
        step()

    lab.scripted.script = lambda asked: [dns.framed(dns.answer(asked))[:-1]]
    session = Session(allow=["a.test"], resolvers=[SCRIPTED])
    with session.stepping(work) as step:
        step()
        assert entries("gathered", session) == 16
    assert entries("gathered", session) == 0


def total_of_aliases():
    dump = json.loads(sh("bpftool", "map", "dump", "pinned", pin_dir() / "maps/table_totals"))
    return dump[QUEUE_OF_ALIASES]["value"]


@pytest.mark.heavy
def test_many_sessions_together_leave_room_for_one_more(lab, own_instance):
    def hoard():
        return {ask("a.test", dns.A, SCRIPTED) for _ in range(SHARE_OF_ALIASES // 128 + 1)}

    def new_aliases(asked):
        targets = (bytes(6) + dns.name(f"{n}.test") for n in itertools.islice(numbers, 128))
        return [dns.answer(asked, *(dns.record(dns.ASKED, dns.SRV, t) for t in targets))]

    numbers, lab.scripted.script = itertools.count(), new_aliases
    count = ROOM_FOR_ALIASES // SHARE_OF_ALIASES + 2
    hoarders = [Session(allow=["a.test"], resolvers=[SCRIPTED]) for _ in range(count)]
    assert [hoarder(hoard) for hoarder in hoarders] == [{0}] * count
    assert ROOM_FOR_ALIASES / 2 < total_of_aliases() < ROOM_FOR_ALIASES * 3 / 4

    late = Session(allow=["alias.test:22"])
    assert late(ask, "alias.test") == late(ask, "c.cdn.test") == 0 and late.alerts() == []
    assert not any(hoarder.alerts() for hoarder in hoarders) and total_of_aliases() == 0


def test_an_answer_that_takes_too_long_is_learned_in_part_and_says_so(lab):
    lab.scripted.answers(*(dns.address(dns.ASKED, address_of(n)) for n in range(1000)))
    session = Session(allow=["a.test:22"], resolvers=[SCRIPTED])
    assert session(ask, "a.test", dns.A, SCRIPTED) == 0
    assert session(connect, address_of(550), 22) == ENETUNREACH
    assert session(connect, address_of(999), 22) == EPERM
    assert session.alerts() == ["long_answer", "no_rule"]
