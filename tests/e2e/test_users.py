"""Who the command runs as, with real sudo."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import portcullis, run
from lab.lab import UNLISTED

UID, GID, EXTRA = 61001, 61002, 61003
SHOW = 'echo "$(id -u) $(id -G) $HOME $USER $LOGNAME ${SUDO_USER-none} ${TOKEN-none}"'


@pytest.fixture(scope="module", autouse=True)
def account(whole_lab):
    def add(name, lines):
        whole_lab.write_etc(name, Path("/etc", name).read_text() + lines)

    add("passwd", f"lab-ci:x:{UID}:{GID}::/home/lab-ci:/bin/bash\n")
    add("group", f"lab-ci:x:{GID}:\nlab-cache:x:{EXTRA}:lab-ci\n")
    whole_lab.write_etc("shadow", "root:*:1::::::\nlab-ci:*:1::::::\n")
    whole_lab.write_etc(
        "sudoers",
        f"Defaults env_reset, env_keep += PORTCULLIS_STATE_DIR, !syslog\n"
        f'Defaults secure_path="{whole_lab.dir}/bin:/usr/sbin:/usr/bin"\n'
        "lab-ci ALL=(ALL) NOPASSWD:SETENV: ALL\n",
    )


def as_user(line):
    environment = {**os.environ, "TOKEN": "kept", "HOME": "/home/lab-ci"}
    environment["PATH"] = f"{os.getcwd()}/tools:{environment['PATH']}"
    identity = {"user": UID, "group": GID, "extra_groups": [EXTRA]}
    Path("show").write_text(SHOW)
    return subprocess.run(
        ["bash", "-c", line], env=environment, capture_output=True, text=True, **identity
    )


@pytest.mark.parametrize(
    "line, token",
    [
        ("sudo portcullis run sh show", "none"),
        ("sudo -E portcullis run sh show", "kept"),
        ("sudo --preserve-env=TOKEN portcullis run sh show", "kept"),
        ("env -0 | sudo portcullis run --env-file /dev/stdin sh show", "kept"),
    ],
)
def test_under_sudo_the_command_is_the_callers(line, token):
    done = as_user(line)
    assert (
        done.stdout == f"{UID} {GID} {EXTRA} /home/lab-ci lab-ci lab-ci none {token}\n"
    ), done.stderr


def test_the_callers_path_is_restored_unless_sudo_was_given_one():
    Path("tools").mkdir()
    Path("tools/mine").symlink_to("/bin/true")
    assert as_user("sudo portcullis run mine").returncode == 0
    assert as_user("sudo PATH=/usr/bin $(which portcullis) run mine").returncode == 127


def test_the_events_file_is_the_callers():
    assert as_user("sudo portcullis run --events out.jsonl true").returncode == 0
    assert os.stat("out.jsonl").st_uid == UID


def test_sudo_works_inside_and_gains_no_way_out(lab):
    inner = f"id -u; curl -s http://{UNLISTED}/ || echo denied; unshare -m true || echo confined"
    done = as_user(f"sudo portcullis run sudo sh -c '{inner}'")
    assert done.stdout.split() == ["0", "denied", "confined"], done.stderr
    assert not lab.web.requests


@pytest.mark.parametrize("command", ["run -- touch ran", "ps", "tail"])
def test_without_root_the_remedy_is_named(command):
    os.chmod(".", 0o777)
    done = as_user(f"portcullis {command}")
    assert done.returncode == 125 and "sudo" in done.stderr and not os.path.exists("ran")


@pytest.mark.parametrize(
    "user, shown",
    [("lab-ci", f"{UID} {GID} {EXTRA} /home/lab-ci"), ("61999:lab-cache", f"61999 {EXTRA} /")],
)
def test_user_option(user, shown):
    result = run(SHOW, "--user", user)
    assert result.stdout.startswith(shown + " ")
    assert result.events("exec")[0]["uid"] == int(shown.split()[0])


def test_an_env_file_is_for_the_command_alone():
    Path("env").write_bytes(b'\xef\xbb\xbfexport A="b c"\r\n# note\r\nPORTCULLIS_STATE_DIR=/x=\r\n')
    done = portcullis("run", "--env-file", "env", "printenv", "A", "PORTCULLIS_STATE_DIR")
    assert done.stdout == "b c\n/x=\n" and not os.path.exists("/x=")


def test_the_store_is_roots_until_a_group_may_read_it(own_instance):
    job = run("true")
    assert "run this with sudo" in as_user("portcullis tail").stderr
    assert portcullis("store", "--group", "lab-cache").returncode == 0
    late = run("true")
    for command in ("tail", "ps --all", f"trace --session {late.name}"):
        shown = as_user(f"portcullis {command}")
        assert late.name in shown.stdout, shown.stderr
    assert job.name in as_user("portcullis export -o - | zcat").stdout
    assert as_user(f"portcullis kill {job.name}").returncode == 125
    assert as_user(f"echo >> {own_instance}/events.db").returncode
    assert portcullis("store", "--group", "none").returncode == 0
    assert "Permission denied" in as_user("portcullis tail").stderr


def test_a_bundle_is_the_callers_and_needs_neither_root_nor_a_store():
    job = run("true")
    assert as_user(f"sudo portcullis export --session {job.name} -o job.gz").returncode == 0
    assert (os.stat("job.gz").st_uid, os.stat("job.gz").st_mode & 0o777) == (UID, 0o600)
    elsewhere = "PORTCULLIS_STATE_DIR=/missing portcullis"
    for command in ("tail", f"trace --session {job.name}"):
        assert job.name in as_user(f"{elsewhere} {command} --from job.gz").stdout
