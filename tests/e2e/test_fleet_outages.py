# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A fleet whose database, network or processes fail."""

import contextlib
import os
import random
import signal
import time

import files
import pytest
from agent import write_config
from files import read, taken, write
from fleets import STANDBY_PORT, desk, workers_of, recorded, with_uri
from harness import Run, Session, connect, run, stored
from lab.fleet import Fleet
from lab.postgres import Postgres
from lab.system import wait_for
from url_volumes import done, keys, member

pytestmark = pytest.mark.heavy

RENAMER = """
import os, select, sys
open("volume/0", "w").close()
n = 0
while not select.select([sys.stdin], [], [], 0.02)[0]:
    for _ in range(50):
        os.rename(f"volume/{n}", f"volume/{n + 1}")
        n += 1
"""


def absence(fleet, node, kind):
    if kind in ("restart", "crash"):
        return fleet.server.stopped(signal.SIGINT if kind == "restart" else signal.SIGQUIT)
    return node.cut_off(fleet.server.port, kind == "lost answers")


@pytest.mark.only("best")
@pytest.mark.parametrize("kind", ["restart", "partition"])
def test_without_the_database_all_that_is_local_works_and_the_rest_fails_closed(
    fleet, place, volume, kind
):
    one, two, _ = fleet.nodes
    with two:
        done(place, "PUT f", group="ci")
    with one:
        client = member(place, "ci", foreign="deny", unknown="trust")
        assert client(place.status, "GET f") == 200
        with absence(fleet, one, kind):
            assert client(lambda: [place.status(f"{verb} f") for verb in ("PUT", "GET")]) == [
                403,
                403,
            ]
            assert "cut off from its fleet" in one.await_health(503)
            walled = Session(allow=["192.0.2.10:80"])
            assert not walled(connect, "192.0.2.10", 80) and walled(connect, "192.0.2.20", 80)
            writer = files.done(volume, write, volume / "f")
            reader = files.done(volume, read, volume / "f", foreign="taint")
            assert taken(reader) == [("read", "f", writer.name)]
            wait_for(lambda: "fleet_backlog_events 0" not in one.get("/metrics")[1])
            assert "portcullis_fleet_failing 1" in one.get("/metrics")[1]
            if kind == "restart":
                assert "cannot be reached" in with_uri(fleet.reader, "fleet", "status").stderr
            else:
                with two:
                    wait_for(lambda: fleet.status()["one"]["silent"])
        one.await_health()
        assert client(lambda: [place.status(f"{verb} f") for verb in ("GET", "PUT")]) == [200, 204]
    assert [e["reason_code"] for e in client.events("foreign")] == ["unrecorded"]
    assert "while the fleet could not be asked" in client.stderr
    assert client.events(verdict="deny", reason_code="no_fleet")
    fleet.catch_up()
    assert recorded("--session", reader.id) == reader.all


def test_a_node_whose_agent_is_down_fails_closed_too(fleet, place):
    one = fleet.nodes[0]
    with one, one.stopped(signal.SIGKILL):
        assert done(place, "PUT f").statuses == [403]
    assert not os.listdir(place.path)


def test_a_node_whose_agent_has_never_run_fails_closed_by_its_config(fleet, new_node, place):
    settings = keys(place.url)
    policy = {"network": {"allow": settings["allow"]}, **settings["policy"]}
    config = write_config(default=policy, fleet=fleet.nodes[0].uri)
    with new_node("fresh"):
        session = run(f"curl -s -X PUT -d x {place.url}/f; cat {config}", "--config", config)
    assert "its agent is not running" in session.stdout and "postgresql" not in session.stdout
    assert not os.listdir(place.path)


def test_a_node_that_leaves_its_fleet_says_so_and_works_alone(fleet, new_node, place):
    node = new_node("leaver")
    node.uri = fleet.manage("add-node", node.name)
    node.start(), node.await_health(), node.stop()
    node.uri = ""
    node.start(), node.await_health()
    with node:
        assert done(place, "PUT f").statuses == [201]
    assert "leaves its fleet" in node.log.read_text() and not workers_of(node)
    fleet.manage("remove-node", node.name)


@pytest.mark.only("best")
def test_each_event_arrives_once_whatever_is_killed(fleet, volume):
    one, dice = fleet.nodes[0], random.Random(1)
    with one:
        session = Run(["python3", "-c", RENAMER], "--volume", volume)
    for kind in ["parts", "agent", "crash", "backend", "lost answers", "parts", "agent", "crash"]:
        one.await_health()
        time.sleep(dice.uniform(0.1, 0.4))
        if kind == "parts":
            for pid in workers_of(one):
                os.kill(pid, signal.SIGKILL)
            one.await_health(503)
        elif kind == "backend":
            fleet.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename LIKE '%node%'"
            )
        else:
            with one.stopped(signal.SIGKILL) if kind == "agent" else absence(fleet, one, kind):
                if kind == "lost answers":
                    one.await_health(503)
    session.tell()
    events = session.events()
    fleet.catch_up()
    assert len(events) > 1000 and recorded("--session", session.name) == events


def test_a_new_store_is_sent_from_its_start(fleet):
    three = fleet.nodes[2]
    with three:
        before = run("true")
        fleet.catch_up()
        with three.stopped():
            for file in three.state.glob("*.db*"):
                file.unlink()
            after = run("true")
    fleet.catch_up()
    assert [recorded("--session", s.name) for s in (before, after)] == [before.all, after.all]


def test_after_a_fail_over_the_nodes_send_again_what_the_standby_lacked(
    lab, new_node, place, monkeypatch
):
    with contextlib.ExitStack() as servers:
        primary = Postgres(lab, STANDBY_PORT + 1)
        servers.callback(primary.close)
        fleet, one, two = Fleet(primary, "", STANDBY_PORT), new_node("one"), new_node("two")
        fleet.join(one, two)
        monkeypatch.setenv("PORTCULLIS_FLEET", fleet.operator)
        with one:
            early = done(place, "PUT early")
        fleet.catch_up()
        standby = Postgres(lab, STANDBY_PORT, primary)
        servers.callback(standby.close)
        with standby.stopped():
            with one:
                late, live = done(place, "PUT late"), Session()
            fleet.catch_up()
            primary.stop(signal.SIGQUIT)
        assert recorded() == early.all
        one.await_health(503)
        standby.sql("SELECT pg_promote()", "postgres")
        fleet.server = standby
        fleet.await_health(), fleet.catch_up()
        with one:
            events = stored()
        assert recorded() == events
        with two:
            reader = done(place, "GET early", "GET late")
        assert taken(reader) == [("read", "early", early.name), ("read", "late", late.name)]
        assert "is killed" in desk("kill", live.id)


def test_a_newer_format_is_refused_and_nothing_is_lost(fleet):
    one = fleet.nodes[0]
    fleet.sql("UPDATE settings SET format = 2")
    try:
        for words in ("fleet init", "fleet status", "tail --fleet"):
            refused = with_uri(fleet.owner, *words.split())
            assert refused.returncode == 125 and "format 2, from a newer" in refused.stderr
        assert "format 2, from a newer" in one.await_health(503)
        with one:
            session = run("true")
    finally:
        fleet.sql("UPDATE settings SET format = 1")
    fleet.catch_up()
    assert recorded("--session", session.name) == session.all
