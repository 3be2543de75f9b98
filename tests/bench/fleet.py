# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
A node and its fleet's database: delays, an idle node, ingest, and reads of shared volumes.

The server has its default settings and TLS, and its data is on the build directory's disk.
"""

import contextlib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from lab import system
from lab.caches import WebDav
from lab.fleet import Fleet, Node, bindfs_mounts
from lab.lab import BUILD
from lab.postgres import Postgres
from lab.system import sh, wait_for

from .compare import Round, compare, interleave, spread
from .rig import NAME, BenchLab, Worker, background, timed, under

EVENTS = 300_000
READS = 500
KNOCKS = """
import random, socket, time
for port in range(1000, 1050):
    time.sleep(random.uniform(0.1, 0.3))
    socket.socket().connect_ex(("192.0.2.20", port))
"""
READER = """
import http.client, sys, time
connection = http.client.HTTPConnection(sys.argv[1])
for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        connection.request("GET", "/file")
        assert connection.getresponse().read()
    print(time.perf_counter() - start, flush=True)
"""


@contextlib.contextmanager
def new_fleet(lab: BenchLab) -> Iterator[Fleet]:
    lab.make_certificate()
    with tempfile.TemporaryDirectory(dir=BUILD) as disk:
        os.chmod(disk, 0o755)
        with system.mounted(disk, lab.dir / "disk", flags=system.MS_BIND) as parent:
            with contextlib.closing(Postgres(lab, 5500, parent=parent)) as server:
                fleet = Fleet(server)
                os.environ["PORTCULLIS_FLEET"] = fleet.operator
                yield fleet
                del os.environ["PORTCULLIS_FLEET"]
                for node in fleet.nodes:
                    node.close()


def show_delays(title: str, seconds: list[float]) -> None:
    times = [value * 1000 for value in seconds]
    print(f"  {title:46}{spread(times, '.0f')}, at most {max(times):.0f}", flush=True)


def time_of(event: dict[str, str]) -> float:
    return datetime.fromisoformat(f"{event['time'][:26]}+00:00").timestamp()


def delays(fleet: Fleet, node: Node) -> None:
    print("\nDelays in a fleet: ms")
    follow = ["portcullis", "tail", "--fleet", "-f", "--json", "--type", "connect"]
    with background(*follow, stdout=subprocess.PIPE) as tail:
        assert tail.stdout
        with node, background(*under(), sys.executable, "-c", KNOCKS):
            lines = (tail.stdout.readline() for _ in range(50))
            seen = [-time_of(json.loads(line)) + time.time() for line in lines]
    show_delays("from an event to `tail --fleet -f`", seen)

    orders = []
    for n in range(30):
        with node:
            command = ["portcullis", "run", "-q", "--name", f"job{n}", "--", "cat"]
            job = subprocess.Popen(command, stdin=subprocess.PIPE)
        wait_for(lambda: fleet.sql(f"SELECT 1 FROM sessions WHERE name = 'job{n}'"))
        time.sleep(random.uniform(0, 0.1))
        orders.append(timed("sh", "-c", f"exec portcullis isolate --fleet job{n} >/dev/null"))
        job.communicate()
    show_delays("a whole `isolate --fleet`", orders)


def server_seconds(fleet: Fleet) -> float:
    """The processor time of the server's living processes."""
    main = fleet.server.process.pid
    pids = [str(main), *Path(f"/proc/{main}/task/{main}/children").read_text().split()]
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids) / 1e9


def idle(fleet: Fleet, node: Node) -> None:
    def share() -> float:
        before = server_seconds(fleet)
        time.sleep(20)
        return (server_seconds(fleet) - before) / 20

    with node.stopped():
        alone = share()
    time.sleep(5)
    more = share() - alone
    pids = fleet.sql("SELECT pid FROM pg_stat_activity WHERE usename LIKE '%node%'").split()
    maps = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    memory = sum(map(int, re.findall(r"Private_Dirty: +(\d+)", maps))) >> 10
    print(f"\nAn idle node: {len(pids)} connections, {memory} MiB, {more:.3%} of a processor")


