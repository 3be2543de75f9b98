"""A command that changes things finishes and records it, whatever becomes of its output."""

import contextlib
import fcntl
import json
import os
import pty
import resource
import signal
import subprocess
import termios

import pytest
from files import done, write
from harness import Session, portcullis, stored
from lab.system import PATIENCE, wait_for

COUNT = 300


@pytest.fixture
def writer(volume):
    return done(volume, lambda: [write(volume / f"{n:0100}") for n in range(COUNT)])


def start(*words, **options):
    return subprocess.Popen(["env", "--default-signal", "portcullis", *map(str, words)], **options)


def recorded(word):
    """The paths in the newest session of that command, and its stored exit status."""
    events = stored("--session", f"volume-{word}")
    rows = json.loads(portcullis("ps", "--all", "--json").stdout)
    (row,) = [row for row in rows if row["session_id"] == events[0]["session_id"]]
    ends = [e["exit_status"] for e in events if e["type"] == "session_end"]
    assert ends == [row["exit_status"]] or (ends, row["exit_status"]) == ([], None)
    return {e["path"] for e in events if e["type"] == "control"}, row["exit_status"]


def left(volume):
    return {name for name in os.listdir(volume) if name.isdigit()}


@contextlib.contextmanager
def pipe(state):
    reader, end = os.pipe()
    with open(reader, "rb") as reading, open(end, "wb", buffering=0) as writing:
        if state == "closed":
            reading.close()
        else:
            writing.write(b"\n" * fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 4096))
        yield reading, writing


@contextlib.contextmanager
def broken(how):
    """Options for a process whose output fails, and the status that it should then have."""
    if how == "closed pipe":
        with pipe("closed") as (_, end):
            yield {"stdout": end, "stderr": end}, 0
        return
    limit = 1 << 40

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    with open("/dev/full" if how == "full disk" else "output", "wb") as file:
        file.seek(limit)
        yield {"stdout": file, "stderr": file, "preexec_fn": limited}, 125


@pytest.mark.parametrize("how", ["closed pipe", "full disk", "file size limit"])
def test_volume_commands_finish_when_their_output_fails(volume, writer, how):
    names = left(volume)
    for word, remaining in ("quarantine", set()), ("restore", names), ("accept", names):
        with broken(how) as (options, status):
            command = start("volume", word, volume, "--writer", writer.id, **options)
            assert command.wait(PATIENCE) == status
        assert (recorded(word), left(volume)) == ((names, status), remaining)


def test_commands_on_sessions_finish_when_their_output_is_closed():
    session = Session()
    for word in "distrust", "freeze", "thaw", "isolate":
        with broken("closed pipe") as (options, _):
            assert start(word, "no-such-session", session.id, **options).wait(PATIENCE) == 125
        assert stored("--session", session.id, "--type", "control")[-1]["action"] == word


def test_output_that_nobody_reads_holds_up_no_work_and_is_not_lost(volume, writer):
    with pipe("full") as (reading, end):
        command = start("volume", "quarantine", volume, "--writer", writer.id, stdout=end)
        end.close()
        wait_for(lambda: not left(volume))
        assert len(reading.read().strip().splitlines()) == COUNT
    assert command.wait(PATIENCE) == 0


def test_a_terminal_that_hangs_up(volume, writer):
    names, (master, terminal) = left(volume), pty.openpty()
    termios.tcflow(terminal, termios.TCOOFF)
    command = start(
        *("volume", "quarantine", volume, "--writer", writer.id),
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
    )
    os.close(terminal)
    wait_for(lambda: len(left(volume)) < COUNT)
    os.close(master)
    assert command.wait(PATIENCE) == 0
    assert (recorded("quarantine"), left(volume)) == ((names, 0), set())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_command_that_is_killed_has_recorded_how_far_it_came(volume, writer, number):
    names = left(volume)
    with pipe("full") as (_, end):
        command = start("volume", "quarantine", volume, "--writer", writer.id, stdout=end)
        wait_for(lambda: len(left(volume)) < COUNT)
        command.send_signal(number)
        assert command.wait(PATIENCE) == -number
    (paths, status), moved = recorded("quarantine"), names - left(volume)
    if number == signal.SIGKILL:
        assert status is None and moved <= paths and len(paths - moved) <= 1
    else:
        assert (paths, status) == (moved, 128 + number)
    assert portcullis("volume", "restore", volume).returncode == 0
    assert left(volume) == names


def test_a_command_that_fails_stores_that_status(volume, writer):
    assert portcullis("volume", "accept", volume, "missing").returncode == 125
    assert recorded("accept") == (left(volume), 125)


def test_a_command_that_is_interrupted_while_it_reads_its_list_changes_nothing():
    session = Session()
    command = start("isolate", session.id, "-", stdin=subprocess.PIPE)
    command.stdin.write(b"\n" * (1 << 17))
    command.stdin.flush()
    command.send_signal(signal.SIGINT)
    command.communicate(timeout=PATIENCE)
    assert command.returncode == -signal.SIGINT
    assert stored("--session", session.id, "--type", "control") == []
