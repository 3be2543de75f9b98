"""The store's files keep to its limit under any flood and any reader, and on a small disk."""

import os
import sqlite3
import subprocess

import pytest
from disk import fill, peak_size, small_disk, store_bytes
from harness import Session, portcullis, run, send, stored
from lab.lab import ALLOWED, UDP_PORT
from lab.system import wait_for

pytestmark = [pytest.mark.usefixtures("own_instance"), pytest.mark.heavy]
MIB = 1 << 20
MARGIN = 6 * MIB


def limit(size):
    done = portcullis("store", "--max-size", size)
    assert done.returncode == 0, done.stderr


def datagrams(count):
    """Each makes two events."""
    return {send(ALLOWED, UDP_PORT) for _ in range(count)}


def truncations(volume, name, count):
    for _ in range(count):
        os.close(os.open(os.fsencode(volume) + b"/" + name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC))


@pytest.mark.only("best")
@pytest.mark.parametrize(
    "name, count", [(b"f", 100000), (b"\xff" * 255, 20000)], ids=["short", "long"]
)
def test_a_flood_of_file_events_stays_within_the_margin(volume, own_instance, name, count):
    limit("8MiB")
    with peak_size(own_instance) as peak:
        s = Session("--quiet", "--volume", volume)
        s(truncations, volume, name, count)
        (end,) = s.events("session_end")
    assert end["totals"]["files"] + end["totals"]["lost"] >= count
    assert 8 * MIB < peak[0] <= 8 * MIB + MARGIN


@pytest.mark.only("best")
def test_a_few_very_large_events_neither_pass_the_limit_nor_push_others_out(volume, own_instance):
    limit("2MiB")
    early = run("true")
    deep = b"/".join([b"\xff" * 250] * 14)
    os.makedirs(os.fsencode(volume) + b"/" + deep)
    with peak_size(own_instance) as peak:
        s = Session("--quiet", "--volume", volume)
        s(truncations, volume, deep + b"/f", 1500)
        s.finish()
    assert peak[0] <= 2 * MIB + MARGIN and stored("--session", early.name) == early.all


def test_a_pager_that_is_left_open_holds_nothing_back(own_instance):
    limit("8MiB")
    s = Session("--quiet", allow=[ALLOWED])
    s(datagrams, 3000)
    with subprocess.Popen(["portcullis", "tail"], stdout=subprocess.PIPE) as pager:
        pager.stdout.readline()
        with peak_size(own_instance) as peak:
            s(datagrams, 25000)
            (end,) = s.events("session_end")
        pager.kill()
    assert peak[0] <= 8 * MIB + MARGIN and end["totals"]["connections"] == 28000


def test_events_wait_while_another_program_holds_a_transaction(own_instance):
    limit("8MiB")
    s = Session("--quiet", allow=[ALLOWED])
    reader = sqlite3.connect(own_instance / "events.db", isolation_level=None)
    reader.execute("BEGIN").execute("SELECT count(*) FROM events").fetchone()
    s(datagrams, 20000)
    wait_for(lambda: "has kept a transaction open" in s.stderr)
    assert store_bytes(own_instance) <= 8 * MIB + MARGIN
    reader.close()
    assert s.events("session_end")[0]["totals"]["connections"] == 20000


def test_a_store_leaves_room_on_a_disk_that_is_smaller_than_its_limit(own_instance):
    with small_disk(own_instance, "24m"):
        s = Session("--quiet", allow=[ALLOWED])
        s(datagrams, 50000)
        (end,) = s.events("session_end")
        assert end["totals"]["connections"] == 50000 and "is nearly full" in s.stderr
        assert run("true").status == 0 and portcullis("unload").returncode == 0


@pytest.mark.parametrize("size, by_itself", [("24m", True), ("96m", False)])
def test_a_store_on_a_full_disk_frees_its_own_space(own_instance, size, by_itself):
    with small_disk(own_instance, size):
        s = Session("--quiet", allow=[ALLOWED])
        s(datagrams, 15000)
        s.finish()
        before = store_bytes(own_instance)
        fill(own_instance)
        if not by_itself:
            assert "disk is full" in run("true").stderr
            limit("2MiB")
        job = run("true")
        assert job.status == 0 and stored("--session", job.name) == job.all != []
        assert store_bytes(own_instance) < before and portcullis("unload").returncode == 0
