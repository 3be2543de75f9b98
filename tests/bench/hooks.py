# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The security hooks, which see every process once they are loaded. For a guest."""

import os
from pathlib import Path

from lab.system import sh

from . import walks
from .compare import show
from .files import UNPACK, pack, work
from .rig import BenchLab, under


def main(lab: BenchLab) -> None:
    title = pack(Path("/usr/include/linux"))
    os.environ["PORTCULLIS_FILE_BACKEND"] = "hooks"
    traced = under(volumes=[{"path": os.path.abspath("volume")}])
    unloaded, inside, outside = [], [], []
    work(UNPACK)
    for _ in range(3):
        unloaded += [work(UNPACK) for _ in range(5)]
        work(UNPACK, traced)
        for _ in range(5):
            inside.append(work(UNPACK, traced))
            outside.append(work(UNPACK))
        sh("portcullis", "unload")
    samples = {"nothing loaded": unloaded, "in a volume": inside, "outside any session": outside}
    show(f"{title}, with the security hooks", "ms", samples)
    walks.main(lab)
