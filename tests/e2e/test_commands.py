"""`tail`, `ps`, `doctor`, `policy` and the help."""

import json
import re
import shutil
import select
import subprocess
from pathlib import Path

import pytest
from harness import Session, ask, connect, portcullis, run, stored
from lab import system
from lab.lab import UNLISTED

COMMANDS = ["run", "ps", "tail", "policy check", "policy explain", "doctor", "unload"]


def test_version_and_help():
    assert re.fullmatch(r"portcullis \d+\.\d+\.\d+\n", portcullis("--version").stdout)
    overview = portcullis("--help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert portcullis(*command.split(), "--help").stdout.startswith(
            f"Usage: portcullis {command}"
        )
    for words in ([], ["frobnicate"], ["policy"], ["run"], ["ps", "extra"]):
        done = portcullis(*words)
        assert (done.returncode, done.stdout) == (125, "") and done.stderr


def test_tail_filters():
    result = run("getent ahostsv4 a.test bad.test", "--allow", "a.test")
    events, session = result.all, ("--session", result.name)
    assert stored(*session) == stored("--session", events[0]["session_id"]) == events
    assert stored(*session, "--type", "dns", "--verdict", "deny") == result.events(verdict="deny")
    assert stored(*session, "--type", "session_start,session_end") == [events[0], events[-1]]
    assert stored("-n", 2) == events[-2:]
    assert stored("--since", events[1]["time"], "--until", events[2]["time"]) == events[1:3]
    assert stored(*session, "--since", "1h") == events and stored(*session, "--until", "1h") == []
    text = portcullis("tail", *session).stdout.splitlines()
    assert len(text) == len(events)
    assert re.search(r"dns +allow getent\[\d+\] +a\.test A -> 192\.0\.2\.10 \(a\.test\)$", text[3])


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--type", "dsn"], "use one of exec, dns"),
        (["--since", "yesterday"], "is not a time"),
        (["--session", "nobody"], "no such session"),
        (["-n", "few"], "not a number"),
    ],
)
def test_tail_names_what_is_wrong(flags, words):
    done = portcullis("tail", *flags)
    assert done.returncode == 125 and words in done.stderr


def test_a_name_means_its_newest_session():
    for status in (1, 2):
        portcullis("run", "--name", "twice", "sh", "-c", f"exit {status}")
    assert [e["exit_status"] for e in stored("--session", "twice", "--type", "session_end")] == [2]


def test_tail_follows_and_collects_for_an_orphan():
    def next_event():
        assert select.select([tail.stdout], [], [], system.PATIENCE)[0]
        return json.loads(tail.stdout.readline())

    session = Session()
    session(ask, "first.test")
    command = ["portcullis", "tail", "-f", "--json", "--verdict", "deny", "--session", session.name]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as tail:
        try:
            assert next_event()["name"] == "first.test"
            session(ask, "second.test")
            assert next_event()["name"] == "second.test"
            session.process.kill()
            session(connect, UNLISTED, 22)
            assert next_event()["addr"] == UNLISTED
        finally:
            tail.terminate()


def test_before_the_first_run_there_is_nothing_and_nothing_is_made(monkeypatch):
    monkeypatch.setenv("PORTCULLIS_STATE_DIR", "state")
    assert (portcullis("tail").stdout, portcullis("ps", "--json").stdout) == ("", "[]\n")
    assert portcullis("unload").returncode == 0 and not Path("state").exists()


def test_ps():
    def entries(*flags):
        found = json.loads(portcullis("ps", "--json", *flags).stdout)
        return [entry for entry in found if entry["session"] == session.name]

    session = Session("--audit", "--group", "ci")
    (entry,) = entries()
    assert (entry["session_id"], entry["pid"], entry["state"]) == (
        session.id,
        session.pid,
        "running",
    )
    assert (entry["mode"], entry["group"], entry["command"]) == ("audit", "ci", ["cat"])
    assert re.search(
        rf"{session.id} +{session.name} +running +audit .* cat\n", portcullis("ps").stdout
    )
    session.finish()
    assert entries() == [] and entries("--all")[0]["exit_status"] == 0


def test_doctor_proves_what_it_says_and_leaves_nothing(lab):
    before = stored("-n", 1)
    report = json.loads(portcullis("doctor", "--json").stdout)
    assert report["ok"] and all(c["ok"] for c in report["checks"] if c["essential"])
    assert all(check["remedy"] for check in report["checks"] if not check["ok"])
    assert stored("-n", 1) == before and not list(lab.cgroup.glob("portcullis-*"))
    assert run(["true"], "--volume", ".").status == (0 if report["file_backend"] else 125)


def test_doctor_notices_a_bad_config_and_a_missing_agent(lab):
    Path("/etc/portcullis").mkdir(exist_ok=True)
    lab.write_etc("portcullis/agent.yaml", "default: biuld.yaml")
    done = portcullis("doctor")
    shutil.rmtree("/etc/portcullis")
    assert re.search(r"^no +config .*biuld.yaml", done.stdout, re.M) and done.returncode == 0
    assert "needs attention; see config, agent" in done.stdout


def test_doctor_fails_where_no_session_can_run():
    script = f"umount -l {system.cgroup_mount()}; portcullis doctor; echo $?"
    shown = system.sh("unshare", "-m", "sh", "-c", script)
    assert "FAIL  cgroup2" in shown and "mount -t cgroup2" in shown and shown.endswith("\n1\n")


@pytest.mark.rootless
def test_policy_check():
    Path("p.yaml").write_text("network:\n  allow: ['*.github.io', '*.example.com', '*.co.uk']\n")
    done = portcullis("policy", "check", "p.yaml")
    assert done.returncode == 0 and "allow 3" in done.stdout
    assert re.findall(r"p.yaml:2:\d+: warning: '(.*)' covers a public", done.stderr) == [
        "*.github.io",
        "*.co.uk",
    ]
    Path("p.yaml").write_text("mode: enforcing\n")
    done = portcullis("policy", "check", "p.yaml")
    assert done.returncode == 125
    assert done.stderr == "p.yaml:1:7: 'enforcing' is not a choice here; write enforce or audit\n"


@pytest.mark.rootless
@pytest.mark.parametrize(
    "target, line",
    [
        ("x.a.test:443", "allow x.a.test:443: rule *.a.test in network.allow, at p.yaml:2:11"),
        ("up.a.test:443", "deny up.a.test:443: rule up.a.test in network.deny, at p.yaml:3:10"),
        ("x.a.test:443/udp", "deny x.a.test:443/udp: no rule allows it"),
    ],
)
def test_policy_explain(target, line):
    Path("p.yaml").write_text("network:\n  allow: ['*.a.test']\n  deny: [up.a.test]\n")
    assert portcullis("policy", "explain", "p.yaml", target).stdout == line + "\n"
