"""What a tainted session keeps, and how a taint travels."""

import mmap
import os
import socket
from errno import ECONNABORTED, ECONNRESET, EPERM

import pytest
from files import append, done, member, read, taken, write, writers
from harness import ask, attempt, connect, send, talk, tcp, udp
from lab import dns
from lab.lab import ALLOWED, CLIENT, PROXY, PROXY_PORT, SINK_PORT, UDP_PORT, UNLISTED
from lab.system import in_network, wait_for


@pytest.fixture
def note(volume):
    done(volume, write, volume / "note")
    return volume / "note"


def wary(note, *flags, keep=(), group=None, mode=None, **network):
    return member(
        note.parent, group, *flags, foreign="taint", mode=mode, keep=keep, network=network
    )


def request(name):
    return f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode()


def test_only_what_is_kept_and_allowed_stays_even_of_addresses_already_learned(lab, note):
    def try_all():
        return [
            connect(ALLOWED, 80),
            connect(ALLOWED, 22),
            connect(UNLISTED, 80),
            connect("198.51.100.1", 22),
            connect("198.51.100.2", 22),
            connect("198.51.100.200", 22),
            send(UNLISTED, UDP_PORT),
            ask("a.test"),
            ask("bad.test"),
        ]

    allow = ["a.test", "a.test:22", "bad.test", f"bad.test:{UDP_PORT}/udp", "198.51.100.0/25"]
    b = wary(note, allow=allow, keep=["a.test", "198.51.100.1", "198.51.100.200"])
    assert b(lambda: (ask("a.test"), ask("bad.test"), try_all())[2]) == [0] * 5 + [EPERM, 0, 0, 0]
    b(read, note)
    lab.wire.clear()
    assert b(try_all) == [0, EPERM, EPERM, 0, EPERM, EPERM, EPERM, 0, EPERM]
    assert not lab.wire.carried(b"\3bad\4test") and not lab.wire.reached(UNLISTED, 80)
    assert b.alerts().count("tainted") == 5


def test_another_name_on_a_kept_address_is_denied(lab, note):
    b = wary(note, allow=["a.test", "tenant.test"], keep=["a.test"])

    def work():
        ask("a.test"), ask("tenant.test"), read(note)
        return [talk(tcp(ALLOWED, 80), request(name)) for name in ("a.test", "tenant.test")]

    kept, lost = b(work)
    assert kept.startswith(b"HTTP/1.") and lost == ECONNABORTED
    assert [name for name, _ in lab.web.requests] == ["a.test"]
    assert not lab.wire.carried(request("tenant.test"))


