"""`run` as a wrapper, and what it tells its user."""

import ctypes
import json
import os
import re
import signal
import struct
import subprocess
import sys
from errno import EPERM
from pathlib import Path

import pytest
from harness import Run, Session, connect, portcullis, process_state, run
from lab import system
from lab.lab import ALLOWED, ALLOWED6, BUILD, UNLISTED, UNLISTED6

SYS_CLONE3 = 435
COMMON = (
    "v time node session session_id seq type verdict reason alert pid ppid uid comm exe".split()
)


def test_the_main_job(lab):
    script = "curl -sS https://packages.example.test/; curl -sS https://chatbot.example.test/"
    result = run(script, "--allow", "packages.example.test")
    assert (result.status, result.stdout) == (6, "hello from the lab\n")
    assert lab.web.requests == [("packages.example.test", "/")]
    assert not lab.wire.carried(b"chatbot") and "chatbot" not in lab.dns_log.read_text()

    events = result.events()
    assert all(key in event for event in events for key in COMMON)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}Z", e["time"]) for e in events)
    assert events[0]["time"] < events[1]["time"] < events[-2]["time"] < events[-1]["time"]
    assert events[0]["policy"]["network"]["allow"] == ["packages.example.test"]
    assert (events[-1]["type"], events[-1]["exit_status"]) == ("session_end", 6)
    shell, curl = result.events("exec")[:2]
    assert curl["argv"] == ["curl", "-sS", "https://packages.example.test/"]
    for kind in ("dns", "connect", "server_name", "flow"):
        event = result.events(kind, name="packages.example.test")[0]
        assert (event["pid"], event["ppid"], event["uid"]) == (curl["pid"], shell["pid"], 0)
        assert (event["comm"], event["exe"]) == ("curl", "/usr/bin/curl")


def test_the_very_first_connect_is_denied(lab):
    program = BUILD / "tests/clients/first_call"
    assert {portcullis("run", "--", program).returncode for _ in range(10)} == {EPERM}
    assert not lab.wire.reached(UNLISTED, 22)
    assert subprocess.run(program).returncode == 0


def test_io_uring_is_judged_like_the_rest(lab):
    command = [BUILD / "tests/clients/uring", "net", UNLISTED, "22"]
    result = run(command)
    assert result.stdout.split() == ["0", "0", str(EPERM), str(EPERM)]
    assert [(e["proto"], e["comm"]) for e in result.events("connect", verdict="deny")] == [
        ("tcp", "uring"),
        ("udp", "uring"),
    ]
    assert not lab.wire.reached(UNLISTED, 22)
    subprocess.run(command, check=True, capture_output=True)
    assert lab.wire.reached(UNLISTED, 22) and lab.wire.carried(b"smuggled")


@pytest.mark.parametrize(
    "command, status",
    [
        (["true"], 0),
        (["sh", "-c", "exit 42"], 42),
        (["sh", "-c", "kill -SEGV $$"], 128 + signal.SIGSEGV),
        (["no-such-command"], 127),
        (["/etc/passwd"], 126),
    ],
)
def test_exit_status(command, status):
    result = run(command)
    assert result.status == result.events("session_end")[0]["exit_status"] == status
    assert status not in (126, 127) or command[0] in result.stderr


@pytest.mark.parametrize(
    "script, flags, status",
    [
        ("true", [], 0),
        ("getent hosts bad.test; true", [], 123),
        ("getent hosts bad.test; exit 7", [], 7),
        ("getent hosts bad.test; true", ["--audit"], 0),
    ],
)
def test_fail_on_deny(script, flags, status):
    assert run(script, "--fail-on-deny", *flags).status == status


def test_streams_arguments_and_environment_pass_through():
    script = 'cat; printf "[%s]" "$@" "$ODD"; echo oops >&2; pwd; umask'
    done = portcullis(
        *("run", "-q", "sh", "-c", script, "sh", "a b", "", "--quiet"),
        input="typed\n",
        env={**os.environ, "ODD": "x\ny"},
        umask=0o027,
    )
    assert done.stdout == f"typed\n[a b][][--quiet][x\ny]{os.getcwd()}\n0027\n"
    assert done.stderr == "oops\n"


