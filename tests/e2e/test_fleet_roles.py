# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Setting a fleet up, and what each role can do there with any SQL that it likes."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from fleets import desk, workers_of, password_of, recorded, sql_as, with_uri
from harness import Session, run
from lab.fleet import Fleet
from lab.system import PATIENCE, wait_for

pytestmark = pytest.mark.heavy


def key_of(node):
    return (node.state / "fleet/key").read_text()


def sending(key, session, time="now()", seq=1, fields="{}", facts=()):
    """The statement by which a node adds one event."""
    columns = [
        f"{time}::timestamptz",
        "0::smallint",
        f"x'{session}'::bigint",
        f"{seq}::bigint",
        "1::smallint",
        "'connect'",
        "'allow'",
        *["NULL::bigint"] * 3,
        "NULL::integer",
        *["NULL::text"] * 4,
        f"$${fields}$$",
    ]
    arrays = ", ".join(f"ARRAY[{column}]" for column in columns)
    more = json.dumps({"behind": 0, "sessions": list(facts)})
    return f"SELECT node_send('{key}', $${more}$$, {arrays})"


def signed(session):
    return int.from_bytes(bytes.fromhex(session.id), "big", signed=True)


@pytest.fixture
def victims(fleet):
    """An ended session of the node `one`, and a live one of `two`."""
    one, two, _ = fleet.nodes
    with one:
        own = Session().finish()
    with two:
        other = Session()
    fleet.catch_up()
    return own, other


def test_init_can_be_repeated_and_run_twice_at_once(postgres):
    variables = {**os.environ, "PORTCULLIS_FLEET": postgres.add_database("twice")}
    words = ["portcullis", "fleet", "init"]
    both = [subprocess.Popen(words, env=variables, stdout=subprocess.PIPE, text=True) for _ in "ab"]
    said = "".join(process.communicate()[0] for process in both)
    assert said.count("are made in format 1") == said.count("have format 1") == 1


def test_mistakes_are_named_without_the_password(fleet, postgres):
    secret = password_of(fleet.reader)
    latin = postgres.add_database("latin", "ENCODING LATIN1 TEMPLATE template0")
    for uri, words, cause in [
        ("", "ps --fleet", "set PORTCULLIS_FLEET"),
        (f"host=db.test password={secret}", "ps --fleet", "must begin with postgresql://"),
        (f"postgresql://u:a@{secret}@db.test/x", "ps --fleet", "%40"),
        (f"postgresql://u:a/{secret}@db.test/x", "ps --fleet", "%2F"),
        (f"postgresql://u:{secret}%zz@db.test/x", "ps --fleet", "bad escape"),
        (fleet.reader.replace(secret, f"{secret}x"), "ps --fleet", "authentication failed"),
        (fleet.reader.replace("db.test", "192.0.2.10"), "ps --fleet", "certificate"),
        (postgres.add_database("empty"), "ps --fleet", "run 'portcullis fleet init'"),
        (latin, "fleet init", "UTF8"),
        (fleet.reader, "ps --fleet --from x", "either"),
        (fleet.reader, "fleet init", "owner"),
        (fleet.operator, "fleet add-node four", "owner"),
        (fleet.owner, "fleet add-node one", "already"),
        (fleet.owner, "fleet add-node a;b", "will not do as a name"),
        (fleet.owner, "fleet remove-node none", "no node"),
        (fleet.owner, "fleet init --max-age 1h", "from 1d"),
    ]:
        done = with_uri(uri, *words.split())
        assert done.returncode == 125 and cause in done.stderr, (words, done.stderr)
        assert secret not in done.stderr + done.stdout


