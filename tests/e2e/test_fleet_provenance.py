# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What a session on one node wrote is foreign on another."""

import json
import tempfile
from pathlib import Path

import files
import pytest
from files import read, taken, write, writers
from fleets import desk, recorded, with_uri
from harness import connect, portcullis
from lab.fleet import Fleet, bindfs_mounts
from lab.system import wait_for
from url_volumes import Place, done, member

pytestmark = pytest.mark.heavy


def test_the_reader_is_tainted_before_its_first_byte_and_passes_the_chain_on(fleet, place):
    one, two, three = fleet.nodes
    with one:
        a = done(place, "PUT note", group="forks")
    with two:
        b = member(place, "ci", foreign="taint", keep=["a.test:*"])
        before, status, after, _ = b(
            lambda: [
                connect("bad.test", 80),
                place.status("GET note"),
                connect("192.0.2.20", 80),
                place.status("PUT copy"),
            ]
        )
        assert (before, status) == (0, 200) and after
    with three:
        c = done(place, "GET copy", group="ci", foreign="taint")
    (first,), (second,) = b.events("foreign"), c.events("foreign")
    assert (first["writer"], first["writer_id"], first["writer_node"]) == (a.name, a.id, "one")
    assert (second["writer"], second["reason_code"]) == (b.name, "tainted_writer")
    assert f"took from {a.name} ({a.id})" in b.stderr
    chain = json.dumps(c.events("taint")[0]["chain"])
    assert a.name in chain and b.name in chain and "late" not in first


def test_deny_keeps_the_bytes_out_and_a_group_is_one_on_every_node(fleet, place):
    one, two, _ = fleet.nodes
    with one:
        ours, theirs = done(place, "PUT ours", group="ci"), done(place, "PUT theirs", group="forks")
    with two:
        settings = {"group": "ci", "foreign": "deny", "unknown": "foreign"}
        reader = done(place, "GET ours", "GET theirs", **settings)
        trusting = done(place, "GET theirs", trust=["fork*"], **settings)
    assert reader.statuses == [200, 403] and trusting.statuses == [200]
    assert taken(reader) == [("read", "theirs", theirs.name)]
    assert ("read", "ours", ours.name) in taken(reader, "consume")


