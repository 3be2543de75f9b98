"""Cleaning up after all that a session reached, and what that takes along."""

import json
import os
import re
import subprocess

import pytest
from files import append, done, member, read, write
from harness import portcullis, run
from lab.system import wait_for

pytestmark = pytest.mark.only("best")
GIT = "git -c user.name=a -c user.email=a@example.com"


def volume_command(word, *args, **options):
    """The files that it lists, and its warnings about them by path."""
    shown = portcullis("volume", word, "--json", *args, **options)
    assert shown.returncode == 0, shown.stderr
    entries = [json.loads(line) for line in shown.stdout.splitlines()]
    warned = dict(re.findall(r"warning: (\S+) (.*jobs may need it.*)", shown.stderr))
    return {e["path"] for e in entries if e["type"] == "file"}, warned


@pytest.fixture
def mirror(volume):
    """Runs a script as a job of one group, in a repository that is older than all sessions."""

    def job(script):
        policy = {"group": "ci", "volumes": [str(volume)]}
        result = run(f"set -e; cd {volume}; {script}", policy=policy)
        assert result.status == 0, result.stderr
        return result

    start = f"git init -q --bare -b main .; git update-ref HEAD $({commit('good')})"
    subprocess.run(["sh", "-ec", start], cwd=volume, check=True)
    return job


def commit(message):
    return f"{GIT} commit-tree -m {message} $(git mktree </dev/null)"


def test_a_poisoned_branch_does_not_come_out_clean_after_another_jobs_gc(volume, mirror):
    planter = mirror(f"git update-ref refs/heads/main $({commit('poison')})")
    packer = mirror("echo x >before; git gc -q")
    assert "refs/heads/main" not in volume_command("ls", "--writer", planter.name, volume)[0]
    assert mirror("git log -1 --format=%s").events("foreign") == []

    chosen, _ = volume_command("ls", "--exposed-to", planter.name, volume)
    assert "packed-refs" in chosen and any(path.endswith(".pack") for path in chosen)
    assert "before" not in chosen

    assert portcullis("distrust", "--exposed-to", planter.name).returncode == 0
    later = mirror("git log -1 --format=%s")
    assert later.stdout == "poison\n"
    assert later.events("foreign", path="packed-refs", writer=packer.name, reason_code="distrusted")
    assert portcullis("distrust", "--undo", "--exposed-to", planter.name).returncode == 0
    assert mirror("git log -1").events("foreign") == []

    assert volume_command("quarantine", "--exposed-to", planter.name, volume)[0] == chosen
    assert "poison" not in mirror("git log --all --format=%s").stdout


def test_distrust_spares_a_session_that_can_have_passed_nothing_on(volume):
    planter = done(volume, write, volume / "note")
    quiet = done(volume, lambda: (write(volume / "early"), read(volume / "note")))
    relay = done(volume, lambda: (read(volume / "note"), write(volume / "late")))
    running = member(volume)
    running(read, volume / "late")
    wait_for(lambda: running.stored("foreign"))
    shown = portcullis("distrust", "--exposed-to", planter.name)
    distrusted = re.findall(r"\((\w+)\) is distrusted", shown.stdout)
    assert distrusted == [planter.id, relay.id, running.id]
    assert f"({quiet.id}) stays trusted" in shown.stdout and "before they were" in shown.stderr
    for args, words in ([], "needs SESSION"), (["--exposed-to", "nobody"], "no such session"):
        shown = portcullis("distrust", *args)
        assert shown.returncode == 125 and words in shown.stderr


def test_a_write_to_a_file_that_was_open_before_the_exposure_counts(volume):
    def work():
        with open(volume / "log", "wb", buffering=0) as log:
            log.write(b"early")
            log.write(read(volume / "note"))

    planter = done(volume, write, volume / "note")
    done(volume, work)
    assert volume_command("ls", "--exposed-to", planter.id, volume)[0] == {"note", "log"}


def test_writers_come_from_standard_input_and_none_chooses_nothing(volume):
    a, b, _ = (done(volume, write, volume / name) for name in "abc")
    listed = volume_command("ls", "--writer", "-", volume, volume, input=f"{a.id}\n\n{b.name}\n")
    assert listed[0] == {"a", "b"}
    for word in "quarantine", "accept":
        assert volume_command(word, "--writer", "-", volume, input="")[0] == set()


def test_quarantine_warns_of_a_config_that_git_has_rewritten(volume, mirror):
    def warnings(*flags):
        return volume_command("quarantine", "--writer", planter.name, *flags, volume)[1]

    planter = mirror("git config core.hooksPath x; echo x >hooks/note; echo x >description")
    warned = warnings("--dry-run")
    assert set(warned) == {"config", "description"}
    assert "may have replaced a file that is older than all sessions" in warned["config"]

    trusted = mirror("git config gc.auto 0")
    planter = mirror("git config core.pager x")
    for warned in warnings("--dry-run"), warnings():
        assert list(warned) == ["config"] and trusted.name in warned["config"]
    assert not (volume / "config").exists()


def test_quarantine_warns_only_of_work_that_it_takes_along(volume):
    def poison():
        for name in "shared", "old", "own":
            append(volume / name)
        write(volume / "removed")

    write(volume / "old")
    good = done(volume, lambda: (write(volume / "shared"), write(volume / "removed")))
    done(volume, os.unlink, volume / "removed")
    bad = done(volume, poison)
    _, warned = volume_command("quarantine", "-n", "--writer", bad.id, volume)
    assert set(warned) == {"shared", "old"} and good.id in warned["shared"]
    both = "--writer", bad.id, "--writer", good.id
    assert set(volume_command("quarantine", "-n", *both, volume)[1]) == {"old"}
