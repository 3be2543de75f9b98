"""The store's files keep to its limit under any flood and any reader, and on a small disk."""

import os
import sqlite3
import subprocess

import pytest
from disk import fill, small_disk
from files import make_noise
from harness import Session, portcullis, run, stored
from lab.store_size import peak_size, store_bytes
from lab.system import wait_for

pytestmark = [pytest.mark.usefixtures("own_instance"), pytest.mark.heavy, pytest.mark.only("best")]
MIB = 1 << 20
MARGIN = 6 * MIB


def limit(size):
    done = portcullis("store", "--max-size", size)
    assert done.returncode == 0, done.stderr


def flooder(volume):
    return Session("--quiet", "--volume", volume)


def changes(session):
    totals = session.events("session_end")[0]["totals"]
    return totals["files"] + totals["lost"]


def test_a_flood_of_file_events_stays_within_the_margin(volume, own_instance):
    limit("8MiB")
    early = run("true")
    with peak_size(own_instance) as peak:
        s = flooder(volume)
        s(make_noise, volume, 100000)
        assert changes(s) >= 100000
    assert 8 * MIB < peak[0] <= 8 * MIB + MARGIN and stored("--session", early.name) == early.all


def test_large_events_expire_before_many_small_ones_that_came_first(volume):
    limit("4MiB")
    early = [
        run(["sh", "-c", f"for n in $(seq 4000); do :>{volume}/f; done"], "--volume", volume)
        for _ in "abcdefgh"
    ]
    s = flooder(volume)
    s(make_noise, volume, 18000)
    assert "have expired" in s.finish().stderr
    assert stored("--session", early[0].name) == early[0].all


def test_a_few_very_large_events_neither_pass_the_limit_nor_push_others_out(own_instance):
    limit("2MiB")
    early = run("true")
    with peak_size(own_instance) as peak:
        s = Session("--quiet")
        s(
            lambda: {
                subprocess.call(["true", os.urandom(3900).replace(b"\0", b"")]) for _ in range(600)
            }
        )
        assert "have expired" in s.finish().stderr
    assert peak[0] <= 2 * MIB + MARGIN and stored("--session", early.name) == early.all


def test_a_pager_that_is_left_open_holds_nothing_back(volume, own_instance):
    limit("8MiB")
    s = flooder(volume)
    s(make_noise, volume, 6000)
    with subprocess.Popen(["portcullis", "tail"], stdout=subprocess.PIPE) as pager:
        pager.stdout.readline()
        with peak_size(own_instance) as peak:
            s(make_noise, volume, 70000)
            assert changes(s) >= 76000
        pager.kill()
    assert peak[0] <= 8 * MIB + MARGIN


def test_events_wait_while_another_program_holds_a_transaction(volume, own_instance):
    limit("8MiB")
    s = flooder(volume)
    reader = sqlite3.connect(own_instance / "events.db", isolation_level=None)
    reader.execute("BEGIN").execute("SELECT count(*) FROM blocks").fetchone()
    s(make_noise, volume, 20000)
    wait_for(lambda: "has kept a transaction open" in s.stderr)
    assert store_bytes(own_instance) <= 8 * MIB + MARGIN
    reader.close()
    assert changes(s) >= 20000 and not s.events("lost"), s.events("lost")[0]["reason"]


def test_a_store_leaves_room_on_a_disk_that_is_smaller_than_its_limit(volume, own_instance):
    with small_disk(own_instance, "24m"):
        s = flooder(volume)
        s(make_noise, volume, 120000)
        assert changes(s) >= 120000 and "is nearly full" in s.stderr
        assert run("true").status == 0 and portcullis("unload").returncode == 0


@pytest.mark.parametrize("size, by_itself", [("24m", True), ("96m", False)])
def test_a_store_on_a_full_disk_frees_its_own_space(volume, own_instance, size, by_itself):
    with small_disk(own_instance, size):
        s = flooder(volume)
        s(make_noise, volume, 45000)
        s.finish()
        before = store_bytes(own_instance)
        fill(own_instance)
        if not by_itself:
            assert "disk is full" in run("true").stderr
            limit("2MiB")
        job = run("true")
        assert job.status == 0 and stored("--session", job.name) == job.all != []
        assert store_bytes(own_instance) < before and portcullis("unload").returncode == 0
