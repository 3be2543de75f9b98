# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Over a fleet's record, each command gives what it gives over the merged bundles of its nodes."""

import json
import os
import subprocess
from pathlib import Path

import files
import pytest
import url_volumes
from files import read, write
from fleets import desk, recorded, sql_as, with_uri
from harness import Session, ask, connect, portcullis, run
from lab.fleet import Fleet
from lab.system import wait_for

pytestmark = pytest.mark.heavy

HOSTILE = "'); DROP TABLE event_rows; --\\u0000\\\x1b[2J\"{}é\U0001f600\n"


def merged(fleet):
    fleet.catch_up()
    flags = []
    for node in fleet.nodes:
        with node:
            assert portcullis("export", "-o", f"{node.name}.gz").returncode == 0
        flags += ["--from", f"{node.name}.gz"]
    return flags


def timeless(text):
    """A report says when it was made."""
    return [line for line in text.splitlines() if "generated" not in line.lower()]


def compare(bundles, *words):
    expected, got = portcullis(*words, *bundles), portcullis(*words, "--fleet")
    assert expected.returncode != 125 and expected.stdout, expected.stderr
    assert got.returncode == expected.returncode, got.stderr
    assert timeless(got.stdout) == timeless(expected.stdout), words
    return got.stdout


def busy_day(fleet, place):
    """Two directories of one name stand for a network filesystem. Returns the sessions."""
    one, two, three = fleet.nodes
    here, there = Path("here").resolve(), Path("there").resolve()
    here.mkdir(), there.mkdir()
    with one:
        files.done(here, write, here / "replaced")
        a = files.done(
            here,
            lambda: [write(here / n) for n in ("note", "tmp")]
            and os.rename(here / "tmp", here / "replaced"),
        )
        b = url_volumes.done(place, "MKCOL d/", "PUT d/a", group="forks", name="dav")
    for name in ("note", "replaced", "later"):
        write(there / name)

    def relay():
        os.listdir(there), [read(there / name) for name in ("note", "replaced", "later")]
        write(there / "copy")

    with two:
        c = files.done(there, relay, unknown="foreign")
        d = files.done(there, read, there / "copy")
        e = url_volumes.done(
            place,
            "PROPFIND d/ 1",
            "GET d/a",
            "PUT d/b",
            foreign="taint",
            keep=["a.test:*"],
            name="dav",
        )
    with three:
        f = url_volumes.done(place, "GET d/b", foreign="taint", name="dav")
        g = Session("--label", "repo=web", allow=["a.test"])
        g(
            lambda: [
                ask("a.test"),
                connect("a.test", 443),
                ask("bad.test"),
                connect("192.0.2.20", 80),
            ]
        )
        g.finish()
    with one:
        h = files.done(here, write, here / "later")
    return a, b, c, d, e, f, g, h


@pytest.mark.only("best")
def test_every_command_agrees_with_the_merged_bundles(fleet, place, backend):
    a, b, c, d, e, f, g, h = sessions = busy_day(fleet, place)
    bundles = merged(fleet)
    middle = c.events("session_end")[0]["time"]
    for flags in (
        [],
        ["-n", 7],
        ["--session", e.id],
        ["--session", g.name],
        ["--type", "file,consume"],
        ["--alerts"],
        ["--since", middle],
        ["--until", middle],
        ["--host", "bad.test"],
        ["--label", "repo=web"],
        ["--verdict", "deny"],
    ):
        compare(bundles, "tail", "--json", *flags)
    compare(bundles, "tail", "--color", "never")
    compare(bundles, "ps", "--all")
    compare(bundles, "ps", "--all", "--json", "--label", "repo=web")
    for session in sessions:
        compare(bundles, "trace", "--json", "--session", session.id)
    for session in (a, b, e, g):
        compare(bundles, "report", "--json", "--trace", session.id)
        compare(bundles, "report", "--session", session.id)
    for name in ("cache:note", "dav:d/a", "dav:d", f"{place.url}/d/b"):
        compare(bundles, "trace", name)
    compare(bundles, "report", "--json")
    assert compare(bundles, "trace", "--exposed", "--session", a.id).split() == [c.id, d.id]
    assert compare(bundles, "trace", "--exposed", "--session", b.id).split() == [e.id, f.id]
    assert not desk("trace", "--exposed", "--session", h.id)
    Path("learned.yaml").write_text(compare(bundles, "policy", "learn", "--session", g.id))
    compare(bundles, "policy", "test", "learned.yaml", "--label", "repo=web")

    desk("export", "-o", "whole.gz")
    for words in (["tail", "--json"], ["trace", "--json", "--session", a.id], ["ps", "--all"]):
        compare(["--from", "whole.gz"], *words)


