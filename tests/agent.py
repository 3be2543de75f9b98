# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Running the agent from tests, in the place of systemd."""

import json
import os
import select
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

from harness import select_events
from lab.system import PATIENCE, wait_for

ADDRESS = "127.0.0.1:9474"


def get(path, address=ADDRESS):
    """The status and the body."""
    try:
        with urllib.request.urlopen(f"http://{address}{path}", timeout=PATIENCE) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def metrics():
    lines = get("/metrics")[1].splitlines()
    pairs = (line.removeprefix("portcullis_").split() for line in lines if line[0] != "#")
    return {name: int(value) for name, value in pairs}


def write_config(**config):
    """In one step, and unless it says otherwise, with the events in a file."""
    Path("agent.new").write_text(json.dumps({"events": "events.jsonl", **config}, indent=1))
    os.rename("agent.new", "agent.yaml")
    return Path("agent.yaml").resolve()


def written(kind=None, file="events.jsonl", **fields):
    lines = Path(file).read_text().splitlines(keepends=True)
    return select_events([json.loads(line) for line in lines if line[-1] == "\n"], kind, **fields)


class Agent:
    """Returns once it is ready, with agent.yaml of the working directory."""

    started = []

    def __init__(
        self, program="portcullis", stdout=subprocess.DEVNULL, flags=(), meanwhile=None, **variables
    ):
        Path("notify").unlink(missing_ok=True)
        self.notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notices.bind("notify")
        self.log = Path("agent.log").resolve()
        with open(self.log, "a") as log:
            self.process = subprocess.Popen(
                [program, "agent", "--config", "agent.yaml", *flags],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=log,
                env={**os.environ, "NOTIFY_SOCKET": os.path.abspath("notify"), **variables},
            )
        self.started.append(self)
        if meanwhile:
            meanwhile()
        self.await_notice("READY=1")

    def await_notice(self, line):
        notice = ""
        while line not in notice.splitlines():
            wait_for(lambda: select.select([self.notices], [], [], 0.1)[0] or self.process.poll())
            assert select.select([self.notices], [], [], 0)[0], self.log.read_text()
            notice = self.notices.recv(4096).decode()
        return notice

    def reload(self):
        self.process.send_signal(signal.SIGHUP)
        self.await_notice("RELOADING=1")
        return self.await_notice("READY=1")

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.notices.close()
        return self.process.wait(PATIENCE)
