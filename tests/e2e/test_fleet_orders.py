# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Acting on a fleet from one desk."""

import json
import re
import signal

import pytest
from fleets import desk, with_uri
from harness import Session, connect, portcullis
from inspected import SECURE, Inspected
from lab.fleet_demo import show_fleet
from lab.system import wait_for

pytestmark = pytest.mark.heavy


def sessions_on(*nodes):
    made = []
    for node in nodes:
        with node:
            made.append(Session(allow=["192.0.2.10:80"]))
    return made


def can_connect(node, session):
    with node:
        return not session(connect, "192.0.2.10", 80)


def state_of(fleet, session):
    fleet.catch_up()
    (row,) = [
        row for row in json.loads(desk("ps", "--all", "--json")) if row["session_id"] == session.id
    ]
    return row


def test_each_order_has_had_its_effect_when_the_command_returns(fleet):
    a, b, c = sessions_on(*fleet.nodes)
    fleet.catch_up()
    assert desk("isolate", "-", input=f"{a.id}\n{b.name}\n").count("is isolated") == 2
    assert [can_connect(*pair) for pair in zip(fleet.nodes, (a, b, c))] == [False, False, True]
    assert state_of(fleet, a)["isolated"] and state_of(fleet, b)["node"] == "two"
    for verb, state, frozen in [("freeze", "frozen", 1), ("thaw", "running", 0)]:
        desk(verb, c.id)
        assert f"frozen {frozen}" in (c.cgroup / "cgroup.events").read_text()
        assert state_of(fleet, c)["state"] == state
    assert "is killed" in desk("kill", c.id) and c.finish().status == 137
    assert f"through the fleet by {fleet.name}_user_desk" in a.events("control")[0]["reason"]
    fleet.catch_up()
    assert "has ended" in desk("isolate", c.id)


def test_a_name_that_the_fleet_lacks_does_not_hold_up_the_others(fleet):
    (session,) = sessions_on(fleet.nodes[0])
    fleet.catch_up()
    done = portcullis("isolate", "--fleet", "no-such-job", session.id)
    assert done.returncode == 125 and "no-such-job" in done.stderr
    assert not can_connect(fleet.nodes[0], session)


def test_one_command_stops_a_nodes_sessions_and_each_order_gets_its_own_answer(fleet):
    sessions = sessions_on(*[fleet.nodes[0]] * 3)
    ids, unknown = [session.id for session in sessions], f"{1:016x}"
    fleet.catch_up()
    fleet.sql(
        "INSERT INTO sessions (id, node, name, started)"
        f" SELECT 1, node, 'lost', started FROM sessions WHERE name = '{sessions[0].name}'"
    )
    done = portcullis("freeze", "--fleet", ids[0], unknown, *ids[1:])
    assert done.returncode == 125 and done.stdout.count("is frozen") == 3
    assert done.stderr.count("\n") == 1 and f"lost ({unknown}): " in done.stderr
    assert desk("kill", *ids).count("is killed") == 3
    with fleet.nodes[0]:
        kills = [session.finish().events("control")[-1] for session in sessions]
    assert len({(event["action"], event["pid"]) for event in kills}) == 1


def test_a_name_means_the_one_session_that_is_running(fleet):
    made = []
    for node in fleet.nodes:
        with node:
            made.append(Session(name="build"))
    made[2].finish(), fleet.catch_up()
    assert "without --fleet" in portcullis("kill", "build").stderr
    assert "several running sessions" in portcullis("kill", "--fleet", "build").stderr
    made[1].finish(), fleet.catch_up()
    assert f"({made[0].id}) is killed" in desk("kill", "build")


@pytest.mark.parametrize("absence", ["killed", "cut off"])
def test_a_node_that_does_not_answer_is_named_and_obeys_when_it_returns(fleet, absence):
    one, two, _ = fleet.nodes
    a, b = sessions_on(one, two)
    fleet.catch_up()
    with two.stopped(signal.SIGKILL) if absence == "killed" else two.cut_off(fleet.server.port):
        done = portcullis("isolate", "--fleet", a.id, b.id)
        assert done.returncode == 125 and "the node two has not answered" in done.stderr
        assert not can_connect(one, a) and can_connect(two, b) and a.id in done.stdout
        assert fleet.status()["two"]["orders"] == 1 and fleet.status()["two"]["silent"]
        assert "newest events of two may be missing" in portcullis("ps", "--fleet").stderr
    wait_for(lambda: not can_connect(two, b))
    assert len(b.events("control")) == 1


@pytest.mark.parametrize("verb, status", [("approve", "200"), ("refuse", "403")])
def test_a_held_request_is_decided_from_the_desk(fleet, origin, verb, status):
    with fleet.nodes[1]:
        session = Inspected({"ask": ["PUT /**"]})
        words = ["-X", "PUT", "-w", "%{http_code}", f"https://a.test:{SECURE}/release"]
        client = session.start_curl(*words)
    request = json.loads(wait_for(lambda: desk("pending", "--json")))
    assert (request["node"], request["session"], request["path"]) == (
        "two",
        session.name,
        "/release",
    )
    assert "may not" in with_uri(fleet.reader, verb, "--fleet", request["id"]).stderr
    assert not origin.seen()
    desk(verb, request["id"])
    assert client.communicate()[0].endswith(status) and len(origin.seen()) == (verb == "approve")
    wait_for(lambda: not desk("pending", "--json"))
    assert portcullis(verb, "--fleet", request["id"]).returncode == 125
    assert "user_desk, through the fleet" in session.events("control")[0]["reason"]


def test_the_demo_contains_a_worm_on_three_nodes(lab, webdav, capfd):
    show_fleet(lab)
    shown = capfd.readouterr().out
    assert re.search(r"^B \(\w+\) is isolated\nC \(\w+\) is isolated$", shown, re.M), shown
