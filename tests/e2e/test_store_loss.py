"""A store that is removed, emptied, moved, put back or damaged."""

import contextlib
import json
import os
import shutil
import sqlite3
from errno import EPERM

import pytest
from agent import Agent, write_config, written
from attached import Cgroup
from disk import PAGE, pages_of, zero_pages
from files import done, read, write
from harness import Session, connect, portcullis, run, send, succeed, stored
from lab.lab import ALLOWED, UDP_PORT, UNLISTED
from lab.system import wait_for
from pins import listed, pin_dir
from stores import opened

pytestmark = pytest.mark.usefixtures("own_instance")

LOSSES = {
    "removed": lambda state: [path.unlink() for path in state.glob("events.db*")],
    "emptied": lambda state: os.truncate(state / "events.db", 0),
    "moved": lambda state: os.rename(state / "events.db", state / "aside.db"),
    "directory": lambda state: os.rename(state, "gone"),
}


def reasons(session):
    return {e["reason_code"] for e in session.events("foreign")}


@pytest.mark.only("best")
@pytest.mark.parametrize("loss", LOSSES)
def test_the_kernels_labels_go_into_the_next_store(volume, own_instance, loss):
    stranger = done(volume, write, volume / "theirs", group="strangers")
    done(volume, write, volume / "ours", group="ci")
    LOSSES[loss](own_instance)
    for _ in range(2):
        reader = done(volume, lambda: (read(volume / "ours"), read(volume / "theirs")), group="ci")
        assert [(e["path"], e["writer_id"]) for e in reader.events("foreign")] == [
            ("theirs", stranger.id)
        ]
        succeed("unload")


@pytest.mark.only("best")
@pytest.mark.parametrize("loss", ["removed", "emptied", "moved"])
def test_files_whose_labels_are_gone_for_good_are_foreign_until_accepted(
    volume, own_instance, loss
):
    done(volume, write, volume / "f", group="strangers")
    succeed("unload")
    LOSSES[loss](own_instance)
    reader = done(volume, read, volume / "f", group="ci")
    assert reasons(reader) == {"unrecorded"} and "has lost file labels" in reader.stderr
    succeed("volume", "accept", volume)
    assert not reasons(done(volume, read, volume / "f", group="ci"))


@pytest.mark.only("best")
@pytest.mark.parametrize("unloads, reason", [(False, "untrusted"), (True, "unrecorded")])
def test_a_store_from_a_backup_does_not_trust_what_came_after(
    volume, own_instance, unloads, reason
):
    done(volume, write, volume / "old", group="ci")
    shutil.copy(own_instance / "events.db", "backup")
    done(volume, write, volume / "new", group="strangers")
    if unloads:
        succeed("unload")
    shutil.copy("backup", own_instance / "events.db")
    reader = done(volume, read, volume / "new", group="newcomers")
    assert reasons(reader) == {reason}
    assert not reasons(done(volume, read, volume / "old", group="ci"))


@pytest.mark.only("best")
def test_distrust_outlasts_the_store(volume, own_instance):
    writer = done(volume, write, volume / "f", group="ci")
    succeed("distrust", writer.id)
    LOSSES["removed"](own_instance)
    run("true", "--volume", volume)
    succeed("unload")
    assert reasons(done(volume, read, volume / "f", group="ci")) == {"distrusted"}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_live_session_stays_in_reach_and_owns_up_to_what_is_missing(own_instance, loss):
    s = Session("--fail-on-deny", allow=[ALLOWED])
    s(connect, UNLISTED, 22)
    wait_for(lambda: s.stored("connect"))
    LOSSES[loss](own_instance)
    assert listed()[s.name]["session_id"] == s.id
    assert s(lambda: [connect(UNLISTED, port) for port in range(1, 6)]) == [EPERM] * 5
    succeed("isolate", s.name)
    assert s(connect, ALLOWED, 22) == EPERM
    assert len(s.events("connect", verdict="deny")) == 6 and s.status == 123
    assert [e["reason"] for e in s.events("lost")] == [
        "the store was replaced while the session ran"
    ]
    assert "has been removed or replaced" in s.stderr