@pytest.mark.only("best")
def test_a_read_that_sums_up_many_writers_leads_to_each(fleet, volume):
    with fleet.nodes[0]:
        writers = [files.done(volume, write, volume / f"f{n}", group="ci") for n in range(40)]
        reader = files.done(volume, os.listdir, volume, group="ci")
        assert reader.events("consume", many_writers=True)
    bundles = merged(fleet)
    for writer in writers[::13]:
        assert reader.id in compare(bundles, "trace", "--exposed", "--session", writer.id)
        compare(bundles, "trace", "--json", "--session", writer.id)
    compare(bundles, "trace", "--json", "--session", reader.id)


@pytest.mark.only("best")
def test_a_long_record_is_read_in_pages_whether_a_path_is_common_or_rare(
    postgres, new_node, volume, monkeypatch
):
    fleet, node = Fleet(postgres), new_node("busy")
    fleet.join(node)
    monkeypatch.setenv("PORTCULLIS_FLEET", fleet.reader)
    for name in ("many", "many-not", "few"):
        (volume / name).mkdir()
    names = [f"{top}/{n}" for n in range(10) for top in ("many-not", "few")]
    names[9:9] = [f"many/{n}" for n in range(10100)]
    with node:
        session = files.done(volume, lambda: [write(volume / name) for name in names])
    fleet.catch_up()
    for top in ("many", "few"):
        expected = [e for e in session.events("file") if e["path"].startswith(f"{top}/")]
        assert recorded("--path", f"cache:{top}") == expected and len(expected) in (20, 20200)
    assert recorded("--session", session.id) == session.all
    assert recorded("--session", session.id, "-n", 2000) == session.all[-2000:]


def test_a_groups_long_record_comes_whole_across_a_lull(postgres, new_node, monkeypatch):
    fleet, node, count = Fleet(postgres), new_node("busy"), 220_000
    fleet.join(node)
    monkeypatch.setenv("PORTCULLIS_FLEET", fleet.reader)
    with node:
        session = run("true", policy={"group": "ci"})
    fleet.catch_up()
    node.stop()
    fleet.sql(
        f"""
        CREATE TABLE later (LIKE event_rows);
        INSERT INTO later (id, time, session, seq, nanoseconds, kind, type, verdict, fields)
        SELECT id + n, time + interval '1 year' + (n / 3 + n / 150000 * 1e6) * interval '1 ms',
            session, seq + n, 0, kind, type, verdict, '{{}}'
        FROM (SELECT * FROM event_rows ORDER BY id DESC LIMIT 1) e, generate_series(1, {count}) n;
        ALTER TABLE event_rows ATTACH PARTITION later DEFAULT;
        UPDATE nodes SET sent = sent + {count}
        """
    )
    numbers = [event["seq"] for event in recorded("--group", "ci")]
    assert numbers == list(range(1, len(session.all) + count + 1))


def test_following_misses_nothing_and_outlasts_a_restart(fleet):
    fleet.catch_up()
    words = ["portcullis", "tail", "--fleet", "--json", "-f", "-n", "1"]
    with subprocess.Popen(words, stdout=open("followed", "w")) as tail:
        try:
            expected = []
            wait_for(lambda: Path("followed").read_text())
            for node in fleet.nodes:
                with node:
                    expected += run("true").all
                    with fleet.server.stopped():
                        expected += run("true").all
            wait_for(lambda: Path("followed").read_text().count("\n") > len(expected))
        finally:
            tail.terminate()
    lines = Path("followed").read_text().splitlines()[1:]
    assert sorted(map(json.loads, lines), key=lambda event: event["time"]) == expected


