"""Packages on the lab's web server, and the commands that install them."""

import base64
import hashlib
import io
import json
import os
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from .lab import Lab
from .system import sh

HOST = "packages.example.test"


def publish_npm(www: Path, name: str, files: Path | None = None) -> None:
    manifest = {"name": name, "version": "1.0.0"}
    member = tarfile.TarInfo("package/package.json")
    member.size = len(json.dumps(manifest))
    with tarfile.open(www / f"{name}.tgz", "w:gz") as archive:
        for file in files.iterdir() if files else ():
            if file.name not in ("package.json", "node_modules"):
                archive.add(file, f"package/{file.name}")
        archive.addfile(member, io.BytesIO(json.dumps(manifest).encode()))
    digest = base64.b64encode(hashlib.sha512((www / f"{name}.tgz").read_bytes()).digest()).decode()
    dist = {"tarball": f"https://{HOST}/{www.name}/{name}.tgz", "integrity": f"sha512-{digest}"}
    versions = {"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}}
    index = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    (www / name).write_text(json.dumps(index))


def npm(lab: Lab, www: Path) -> str:
    options = f"--cafile={lab.certificate} --fetch-retries=0 --registry https://{HOST}/{www.name}/"
    return f"env -i HOME=$PWD PATH=$PATH npm {options}"


def publish_wheel(www: Path, name: str, code: str = "") -> None:
    (www / name).mkdir()
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(www / f"{name}/{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", code)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def publish_crate(www: Path, name: str, scheme: str = "http") -> None:
    """In a sparse registry. The name has three letters."""
    (www / f"crates/{name}/1.0.0").mkdir(parents=True)
    (www / f"3/{name[0]}").mkdir(parents=True, exist_ok=True)
    crate = www / f"crates/{name}/1.0.0/download"
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
    with tarfile.open(crate, "w:gz") as archive:
        for path, text in (("Cargo.toml", manifest), ("src/lib.rs", "")):
            member = tarfile.TarInfo(f"{name}-1.0.0/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = hashlib.sha256(crate.read_bytes()).hexdigest()
    entry = {"name": name, "vers": "1.0.0", "deps": [], "cksum": digest, "features": {}}
    (www / f"3/{name[0]}/{name}").write_text(json.dumps(entry))
    (www / "config.json").write_text(json.dumps({"dl": f"{scheme}://{HOST}/{www.name}/crates"}))


def publish_go(www: Path, name: str) -> None:
    """As a module proxy has example.test/`name`."""
    module, versions = f"example.test/{name}", www / f"example.test/{name}/@v"
    versions.mkdir(parents=True)
    (versions / "list").write_text("v1.0.0\n")
    (versions / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    (versions / "v1.0.0.mod").write_text(f"module {module}\n")
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr(f"{module}@v1.0.0/go.mod", f"module {module}\n")
        archive.writestr(f"{module}@v1.0.0/{name}.go", f"package {name}\n")


def publish_deb(www: Path, name: str) -> None:
    """In a flat repository. It holds /tool, which is setuid to user 1."""
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: x\n"
    with tempfile.TemporaryDirectory() as work:
        tree = Path(work, name)
        (tree / "DEBIAN").mkdir(parents=True)
        (tree / "DEBIAN/control").write_text(control)
        (tree / "tool").touch()
        os.chown(tree / "tool", 1, 1)
        (tree / "tool").chmod(0o4755)
        sh("dpkg-deb", "--build", tree, www / f"{name}.deb")
    package = (www / f"{name}.deb").read_bytes()
    digest = hashlib.sha256(package).hexdigest()
    index = f"Filename: {name}.deb\nSize: {len(package)}\nSHA256: {digest}\n"
    (www / "Packages").write_text(control + index)


def pip(lab: Lab, www: Path) -> str:
    options = f"--cert {lab.certificate} --target site --index-url https://{HOST}/{www.name}/"
    python = f"env -i HOME=$PWD PIP_CONFIG_FILE=/dev/null {sys.executable}"
    return f"{python} -m pip install --retries 0 {options}"
