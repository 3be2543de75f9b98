"""Real package tools against the lab: one rule for the host, and no alert."""

import os
from pathlib import Path

import pytest
from harness import run
from lab import packages
from lab.packages import HOST


def works_only_when_allowed(lab, script, host=HOST):
    denied = run(script, "--allow", "a.test")
    assert denied.status != 0 and not lab.web.requests
    assert f"--allow {host}\n" in denied.stderr

    result = run(script, "--allow", host, "--fail-on-deny")
    assert (result.status, result.alerts()) == (0, []), result.stderr
    assert {name for name, _ in lab.web.requests} == {host}


def test_git(lab):
    lab.publish_repository()
    works_only_when_allowed(
        lab, "git clone -q https://git.example.test/project.git", "git.example.test"
    )
    assert Path("project/README").exists()


@pytest.mark.heavy
def test_npm(lab, www):
    packages.publish_npm(www, "tiny")
    Path("package.json").write_text("{}")
    works_only_when_allowed(lab, f"{packages.npm(lab, www)} install tiny")
    assert Path("node_modules/tiny/package.json").exists()


@pytest.mark.heavy
def test_pip(lab, www):
    packages.publish_wheel(www, "tiny")
    works_only_when_allowed(lab, f"{packages.pip(lab, www)} tiny")
    assert Path("site/tiny.py").exists()


@pytest.mark.heavy
def test_apt_and_dpkg_as_root(lab, www):
    packages.publish_deb(www, "tiny")
    for directory in ("lists/partial", "root/var/lib/dpkg", "empty"):
        os.makedirs(directory)
    Path("empty/sources.list").write_text(f"deb [trusted=yes] http://{HOST}/{www.name} ./\n")
    here = os.getcwd()
    Path("apt.conf").write_text(
        f'Dir::Etc "{here}/empty"; Dir::State::lists "{here}/lists"; Dir::Cache "{here}";'
        'Dir::State::status "/dev/null"; Acquire::Retries "0";\n'
    )
    script = """export APT_CONFIG=apt.conf
        apt-get update --error-on=any && apt-get download tiny &&
        dpkg --root=root --log=/dev/null -i tiny_1_all.deb"""
    works_only_when_allowed(lab, script)
    assert (os.stat("root/tool").st_uid, os.stat("root/tool").st_mode & 0o7777) == (1, 0o4755)
