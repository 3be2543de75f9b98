# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""An old copy of the store, put back while sessions run."""

from errno import EPERM

import pytest
from agent import Agent, write_config
from attached import Cgroup
from harness import Session, connect, succeed
from lab.lab import ALLOWED, UNLISTED
from stores import back_up, put_back

pytestmark = pytest.mark.usefixtures("own_instance")


def test_it_brings_no_rule_back(own_instance):
    s = Session(allow=[UNLISTED])
    back_up(own_instance)
    succeed("reload", s.id, "--allow", "a.test")
    put_back(own_instance)
    succeed("grant", s.id, ALLOWED)
    assert (s(connect, UNLISTED, 22), s(connect, ALLOWED, 22)) == (EPERM, 0)
    s.finish()


def test_it_does_not_pass_a_live_session_off_as_ended(own_instance):
    write_config(events="none", listen="none")
    succeed("run", "--name", "build", "--", "true")
    back_up(own_instance)
    agent = Agent()
    group = Cgroup(name="build").attach(allow=[ALLOWED])
    assert agent.stop() == 0
    put_back(own_instance)
    assert f"({group.id}) is isolated" in succeed("isolate", "build").stdout
    assert group(connect, ALLOWED, 22) == EPERM
    group.detach()


def test_it_does_not_pass_an_ended_session_off_as_its_live_namesake(own_instance):
    earlier = Cgroup().attach("--name", "build")
    back_up(own_instance)
    earlier.detach()
    group = Cgroup().attach("--name", "build", allow=[ALLOWED])
    put_back(own_instance)
    assert f"({group.id}) is isolated" in succeed("isolate", "build").stdout
    assert group(connect, ALLOWED, 22) == EPERM
    group.detach()


@pytest.mark.heavy
@pytest.mark.parametrize("by_agent", [False, True])
def test_it_does_not_make_a_reload_look_needless(own_instance, by_agent):
    group = Cgroup()

    def allow(*hosts):
        rule = {"cgroup": group.path, "policy": {"network": {"allow": hosts}}}
        return write_config(rules=[rule], events="none", listen="none")

    config = allow()
    group.id = succeed("attach", "--cgroup", group.cgroup, "--config", config).stdout.strip()
    back_up(own_instance)
    succeed("reload", group.id, "--config", allow(UNLISTED))
    assert group(connect, UNLISTED, 22) == 0
    put_back(own_instance)
    allow()
    if by_agent:
        Agent().reload()
    else:
        succeed("reload", group.id, "--config", config)
    assert group(connect, UNLISTED, 22) == EPERM
    group.detach()
