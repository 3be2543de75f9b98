# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
Has a release write a small store, and keeps it with its volume and with what it says of both.
It runs in a guest, so nothing of the machine outside gets in:

    GUEST_KEEP=tests/released/NAME tests/vm/boot trixie "" python3 -m released.record NAME
"""

import gzip
import os
import shutil
import sys
from pathlib import Path

from harness import Session
from lab.disks import make_image
from lab.lab import BUILD, UNLISTED, Lab
from lab.system import sh

TOP = Path("/run/disk")  # where the image is mounted; each lab has a /run of its own
VOLUME = TOP / "cache"

# A file's name, and the command whose output it holds.
ANSWERS = {
    "tail.jsonl": ["tail", "--json"],
    "ps.json": ["ps", "--all", "--json"],
    "store.json": ["store", "--json"],
    "trace.json": ["trace", "--json", VOLUME / "package"],
    "volume.json": ["volume", "ls", "--json", VOLUME],
    "quarantined.json": ["volume", "ls", "--json", "--quarantined", VOLUME],
}


def has(command):
    return f"\n  {command} " in sh("portcullis", "--help")


def job(name, group, script):
    flags = ["--name", name, "--group", group, "--allow", "a.test", "--volume", VOLUME]
    sh("portcullis", "run", *flags, "--", "sh", "-c", script, cwd=VOLUME)


def work():
    job("writer", "forks", "echo hi >package; mkdir tree; echo hi >tree/leaf; curl -s4 a.test")
    job("reader", "builds", f"cat package; echo hi >built; ! curl -s {UNLISTED} bad.test")
    job("suspect", "builds", "echo hi >doubted; echo hi >planted")
    if has("distrust"):
        sh("portcullis", "distrust", "suspect")
        sh("portcullis", "volume", "quarantine", VOLUME / "planted")
        sh("portcullis", "store", "--max-age", "unlimited")  # or the events would expire one day
    if has("reload"):
        session = Session(allow=["a.test"])
        sh("portcullis", "reload", session.id, "--allow", "tenant.test")
        session.finish()


def compress(source, target):
    target.write_bytes(gzip.compress(source.read_bytes(), mtime=0))


def main(release, keep):
    lab = Lab()
    shutil.copy(BUILD / "releases" / release / "portcullis", lab.dir / "bin")
    os.chdir(lab.dir)
    make_image("ext4", Path("image"), 1 << 20)
    sh("mount", "-o", "loop,X-mount.mkdir", "image", TOP)
    VOLUME.mkdir()
    work()
    for name, words in ANSWERS.items():
        if has(words[0]):
            (keep / name).write_text(sh("portcullis", *words))
    if has("export"):
        sh("portcullis", "export", "--output", "bundle")
        shutil.copyfile("bundle", keep / "bundle.jsonl.gz")
    sh("portcullis", "unload")
    sh("umount", TOP)
    for file in lab.dir.glob("state/events.db*"):  # with its write-ahead log, if that is left
        if file.stat().st_size and not file.name.endswith("-shm"):
            compress(file, keep / f"{file.name}.gz")
    if has("volume"):
        compress(Path("image"), keep / "volume.ext4.gz")
    lab.close()


if __name__ == "__main__":
    main(sys.argv[1], Path("/job/keep"))