@pytest.mark.only("best")
@pytest.mark.parametrize("options", ["", "ENCODING SQL_ASCII TEMPLATE template0"])
def test_text_from_a_session_stays_text(postgres, new_node, volume, monkeypatch, options):
    fleet, node = Fleet(postgres, options), new_node("odd")
    fleet.join(node)
    monkeypatch.setenv("PORTCULLIS_FLEET", fleet.reader)
    names = [HOSTILE.encode(), b"\xff\xfe", b"x" * 255]
    deep = volume.joinpath(*(os.urandom(120).hex() for _ in range(14)))
    deep.mkdir(parents=True)
    with node:
        writer = files.done(volume, lambda: [write(bytes(deep) + b"/" + name) for name in names])
        reader = files.done(volume, lambda: [read(bytes(deep) + b"/" + name) for name in names])
        command = run(["echo", HOSTILE], "--label", "x=\u00e9'\\")
    fleet.catch_up()
    assert recorded() == writer.all + reader.all + command.all
    assert reader.id in desk("trace", "--exposed", "--session", writer.id)
    assert "\x1b" not in desk("ps", "--all") + desk("report") + desk("tail", "--color", "never")
    assert "DROP TABLE event_rows" not in postgres.log.read_text()
    assert fleet.sql("SELECT count(*) FROM events WHERE fields IS NULL") == "0"


def test_the_view_serves_sql(fleet):
    with fleet.nodes[2]:
        session = Session("--label", "repo=shop", "--group", "ci", allow=["a.test"])
        session(ask, "view.bad.test")
        (denied,) = session.events("dns")
    fleet.catch_up()
    query = (
        "SELECT row_to_json(e) FROM portcullis.events e WHERE alert AND labels->>'repo' = 'shop'"
    )
    row = json.loads(sql_as(fleet, fleet.reader, query).stdout)
    same = ["node", "session", "session_id", "seq", "type", "verdict", "alert"]
    assert [row[key] for key in same] == [denied[key] for key in same]
    assert (row["group"], row["subject"]) == ("ci", "view.bad.test")
    assert row["fields"]["qtype"] == "A" and row["time"][:19] == denied["time"][:19]
    manual = (Path(__file__).parents[2] / "docs/fleet.md").read_text()
    assert all(f"`{column}`" in manual for column in row)
    for example in manual.split("\n```sql\n")[1:]:
        done = sql_as(fleet, fleet.reader, example.split("```")[0])
        assert "view.bad.test" in done.stdout, done.stderr


def test_reading_needs_no_root(fleet, monkeypatch):
    monkeypatch.setenv("HOME", "/nonexistent")
    with fleet.nodes[0]:
        session = run("true")
    fleet.catch_up()
    done = with_uri(fleet.reader, "tail", "--fleet", "--session", session.name, user=65534)
    assert done.returncode == 0 and "session_end" in done.stdout, done.stderr


def test_old_weeks_expire_but_no_session_that_only_claims_to_be_old(
    postgres, new_node, monkeypatch
):
    fleet, node = Fleet(postgres), new_node("aging")
    fleet.join(node)
    monkeypatch.setenv("PORTCULLIS_FLEET", fleet.reader)
    with node:
        old, new = run("true"), run("true")
    fleet.catch_up()
    own, days = f"x'{old.all[0]['session_id']}'::bigint", 20 * 86400 * 10**9
    fleet.sql(
        "SELECT add_week(week_of(now() - interval '20 days'));"
        f"UPDATE event_rows SET time = time - interval '20 days' WHERE session = {own};"
        f"UPDATE sessions SET started = started - {days}, ended = ended - {days}"
    )
    assert len(recorded()) == len(old.all + new.all)
    assert "keep events for 7 days" in fleet.manage("init", "--max-age", "7d")
    wait_for(lambda: fleet.sql("SELECT count(*) FROM weeks") == "1")
    assert recorded() == new.all and old.name not in desk("ps", "--all")
    assert "keep events for 7 days" in fleet.manage("init")