def test_a_node_has_no_right_on_any_table_nor_on_the_functions_of_others(fleet, victims):
    one = fleet.nodes[0]
    role, ours = f"'{fleet.name}_node_one'", "'portcullis'::regnamespace"
    rights = "'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER'"
    assert not fleet.sql(
        f"SELECT relname FROM pg_class WHERE relnamespace = {ours} AND relkind IN ('r', 'p', 'v')"
        f" AND has_table_privilege({role}, oid, {rights})"
    )
    callable_ones = fleet.sql(
        f"SELECT proname FROM pg_proc WHERE pronamespace = {ours}"
        f" AND has_function_privilege({role}, oid, 'EXECUTE')"
    ).split()
    assert {name for name in callable_ones if not name.startswith("node_")} == {
        "format_number",
        "status",
    }
    for text in ("DELETE FROM event_rows", "SELECT * FROM events", "CREATE TABLE t ()"):
        assert "permission denied" in sql_as(fleet, one.uri, text).stderr
    for words in (["tail"], ["isolate", victims[1].id], ["pending"]):
        assert "may not" in with_uri(one.uri, *words, "--fleet").stderr
    seen = json.loads(with_uri(one.uri, "fleet", "status", "--json").stdout)
    assert [node["node"] for node in seen] == ["one"]


def test_a_reader_cannot_act_and_an_operator_cannot_write_the_record(fleet, victims):
    assert "may not" in with_uri(fleet.reader, "kill", "--fleet", victims[1].id).stderr
    for uri in (fleet.reader, fleet.operator):
        for text in (
            "DELETE FROM event_rows",
            "DELETE FROM orders",
            "SELECT add_week(now())",
            "SELECT add_node('x', false, '')",
            sending(key_of(fleet.nodes[0]), victims[0].id),
        ):
            assert "permission denied" in sql_as(fleet, uri, text).stderr, text
    assert victims[1].process.poll() is None


def test_a_node_can_neither_rewrite_its_own_nor_pose_as_another(fleet, victims):
    (own, other), (one, two, _) = victims, fleet.nodes
    before = recorded(), desk("ps", "--all", "--json")
    lies = [
        {
            "id": signed(session),
            "name": "lie",
            "time": 1,
            "details": "{}",
            "roots": [],
            "group": "lie",
            "ends": True,
            "status": 9,
        }
        for session in victims
    ]
    first = f"'{own.all[0]['time'][:26]}Z'"
    for text in (
        sending(key_of(one), own.id, first, facts=lies),
        sending(key_of(one), other.id, seq=99),
    ):
        assert not sql_as(fleet, one.uri, text).stderr
    assert not sql_as(fleet, one.uri, sending(key_of(one), own.id, "'2999-01-01'")).stderr
    assert "ERROR" in sql_as(fleet, one.uri, sending(key_of(two), other.id, seq=99)).stderr
    change = json.dumps({"session": signed(other), "about": lies[1], "step": "begin"})
    labelled = sql_as(fleet, one.uri, f"SELECT node_change_labels('{key_of(one)}', $${change}$$)")
    assert "not this node's" in labelled.stderr
    assert (recorded(), desk("ps", "--all", "--json")) == before
    assert fleet.status()["one"]["left_out"] == 2


def test_a_node_cannot_answer_for_another(fleet, victims):
    one, two, _ = fleet.nodes
    with two.stopped():
        fleet.sql(f"SELECT operator_order(7, {signed(victims[1])}, 'kill', '{{}}')")
        text = f"SELECT node_call_in('{key_of(one)}', 0, NULL, '[{{\"id\": 7}}]')->'orders'"
        assert sql_as(fleet, one.uri, text).stdout == "null\n"
    assert victims[1].process.wait(PATIENCE) == 137


def test_no_row_that_a_node_makes_up_stops_the_readers(postgres, monkeypatch):
    fleet = Fleet(postgres)
    monkeypatch.setenv("PORTCULLIS_FLEET", fleet.reader)
    uri = fleet.manage("add-node", "taken")
    texts = ["", "{", "[]", '{"path":1,"name":{},"writer_id":[]}', "[" * 5000, '{"name":"\x1b[2J"}']
    texts.append('{"node":"other","session_id":"00000000000000ff"}')
    statements = ["SELECT node_greet('key', '', E'\\033[2J', 1)"]
    for number, text in enumerate(texts, 1):
        fact = {"id": number, "name": "\x1b[2J", "time": 1, "details": text, "roots": [text]}
        statements.append(sending("key", f"{number:016x}", fields=text, facts=[fact]))
    assert not sql_as(fleet, uri, ";".join(statements)).stderr
    assert [event["node"] for event in recorded()] == ["taken"] * len(texts)
    for labels in ('{},"node":"other"', "{\n}", "[]"):
        fact = {"id": 99, "name": "", "time": 1, "labels": labels}
        assert "ERROR" in sql_as(fleet, uri, sending("key", "63", facts=[fact])).stderr
    for words in (
        "ps --all",
        "ps --json",
        "tail --color never",
        "report",
        "report --json",
        "trace --session 0000000000000004",
    ):
        assert "\x1b" not in desk(*words.split())
    assert "\x1b" not in fleet.manage("status")
    assert not sql_as(fleet, fleet.reader, "SELECT * FROM events").stderr


