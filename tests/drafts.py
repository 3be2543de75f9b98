# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Running `policy learn` and `policy test`, and made-up records for them."""

import json
from pathlib import Path

from harness import portcullis, run
from lab.lab import ALLOWED, RESOLVER


def naming(*jobs):
    return [word for job in jobs for word in ("--session", job.name)]


class Draft:
    """What `policy learn` prints, in draft.yaml, and the policy that this is."""

    def __init__(self, *flags, **options):
        learned = portcullis("policy", "learn", *flags, **options)
        assert learned.returncode == 0, learned.stderr
        self.text, self.warnings = learned.stdout, learned.stderr
        Path("draft.yaml").write_text(self.text)
        checked = portcullis("policy", "check", "--json", "draft.yaml")
        assert checked.returncode == 0, checked.stderr + self.text
        self.policy = json.loads(checked.stdout)
        self.network = self.policy["network"]
        self.allow = self.network["allow"]

    def line(self, text):
        (found,) = [line for line in self.text.splitlines() if text in line]
        return found

    def passes(self, command):
        job = run(command, "--policy", "draft.yaml")
        assert (job.status, job.alerts()) == (0, []), job.stderr + self.text
        assert portcullis("policy", "test", "draft.yaml", *naming(job)).returncode == 0
        return job


def learn(command, *flags, **options):
    job = run(command, "--audit", *flags, **options)
    assert job.status == 0, job.stderr
    draft = Draft(*naming(job))
    draft.job = job
    return draft


def replay(policy, *flags):
    """The outcome for each job, by its name."""
    Path("tested.json").write_text(json.dumps(policy))
    tested = portcullis("policy", "test", "tested.json", "--json", *flags)
    outcomes = {o["session"]: o for o in map(json.loads, tested.stdout.splitlines())}
    assert tested.returncode == any(o["broken"] for o in outcomes.values()), tested.stderr
    return outcomes


def denials(job, policy=None, **network):
    outcome = replay({"network": network, **(policy or {})}, *naming(job))[job.name]
    return [f"{denial['what']}: {denial['reason']}" for denial in outcome["denials"]]


def craft(*events, start=None, name="job.jsonl", session=1, time="2026-01-05T09:00:00Z"):
    """Writes one session's record, and gives the option that reads it."""
    common = {"v": 1, "time": time, "node": "n", "session": f"job{session}", "verdict": "audit"}
    common.update(session_id=f"{session:016x}", comm="tool", reason_code="no_rule")
    first = {"type": "session_start", "verdict": "allow", "resolvers": [RESOLVER], **(start or {})}
    events = [first, *events, {"type": "session_end", "verdict": "allow"}]
    lines = [json.dumps({**common, "seq": seq, **e}) for seq, e in enumerate(events, 1)]
    Path(name).write_text("\n".join(lines) + "\n")
    return "--from", name


def lookup(name, **fields):
    event = {"type": "dns", "name": name, "qtype": "A", "resolver": RESOLVER, "answers": [ALLOWED]}
    return {**event, **fields}


def call(name, port=443, **fields):
    event = {"type": "connect", "proto": "tcp", "addr": ALLOWED, "port": port, "name": name}
    return {**event, **fields}