def test_signal_dispositions_and_descriptors_are_the_callers():
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    reader, writer = os.pipe()
    options = {"preexec_fn": prepare, "pass_fds": [writer]}
    for command in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        bare = subprocess.run(command, capture_output=True, text=True, **options).stdout
        done = portcullis("run", "--", *command, **options)
        assert (done.returncode, done.stdout) == (0, bare)
    os.close(reader), os.close(writer)


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_a_signal_reaches_the_command(name):
    result = Run(f"trap 'exit 9' {name}; echo ready; while :; do sleep 0.05; done")
    assert result.readline() == "ready"
    result.process.send_signal(signal.Signals[f"SIG{name}"])
    assert result.finish().status == 9


def test_a_closed_standard_error_harms_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    command = ["portcullis", "run", "--", "sh", "-c", "getent hosts bad.test; sleep 0.2; exit 5"]
    assert subprocess.run(command, stderr=writer).returncode == 5
    os.close(writer)


def test_each_distinct_denial_is_told_once_as_it_happens_with_its_remedy(lab):
    lab.write_etc("resolv.conf", "nameserver 192.0.2.53\nsearch corp.test\noptions ndots:5\n")
    targets = f"bad.test bad.test {UNLISTED} [{UNLISTED6}]:22 a.test:8080"
    script = f"for t in {targets}; do curl -sg http://$t/; done; read line"
    result = Run(script, "--allow", "a.test", deny=[ALLOWED6])
    system.wait_for(lambda: "a.test:8080\n" in result.stderr)
    lines = result.finish().stderr.splitlines()
    assert all(re.search(r"^portcullis: denied .* by curl\[\d+\]: ", line) for line in lines[:-1])
    remedies = [line.split("permit it with ")[1] for line in lines if "permit it" in line]
    rules = ["bad.test", f"{UNLISTED}:80", f"'[{UNLISTED6}]:22'", "a.test:8080"]
    assert remedies == [f"--allow {rule}" for rule in rules]
    assert f"denied {len(result.alerts())} ({len(lines) - 1} distinct);" in lines[-1]

    following = [word.strip("'") for remedy in remedies for word in remedy.split()]
    again = run(script.replace("curl -sg", "curl -sg --http0.9 -m 1"), *following)
    assert again.alerts() == [] and lab.wire.reached(UNLISTED6, 22)


def test_text_from_the_session_cannot_drive_the_terminal():
    Path("\x1b[2J\nx").symlink_to("/usr/bin/dig")
    result = run(["./\x1b[2J\nx", "+tries=1", "+time=1", r"\027]0;\010$(id).test"])
    assert all(line.isprintable() for line in result.stderr.splitlines())
    assert r"by \x1b[2J\x0ax[" in result.stderr and "--allow" not in result.stderr
    shown = portcullis("tail", "--session", result.name).stdout + portcullis("ps", "-a").stdout
    assert all(line.isprintable() for line in shown.splitlines())


def test_arguments_that_are_not_text_or_too_long_are_marked():
    done = portcullis("run", "--events", "e", "--", "true", b"\xff", "x" * 5000)
    start, executed, _ = map(json.loads, Path("e").read_text().splitlines())
    assert done.returncode == 0 and start["command_hex"][1] == "ff"
    assert (executed["argv"][1], executed["argv_hex"][1]) == ("\ufffd", "ff")
    assert executed["argv_truncated"]


