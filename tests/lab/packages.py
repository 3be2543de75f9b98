"""Packages on the lab's web server, and the commands that install them."""

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

from .lab import Lab

HOST = "packages.example.test"


def publish_npm(www: Path, name: str) -> None:
    manifest = {"name": name, "version": "1.0.0"}
    member = tarfile.TarInfo("package/package.json")
    member.size = len(json.dumps(manifest))
    with tarfile.open(www / f"{name}.tgz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO(json.dumps(manifest).encode()))
    digest = base64.b64encode(hashlib.sha512((www / f"{name}.tgz").read_bytes()).digest()).decode()
    dist = {"tarball": f"https://{HOST}/{www.name}/{name}.tgz", "integrity": f"sha512-{digest}"}
    versions = {"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}}
    index = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    (www / name).write_text(json.dumps(index))


def npm(lab: Lab, www: Path) -> str:
    options = f"--cafile={lab.certificate} --fetch-retries=0 --registry https://{HOST}/{www.name}/"
    return f"env -i HOME=$PWD PATH=$PATH npm {options}"


def publish_wheel(www: Path, name: str) -> None:
    (www / name).mkdir()
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(www / f"{name}/{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def pip(lab: Lab, www: Path) -> str:
    options = f"--cert {lab.certificate} --target site --index-url https://{HOST}/{www.name}/"
    python = f"env -i HOME=$PWD PIP_CONFIG_FILE=/dev/null {sys.executable}"
    return f"{python} -m pip install --retries 0 {options}"
