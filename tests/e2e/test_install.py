# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What `make install` and the release tarball put on a machine."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import Session, portcullis
from installed import does_its_job
from lab.lab import BUILD
from lab.system import sh

TOP = Path(__file__).parents[2]

pytestmark = pytest.mark.heavy


def make(*words):
    sh(
        "make",
        "-s",
        "-C",
        TOP,
        f"B={os.path.relpath(BUILD, TOP)}",
        *words,
        env={**os.environ, "MAKEFLAGS": ""},
    )


@pytest.fixture(scope="module")
def prefix(whole_lab):
    make("install", f"PREFIX={whole_lab.dir}/prefix")
    return whole_lab.dir / "prefix"


def test_it_runs_where_it_is_installed_and_every_file_names_that_place(prefix):
    assert does_its_job(prefix / "bin/portcullis")
    files = [path for path in prefix.rglob("*") if path.is_file() and "/doc/" not in str(path)]
    named = {
        Path(path.decode())
        for file in files
        if file.name != "portcullis"
        for path in re.findall(
            rb"/[\w/-]*/(?:bin|share)/portcullis[\w/.-]*\w|/\S*/bin/portcullis", file.read_bytes()
        )
    }
    assert len(named) >= 3 and all(path.exists() and prefix in path.parents for path in named)
    assert os.access(prefix / "share/portcullis/ci/gitlab/driver", os.X_OK)


def test_uninstall_removes_every_file():
    for target in ("install", "uninstall"):
        make(target, f"DESTDIR={os.getcwd()}/root")
        files = [path for path in Path("root").rglob("*") if not path.is_dir()]
        assert bool(files) == (target == "install")


@pytest.mark.extended
def test_the_tarball_holds_a_program_that_runs_and_the_notices_of_what_is_in_it():
    version = portcullis("--version").stdout.split()[1]
    (tarball,) = BUILD.glob(f"packages/portcullis-{version}-linux-{os.uname().machine}.tar.gz")
    sh("tar", "-xf", tarball, "--strip-components=1")
    assert does_its_job(Path("bin/portcullis").resolve())
    assert "llhttp" in Path("share/doc/portcullis/NOTICE").read_text()
    assert "ExecStart=/usr/local/bin/" in Path("lib/systemd/system/portcullis.service").read_text()
    assert set(re.findall(r"(\S+)\.so\S* =>", sh("ldd", "bin/portcullis"))) <= {
        "libc",
        "libm",
        "libresolv",
    }
    notice = Path("share/doc/portcullis/NOTICE").read_text()
    assert all(f"==== {name}=" in notice for name in ("openssl", "libbpf", "elfutils", "sqlite3"))


def test_each_command_has_a_manual_page_with_all_its_options(prefix):
    commands = re.findall(r"^  ([\w-]+(?: \w+)?)  ", portcullis("--help").stdout, re.M)
    assert len(commands) > 25
    for words in [[], *(command.split() for command in commands)]:
        man = ["man", "--warnings", "-M", prefix / "share/man", "-".join(["portcullis", *words])]
        shown = subprocess.run(
            man, capture_output=True, text=True, env={**os.environ, "MANWIDTH": "400"}
        )
        assert (shown.returncode, shown.stderr) == (0, "")
        page = " ".join(shown.stdout.replace("\u2019", "'").split())
        for line in portcullis(*words, "--help").stdout.splitlines():
            assert not line.startswith("  ") or " ".join(line.split()) in page


def in_bash(prefix, line):
    script = f"""source {prefix}/share/bash-completion/completions/portcullis
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _portcullis; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return set(sh("bash", "-c", script, "bash", *line.split(" ")).split())


def in_zsh(prefix, line):
    """With the few functions of the completion system that it calls."""
    script = f"""setopt extendedglob
        _describe() {{ print -l -- ${{${{(P)2}}%%:*}} }}; compadd() {{ shift; print -l -- $@ }}
        complete() {{ source {prefix}/share/zsh/site-functions/_portcullis }}
        words=("$@") CURRENT=$# PREFIX=$@[-1]; complete"""
    offered = sh("zsh", "-fc", script, "zsh", *line.split(" ")).split()
    return {word for word in offered if word.startswith(line.split(" ")[-1])}


@pytest.mark.parametrize("complete", [in_bash, in_zsh])
def test_commands_options_and_sessions_are_completed(prefix, complete):
    session = Session()
    assert complete(prefix, "portcullis re") == {"refuse", "reload", "report", "revoke"}
    assert complete(prefix, "portcullis j") == {"job"}
    assert complete(prefix, "portcullis policy ") == {"check", "explain", "init", "learn", "test"}
    assert complete(prefix, "portcullis attach --c") == {"--cgroup", "--config"}
    assert complete(prefix, "portcullis job report --f") == {"--format"}
    assert session.name in complete(prefix, "portcullis kill ")
    assert session.name in complete(prefix, "portcullis tail --session ")
