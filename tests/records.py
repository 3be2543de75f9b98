"""Made-up records for --from. `python3 records.py` prints the one in docs/report.png."""

import json
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path

START = datetime(2026, 1, 5, 2, 10)
REGISTRY, GIT = "registry.example.com", "git.example.com"
TAINTED = "the session is tainted, and tainted.allow does not keep it"


class Record:
    def __init__(self):
        self.events = []
        self.sessions = 0

    def job(self, name, at=0, group=None, node="ci-1", command=("npm", "test"), **fields):
        self.sessions += 1
        job = Job(self, name, f"{self.sessions * 0x9E3779B97F4A7C15 % 2**64:016x}", node, at)
        return job.add("session_start", group=group, command=command, mode="enforce", **fields)

    def lines(self):
        return "".join(json.dumps(event) + "\n" for event in self.events)

    def save(self, path="record.jsonl"):
        Path(path).write_text(self.lines())
        return path


class Job:
    """A session. Its methods add events, each `after` seconds after the last, and chain."""

    def __init__(self, record, name, id, node, at):
        self.record, self.name, self.id, self.node, self.at = record, name, id, node, at
        self.seq, self.tainted, self.taken = 0, False, None
        self.written = {}

    def add(self, kind, after=0.001, **fields):
        self.at += after
        self.seq += 1
        time = (START + timedelta(seconds=self.at)).isoformat(timespec="microseconds") + "000Z"
        who = {"node": self.node, "session": self.name, "session_id": self.id, "seq": self.seq}
        what = {"type": kind, "verdict": "allow", "alert": False, "pid": 4242, "comm": "node"}
        self.record.events.append({"v": 1, "time": time, **who, **what, **fields})
        return self

    def call(self, name, sent=900, received=40000, after=0.001):
        peer = {"proto": "tcp", "name": name, "addr": "192.0.2.10", "port": 443, "reason": name}
        return self.add("connect", after, **peer).add("flow", **peer, sent=sent, received=received)

    def deny(self, name, after=0.001, **fields):
        fields = {"reason": TAINTED if self.tainted else "no rule allows it", **fields}
        if self.taken and self.at + after - self.taken[0] <= 60:
            fields.update(finding="after_foreign", after_foreign=self.taken[1])
        return self.add("dns", after, verdict="deny", alert=True, name=name, qtype="A", **fields)

    def write(self, path, after=0.001):
        self.add("file", after, op="write", volume="cache", path=path)
        self.written[path] = self.record.events[-1]["time"]
        return self

    def take(self, path, writer, kind="foreign", after=0.001, taint=False, **more):
        fields = {"op": "read", "volume": "cache", "path": path, **more}
        if writer:
            fields.update(writer=writer.name, writer_id=writer.id)
        if writer and path in writer.written:
            fields.update(written=writer.written[path])
        if writer and writer.tainted:
            fields.update(reason_code="tainted_writer", reason="the writer was tainted")
        self.add(kind, after, **fields)
        if kind == "foreign":
            self.taken = (self.at, fields)
        if taint:
            self.tainted = True
            cause = f"read cache:{path}" + (f", written by {writer.name}" if writer else "")
            self.add("taint", alert=True, cause=cause, **fields)
        return self

    def end(self, status=0, after=0.001):
        return self.add("session_end", after, exit_status=status, tainted=self.tainted)


def worm():
    """A pull request poisons a cache. The taint passes through two builds, on two nodes."""
    record, dice = Record(), random.Random(1)

    def work(job, seconds):
        until = job.at + seconds
        while job.at < until:
            job.call(dice.choice([REGISTRY] * 5 + [GIT]), after=dice.expovariate(0.2))
            for _ in range(int(dice.expovariate(0.15))):
                job.write(f"npm/content/{dice.getrandbits(32):08x}", after=0.05)
        return job

    warm = work(record.job("warm-cache", 0, "release"), 110).write("npm/index.json").end()
    pull = work(record.job("pr-4182", 70, "forks"), 90).write("npm/postinstall.js")
    work(pull.deny("paste.example.com", 9), 40).end()
    docs = record.job("docs-771", 190, "main").take("npm/index.json", warm, "consume", 8)
    work(docs, 150).end()
    web = work(record.job("build-web-902", 250, "main"), 45)
    work(web.take("npm/postinstall.js", pull, taint=True), 20)
    web.deny("drop.example.com")
    work(web, 50).write("dist/bundle.js").deny("drop.example.com", 30).end(after=12)
    lint = work(record.job("lint-903", 290, "main", "ci-2"), 30).take("npm/postinstall.js", None)
    work(lint, 70).end()
    tests = work(record.job("e2e-904", 420, "main"), 30).take("dist/bundle.js", web, taint=True)
    work(work(tests, 25).deny("drop.example.com"), 90).end(1)
    pack = work(record.job("package-905", 450, "main"), 50).take("dist/bundle.js", web, taint=True)
    work(pack, 60).write("out/app.tgz").end(after=8)
    ship = work(record.job("publish-906", 600, "release", command=("npm", "publish")), 25)
    ship.take("out/app.tgz", pack, taint=True)
    for _ in range(3):
        ship.deny("upload.example.com", 18, comm="npm")
    ship.end(1, 10)
    return record


def busy(events, sessions=500):
    """Exactly so many events, of sessions that each take a few earlier ones' work."""
    record, dice, jobs = Record(), random.Random(1), []
    for n in range(sessions):
        job = record.job(f"job-{n}", 20 * n, "main")
        for writer in dice.sample(jobs, min(n, 3)):
            job.take(f"{writer.name}/0", writer, "foreign" if writer.tainted else "consume")
        if n % 50 == 49:
            job.take("job-0/1", jobs[0], taint=True).deny(f"drop-{n}.example.com", 5)
        while job.seq < events // sessions - 3:
            job.write(f"{job.name}/{job.seq}", after=dice.random())
        jobs.append(job.call(f"host-{n % 40}.example.com").end())
    return record


if __name__ == "__main__":
    sys.stdout.write((busy(int(sys.argv[1])) if sys.argv[1:] else worm()).lines())
