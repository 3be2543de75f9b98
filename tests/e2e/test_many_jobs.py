"""`run --config`, `--label` and `--fail-on-taint`, and choosing sessions by group and label."""

import json
import select
import subprocess
from pathlib import Path

import pytest
from files import done, member, read, write
from harness import Session, connect, portcullis, run, stored
from lab.lab import ALLOWED
from lab.system import PATIENCE
from records import Record
from reports import summary

REACHES = {"network": {"allow": [f"{ALLOWED}:22"]}}


def config(**keys):
    Path("config").write_text(json.dumps(keys))
    return "--config", "config"


def test_a_configs_rules_choose_by_the_labels_and_a_reload_asks_again():
    rules = [
        {"job": {"repository": "**"}, "policy": {"group": "job"}},
        {"labels": {"repository": "acme/*"}, "policy": REACHES, "group": "acme"},
    ]
    flags = config(rules=rules, default={})
    labels = "--label", "repository=acme/app", "--label", "note=a=b"
    chosen, other = Session(*flags, *labels), Session(*flags, "--group", "own", "--audit")
    assert chosen(connect, ALLOWED, 22) == 0

    config(rules=[{**rules[1], "policy": {}}], default={"network": {"allow": ["a.test"]}})
    for session in chosen, other:
        assert "has the new policy" in portcullis("reload", session.id, *flags).stdout
    assert chosen(connect, ALLOWED, 22) != 0
    assert [(e["group"], e["mode"]) for e in other.events("policy")] == [("own", "audit")]
    assert chosen.events("session_start")[0]["group"] == "acme"
    assert all(e["labels"] == {"repository": "acme/app", "note": "a=b"} for e in chosen.events())


def test_an_exempt_command_runs_as_its_user_in_no_session():
    flags = *config(rules=[{"labels": {"role": "admin"}, "exempt": True}]), "--label", "role=admin"
    result = run("id -u; curl -so /dev/null a.test && exit 7", *flags, "--user", "12345")
    assert (result.status, result.stdout, result.all) == (7, "12345\n", [])
    assert "exempts this command" in result.stderr
    assert result.name not in portcullis("ps", "--all").stdout
    assert run(["no-such-program"], *flags).status == 127


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--config config", "no rule in"),
        ("--config missing", "cannot open the config"),
        ("--config config --allow a.test", "leave out --policy, --allow and --volume"),
        ("--label plain", "has no '='; write KEY=VALUE"),
        ("--label =x", "--label: '' is not a usable name"),
        ("--label a=1 --label a=2", "'a' is given twice"),
    ],
)
def test_a_run_that_is_wrongly_set_up_does_not_start(flags, words):
    config(rules=[{"labels": {"a": "b"}, "policy": {}}])
    result = run("echo ran", *flags.split())
    assert (result.status, result.stdout) == (125, "") and words in result.stderr


@pytest.mark.only("best")
def test_the_configs_volumes_go_to_each_policy_that_lacks_them(volume):
    done(volume, write, volume / "f")
    own = {
        "labels": {"own": "yes"},
        "policy": {"volumes": [{"path": f"{volume}/", "foreign": "log"}]},
    }
    shared = [{"path": str(volume), "name": "shared", "foreign": "taint"}]
    flags = config(
        volumes=shared, rules=[own], default={"volumes": [str(volume)]}, fail_on_taint=True
    )
    result = run(f"cat {volume}/f", *flags)
    assert result.status == 123 and result.events("taint", volume="shared")
    result = run(f"cat {volume}/f", *flags, "--label", "own=yes")
    assert result.status == 0 and result.events("foreign", volume=str(volume), action="log")


@pytest.mark.rootless
def test_the_configs_volumes_are_checked_against_each_policy():
    for keys, words in [
        ({"volumes": ["relative"]}, "not an absolute path"),
        (
            {
                "volumes": [{"path": "/a", "name": "n"}],
                "default": {"volumes": [{"path": "/b", "name": "n"}]},
            },
            "cannot take the config's volumes: two volumes are named 'n'",
        ),
    ]:
        shown = portcullis("agent", "--check", *config(**keys))
        assert shown.returncode == 125 and words in shown.stderr and "config:1:" in shown.stderr


