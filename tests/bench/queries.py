"""
Ten million stored events: their migration, how soon queries print, and how long `trace` takes.

The events are made in SQL, in the form that portcullis 0.2 gave them. Each of 10,000 jobs has
1,000: it takes 500 files from the 20 jobs before it, writes 300 and makes 200 connections.
"""

import contextlib
import os
import sqlite3
import statistics
import subprocess
import time
from pathlib import Path

from lab.lab import BUILD, Lab
from lab.store_size import peak_size, store_bytes
from lab.system import sh

from .rig import timed, under

JOBS = int(os.environ.get("PORTCULLIS_BENCH_JOBS", 10_000))
START = int(time.time() - JOBS - 60) * 10**9
MIGRATE = ["portcullis", "store", "--migrate"]

FILL = f"""
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -2000000;
CREATE TEMP TABLE n AS WITH RECURSIVE c(i) AS (
    SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 10000) SELECT i FROM c;
INSERT INTO volumes VALUES ('cache', '/srv/cache');
INSERT INTO sessions (id, name, node, started, ended, status, details)
    SELECT i, 'job-' || i, 'node', {START} + i * 1e9, {START} + (i + 1) * 1e9, 0,
    '{{"group":"ci","roots":[{{"volume":"cache","prefix":"","path":"/srv/cache"}}]}}'
    FROM n WHERE i <= {JOBS};
INSERT INTO events SELECT NULL, job, seq, at, type, 'allow', 0,
    '{{"reason":"","reason_code":"none","pid":4711,"ppid":1,"uid":1000,"comm":"node",'
    || '"exe":"/usr/bin/node",' || substr(CASE type
        WHEN 'connect' THEN json_object('proto', 'tcp', 'addr', '192.0.2.1', 'port', 443,
            'name', host)
        WHEN 'file' THEN json_object('volume', 'cache', 'op', 'write', 'path', path,
            'object', printf('%016x', object))
        ELSE json_object('volume', 'cache', 'op', 'read', 'path', path,
            'object', printf('%016x', object), 'writer', 'job-' || owner,
            'writer_id', printf('%016x', owner), 'written',
            strftime('%Y-%m-%dT%H:%M:%S.800000000Z', {START // 10**9} + owner, 'unixepoch'))
        END, 2),
    iif(type = 'connect', host, path), iif(type = 'connect', NULL, object),
    iif(type = 'consume', owner, NULL)
    FROM (SELECT *, printf('objects/%02x/%d-%d', owner % 256, owner, item) AS path,
            owner * 1000 + item AS object, printf('h%d.example.com', seq % 10) AS host
        FROM (SELECT j.i AS job, e.i AS seq, {START} + j.i * 1000000000 + e.i * 999000 AS at,
            iif(e.i <= 500 AND j.i > 20, 'consume', iif(e.i <= 800, 'file', 'connect')) AS type,
            iif(e.i <= 500 AND j.i > 20, j.i - 1 - e.i % 20, j.i) AS owner, e.i % 300 AS item
            FROM n j CROSS JOIN n e WHERE j.i <= {JOBS} AND e.rowid <= 1000));
INSERT INTO edges SELECT j.i, j.i - w.i,
    {START} + j.i * 1000000000 + iif(w.i = 1, 20, w.i - 1) * 999000,
    {START} + (j.i - w.i) * 1000000000 + 800000000, 25, 0, NULL, 0
    FROM n j CROSS JOIN n w WHERE j.i BETWEEN 21 AND {JOBS} AND w.rowid <= 20;
INSERT INTO contacts SELECT j.i, printf('h%d.example.com', h.i - 1), {START} + j.i * 1000000000
    + 801000000, {START} + j.i * 1000000000 + 999000000, 0
    FROM n j CROSS JOIN n h WHERE j.i <= {JOBS} AND h.rowid <= 10;
"""


def fill(path: Path) -> None:
    """The indexes are built afterwards, which is quicker and gives the same ones."""
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        of_events = (
            "SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND tbl_name = 'events'"
        )
        db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
        indexes = db.execute(of_events).fetchall()
        db.executescript("".join(f"DROP INDEX {name};" for name, _ in indexes) + FILL)
        db.executescript("".join(f"{sql};" for _, sql in indexes) + "PRAGMA journal_mode = WAL;")


def migrate(state: Path, job: list[object]) -> None:
    before, starts, begun = store_bytes(state), [], time.monotonic()
    with peak_size(state) as peak, subprocess.Popen(MIGRATE, stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            starts.append(timed(*job, "true") * 1000)
            time.sleep(0.5)
    assert command.returncode == 0
    print(
        f"migrated in {time.monotonic() - begun:.0f} s, from {before >> 20:,} MiB"
        f" by at most {peak[0] >> 20:,} to {store_bytes(state) >> 20:,}\n"
        f"{len(starts)} starts meanwhile: {statistics.median(starts):.0f} ms;"
        f" the slowest took {[round(t) for t in sorted(starts)[-3:]]}"
    )


def once(words: list[str]) -> tuple[float, int]:
    """Seconds to the first line, which for `trace` comes when it has all; and the peak in KiB."""
    command = ["/usr/bin/time", "-f", "%M", "-o", "peak", str(BUILD / "portcullis"), *words]
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline(), words
        seconds = time.monotonic() - start
    with open("peak") as peak:
        return seconds, int(peak.read().split()[-1])


def show_queries(*flags: str) -> None:
    middle, last = JOBS // 2, JOBS - 30
    file = f"objects/{middle % 256:02x}/{middle}-7"
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START // 10**9 + middle))
    for line in [
        f"tail --session job-{middle}",
        f"tail --path cache:{file}",
        "tail --path /srv/cache/objects/7f",
        "tail --path cache:objects",
        "tail --host h3.example.com",
        f"tail --since {since}",
        "tail -n 10",
        f"trace cache:{file}",
        f"trace --session job-{middle}",
        f"trace --exposed --session job-{last}",
        "trace --exposed --session job-1",
    ]:
        runs = [once([*line.split(), *flags]) for _ in range(5)]
        times = [seconds * 1000 for seconds, _ in runs]
        peak = max(kib for _, kib in runs) >> 10
        print(
            f"{statistics.median(times):7.0f} ms, at most {max(times):5.0f}; {peak:3} MiB  {line}",
            flush=True,
        )


def main(lab: Lab) -> None:
    sh("portcullis", "store", "--max-size", "unlimited")
    state = Path(os.environ["PORTCULLIS_STATE_DIR"])
    fill(state / "events.db")
    print(f"\n{JOBS * 1000:,} events")
    migrate(state, under())
    show_queries()