@pytest.mark.alone
def test_a_reused_process_id_is_not_mistaken_for_the_old_process():
    def as_pid(pid, *command):
        wanted = ctypes.c_int(pid)
        args = struct.pack(
            "11Q", 0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(wanted), 1, 0
        )
        if not system.check(
            ctypes.PyDLL(None, use_errno=True).syscall(SYS_CLONE3, args, len(args))
        ):
            os.execvp(command[0], [*command, f"http://{UNLISTED}/"])
        return os.waitpid(pid, 0)[1]

    # Far from where the kernel is handing ids out.
    limit = int(Path("/proc/sys/kernel/pid_max").read_text())
    candidates = ((os.getpid() + n) % (limit - 1000) + 1000 for n in range(limit // 2, limit))
    pid = next(n for n in candidates if not os.path.exists(f"/proc/{n}"))
    session = Session()
    assert session(as_pid, pid, "curl", "-s") and session(as_pid, pid, "busybox", "wget", "-q")
    assert as_pid(pid, "curl", "-so", "/dev/null") == 0  # now the host's, and not reported
    seen = [(e["pid"], e["comm"], Path(e["exe"]).name) for e in session.events("connect")]
    assert seen == [(pid, "curl", "curl"), (pid, "busybox", "busybox")]


def test_an_idle_session_on_a_busy_host_has_no_stray_events():
    session = Session()
    assert {connect(ALLOWED, 22) for _ in range(20)} == {0}
    system.sh("getent", "hosts", "bad.test")
    assert [event["type"] for event in session.events()] == ["session_start", "exec", "session_end"]


def test_an_events_file_is_replaced_only_by_a_run_that_started():
    Path("events").write_text("old\n" * 9999)
    assert portcullis("run", "--events", "events", "--user", "nobody:?", "true").returncode == 125
    assert Path("events").read_text() == "old\n" * 9999
    assert portcullis("run", "--events", "events", "true").returncode == 0
    assert len(Path("events").read_text().splitlines()) == 3
    assert "removed or replaced" in portcullis("run", "--events", "events", "rm", "events").stderr


def test_a_link_left_by_a_session_cannot_turn_the_events_on_another_file():
    os.mkdir("private", 0o700)
    Path("private/file").write_text("root's")
    for link, target, path in (("f", "private/file", "f"), ("d", "private", "d/file")):
        os.symlink(target, link)
        done = portcullis("run", "--user", "nobody", "--events", path, "true")
        assert done.returncode == 125 and "give the real path" in done.stderr
    assert Path("private/file").read_text() == "root's"
    done = portcullis("run", "--user", "nobody", "--events", "/dev/stdout", "true")
    assert len(done.stdout.splitlines()) == 3


def test_a_command_that_is_stopped_and_continued_by_itself_leaves_run_running():
    session = Session(popen={"process_group": 0})
    os.kill(session.pid, signal.SIGTSTP)
    system.wait_for(lambda: process_state(session.pid) == "T")
    session(connect, UNLISTED, 22)
    system.wait_for(lambda: "denied" in session.stderr)
    os.kill(session.pid, signal.SIGCONT)
    assert session.finish().status == 0


def test_a_full_standard_error_does_not_hold_up_signals():
    script = (
        "head -c 65536 /dev/zero >&2; getent hosts bad.test; sleep 0.2; echo $$; exec sleep 999"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["portcullis", "run", "sh", "-c", script], **pipes) as process:
        pid = int(process.stdout.readline())
        process.terminate()
        system.wait_for(lambda: not process_state(pid))
        assert b"denied lookup of bad.test" in process.communicate()[1]


@pytest.mark.parametrize("wrapper", [[], ["setsid"]], ids=["in the group", "outside it"])
def test_a_signal_arrives_once_whether_sent_to_the_group_or_to_run(wrapper):
    """Real-time signals are queued, so that none hides another, and the lower comes first."""
    counted, last = signal.SIGRTMIN, signal.SIGRTMIN + 1
    code = f"""import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [{counted}, {last}])
for _ in range(4):
    count = 0
    print("ready", flush=True)
    while signal.sigwait([{counted}, {last}]) == {counted}:
        count += 1
    print(count, end=" ")"""
    result = Run([*wrapper, sys.executable, "-c", code], popen={"start_new_session": True})
    assert result.readline() == "ready"
    try:
        for send in (os.killpg, os.kill, os.killpg):
            send(result.process.pid, counted)
            result.process.send_signal(last)
            assert result.readline() == "1 ready"
    finally:
        result.process.terminate()
