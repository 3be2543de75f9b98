"""What cannot be set up gives one message and status 125, and the command does not run."""

import os
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from harness import Session, ask, connect, portcullis
from lab import system
from lab.lab import ALLOWED


def refused(*flags, before=(), **options):
    command = [*before, "portcullis", "run", *flags, "--", "touch", "ran"]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert (done.returncode, done.stdout, os.path.exists("ran")) == (125, "", False), done.stderr
    (message,) = done.stderr.splitlines()
    return message


@pytest.fixture
def fresh_instance(monkeypatch):
    monkeypatch.setenv("PORTCULLIS_STATE_DIR", os.path.abspath("state"))
    yield
    portcullis("unload")


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--allow", "a.test:99999"], "from 1 to 65535"),
        (["--allow", "https://a.test/simple/"], "write 'a.test'"),
        (["--volume", "missing"], "missing: No such file or directory; name a directory"),
        (["--volume", "/etc/passwd"], "Not a directory"),
        (["--policy", "missing.yaml"], "cannot open the policy missing.yaml"),
        (["--user", "no-such-user"], "no user 'no-such-user'"),
        (["--env-file", "/etc/passwd"], "/etc/passwd:1:1: this is not an assignment"),
        (["--events", "missing/out"], "cannot write --events missing/out"),
        (["--name", "two\nlines"], r"two\x0alines"),
        (["--alow", "a.test"], "unknown option --alow"),
        (["--policy", "a", "--policy", "b"], "--policy is given twice"),
    ],
)
def test_options(flags, words):
    assert words in refused(*flags)


@pytest.mark.parametrize(
    "text, message",
    [
        ("network:\n  alow: [a.test]", "p.yaml:2:3: unknown key 'alow' in network; use allow,"),
        ("secrets: [/missing/key]", "cannot watch for the secret /missing/key: /missing: No such"),
        ("volumes: [/tmp, {path: /tmp/., foreign: taint}]", "the same directory as /tmp; merge"),
    ],
)
def test_policies(text, message):
    Path("p.yaml").write_text(text)
    assert message in refused("--policy", "p.yaml")


def test_a_policy_saved_carelessly_means_the_same():
    text = (
        "\ufeffnetwork :\r\n  allow:  \r\n    - ' A.Test. : 22 '\r\n    - HTTPS://Tenant.test/ \r\n"
    )
    Path("p.yaml").write_bytes(text.encode())
    session = Session("--policy", "p.yaml")
    assert session(lambda: (ask("a.test"), connect(ALLOWED, 22))) == (0, 0)
    assert session.events()[0]["policy"]["network"]["allow"] == ["a.test:22", "tenant.test:443"]


@pytest.mark.heavy
def test_a_hundred_thousand_rules_are_enforced():
    names = [f"n{n}.wild.test" for n in range(60000)]
    prefixes = [f"2001:db8:3::{n:x}:0/112" for n in range(40000)]
    session = Session(allow=names + prefixes)
    assert session(lambda: [ask(f"n{n}.wild.test") for n in (0, 59999, 60000)]) == [0, 0, 1]
    assert session(lambda: [connect(f"2001:db8:3::{n:x}:1", 22) for n in (39999, 40000)]) == [0, 1]
    assert session.events("dns")[1]["reason"] == "n59999.wild.test"


@pytest.mark.alone
@pytest.mark.heavy
def test_an_endless_policy_is_refused_quickly():
    start = time.monotonic()
    assert "larger than 16 MiB" in refused("--policy", "/dev/zero")
    assert time.monotonic() - start < 5


def tags(count, prefix="x"):
    return "".join(f"%TAG !t{n}! {prefix}\n" for n in range(count)) + "---\n"


def patterns():
    many = ", ".join(["'" + "*" * 200 + "'"] * 248)
    first = f"{{path: /v, ignore: &p [{many}], expect: *p}}"
    return "volumes: [" + first + ", {path: /v, ignore: *p}" * 255 + "]"


def includes():
    for n in range(60):
        pattern = f"&a '{'*' * 100000}'{', *a' * 150}"
        Path(f"{n}.yaml").write_text(f"volumes: [{{path: /v, ignore: [{pattern}]}}]")
    return "include: [" + ", ".join(f"{n}.yaml" for n in range(60)) + "]"


