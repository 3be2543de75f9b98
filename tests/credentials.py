# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Made-up credentials, sessions that have one, and held requests."""

import json
import os
from pathlib import Path

from harness import portcullis
from inspected import SECURE, Inspected, network
from lab.system import wait_for

VALUE = "tok_made/up+0123456789abcdef"
URL = f"https://a.test:{SECURE}"


def token_file(value=VALUE, name="vault/token"):
    """Only root can read it. A second call puts a new file in its place."""
    path = Path(name).resolve()
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".new")
    draft.touch(0o600)
    draft.write_text(f"{value}\n")
    return draft.rename(path)


def credential(**keys):
    """TOKEN, for a.test. Unless `keys` say otherwise, it is from a file."""
    source = {} if "from" in keys else {"from": str(token_file())}
    entry = {"env": "TOKEN", "hosts": ["a.test:*"], **source, **keys}
    return {key: value for key, value in entry.items() if value is not None}


def holding(*others, policy=None, **keys):
    """The keywords of a Run that has it. Only the credential has a.test inspected."""
    allowed = {**network(), "allow": ["a.test:*", *others]}
    return {**allowed, "policy": {"credentials": [credential(**keys)], **(policy or {})}}


def variables_of(pid):
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


class Holder(Inspected):
    def __init__(self, *others, flags=(), popen=None, **keys):
        super().__init__("log", *flags, popen=popen, **holding(*others, **keys))
        self.stand_in = variables_of(self.pid)["TOKEN"]
        self.bearer = ("-H", f"Authorization: Bearer {self.stand_in}")


def with_variable(value=VALUE, **more):
    return {"env": {**os.environ, "TOKEN": value, **more}}


def pending():
    done = portcullis("pending", "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def held(count=1):
    """Waits until so many requests are held, and gives the last."""
    wait_for(lambda: len(pending()) == count)
    return pending()[-1]


def decide(verb, request, *flags):
    done = portcullis(verb, request["id"], *flags)
    assert done.returncode == 0, done.stderr