def test_a_kept_name_does_not_save_a_connection_to_another_host(lab, note):
    def work():
        ask("bad.test")
        sock = tcp(UNLISTED, 80)
        sock.sendall(b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 5\r\n\r\n")
        read(note)
        return talk(sock, b"AFTER")

    assert wary(note, allow=["a.test", "bad.test"], keep=["a.test"])(work) == ECONNABORTED
    assert lab.wire.carried(b"Host: a.test") and not lab.wire.carried(b"AFTER")


def test_open_connections_are_cut_at_once_unless_they_are_kept(lab, note):
    def work():
        ask("a.test")
        sink, kept, datagrams = tcp(UNLISTED, SINK_PORT), tcp(ALLOWED, 22), udp()
        datagrams.connect((UNLISTED, UDP_PORT))
        sink.sendall(b"before")
        assert talk(datagrams, b"before") == talk(kept, b"before") == b"before"
        read(note)
        return talk(sink, b"AFTER"), attempt(datagrams.send, b"AFTER"), talk(kept, b"still")

    b = wary(note, allow=[UNLISTED, "a.test:22"], keep=["a.test:22"])
    assert b(work) == (ECONNABORTED, EPERM, b"still")
    assert wait_for(lambda: lab.sunk) == b"before" and not lab.wire.carried(b"AFTER")


def test_a_proxy_carries_only_what_is_kept(lab, proxy, note):
    def tunnel(target):
        sock = tcp(PROXY, PROXY_PORT)
        login = "Proxy-Authorization: Basic Y2k6c2VzYW1l"
        return sock, talk(sock, f"CONNECT {target} HTTP/1.1\r\n{login}\r\n\r\n".encode())

    def work():
        kept, lost = tunnel("a.test:22")[0], tunnel("bad.test:22")[0]
        read(note)
        return (
            talk(kept, b"x\n"),
            talk(lost, b"AFTER\n"),
            tunnel("bad.test:22")[1],
            tunnel("a.test:22")[1][9:12],
        )

    allow = ["a.test:22", "bad.test:22"]
    b = wary(note, allow=allow, proxies=[f"{PROXY}:{PROXY_PORT}"], keep=allow[:1])
    assert b(work) == (b"x\n", ECONNABORTED, ECONNABORTED, b"200")
    assert not lab.wire.carried(b"AFTER")


def test_a_search_list_lets_out_only_steps_toward_what_is_kept(lab, note):
    lab.write_etc("resolv.conf", "nameserver 192.0.2.53\nsearch one.test two.test\n")
    b = wary(note, allow=["db.two.test", "*.wild.two.test"], keep=["db.two.test"])
    names = ["db.one.test", "secret.wild.one.test"]
    assert b(lambda: [ask(name, dns.A) for name in names]) == [0, 0]
    assert b(lambda: (read(note), [ask(name) for name in names])[1]) == [0, EPERM]


def test_own_listeners_and_inbound_connections_are_left_alone(lab, note):
    def work(step):
        server = socket.create_server(("0.0.0.0", 7000))
        own, borrowed = tcp("127.0.0.1", 7000), tcp("127.0.0.1", 7001)
        served = server.accept()[0]
        step()
        inbound = server.accept()[0]
        read(note)
        inbound.sendall(b"reply")
        own.sendall(b"own")
        return (
            served.recv(9),
            talk(borrowed, b"x"),
            connect("127.0.0.1", 7000),
            connect("127.0.0.1", 7001),
        )

    b = wary(note, loopback="allow")
    with socket.create_server(("127.0.0.1", 7001)) as outsider, b.stepping(work) as step:
        step()
        lender = outsider.accept()[0]
        with in_network(lab.server_network):
            caller = tcp(CLIENT, 7000)
    assert caller.recv(9) == b"reply"
    assert step.result == (b"own", ECONNABORTED, 0, EPERM)
    assert talk(lender) == ECONNRESET


def test_a_former_peer_cannot_come_back_as_a_caller(lab, note):
    def work(step):
        with udp() as sock:
            sock.sendto(b"before", address)
            sock.sendto(b"before", (ALLOWED, UDP_PORT))
            sock.recv(9), read(note)
            step()
            return attempt(sock.sendto, b"AFTER", sock.recvfrom(9)[1])

    with in_network(lab.server_network):
        peer = udp()
    peer.bind((UNLISTED, 0))
    address = peer.getsockname()
    with peer, wary(note, allow=[ALLOWED, UNLISTED]).stepping(work) as step:
        step()
        peer.sendto(b"tell me", peer.recvfrom(9)[1])
    assert not lab.wire.carried(b"AFTER") and step.result == EPERM


def test_a_taint_travels_within_a_group_and_its_chain_is_told(note):
    volume = note.parent
    b = wary(note, group="ci")
    b(lambda: (write(volume / "before"), read(note), write(volume / "after")))
    clean = done(volume, read, volume / "before", group="ci", foreign="taint")
    assert not clean.events("taint") and writers(clean, "consume") == {b.name}
    c = done(volume, read, volume / "after", group="ci", foreign="taint")
    assert [e["reason_code"] for e in c.events("foreign")] == ["tainted_writer"]
    (taint,) = c.events("taint")
    assert [link["path"] for link in taint["chain"]] == ["after", "note"]
    assert (
        f"read cache:after, written by {b.name}, which was tainted by: read cache:note" in c.stderr
    )
    assert c.events("session_end")[0]["tainted"] and not clean.events("session_end")[0]["tainted"]


def test_a_taint_reaches_names_renames_and_files_that_were_already_open(note):
    volume = note.parent
    for name in ("early", "late"):
        (volume / name).mkdir()
    write(volume / "mapped")
    write(volume / "swapped")

    def work():
        write(volume / "early/name")
        log, file = open(volume / "log", "wb", buffering=0), open(volume / "mapped", "r+b")
        memory = mmap.mmap(file.fileno(), 0)
        log.write(b"x")
        read(note)
        log.write(b"y")
        memory[0] = 1
        write(volume / "late/name")
        os.rename(volume / "swapped", volume / "elsewhere")

    def look():
        return [os.listdir(volume / d) for d in ("early", "late")], [
            read(volume / f) for f in paths
        ]

    wary(note, group="ci")(work)
    paths = ["log", "mapped", "elsewhere"]
    assert [path for _, path, _ in taken(done(volume, look, group="ci"))] == ["late", *paths]


@pytest.mark.parametrize(
    "flags, mode", [(["--audit"], None), ([], "audit")], ids=["flag", "volume"]
)
def test_a_taint_in_audit_mode_is_recorded_and_affects_nothing(note, flags, mode):
    b = wary(note, *flags, group="ci", mode=mode, allow=[ALLOWED])
    assert b(lambda: (read(note), append(note.parent / "f"), connect(ALLOWED, 22))[2]) == 0
    assert b.events("taint")[0]["audit"] and "would be tainted" in b.stderr
    assert [(e["verdict"], e["reason_code"]) for e in b.events("connect")] == [("audit", "tainted")]
    assert not taken(done(note.parent, read, note.parent / "f", group="ci"))
