"""`tail`'s looks, its speed, and the filters by path, host and alert."""

import os
import pty
import select
import subprocess
import time

import pytest
from files import done
from harness import Session, ask, connect, portcullis, run, stored
from lab.lab import ALLOWED, UNLISTED
from lab.system import PATIENCE


def test_hosts_and_alerts():
    s = Session(allow=["a.test:22", "*.wild.test"])
    s(lambda: (ask("a.test"), connect(ALLOWED, 22), connect(UNLISTED, 22), ask("x.y.wild.test")))
    s.finish()

    def types(*flags):
        return sorted(e["type"] for e in stored("--session", s.name, *flags))

    assert types("--host", "A.Test.") == ["connect", "dns", "flow"]
    assert types("--host", ALLOWED) == ["connect", "flow"]
    assert types("--host", "*.wild.test") == ["dns"] and types("--host", "wild.test") == []
    assert types("--host", "' OR 1 --") == []
    assert [e["addr"] for e in stored("--session", s.name, "--alerts")] == [UNLISTED]
    assert stored("--alerts", "--host", UNLISTED, "-n", "1")[0]["session"] == s.name


@pytest.mark.only("best")
def test_paths(volume):
    name, paths = volume.parent.name, ["a", "a/b", "a/b/c", "a.b", "a0", "%"]
    s = done(volume, lambda: [os.mkdir(volume / path) for path in paths], name=name)

    def found(path, *flags):
        return [e["path"] for e in stored("--path", path, *flags)]

    assert found(volume / "a") == found(f"{name}:a/") == found("volume/a") == paths[:3]
    assert found(volume) == paths and found(f"{name}:%") == ["%"]
    assert found("a/b", "--session", s.name) == paths[1:3]
    assert found(volume / "a", "-n", "1") == ["a/b/c"]


def on_terminal(*flags, **variables):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    subprocess.run(
        ["portcullis", "tail", "-n", "3", *flags], stdout=theirs, env=environment, check=True
    )
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    return shown


def test_columns_line_up_and_colour_is_for_terminals():
    long = portcullis("run", "--name", "a-session-with-a-long-name-é", "true")
    run(f"curl -s {UNLISTED}")
    rows = portcullis("tail", "-n", "7").stdout.splitlines()
    assert (
        long.returncode == 0
        and len({row.index(" deny " if " deny " in row else " allow ") for row in rows}) == 1
    )
    assert "\x1b" not in "".join(rows)
    assert "\x1b[1;31mdeny\x1b[0m" in on_terminal()
    assert "\x1b" not in on_terminal(NO_COLOR="1") + on_terminal("--json")
    assert "\x1b" in portcullis("tail", "-n", "1", "--color", "always").stdout


@pytest.mark.alone
@pytest.mark.heavy
def test_follow_shows_an_event_within_100_ms():
    s = Session()
    command = ["portcullis", "tail", "-f", "--json", "--session", s.name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as tail:
        tail.stdout.readline(), tail.stdout.readline()
        delays = []
        for _ in range(11):
            start = s(lambda: (time.monotonic(), connect(UNLISTED, 22))[0])
            assert select.select([tail.stdout], [], [], PATIENCE)[0]
            delays.append(time.monotonic() - start)
            assert b'"connect"' in tail.stdout.readline()
        tail.kill()
    assert sorted(delays)[5] < 0.1
