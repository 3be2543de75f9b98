# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Fixtures for the tests of a fleet, and the desk from which it is watched."""

import json
import os
import subprocess

import pytest
from harness import Run, portcullis
from lab.fleet import Fleet, Node
from lab.postgres import Postgres

PORT, STANDBY_PORT = 5500, 5501


@pytest.fixture(scope="session")
def postgres(whole_lab):
    server = Postgres(whole_lab, PORT)
    yield server
    server.close()


@pytest.fixture(scope="module")
def shared_fleet(whole_lab, postgres):
    fleet = Fleet(postgres)
    nodes = [Node(whole_lab, name) for name in ("one", "two", "three")]
    fleet.join(*nodes)
    yield fleet
    for node in nodes:
        node.close()


@pytest.fixture
def fleet(shared_fleet, lab, monkeypatch):
    """Three nodes, whose record a file's tests share. Outside them, the test is an operator."""
    monkeypatch.setenv("PORTCULLIS_FLEET", shared_fleet.operator)
    shared_fleet.await_health()
    return shared_fleet


@pytest.fixture
def new_node(lab):
    """Makes nodes that are in no fleet yet."""
    made = []
    yield lambda name: made.append(Node(lab, name)) or made[-1]
    while Run.started:
        Run.started.pop().finish()
    for node in made:
        node.close()


def with_uri(uri, *words, **options):
    return portcullis(*words, env={**os.environ, "PORTCULLIS_FLEET": uri}, **options)


def desk(*words, **options):
    """The output of a command with --fleet, which has to succeed."""
    done = portcullis(*words, "--fleet", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def recorded(*flags):
    return [json.loads(line) for line in desk("tail", "--json", *flags).splitlines()]


def sql_as(fleet, uri, text):
    command = fleet.server.psql(uri)
    text = f"SET search_path = portcullis; {text}"
    return subprocess.run(command, input=text, capture_output=True, text=True)


def password_of(uri):
    return uri.split("@")[0].rpartition(":")[2]


def workers_of(node):
    """The pids of the two processes that talk to the database for its agent."""
    with open(f"/proc/{node.agent.pid}/task/{node.agent.pid}/children") as children:
        return [int(pid) for pid in children.read().split()]