SCRIPTS = {
    "a name": (["MKCOL d/", "MKCOL d/ORDER/"], [], ["PROPFIND d/ 1"]),
    "an implied directory": (["PUT d/e/f"], [], ["PROPFIND d/ 1"]),
    "a deep listing": (["PUT d/e/f"], [], ["GET ?list-type=2"]),
    "a move": (["PUT f"], ["MOVE f g"], ["GET g"]),
    "a copy": (["PUT f"], ["COPY f g"], ["GET g"]),
    "a moved tree": (["MKCOL d/", "PUT d/f"], ["MOVE d/ e/"], ["GET e/f"]),
    "a replacement": (["PUT f"], ["PUT f"], ["GET f"]),
    "a removal": (["PUT f"], ["DELETE f", "PUT f"], ["GET f", "PROPFIND  1"]),
    "a failed write": (["MKCOL no/such/"], ["PUT f"], ["GET f", "PROPFIND  1"]),
    "a neighbour": (["PUT f"], ["PUT g"], ["GET g"]),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_three_nodes_judge_as_one_does(fleet, place, script):
    """The same steps in several directories: all on one node, and spread over the nodes."""

    def foreign_steps(top, nodes):
        own = Place(Path(f"{place.path}-{top}"), place.port)
        own.path.mkdir()
        sessions = []
        for node, lines, group in zip(nodes, SCRIPTS[script], ["forks", "ci", "ci"]):
            with node:
                sessions.append(done(own, *lines, group=group))
        return [session.name in writers(sessions[2]) for session in sessions[:2]]

    one, two, three = fleet.nodes
    expected = foreign_steps("alone", [one, one, one])
    assert foreign_steps("apart", [one, two, three]) == expected
    assert foreign_steps("second", [one, two, two]) == expected
    expected[0] |= script == "a removal"  # its own node still has the first writer of the name
    assert foreign_steps("first", [one, two, one]) == expected


def test_a_replacement_on_another_node_clears_what_this_one_knows(fleet, place):
    one, two, _ = fleet.nodes
    with one:
        done(place, "PUT f", group="forks")
    with two:
        done(place, "PUT f", group="ci")
    with one:
        reader = done(place, "GET f", group="ci", foreign="deny", unknown="foreign")
    assert reader.statuses == [200] and not reader.events("foreign")


def test_a_node_that_is_built_anew_knows_its_earlier_writers(fleet, new_node, place):
    old, new = new_node("rebuilt"), new_node("rebuilt")
    old.uri = new.uri = fleet.manage("add-node", "rebuilt")
    old.start(), old.await_health()
    with old:
        writer = done(place, "PUT f")
    old.stop(), new.start(), new.await_health()
    with new:
        assert taken(done(place, "GET f")) == [("read", "f", writer.name)]
    assert "rebuilt has begun a new store" in desk("trace", "--session", writer.id)
    fleet.manage("remove-node", "rebuilt")
    assert "is distrusted" in desk("distrust", writer.id)


def test_distrust_holds_on_every_node_even_while_the_writers_own_is_away(fleet, place):
    one, two, _ = fleet.nodes

    def status():
        with two:
            return done(place, "GET f", group="ci", foreign="deny").statuses[0]

    with one:
        writer = done(place, "PUT f", group="ci")
    assert status() == 200
    with one.stopped():
        given = portcullis("distrust", "--fleet", writer.name)
        assert given.returncode and "the node one has not answered" in given.stderr
        assert status() == 403
    wait_for(lambda: not fleet.status()["one"]["orders"])
    with one:
        assert done(place, "GET f", group="ci", foreign="deny").statuses == [403]
    assert "no longer distrusted" in desk("distrust", "--undo", writer.id)
    fleet.catch_up()
    assert status() == 200
    with one:
        assert portcullis("distrust", writer.id).returncode == 0
    fleet.catch_up()
    assert status() == 403


def test_an_operator_accepts_a_path_for_all_nodes(fleet, place):
    one, two, _ = fleet.nodes
    with one:
        done(place, "PUT d/f", "PUT other", group="forks")
    refused = with_uri(fleet.reader, "fleet", "accept", f"{place.url}/d")
    assert refused.returncode == 125 and "may not" in refused.stderr
    assert portcullis("fleet", "accept", f"{place.url}/d").returncode == 0
    for node in (two, one):
        with node:
            assert done(place, "GET d/f", "GET other", foreign="deny").statuses == [200, 403]
    (event,) = recorded("--type", "control", "-n", 1)
    assert (event["action"], event["path"]) == ("accept", f"{place.url}/d")
    assert "user_desk" in event["reason"] and "accept" in desk("tail", "-n", 50) + desk("report")
    with one:
        assert "only what this node knows" in portcullis("volume", "ls", place.url).stderr
    assert "no label" in portcullis("fleet", "accept", f"{place.url}/none").stderr


def test_a_read_takes_one_statement(fleet, place):
    def count():
        return fleet.server.log.read_text().count(place_digest)

    with fleet.nodes[0]:
        done(place, "PUT f")
    place_digest = fleet.sql(
        "SELECT encode(path, 'hex') FROM labels ORDER BY began DESC, length(path) DESC LIMIT 1"
    )
    fleet.sql("ALTER SYSTEM SET log_statement = 'all'; SELECT pg_reload_conf()")
    with fleet.nodes[1]:
        reader = member(place)
        before = count()
        reader(lambda: [place.status("GET f") for _ in range(20)])
    fleet.sql("ALTER SYSTEM SET log_statement = 'ddl'; SELECT pg_reload_conf()")
    assert count() - before == 20


@pytest.fixture
def mounts(backend):
    with bindfs_mounts("here", "there") as points:
        yield points


@pytest.mark.only("best")
@pytest.mark.parametrize("action", ["alert", "taint", "kill"])
def test_on_a_network_filesystem_the_action_follows_late(fleet, mounts, action):
    (one, two, _), (here, there) = fleet.nodes, mounts
    with two:
        reader = files.member(there, "ci", foreign=action, unknown="trust")
    with one:
        files.done(here, write, here / f"ours-{action}", group="ci")
        writer = files.done(here, write, here / action, group="forks")
    with two:
        reader(lambda: [read(there / f"ours-{action}"), read(there / action)])
        (event,) = wait_for(lambda: reader.stored("foreign"))
    assert (event["writer"], event["writer_node"], event["late"]) == (writer.name, "one", True)
    assert event["path"] == action and len(reader.events("foreign")) == 1
    assert bool(reader.events("taint")) == (action == "taint")
    assert (reader.status != 0) == (action == "kill")


@pytest.mark.only("hooks")
def test_the_writer_of_a_file_on_a_real_file_server_is_found(backend, disks, request, new_node):
    if not disks.has("nfsd"):
        pytest.skip("this kernel has no nfsd")
    fleet, one, two = Fleet(request.getfixturevalue("postgres")), new_node("one"), new_node("two")
    fleet.join(one, two)
    mounted = Path(tempfile.mkdtemp(dir=disks.mount("nfs4")))
    exported = disks.mount("ext4") / mounted.name
    with one:
        writer = files.done(exported, write, exported / "note")
    with two:
        reader = files.member(mounted, foreign="deny", unknown="trust")
        assert reader(read, mounted / "note") == b"x"
        (taint,) = wait_for(lambda: reader.stored("taint"))
    assert (taint["writer"], taint["late"]) == (writer.name, True)
