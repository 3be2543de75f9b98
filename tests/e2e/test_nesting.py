# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Sessions within sessions."""

from errno import EPERM

import pytest
from attached import Cgroup, policy_file
from files import done, read, write
from harness import Session, ask, connect, portcullis, run, talk, tcp
from lab import system
from lab.lab import ALLOWED, UNLISTED


def three_tries():
    ask("a.test")
    return connect(ALLOWED, 22), connect(ALLOWED, 5432), connect(ALLOWED, 853)


@pytest.mark.parametrize("first", ["outer", "inner"])
def test_only_what_both_allow_gets_out(first):
    outer = Cgroup()
    inner = Cgroup(outer.cgroup)
    order = [(outer, ["a.test:22", "a.test:5432"]), (inner, ["a.test:22", "a.test:853"])]
    for group, rules in order if first == "outer" else order[::-1]:
        group.attach(allow=rules)
    assert inner(three_tries) == (0, EPERM, EPERM)
    assert [e["port"] for e in outer.events("connect", verdict="deny")] == [853]
    assert [e["port"] for e in inner.events("connect", verdict="deny")] == [5432]
    assert outer(three_tries) == (0, 0, EPERM)
    outer.detach()
    assert inner(three_tries) == (0, EPERM, 0)


def test_both_read_server_names_and_see_programs_start(lab):
    def fetch(host):
        ask("a.test")
        return talk(tcp(ALLOWED, 80), f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())

    outer = Cgroup().attach(allow=["a.test"])
    inner = Cgroup(outer.cgroup).attach(allow=["a.test", "secret.test"])
    assert inner(fetch, "a.test").startswith(b"HTTP/1")
    inner(fetch, "secret.test")
    inner(system.sh, "true")
    assert not lab.wire.carried(b"secret")
    assert len(inner.events("exec")) == len(outer.events("exec")) == 1
    assert inner.events("session_start")[0]["within"] == outer.id


def test_audit_mode_inside_does_not_loosen_the_outer_session():
    outer = Cgroup().attach()
    assert Cgroup(outer.cgroup).attach("--audit")(connect, UNLISTED, 22) == EPERM


def test_run_works_inside_an_audit_session():
    result = run(["portcullis", "run", "curl", "-s", f"http://{UNLISTED}/"], "--audit")
    assert result.status == 7 and "denied 1" in result.stderr


def test_an_inner_session_cannot_take_another_group(volume):
    outer = Cgroup().attach("--group", "strangers")
    inner = Cgroup(outer.cgroup).attach("--group", "release", "--volume", volume)
    assert "has that one's group" in inner.stderr
    inner(write, volume / "package")
    assert done(volume, read, volume / "package", group="release").events("foreign")


def test_the_outer_sessions_volumes_are_traced_within_and_no_others_can_be(volume):
    outer = Session("--volume", volume)
    inner = Cgroup(outer.cgroup)
    file = policy_file({"volumes": [{"path": str(volume)}]})
    refused = portcullis("attach", "--cgroup", inner.cgroup, "--policy", file)
    assert refused.returncode == 125 and f"session {outer.id} has volumes" in refused.stderr
    inner.attach()(write, volume / "package")
    assert outer.events("file", op="create", path="package")