def test_an_agent_goes_on_in_the_new_store(own_instance):
    write_config()
    agent = Agent()
    run("true")
    wait_for(lambda: written("session_end"))
    LOSSES["moved"](own_instance)
    job = run(f"curl -s {UNLISTED}")
    wait_for(lambda: written("session_end", session=job.name))
    assert written(session=job.name) == job.all and job.events("connect", verdict="deny")
    assert "has been removed or replaced" in agent.log.read_text()
    with sqlite3.connect(own_instance / "aside.db") as aside:
        assert aside.execute("SELECT count(*) FROM sessions").fetchall() == [(1,)]


@pytest.mark.heavy
@pytest.mark.parametrize("damage", ["middle", "root", "index", "end", "header"])
def test_damage_is_found_and_all_else_is_kept(own_instance, damage):
    s = Session("--quiet", allow=[ALLOWED])
    s(lambda: {send(ALLOWED, UDP_PORT) for _ in range(12000)})
    s.finish()
    path = own_instance / "events.db"
    assert succeed("store", "--check").stdout == "the store is whole\n"
    assert succeed("store", "--recover").stdout == "the store is whole\n"
    pages = path.stat().st_size // PAGE
    if damage == "middle":
        zero_pages(path, *range(pages // 2, pages // 2 + 30))
    elif damage == "header":
        zero_pages(path, 1)
    elif damage == "end":
        os.truncate(path, (pages - 30) * PAGE)
    else:
        zero_pages(
            path,
            pages_of(path, "blocks", "internal")[0]
            if damage == "root"
            else pages_of(path, "block_index", "leaf")[0],
        )
    damaged = read(path)

    found = portcullis("store", "--check")
    assert found.returncode == 125 and "store --recover" in found.stderr
    outcome = json.loads(succeed("store", "--recover", "--json").stdout)
    succeed("store", "--check")
    kept = stored("--session", s.name)
    assert all(event == s.all[event["seq"] - 1] for event in kept)
    most_lost = 30 * PAGE // 10 if damage in ("middle", "end") else 0
    assert len(s.all) - most_lost <= len(kept) == outcome["events"]
    assert damage == "end" or outcome["lost_events"] == len(s.all) - len(kept)
    assert stored("--host", ALLOWED) == [event for event in kept if event.get("addr") == ALLOWED]
    assert read(outcome["moved_to"]) == damaged and run("true").status == 0


@pytest.mark.only("best")
@pytest.mark.parametrize("table", ["labels", "groups", "the header"])
@pytest.mark.parametrize("unloads", [False, True], ids=["loaded", "unloaded"])
def test_recovery_makes_nothing_trusted(volume, own_instance, table, unloads):
    writer = done(volume, write, volume / "f", group="strangers")
    if unloads:
        succeed("unload")
    path = own_instance / "events.db"
    zero_pages(path, *(pages_of(path, table, "leaf") or [1]))
    succeed("store", "--recover")
    succeed("unload")
    reader = done(volume, read, volume / "f", group="ci")
    assert reasons(reader) <= {"untrusted", "unrecorded"} and reasons(reader)
    assert unloads or {e["writer_id"] for e in reader.events("foreign")} == {writer.id}


@pytest.mark.parametrize("has_copy", [True, False], ids=["of this version", "of 0.2"])
def test_a_session_whose_row_is_not_recovered_keeps_its_policy(own_instance, has_copy):
    write_config(events="none", listen="none")
    agent = Agent()
    empty, busy = (Cgroup().attach(allow=[ALLOWED]) for _ in range(2))
    assert agent.stop() == 0
    with busy.stepping(lambda step: step()) as step:
        step()
        s, path = Session(allow=[ALLOWED]), own_instance / "events.db"
        succeed("ps")
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        for copy in [] if has_copy else pin_dir().glob("sessions/*/row"):
            copy.unlink()
        zero_pages(path, *pages_of(path, "sessions", "leaf"))
        assert "table of sessions" in succeed("store", "--recover").stdout
        assert not has_copy or {empty.name, busy.name, s.name} == set(listed())
        for each in empty, busy, s:
            assert (each(connect, UNLISTED, 22), each(connect, ALLOWED, 22)) == (EPERM, 0)
        succeed("isolate", busy.id)
        assert busy(connect, ALLOWED, 22) == EPERM
    s.finish()
    succeed("unload", "--force")
    assert busy(connect, UNLISTED, 22) == 0


def edit_store(state, statement):
    with contextlib.closing(sqlite3.connect(state / "events.db")) as db, db:
        db.execute(statement)


@pytest.mark.parametrize(
    "damage",
    [
        "details = substr(details, 1, 20)",
        """details = replace(details, '"kind":"cgroup"', '"kind":"cgrouq"')""",
        "ended = 1",
    ],
    ids=["cut", "one byte", "ended"],
)
def test_a_session_whose_row_is_damaged_keeps_its_policy(own_instance, damage):
    group = Cgroup().attach(allow=[ALLOWED])
    edit_store(own_instance, f"UPDATE sessions SET {damage}")
    run("true")
    assert group(connect, UNLISTED, 22) == EPERM
    assert listed()[group.name]["kind"] == "cgroup"
    group.detach()


def test_a_damaged_row_from_before_a_reboot_is_found_and_stops_no_command(own_instance):
    run("true")
    succeed("unload")
    edit_store(own_instance, "UPDATE sessions SET details = substr(details, 1, 20), ended = NULL")
    assert run("true").status == 0 and not listed()
    assert "1 events or sessions cannot be read" in portcullis("store", "--check").stderr
    succeed("store", "--recover")
    succeed("store", "--check")


def forget_the_backup(state):
    """As a store from before there was one is."""
    for directory in state, pin_dir():
        for path in directory.glob("label-*"):
            path.unlink()
    with contextlib.closing(sqlite3.connect(state / "events.db")) as db, db:
        db.execute("DELETE FROM rings WHERE ring = 'labels'")


@pytest.mark.only("best")
@pytest.mark.parametrize("fault", ["labels", "filesystems", "removed", "removed later"])
def test_a_store_with_no_backup_of_its_labels_fails_closed_too(volume, own_instance, fault):
    done(volume, write, volume / "f", group="strangers")
    forget_the_backup(own_instance)
    if fault == "removed later":
        succeed("ps")
        succeed("unload")
    if "removed" in fault:
        LOSSES["removed"](own_instance)
    else:
        zero_pages(own_instance / "events.db", *pages_of(own_instance / "events.db", fault, "leaf"))
        succeed("store", "--recover")
        succeed("unload")
    assert reasons(done(volume, read, volume / "f", group="ci")) in ({"unrecorded"}, {"untrusted"})


def test_recovery_repeats_no_event_to_an_agent(own_instance):
    run("true")
    write_config()
    agent = Agent()
    path = own_instance / "events.db"
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    zero_pages(path, *pages_of(path, "quarantine", "leaf"))
    succeed("store", "--recover")
    job = run("true")
    wait_for(lambda: written("session_end", session=job.name))
    assert written() == job.all and "has been removed or replaced" in agent.log.read_text()


@pytest.mark.only("best")
def test_what_a_lost_store_had_in_quarantine_is_told_of_and_kept(volume, own_instance):
    done(volume, lambda: (write(volume / "f", data=b"first"), write(volume / "g")))
    succeed("volume", "quarantine", volume / "f")
    LOSSES["removed"](own_instance)
    assert "its settings and its list of what is in quarantine" in succeed("ps").stderr
    done(volume, read, volume / "g")
    succeed("volume", "quarantine", volume / "g")
    assert "cannot bring back: 1" in succeed("volume", "restore", volume).stderr
    assert os.listdir(volume) == ["g"] and read(own_instance / "quarantine/1") == b"first"


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE session_blocks SET kinds = 0 WHERE block = 3",
        "UPDATE blocks SET latest = 0 WHERE block = 3",
        "DELETE FROM unindexed",
        "UPDATE block_index SET entries = zeroblob(4)",
        "UPDATE blocks SET data = zeroblob(9) WHERE block = (SELECT max(block) FROM blocks)",
    ],
)
def test_damage_that_sqlite_cannot_see_is_found_too(own_instance, change):
    s = Session("--quiet", allow=[ALLOWED])
    s(lambda: {send(ALLOWED, UDP_PORT) for _ in range(4500)})
    s.finish()
    with opened(own_instance) as db:
        db.execute(change)
    assert portcullis("store", "--check").returncode == 125
    outcome = json.loads(succeed("store", "--recover", "--json").stdout)
    kept = stored("--session", s.name)
    assert kept == s.all[: len(s.all) - outcome["lost_events"]]
    assert bool(outcome["lost_events"]) == ("SET data" in change)