@pytest.mark.only("best")
def test_fail_on_taint(volume):
    def status(script, *flags):
        policy = {"volumes": [{"path": str(volume), "foreign": "taint"}]}
        return run(script, "--fail-on-taint", *flags, policy=policy).status

    done(volume, write, volume / "f")
    assert status(f"cat {volume}/f") == 123 and status(f"cat {volume}/f; exit 9") == 9
    assert status("getent hosts bad.test; true") == status(f"cat {volume}/f", "--audit") == 0


@pytest.mark.only("best")
def test_fail_on_taint_goes_by_the_kernel_where_no_event_tells(volume):
    done(volume, write, volume / "f")
    session = member(volume, None, "--fail-on-taint")
    session(read, volume / "f")
    assert portcullis("isolate", session.id).returncode == 0
    assert session.finish().status == 123 and not session.events("taint")


def test_fail_on_taint_fails_where_the_record_is_incomplete(own_instance):
    session = Session("--fail-on-taint")
    for file in own_instance.glob("events.db*"):
        file.unlink()
    assert session.events("lost") and session.status == 123


@pytest.fixture
def fleet():
    record = Record()
    for name, group, ref in [
        ("main", "git/acme/app:main", "refs/heads/main"),
        ("pull", "git/acme/app:7", "refs/pull/7/merge"),
        ("v6", "[::1]/acme:main", None),
        ("\x1b[2J", None, None),
    ]:
        labels = {"repository": "acme/app", "ref": ref} if ref else {}
        job = record.job(name, group=group, command=[], labels=labels)
        job.call(f"{name}.test").end()
    return ["--from", record.save()]


@pytest.mark.rootless
@pytest.mark.parametrize(
    "flags, names",
    [
        ("--group git/**", {"main", "pull"}),
        ("--group [::1]/acme:main", {"v6"}),
        ("--label ref=refs/pull/**", {"pull"}),
        ("--label repository=acme/* --label ref=refs/heads/*", {"main"}),
        ("--group **:main --label ref=**", {"main"}),
    ],
)
def test_every_command_chooses_the_same_sessions(fleet, flags, names):
    def sessions(rows):
        return {row["session"] for row in rows}

    args = *fleet, *flags.split()
    assert sessions(json.loads(portcullis("ps", "--json", *args).stdout)) == names
    assert sessions(stored(*args)) == sessions(summary(*args)["sessions"]) == names
    assert portcullis("export", "-o", "bundle", *args).returncode == 0
    assert sessions(stored("--from", "bundle")) == names
    tested = portcullis("policy", "test", "/dev/null", "--json", *args).stdout
    assert sessions(map(json.loads, tested.splitlines())) == names
    draft = portcullis("policy", "learn", *args).stdout
    assert {name for name in ("main", "pull", "v6") if f"- {name}.test" in draft} == names


@pytest.mark.rootless
def test_ps_shows_a_jobs_repository_and_ref_and_nothing_for_no_match(fleet):
    shown = portcullis("ps", *fleet).stdout
    assert "Z  (acme/app refs/pull/7/merge)\n" in shown and "\x1b" not in shown
    assert stored(*fleet, "--group", "git/*") == []
    assert "write KEY=PATTERN" in portcullis("ps", *fleet, "--label", "ref").stderr


def test_tail_follows_the_sessions_that_start_later(lab):
    def next_session():
        assert select.select([tail.stdout], [], [], PATIENCE)[0], "no output"
        return json.loads(tail.stdout.readline())["session"]

    label = "--label", f"test={Path.cwd().name}"
    first = run("true", *label)
    command = ["portcullis", "tail", "-f", "--json", "--type", "session_end", *label]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as tail:
        try:
            assert next_session() == first.name
            run("true", "--label", "test=other")
            later = run("true", *label)
            assert next_session() == later.name
        finally:
            tail.terminate()
