# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""`grant` widens a live session, and the kernel ends that by itself."""

import time
from errno import EPERM

import pytest
from attached import Cgroup, reload
from files import done, member, read, write
from harness import Session, ask, attempt, connect, portcullis, talk, tcp, udp
from lab.lab import ALLOWED, UDP_PORT, UNLISTED
from lab.system import wait_for
from pins import keepers

heavy = pytest.mark.heavy


def grant(session, rule, *flags, verb="grant"):
    result = portcullis(verb, session.id, rule, *flags)
    assert result.returncode == 0, result.stderr
    return result


def sends(sock):
    """Whether its bytes get through. A refused connection may only fall silent."""
    sock.settimeout(1)
    return talk(sock, b"ping") == b"ping"


@heavy
def test_a_grant_runs_out_with_no_process_alive_and_takes_its_connections_along():
    def work(step):
        granted, own, datagrams = tcp("bad.test", 22), tcp(ALLOWED, 22), udp(UNLISTED)
        datagrams.connect((UNLISTED, UDP_PORT))
        before = sends(granted), attempt(datagrams.send, b"x")
        step()
        after = sends(granted), attempt(datagrams.send, b"x"), sends(own)
        return before, after, connect(UNLISTED, 22), ask("bad.test")

    s = Session(allow=[f"{ALLOWED}:22"])
    assert s(ask, "bad.test") == EPERM
    for rule in ("bad.test:22", f"{UNLISTED}:{UDP_PORT}/udp", ALLOWED + ":22"):
        grant(s, rule, "--for", "5s")
    granted_at = time.monotonic()
    s.process.kill(), s.process.wait()
    with s.stepping(work) as step:
        step()
        assert not keepers()
        time.sleep(max(0, granted_at + 5 - time.monotonic()))
    assert step.result == ((True, 0), (False, EPERM, True), EPERM, EPERM)
    assert portcullis("kill", s.id).returncode == 0


def test_a_grant_for_a_time_ends():
    s = Session()
    grant(s, f"{ALLOWED}:22", "--for", "1h")
    assert s(lambda: talk(tcp(ALLOWED, 22), b"ping")) == b"ping"
    grant(s, f"{ALLOWED}:22", "--for", "1s")
    wait_for(lambda: s(connect, ALLOWED, 22) == EPERM)


@heavy
def test_revoke_takes_back_only_a_grant_and_both_are_recorded():
    s = Session(allow=["a.test"])
    grant(s, "BAD.test:22"), grant(s, "a.test", "--for", "1h")
    assert s(connect, "bad.test", 22) == 0
    grant(s, "bad.test:22", verb="revoke"), grant(s, "a.test", verb="revoke")
    assert (s(connect, UNLISTED, 22), s(connect, "a.test", 80)) == (EPERM, 0)
    refused = portcullis("revoke", s.id, "a.test")
    assert refused.returncode == 125 and "has no grant for a.test" in refused.stderr
    assert [(e["action"], e["rule"], e["uid"], "until" in e) for e in s.events("control")] == [
        ("grant", "bad.test:22", 0, False),
        ("grant", "a.test", 0, True),
        ("revoke", "bad.test:22", 0, False),
        ("revoke", "a.test", 0, False),
    ]
    assert s.events("connect")[0]["rule"] == "bad.test:22"


@heavy
def test_deny_wins_and_a_grant_outlasts_a_reload():
    s = Session(deny=["bad.test"])
    assert "a deny rule covers all of it" in grant(s, "bad.test").stderr
    assert s(ask, "bad.test") == EPERM
    assert "the grant for bad.test stays" in reload(s, allow=["a.test"]).stderr
    assert s(ask, "bad.test") == 0


@heavy
@pytest.mark.parametrize(
    "words, message",
    [
        (["a.test/path"], "a.test/path"),
        (["a.test", "--for", "0s"], "--for"),
        (["a.test", "--for", "soon"], "--for"),
    ],
)
def test_a_bad_grant_changes_nothing(words, message):
    s = Session()
    refused = portcullis("grant", s.id, *words)
    assert refused.returncode == 125 and message in refused.stderr and not s.events("policy")


@heavy
def test_neither_the_session_itself_nor_an_isolated_one_gets_a_grant():
    group = Cgroup().attach()
    assert "to itself" in group(lambda: portcullis("grant", group.id, "a.test")).stderr
    portcullis("isolate", group.id)
    assert "is isolated" in portcullis("grant", group.id, "a.test").stderr
    assert group(ask, "a.test") == EPERM


@heavy
@pytest.mark.only("best")
def test_a_taint_takes_the_grants_before_it_and_not_those_after(volume):
    done(volume, write, volume / "note")
    s = member(volume, foreign="taint")
    grant(s, "a.test")
    s(read, volume / "note")
    assert "is tainted, and gets this" in grant(s, "bad.test", "--for", "1h").stderr
    assert (s(ask, "a.test"), s(connect, "bad.test", 80)) == (EPERM, 0)
    grant(s, "bad.test", verb="revoke")
    assert s(connect, UNLISTED, 80) == EPERM