def ingest(fleet: Fleet, node: Node) -> None:
    """The node sends a backlog. COPY gets the same rows from a file, in its binary form."""
    Path("volume").mkdir()
    with node:
        prefix = under(volumes=[{"path": os.path.abspath("volume")}])
    with node.stopped(), node:
        with Worker(prefix, "create", "volume") as worker:
            for _ in range(EVENTS // 1000):
                worker.each_of(1000)
                time.sleep(0.02)
    fleet.catch_up()
    rows = int(fleet.sql("SELECT count(*) FROM event_rows"))
    psql = fleet.server.psql(fleet.owner, "-c")
    sh(
        *psql,
        r"\copy (SELECT * FROM portcullis.event_rows ORDER BY id) TO rows WITH (FORMAT binary)",
    )
    size = int(fleet.sql("SELECT sum(pg_total_relation_size(name::text)) FROM weeks"))

    def send() -> float:
        node.stop()
        fleet.sql("TRUNCATE event_rows; UPDATE nodes SET cursor = NULL, sent = 0; CHECKPOINT")
        start = time.perf_counter()
        node.start()
        fleet.sql(
            f"DO $$ BEGIN WHILE (SELECT max(sent) FROM nodes) < {rows} LOOP"
            " PERFORM pg_sleep(0.02); END LOOP; END $$"
        )
        return rows / (time.perf_counter() - start)

    def copy(like: str) -> Round:
        def once() -> float:
            sh(*psql, f"CREATE TABLE portcullis.copied (LIKE portcullis.event_rows {like})")
            fleet.sql("CHECKPOINT")
            seconds = timed(*psql, r"\copy portcullis.copied FROM rows WITH (FORMAT binary)")
            fleet.sql("DROP TABLE copied")
            return rows / seconds

        return once

    turns = {"COPY, with the same indexes": copy("INCLUDING ALL"), "an agent": send}
    rates = interleave({**turns, "COPY, with no index": copy("")}, 3)
    print(f"\n{rows:,} events of one node, of {size // rows} bytes each: events a second")
    for name, values in rates.items():
        print(f"  {name:46}{spread(values, ',.0f')}", flush=True)


def reads(lab: BenchLab, fleet: Fleet, node: Node, other: Node) -> None:
    """The file's writer is on another node."""
    WebDav(lab)
    server = f"{NAME}:{WebDav.PLAIN}"
    policy = {"network": {"allow": [server]}, "volumes": [{"url": f"http://{server}"}]}
    with other:
        sh(*under(group="ci", **policy), "curl", "-fsS", "-X", "PUT", "-d", "x", f"{server}/file")

    def turn(stack: contextlib.ExitStack) -> Round:
        words = [*under(group="ci", **policy), sys.executable, "-c", READER, server]
        pipe = subprocess.PIPE
        reader = stack.enter_context(
            subprocess.Popen(list(map(str, words)), stdin=pipe, stdout=pipe)
        )

        def once() -> float:
            assert reader.stdin and reader.stdout
            os.write(reader.stdin.fileno(), b"%d\n" % READS)
            return float(reader.stdout.readline()) / READS

        return once

    def ask() -> float:
        script = "\\timing on\n" + "SELECT 1;\n" * READS
        said = sh(*fleet.server.psql(fleet.reader), input=script)
        return sum(map(float, re.findall(r"Time: ([\d.]+)", said))) / 1000 / READS

    with contextlib.ExitStack() as stack:
        turns = {"in no fleet": turn(stack)}
        with node:
            turns["in a fleet"] = turn(stack)
        compare("A GET in a volume behind a URL", "µs", 9, {**turns, "psql's `SELECT 1`": ask})


def late_action(node: Node, other: Node) -> None:
    """Each file is read as soon as it has been written, through another FUSE mount."""

    def start(place: str, script: str, **pipes: Any) -> subprocess.Popen[bytes]:
        volume = {"path": os.path.abspath(place), "name": "cache", "foreign": "kill"}
        words = [*under(volumes=[{**volume, "unknown": "trust"}]), "sh", "-c", script]
        return subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, **pipes)

    def once(name: str) -> float:
        with node:
            script = f"echo; read _; read _ <there/{name}; read _"
            reader = start("there", script, stdin=subprocess.PIPE, bufsize=0)
        assert reader.stdin and reader.stdout
        reader.stdout.readline()
        time.sleep(random.uniform(0, 0.1))
        with other:
            writer = start("here", f"echo x >here/{name}; echo; cat", stdin=subprocess.PIPE)
        assert writer.stdout
        with reader, writer:
            writer.stdout.readline()
            read = time.perf_counter()
            reader.stdin.write(b"\n")
            assert reader.wait()
            return time.perf_counter() - read

    with bindfs_mounts("here", "there"):
        print("\nThe late action on a network filesystem: ms")
        show_delays("from the read to the reader's end", [once(f"f{n}") for n in range(30)])


def main(lab: BenchLab) -> None:
    with new_fleet(lab) as fleet:
        node = Node(lab, "node")
        fleet.join(node)
        delays(fleet, node)
        idle(fleet, node)
        ingest(fleet, node)
        other = Node(lab, "other")
        fleet.join(other)
        reads(lab, fleet, node, other)
        late_action(node, other)