def both_lists(allowed, kept):
    lists = [
        ", ".join(form.format(n // 60000, n % 60000 + 1) for n in range(100000))
        for form in (allowed, kept)
    ]
    return f"network: {{allow: [{lists[0]}]}}\ntainted: {{allow: [{lists[1]}]}}"


COSTLY = {
    "names in both lists": (lambda: both_lists("a{}-{}.test", "b{}-{}.test"), "valid: "),
    "ports in both lists": (lambda: both_lists("a{}.test:{}", "a{}.test:{}/udp"), "valid: "),
    "aliased path": (lambda: f"secrets: [&a /{'x' * 4000000}{', *a' * 250}]", "aliases stand for"),
    "aliases in includes": (includes, "aliases stand for"),
    "long path": (lambda: f"secrets: [/{'x' * 4000000}]", "longer than 4095 bytes"),
    "directives": (lambda: tags(200000), "%TAG"),
    "directives in UTF-16": (lambda: tags(200000).encode("utf-16"), "%TAG"),
    "long directive": (lambda: tags(1, "x" * 4000000) + "- !t0!a b\n" * 500000, "%TAG"),
    "patterns": (patterns, "valid: "),
    "long pattern": (
        lambda: f"volumes: [{{path: /v, ignore: ['[{'!-~' * 1000000}]'{', a' * 200}]}}]",
        "valid: ",
    ),
}


def check_within_limits(text):
    """The limit is many times what any of these needs."""
    Path("p.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    command = ["prlimit", "--cpu=10", "--core=0", "portcullis", "policy", "check", "p.yaml"]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode in (0, 125)
    return checked.stdout + checked.stderr


@pytest.mark.rootless
@pytest.mark.heavy
@pytest.mark.parametrize("kind", COSTLY)
def test_a_costly_policy_is_read_in_linear_time_or_refused(kind):
    make, words = COSTLY[kind]
    assert words in check_within_limits(make())


def test_no_right_to_load_bpf(fresh_instance):
    drop = ["setpriv", "--bounding-set=-bpf,-sys_admin,-perfmon"]
    assert "no right to load BPF programs; run as root with CAP_BPF" in refused(before=drop)


def test_no_right_to_attach_what_is_already_pinned(needs):
    assert "CAP_" in refused(before=["setpriv", "--bounding-set=-bpf,-sys_admin,-net_admin"])


def test_one_callers_lack_of_rights_is_not_held_against_the_kernel(needs, fresh_instance):
    needs("files-hooks", "files-fsnotify")
    assert portcullis("run", "true").returncode == 0
    drop = ["setpriv", "--bounding-set=-sys_admin,-perfmon"]
    assert "CAP_PERFMON" in refused("--volume", "/tmp", before=drop)
    assert portcullis("run", "--volume", ".", "true").returncode == 0


def test_the_verifier_refuses_a_program(fresh_instance):
    if "lockdown=confidentiality" not in Path("/proc/cmdline").read_text():
        pytest.skip("the kernel lacks lockdown=confidentiality, under which it refuses them")
    message = refused()
    assert "verifier refused" in message and "lockdown" in message
    assert "probe_read" in Path(message.split()[-1]).read_text()


def test_no_cgroup2(needs):
    hide = f'umount -l {system.cgroup_mount()} && exec "$@"'
    assert "mount -t cgroup2" in refused(before=["unshare", "-m", "sh", "-c", hide, "sh"])


def test_a_back_end_that_the_kernel_lacks_or_that_does_not_exist(needs, monkeypatch):
    monkeypatch.setenv("PORTCULLIS_FILE_BACKEND", "inotify")
    assert "set it to hooks or fsnotify" in refused("--volume", ".")
    monkeypatch.setenv("PORTCULLIS_FILE_BACKEND", "fsnotify")
    if b"btf_trace_fsnotify\0" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
        assert "cannot trace volumes" in refused("--volume", ".")


def test_a_store_is_not_migrated_under_a_running_session(own_instance):
    session = Session("--quiet")
    store = sqlite3.connect(own_instance / "events.db")
    (current,) = store.execute("PRAGMA user_version").fetchone()
    store.execute("PRAGMA user_version = 1")
    for command in (["ps"], ["store", "--max-age", "1d"]):
        shown = portcullis(*command)
        assert shown.returncode == 125 and "an older portcullis is using it" in shown.stderr
    store.execute(f"PRAGMA user_version = {current}")
    assert session.events("session_end")


def test_a_store_from_a_newer_version_is_left_alone(fresh_instance):
    os.mkdir("state")
    with sqlite3.connect("state/events.db") as store:
        store.execute("PRAGMA user_version = 99")
    before = Path("state/events.db").read_bytes()
    assert "from a newer portcullis" in refused()
    assert Path("state/events.db").read_bytes() == before
