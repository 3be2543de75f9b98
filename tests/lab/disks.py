"""Filesystems for volumes. Each is made when it is first asked for, and goes with the lab."""

import os
import time
from pathlib import Path

from .system import mount, sh

MKFS = {
    "ext4": ["mkfs.ext4", "-q", "-O", "^has_journal"],
    "xfs": ["mkfs.xfs", "-q"],
    "btrfs": ["mkfs.btrfs", "-q"],
}
SIZE = 320 << 20  # the least that xfs takes; the image is sparse


def make_image(kind: str, image: Path, size: int = SIZE) -> None:
    image.touch()
    os.truncate(image, size)
    sh(*MKFS[kind], image)


class Disks:
    def __init__(self, directory: Path) -> None:
        self.dir = directory

    @staticmethod
    def has(kind: str) -> bool:
        return kind in Path("/proc/filesystems").read_text().split()

    def mount(self, kind: str) -> Path:
        point = self.dir / kind
        if point.exists():
            return point
        point.mkdir(parents=True)
        if kind in MKFS:
            make_image(kind, self.dir / f"{kind}.img")
            sh("mount", "-o", "loop", self.dir / f"{kind}.img", point)
        elif kind == "overlay":
            layers = [self.dir / name for name in ("lower", "upper", "work")]
            for layer in layers:
                layer.mkdir()
            mount("lab", point, kind, options="lowerdir={},upperdir={},workdir={}".format(*layers))
        elif kind == "nfs4":
            self.serve_nfs(self.mount("ext4"))
            mount(
                "127.0.0.1:/",
                point,
                kind,
                options="vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1,soft",
            )
        else:
            mount("lab", point, kind)
        return point

    def serve_nfs(self, export: Path) -> None:
        """Starts the kernel's server in the lab's network, and tells it what mountd would."""
        control, forever = self.dir / "nfsd", int(time.time()) + 86400
        root_may_write = 0x2402  # insecure, no_subtree_check, fsid
        control.mkdir()
        mount("nfsd", control, "nfsd")
        for cache, line in [
            ("auth.unix.ip", f"nfsd 127.0.0.1 {forever} lab"),
            ("auth.unix.gid", f"0 {forever} 0"),
            ("nfsd.export", f"lab {export} {forever} {root_may_write} 65534 65534 0"),
            ("nfsd.fh", f"lab 1 \\x00000000 {forever} {export}"),
        ]:
            Path(f"/proc/net/rpc/{cache}/channel").write_text(line + "\n")
        settings = {"nfsv4gracetime": 10, "versions": "-3 +4", "portlist": "tcp 2049", "threads": 2}
        for name, value in settings.items():
            (control / name).write_text(f"{value}\n")

    def close(self) -> None:
        if (self.dir / "nfsd").exists():
            sh("umount", "--lazy", self.dir / "nfs4")
            (self.dir / "nfsd/threads").write_text("0\n")
