"""A store of portcullis 0.2 is used at once, and its events are moved into blocks bit by bit."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from agent import Agent, write_config
from disk import PAGE, pages_of, small_disk, zero_pages
from files import done, make_noise, read, write
from harness import Session, connect, portcullis, run, stored
from lab.lab import ALLOWED, UNLISTED
from lab.store_size import peak_size, store_bytes
from lab.system import sh, wait_for
from stores import RELEASED, opened, to_format_3

pytestmark = [pytest.mark.usefixtures("own_instance"), pytest.mark.only("best"), pytest.mark.heavy]


def unmigrated():
    return json.loads(sh("portcullis", "store", "--json"))["unmigrated"] or 0


def answers(volume, writer):
    commands = [
        "tail --json",
        "tail -n 300 --type file",
        f"tail --path {volume}/tree",
        f"tail --host {UNLISTED}",
        f"tail --session {writer.id}",
        "tail --alerts",
        f"trace --json {volume}/tree/note",
        f"trace --json --session {writer.id}",
        "report --json",
    ]
    return [sh("portcullis", *command.split()) for command in commands]


@pytest.fixture
def history(volume, own_instance):
    """Leaves a store of format 3, and gives a check that all answers are as they were."""
    writer = done(volume, lambda: ((volume / "tree").mkdir(), write(volume / "tree/note")))
    done(volume, make_noise, volume, 20000)
    done(volume, lambda: (read(volume / "tree/note"), connect(UNLISTED, 22)))
    before = answers(volume, writer)
    to_format_3(own_instance)
    return lambda: answers(volume, writer) == before


def test_every_answer_is_the_same_before_during_and_after_a_migration_that_is_killed(history):
    assert history()
    left = unmigrated()
    with subprocess.Popen(["portcullis", "store", "--migrate"]) as migration:
        wait_for(lambda: unmigrated() < left)
        migration.kill()
    assert 0 < unmigrated() < left and history()
    assert "unmigrated" not in sh("portcullis", "store", "--migrate")
    assert history() and sh("portcullis", "store", "--check") == "the store is whole\n"


def test_it_takes_no_more_room_and_gives_the_rest_back(history, own_instance):
    before = store_bytes(own_instance)
    with peak_size(own_instance) as peak:
        sh("portcullis", "store", "--migrate")
    assert peak[0] < before + (9 << 20) and store_bytes(own_instance) < before / 3


def test_an_agent_migrates_while_sessions_run_and_a_reader_is_half_way(history):
    events = sh("portcullis", "tail", "--json")
    with subprocess.Popen(["portcullis", "tail", "--json"], stdout=subprocess.PIPE) as pager:
        first = pager.stdout.readline()
        write_config()
        Agent()
        job = run(f"curl -s {UNLISTED}")
        wait_for(lambda: not unmigrated())
        assert (first + pager.stdout.read()).decode() == events
    assert stored()[len(events.splitlines()) :] == job.all and job.alerts()


def test_older_events_expire_and_their_totals_hold(history):
    last = stored("-n", "1")
    sh("portcullis", "store", "--max-size", "4MiB")
    assert 1000 <= len(stored()) < 20000 and stored("-n", "1") == last
    assert "have expired" in sh("portcullis", "report")


def test_an_event_keeps_its_text_whatever_that_is(own_instance):
    run("true")
    to_format_3(own_instance)
    texts = ['{"a": 1.50, "\\u00e9":"\\/"}', '{"%s":1}' % ("k" * 40), "{ }"]
    with opened(own_instance) as db:
        db.executemany("UPDATE events SET fields = ? WHERE id = ?", zip(texts, (1, 2, 3)))
    sh("portcullis", "store", "--migrate")
    lines = sh("portcullis", "tail", "--json").splitlines()
    assert [line.partition('"alert":false,')[2] for line in lines] == [text[1:] for text in texts]


def test_a_damaged_event_is_not_hidden_in_a_block(own_instance):
    run("true")
    to_format_3(own_instance)
    with opened(own_instance) as db:
        db.execute("""UPDATE events SET fields = '{"cut' WHERE id = 2""")
    assert "--recover" in portcullis("store", "--migrate").stderr
    assert json.loads(sh("portcullis", "store", "--recover", "--json"))["lost_events"] == 1
    assert "unmigrated" not in sh("portcullis", "store", "--migrate")


def test_a_store_that_is_recovered_half_way_loses_nothing_more(history, own_instance):
    with opened(own_instance) as db:
        db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    left = unmigrated()
    with subprocess.Popen(["portcullis", "store", "--migrate"]) as migration:
        wait_for(lambda: unmigrated() < left * 0.8)
        migration.kill()
    zero_pages(
        own_instance / "events.db", pages_of(own_instance / "events.db", "events", "leaf")[-1]
    )
    kept = json.loads(sh("portcullis", "store", "--recover", "--json"))["events"]
    events = stored()
    sh("portcullis", "store", "--migrate")
    assert left - 30 < kept == len(events) <= left and stored() == events


def test_on_a_disk_that_it_nearly_fills_nothing_expires(history, own_instance):
    shutil.copytree(own_instance, "copy", symlinks=True)
    with small_disk(own_instance, store_bytes(own_instance) + (4 << 20) + PAGE):
        shutil.copytree("copy", own_instance, symlinks=True, dirs_exist_ok=True)
        s = Session()
        wait_for(lambda: not unmigrated())
        assert "expire" not in s.finish().stderr and stored()[0]["seq"] == 1


@pytest.mark.extended
@pytest.mark.skipif(not RELEASED.exists(), reason="the release is built only from git history")
def test_a_live_session_of_the_release_keeps_its_record_and_holds_the_migration_back(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{RELEASED.parent}:{os.environ['PATH']}")
        older = Session("--fail-on-deny", allow=[ALLOWED])
    older.process.send_signal(signal.SIGSTOP)
    older(connect, UNLISTED, 22)
    job = run(f"curl -s {UNLISTED}")
    refused = portcullis("store", "--migrate")
    older.process.send_signal(signal.SIGCONT)
    assert refused.returncode == 125 and f"process {older.process.pid}" in refused.stderr
    assert older.finish().status == 123 and len(older.alerts()) == 1 and not older.events("lost")
    sh("portcullis", "store", "--migrate")
    assert not unmigrated()
    assert all(stored("--session", s.name) == s.all for s in (older, job, run("true")))
