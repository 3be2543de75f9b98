"""DNS over TCP."""

import os
import socket
import struct
from errno import ECONNABORTED, ECONNRESET, EPERM

import pytest
from harness import Session, connect, talk, tcp
from lab import dns
from lab.lab import ALLOWED, RESOLVER, SCRIPTED, UNLISTED
from lab.servers import in_thread
from lab.system import in_network

GOOD = dns.framed(dns.question("a.test"))
SECRET = dns.framed(dns.question("secret.bad.test"))


def test_an_allowed_question_may_be_cut_at_any_byte():
    def work():
        replies = []
        with tcp(RESOLVER, 53) as sock:
            for cut in range(1, len(GOOD)):
                sock.sendall(GOOD[:cut])
                sock.sendall(GOOD[cut:])
                replies.append(dns.read_framed(sock))
        return replies, connect(ALLOWED, 80)

    session = Session(allow=["a.test"])
    replies, outcome = session(work)
    assert all(dns.packed(ALLOWED) in reply for reply in replies) and outcome == 0
    assert len(session.events("dns", proto="tcp", answers=[ALLOWED])) == len(GOOD) - 1


def test_no_part_of_an_unlisted_name_leaves_however_it_is_cut(lab):
    def work(cut):
        stream = GOOD + SECRET
        with tcp(RESOLVER, 53) as sock:
            outcome = talk(sock, stream[:cut], stream[cut:])
            while isinstance(outcome, bytes) and outcome:
                outcome = talk(sock)
            return outcome

    cuts = range(len(GOOD + SECRET))
    session = Session(allow=["a.test"])
    assert session(lambda: {work(cut) for cut in cuts}) == {ECONNABORTED}
    assert len(session.events("dns", verdict="deny", name="secret.bad.test")) == len(cuts)
    assert not lab.wire.carried(b"\6sec")

    with tcp(RESOLVER, 53) as sock:
        talk(sock, SECRET)
    assert lab.wire.carried(b"\6sec")


def test_many_questions_at_once(lab):
    def work():
        with tcp(SCRIPTED, 53) as sock:
            sock.sendall(b"".join(dns.framed(dns.question("a.test", ident=n)) for n in range(900)))
            return len({dns.read_framed(sock) for _ in range(900)})

    lab.scripted.script = lambda q: [dns.framed(dns.answer(q, dns.address(dns.ASKED, ALLOWED)))]
    session = Session(allow=["a.test"], resolvers=[SCRIPTED])
    assert session(work) == 900
    assert len(session.events("dns", answers=[ALLOWED])) == 900


@pytest.mark.parametrize("cut", [1, 2, 30, 3000])
def test_an_answer_in_two_segments_is_learned(lab, cut):
    def script(asked):
        records = (dns.address(dns.ASKED, f"198.51.100.{n}") for n in range(1, 250))
        whole = dns.framed(dns.answer(asked, *records))
        return [whole[:cut], whole[cut:]]

    def work():
        with tcp(SCRIPTED, 53) as sock:
            sock.sendall(GOOD)
            dns.read_framed(sock)
        return [connect(f"198.51.100.{n}", 22) for n in (1, 249, 250)]

    lab.scripted.script = script
    assert Session(allow=["a.test:22"], resolvers=[SCRIPTED])(work) == [0, 0, EPERM]


def test_an_oversized_message_is_refused_at_its_length(lab):
    session = Session(allow=["a.test"])
    assert session(lambda: talk(tcp(RESOLVER, 53), b"\xff\xffsecret")) == ECONNABORTED
    assert session.alerts() == ["bad_question"]
    assert not lab.wire.carried(b"secret")


def test_a_question_from_pages_that_can_change_is_refused(lab):
    def work():
        with tcp(RESOLVER, 53) as sock, open("question", "w+b", buffering=0) as file:
            file.write(GOOD)
            os.sendfile(sock.fileno(), file.fileno(), 0, len(GOOD))
            return talk(sock)

    session = Session(allow=["a.test"])
    assert session(work) == ECONNABORTED
    assert session.alerts() == ["zero_copy"]
    assert not lab.wire.carried(GOOD)


def test_audit_mode_lets_it_through(lab):
    session = Session("--audit", allow=["a.test"])
    assert len(session(lambda: talk(tcp(RESOLVER, 53), SECRET[:20], SECRET[20:]))) > 0
    assert session.events("dns", verdict="audit")[0]["name"] == "secret.bad.test"
    assert lab.wire.carried(b"bad")


@pytest.mark.parametrize("flags", [(), ("--audit",)])
def test_a_segment_of_many_answers_is_learned_to_its_end(lab, flags):
    def script(asked):
        waiting.append(asked)
        answers = (
            dns.answer(q, dns.address(dns.ASKED, f"198.51.100.{n + 1}"))
            for n, q in enumerate(waiting)
        )
        return [b"".join(map(dns.framed, answers))] if len(waiting) == 250 else []

    def work():
        with tcp(SCRIPTED, 53) as sock:
            sock.sendall(b"".join(dns.framed(dns.question("a.test", ident=n)) for n in range(250)))
            for _ in range(250):
                dns.read_framed(sock)
        return {connect(f"198.51.100.{n}", 22) for n in (1, 250)}

    waiting, lab.scripted.script = [], script
    session = Session(*flags, allow=["a.test:22"], resolvers=[SCRIPTED])
    assert session(work) == {0} and session.alerts() == []
    assert len(session.events("dns", unanswered=None)) == 250


def test_answers_that_were_cut_short_by_a_reset_leave_room_for_others(lab):
    def reset_in_mid_answer(client):
        client.recv(512)
        client.sendall(b"\0\x40half")
        client.recv(512)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()

    def work():
        for _ in range(20):
            with tcp(UNLISTED, 53) as sock:
                assert (talk(sock, GOOD), talk(sock, GOOD)) == (b"\0\x40half", ECONNRESET)

    with in_network(lab.server_network):
        server = socket.create_server((UNLISTED, 53))
    with server:
        in_thread(lambda: [reset_in_mid_answer(server.accept()[0]) for _ in range(20)])
        Session(allow=["a.test"], resolvers=[UNLISTED])(work)
