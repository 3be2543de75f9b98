# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A new binary takes over from another under live sessions."""

import os
import shutil
from errno import EPERM
from pathlib import Path

import pytest
from agent import Agent, write_config
from attached import Cgroup, reload
from files import done, member, read, write, writers
from harness import Session, ask, connect, portcullis, run, send, start_child, talk, tcp
from lab import system
from lab.lab import ALLOWED, BUILD, UDP_PORT, UNLISTED
from pins import pin_dir, programs_on
from released import RELEASES
from released.layout import Layout
from upgrade import previous_build, relabelled


def released(taken_over):
    """The released binaries that `make releases` has built, which it can only from git history."""
    return [
        pytest.param(program, id=release.name, marks=pytest.mark.extended)
        for release in RELEASES
        if (program := BUILD / "releases" / release.name / "portcullis").exists()
        and Layout((release / "layout").read_text()).is_taken_over == taken_over
    ]


@pytest.fixture(params=[pytest.param(None, id="previous"), *released(taken_over=True)])
def earlier(request, own_instance, monkeypatch):
    """Commands are those of another build until this is called."""
    path = os.environ["PATH"]
    os.mkdir("bin")
    program = previous_build("bin/portcullis", request.param)
    monkeypatch.setenv("PATH", f"{program.parent}:{path}")
    return lambda: monkeypatch.setenv("PATH", path)


def test_programs_are_swapped_under_load_and_what_was_learned_stays(lab, earlier):
    def load():
        lasting, rounds = tcp(ALLOWED, 22), 0
        while not rounds or not os.path.exists("stop"):
            assert connect(ALLOWED, 22) == 0 and talk(lasting, b"x") == b"x"
            assert ask("secret.test") == send(UNLISTED, UDP_PORT, b"secret") == EPERM
            rounds += 1
        return rounds

    session = Session("--quiet", allow=["a.test:22"], dns_grace="1h")
    session(ask, "a.test")
    before, version = programs_on(session.cgroup), os.readlink(pin_dir() / "version")
    finished = start_child(load, session.cgroup)
    earlier()
    assert run(["true"]).status == 0
    after = programs_on(session.cgroup)
    Path("stop").touch()
    rounds = finished()
    assert len(after) == len(before) and not after & before
    assert os.readlink(pin_dir() / "version") != version and not lab.wire.carried(b"secret")

    reload(session, allow=["a.test:5432"])
    assert session(lambda: (connect(ALLOWED, 5432), connect(ALLOWED, 22))) == (0, EPERM)
    assert len(session.events("dns", verdict="deny")) == rounds and not session.events("lost")
    assert [e["seq"] for e in session.all] == list(range(1, len(session.all) + 1))


def test_labels_and_taint_stay(backend, earlier, volume):
    writer = done(volume, write, volume / "orders")
    tainted, clean = (member(volume, foreign="taint", network={"allow": [ALLOWED]}) for _ in "ab")
    tainted(read, volume / "orders")
    earlier()
    assert run(["true"]).status == 0
    assert (tainted(connect, ALLOWED, 22), clean(connect, ALLOWED, 22)) == (EPERM, 0)
    clean(read, volume / "orders")
    assert clean(connect, ALLOWED, 22) == EPERM and writers(clean) == {writer.name}


def test_commands_that_only_look_or_stop_use_the_programs_that_are_there(earlier):
    session = Session(allow=[ALLOWED])
    before = programs_on(session.cgroup)
    earlier()
    assert session.name in portcullis("ps").stdout
    assert portcullis("isolate", session.id).returncode == 0
    assert session(connect, ALLOWED, 22) == EPERM and programs_on(session.cgroup) == before


def test_nested_sessions_are_swapped_too_and_a_replaced_agent_does_not_swap_back(own_instance):
    old = relabelled(shutil.which("portcullis"), "old")
    outer = Cgroup()
    inner = Cgroup(outer.cgroup)
    rules = [{"cgroup": group.path, "policy": {}} for group in (outer, inner)]
    write_config(rules=rules)
    agent = Agent(old)
    before = programs_on(outer.cgroup) | programs_on(inner.cgroup)
    old.unlink()
    assert run(["true"]).status == 0
    after = programs_on(outer.cgroup) | programs_on(inner.cgroup)
    assert len(after) == len(before) == 22 and not after & before

    write_config(rules=[{**rule, "policy": {"network": {"allow": [ALLOWED]}}} for rule in rules])
    agent.reload()
    assert inner(lambda: (connect(ALLOWED, 22), connect(UNLISTED, 22))) == (0, EPERM)
    assert programs_on(outer.cgroup) | programs_on(inner.cgroup) == after


@pytest.mark.parametrize(
    "earlier", [pytest.param(None, id="previous"), *released(taken_over=False)], indirect=True
)
def test_pins_of_a_layout_that_is_too_old_are_replaced_only_when_idle(earlier):
    session = Session()
    (pin_dir() / "core/control").unlink(missing_ok=True)  # which such a release never pinned
    earlier()
    refused = portcullis("run", "true")
    assert refused.returncode == 125 and "another portcullis version" in refused.stderr
    assert session(connect, UNLISTED, 22) == EPERM
    session.finish()
    system.wait_for(lambda: run(["true"]).status == 0)
