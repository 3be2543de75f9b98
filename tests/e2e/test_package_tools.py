"""Real package tools against the lab: one rule for the host, and no alert."""

import base64
import hashlib
import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness import run
from lab.system import sh

HOST = "packages.example.test"


def works_only_when_allowed(lab, script, host=HOST):
    denied = run(script, "--allow", "a.test")
    assert denied.status != 0 and not lab.web.requests
    assert f"--allow {host}\n" in denied.stderr

    result = run(script, "--allow", host, "--fail-on-deny")
    assert (result.status, result.alerts()) == (0, []), result.stderr
    assert {name for name, _ in lab.web.requests} == {host}


@pytest.fixture
def www(lab, request):
    directory = lab.dir / "www" / request.node.name.removeprefix("test_")
    directory.mkdir()
    return directory


def test_git(lab):
    lab.publish_repository()
    works_only_when_allowed(
        lab, "git clone -q https://git.example.test/project.git", "git.example.test"
    )
    assert Path("project/README").exists()


@pytest.mark.heavy
def test_npm(lab, www):
    manifest = {"name": "tiny", "version": "1.0.0"}
    Path("manifest").write_text(json.dumps(manifest))
    with tarfile.open(www / "tiny.tgz", "w:gz") as archive:
        archive.add("manifest", "package/package.json")
    digest = base64.b64encode(hashlib.sha512((www / "tiny.tgz").read_bytes()).digest()).decode()
    manifest["dist"] = {"tarball": f"https://{HOST}/npm/tiny.tgz", "integrity": f"sha512-{digest}"}
    versions = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    (www / "tiny").write_text(json.dumps(versions))
    Path("package.json").write_text("{}")
    npm = f"env -i HOME=$PWD PATH=$PATH npm --cafile={lab.certificate} --fetch-retries=0"
    works_only_when_allowed(lab, f"{npm} --registry https://{HOST}/npm/ install tiny")
    assert Path("node_modules/tiny/package.json").exists()


@pytest.mark.heavy
def test_pip(lab, www):
    (www / "tiny").mkdir()
    with zipfile.ZipFile(www / "tiny/tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n"
        )
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    pip = f"env -i HOME=$PWD PIP_CONFIG_FILE=/dev/null {sys.executable} -m pip install --retries 0"
    options = f"--cert {lab.certificate} --target site --index-url https://{HOST}/pip/"
    works_only_when_allowed(lab, f"{pip} {options} tiny")
    assert Path("site/tiny.py").exists()


@pytest.mark.heavy
def test_apt_and_dpkg_as_root(lab, www):
    control = "Package: tiny\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: tiny\n"
    for directory in ("tiny/DEBIAN", "lists/partial", "root/var/lib/dpkg", "empty"):
        os.makedirs(directory)
    Path("tiny/DEBIAN/control").write_text(control)
    Path("tiny/tool").touch()
    os.chown("tiny/tool", 1, 1)
    os.chmod("tiny/tool", 0o4755)
    sh("dpkg-deb", "--build", "tiny", www / "tiny.deb")
    package = (www / "tiny.deb").read_bytes()
    index = (
        f"Filename: tiny.deb\nSize: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
    )
    (www / "Packages").write_text(control + index)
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