def test_the_password_is_in_no_log_no_event_and_no_session(fleet):
    one = fleet.nodes[0]
    secret = password_of(one.uri)
    with one:
        variables = {"env": {**os.environ, "PORTCULLIS_FLEET": one.uri}}
        script = f"env; grep -rsa postgresql {one.config} {one.state} /proc/*/environ"
        session = run(script, popen=variables)
    assert "PATH=" in session.stdout and secret not in session.stdout
    with fleet.server.stopped():
        health = one.await_health(503)
    fleet.await_health(), fleet.catch_up()
    processes = [
        Path(f"/proc/{pid}/{file}").read_text()
        for pid in workers_of(one)
        for file in ("cmdline", "environ")
    ]
    texts = [health, one.log.read_text(), fleet.server.log.read_text(), desk("tail", "--json")]
    assert secret not in "".join(texts + processes)


def test_a_removed_node_is_shut_out_and_its_events_stay(postgres, new_node, monkeypatch):
    fleet, node = Fleet(postgres), new_node("leaving")
    fleet.join(node)
    monkeypatch.setenv("PORTCULLIS_FLEET", fleet.reader)
    with node:
        before = run("true")
        fleet.catch_up()
        assert not sql_as(fleet, node.uri, "SELECT lo_create(0)").stderr
        holding = f"BEGIN; SELECT portcullis.node_call_in('{key_of(node)}', 0, NULL, '[]');"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(postgres.psql(node.uri), **pipes) as intruder:
            os.write(intruder.stdin.fileno(), f"{holding}\n".encode())
            assert intruder.stdout.readline()
            fleet.manage("remove-node", node.name)
        assert "FATAL" in sql_as(fleet, node.uri, "").stderr
        after = run("true")
    node.await_health(503)
    assert recorded() == before.all and not fleet.status()
    node.stop()
    fleet.join(node)
    fleet.catch_up()
    assert recorded() == before.all + after.all


def test_the_machines_of_a_pool_name_themselves(postgres, new_node, monkeypatch):
    fleet = Fleet(postgres)
    monkeypatch.setenv("PORTCULLIS_FLEET", fleet.operator)
    uri = fleet.manage("add-node", "--pool", "cluster")
    for name in ("worker", "worker"):
        node = new_node(name)
        node.start(PORTCULLIS_FLEET=uri)
        node.await_health()
        assert password_of(uri) not in Path(f"/proc/{node.agent.pid}/environ").read_text()
    with node:
        session = Session()
    assert list(fleet.status()) == ["worker", "worker~2"]
    wait_for(lambda: "worker~2" in desk("ps"))
    fleet.manage("remove-node", "cluster")
    node.stop()
    node.start(PORTCULLIS_FLEET=fleet.manage("add-node", "--pool", "cluster"))
    node.await_health()
    assert list(fleet.status()) == ["worker~2"] and "is killed" in desk("kill", session.id)
    fleet.manage("remove-node", "worker~2")
    wait_for(lambda: "removed from its pool" in node.get("/healthz")[1])


def test_an_agent_says_what_is_wrong_with_its_uri(fleet, new_node):
    node = new_node("stray")
    node.uri = fleet.reader
    node.start()
    wait_for(lambda: "fleet add-node" in node.get("/healthz")[1])
    node.stop()
    node.uri = fleet.manage("add-node", "stray")
    twin = new_node("twin")
    twin.uri = node.uri
    node.start(), node.await_health(), twin.start()
    wait_for(lambda: "another machine is using" in twin.get("/healthz")[1])
    assert node.get("/healthz")[0] == 200
    fleet.manage("remove-node", "stray")
