"""Retention, masking, and a store that cannot be written."""

import json
import os
import signal
import sqlite3
import time
from errno import EPERM

import pytest
from files import done, read, write, writers
from harness import Session, connect, portcullis, run, send, stored
from lab.lab import ALLOWED, UDP_PORT, UNLISTED
from lab.system import mounted, wait_for
from stores import all_bytes, rows

pytestmark = pytest.mark.usefixtures("own_instance")


def store(*flags):
    shown = portcullis("store", "--json", *flags)
    assert shown.returncode == 0, shown.stderr
    return json.loads(shown.stdout)


@pytest.mark.heavy
def test_credentials_never_reach_the_store_unless_it_is_told_to_keep_them(own_instance):
    job = run(["sh", "-c", "/bin/echo --token s3same"])
    assert job.events("exec")[-1]["argv"] == ["/bin/echo", "--token", "***"]
    assert job.events("exec")[-1]["argv_masked"] and job.events()[0]["command_masked"]
    assert b"s3same" not in all_bytes(own_instance) and b"--token" in all_bytes(own_instance)
    assert store("--mask-argv", "off")["mask_argv"] is False
    assert run(["/bin/echo", "--token", "s3same"]).events("exec")[0]["argv"][2] == "s3same"


@pytest.mark.heavy
def test_defaults_and_bad_settings():
    run("true")
    assert (store()["max_size"], store()["max_age"]) == (4 << 30, 90 * 86400)
    for flags, words in [
        (["--max-size", "100"], "give it a unit"),
        (["--max-age", "0s"], "write unlimited"),
        (["--max-age", "soon"], "--max-age: 'soon'"),
        (["--max-age", "1s", "--group", "no-such"], "no group 'no-such'"),
    ]:
        refused = portcullis("store", *flags)
        assert refused.returncode == 125 and words in refused.stderr
    assert store("--max-size", "unlimited")["max_size"] is None and store()["max_age"] == 90 * 86400


@pytest.mark.only("best")
def test_old_events_expire_and_labels_stay_whole(volume):
    a = done(volume, write, volume / "f")
    gone = run("true")
    run("true")
    then = time.time() + 1
    wait_for(lambda: time.time() > then)
    store("--max-age", "1s")
    store("--max-age", "1h")
    assert not stored("--session", a.name) and gone.name not in portcullis("ps", "--all").stdout
    assert portcullis("unload").returncode == 0
    assert writers(done(volume, read, volume / "f")) == {a.name}
    shown = portcullis("trace", volume / "f").stdout
    assert f"└─ {a.name} " in shown and "of its events have expired" in shown


@pytest.mark.heavy
def test_a_flood_past_the_size_limit_expires_its_own_events_and_its_totals_hold(own_instance):
    store("--max-size", "1MiB")
    early = run(f"curl -s {UNLISTED}")
    s = Session("--quiet", "--fail-on-deny", allow=[ALLOWED])
    s(connect, UNLISTED, 22)
    for _ in range(25):
        s(lambda: {send(ALLOWED, UDP_PORT) for _ in range(4000)})
        stored("-n", "0")
    (end,) = s.events("session_end")
    assert s.status == 123 and end["totals"]["connections"] == 100000 and not s.events("lost")
    assert s.events("connect", addr=UNLISTED) and stored("--session", early.name) == early.all
    assert os.path.getsize(own_instance / "events.db") < 2 << 20
    assert "have expired" in s.stderr
    assert store("--max-size", "1MiB")["events"] >= 1000


@pytest.mark.alone
@pytest.mark.heavy
def test_a_collector_that_gets_little_cpu_commits_as_it_goes(own_instance):
    s = Session("--quiet", allow=[ALLOWED])
    s.process.send_signal(signal.SIGSTOP)
    assert s(lambda: {send(UNLISTED, UDP_PORT) for _ in range(80000)}) == {EPERM}
    db = sqlite3.connect(own_instance / "events.db")

    def let_it_run_for_a_moment():
        s.process.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        s.process.send_signal(signal.SIGCONT)
        time.sleep(0.005)
        return sum(row.verdict == "deny" for row in rows(db))

    committed = wait_for(let_it_run_for_a_moment)
    db.close()
    assert committed < 80000 == len(s.events(verdict="deny"))


@pytest.mark.heavy
def test_with_a_full_disk_and_ring_verdicts_hold_and_losses_are_exact(lab, own_instance):
    with mounted("x", own_instance, "tmpfs", options="size=128m"):
        s = Session("--quiet", allow=[ALLOWED])
        s.process.send_signal(signal.SIGSTOP)
        with pytest.raises(OSError):
            write(own_instance / "filler", data=bytes(128 << 20)), write(own_instance / "more")
        s.process.send_signal(signal.SIGCONT)
        assert s(lambda: {send(UNLISTED, UDP_PORT) for _ in range(150000)}) == {EPERM}
        assert s(connect, ALLOWED, 22) == 0 and not lab.wire.reached(UNLISTED, UDP_PORT)
        wait_for(lambda: "cannot store events for now" in s.stderr)
        os.unlink(own_instance / "filler")
        lost = sum(e["count"] for e in s.events("lost"))
        assert {e["reason"] for e in s.events("lost")} == {"the store's disk was full"}
        assert lost and len(s.events("connect") + s.events("flow")) + lost == 150002
        assert portcullis("unload").returncode == 0
