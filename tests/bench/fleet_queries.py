# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
Ten million events of 100 nodes in a fleet's database: how soon queries print.

They are made in SQL, and are those of queries.py, with each job on the next node.
"""

import time

from .fleet import new_fleet
from .queries import JOBS, START, show_queries
from .rig import BenchLab, timed

NODES = 100
CONNECT, FILE, CONSUME = 2, 5, 8  # as in include/pc/event.h
FILL = f"""
INSERT INTO nodes (name, heard, sent)
SELECT 'node-' || i, now(), {JOBS} / {NODES} * 1000 + 1000 FROM generate_series(1, {NODES}) i;
SELECT add_volume('cache', '/srv/cache');
INSERT INTO sessions (id, node, name, started, ended, status, details, roots, "group")
SELECT i, i % {NODES} + 1, 'job-' || i, {START} + i * 1e9, {START} + (i + 1) * 1e9, 0,
    '{{"group":"ci"}}', ARRAY['{{"volume":"cache","prefix":"","path":"/srv/cache"}}'], 'ci'
FROM generate_series(1, {JOBS}) i;
INSERT INTO contacts
SELECT j, format('h%s.example.com', h), {START} + j * 1e9 + 801e6, {START} + j * 1e9 + 999e6, 0
FROM generate_series(1, {JOBS}) j, generate_series(0, 9) h;

CREATE TABLE made (LIKE event_rows);
INSERT INTO made SELECT first_id(job::integer % {NODES} + 1) + job / {NODES} * 1000 + seq,
    time_of({START} + job * 1000000000 + seq * 999000), job, seq,
    CASE WHEN type <> 'connect' THEN owner * 1000 + item END,
    CASE WHEN type = 'consume' THEN owner END,
    CASE WHEN type = 'consume' THEN {START} + owner * 1000000000 + 800000000 END, NULL, 0,
    CASE type WHEN 'connect' THEN {CONNECT} WHEN 'file' THEN {FILE} ELSE {CONSUME} END,
    type, 'allow',
    CASE type WHEN 'connect' THEN 'contact' WHEN 'file' THEN 'change' ELSE 'read' END,
    CASE WHEN type <> 'connect' THEN 'cache' END,
    CASE type WHEN 'file' THEN 'write' WHEN 'consume' THEN 'read' END,
    CASE WHEN type = 'connect' THEN host ELSE path END,
    '{{"reason":"","reason_code":"none","pid":4711,"ppid":1,"uid":1000,"comm":"node",'
    || '"exe":"/usr/bin/node",' || CASE type
        WHEN 'connect' THEN format('"proto":"tcp","addr":"192.0.2.1","port":443,"name":"%s"', host)
        WHEN 'file' THEN format('"volume":"cache","op":"write","path":"%s","object":"%s"',
            path, lpad(to_hex(owner * 1000 + item), 16, '0'))
        ELSE format('"volume":"cache","op":"read","path":"%s","object":"%s","writer":"job-%s",'
            '"writer_id":"%s","written":"%s.800000000Z"', path,
            lpad(to_hex(owner * 1000 + item), 16, '0'), owner, lpad(to_hex(owner), 16, '0'),
            to_char(to_timestamp({START // 10**9} + owner) AT TIME ZONE 'UTC',
                'YYYY-MM-DD"T"HH24:MI:SS'))
        END || '}}'
FROM (SELECT *, format('objects/%s/%s-%s', lpad(to_hex(owner % 256), 2, '0'), owner, item) AS path,
        format('h%s.example.com', seq % 10) AS host
    FROM (SELECT job, seq, seq % 300 AS item,
            CASE WHEN seq <= 500 AND job > 20 THEN 'consume' WHEN seq <= 800 THEN 'file'
                ELSE 'connect' END AS type,
            CASE WHEN seq <= 500 AND job > 20 THEN job - 1 - seq % 20 ELSE job END AS owner
        FROM generate_series(1, {JOBS}::bigint) job, LATERAL generate_series(1, 1000 + 0 * job) seq
    ) step) event;
INSERT INTO event_counts SELECT id, 1000, 1000 FROM sessions;
INSERT INTO known_edges
SELECT session, writer, nanoseconds_of(min(time)), max(written), count(*), 0 FROM made
WHERE writer IS NOT NULL GROUP BY 1, 2;
SET maintenance_work_mem = '1GB';
ALTER TABLE event_rows ATTACH PARTITION made FOR VALUES FROM (MINVALUE) TO (MAXVALUE);
VACUUM ANALYZE;
CHECKPOINT;
"""


def main(lab: BenchLab) -> None:
    with new_fleet(lab) as fleet:
        start = time.monotonic()
        fleet.sql(FILL)
        size = int(fleet.sql("SELECT pg_total_relation_size('made')"))
        print(f"\n{JOBS * 1000:,} events of {NODES} nodes, in {size >> 20:,} MiB", end="")
        print(f"; made in {time.monotonic() - start:.0f} s")
        show_queries("--fleet")
        seconds = timed("sh", "-c", "portcullis report --fleet --trace job-9001 >/dev/null")
        print(f"{seconds:7.1f} s for `report --trace`, reaching 1,000 jobs")
