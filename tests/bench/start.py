# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Starting a session, running `true` in it, and ending it."""

import os
from pathlib import Path

from lab.lab import BUILD
from lab.system import sh

from .compare import compare
from .rig import ALLOW, NAME, BenchLab, policy_file, timed, under


def main(lab: BenchLab) -> None:
    Path("volume").mkdir()
    network = under(network={"allow": ALLOW})
    files = under(network={"allow": ALLOW}, volumes=[{"path": os.path.abspath("volume")}])
    bubblewrap = "env bwrap --ro-bind / / --dev /dev --proc /proc --unshare-all".split()
    settings = policy_file(
        network={"allowedDomains": [NAME], "deniedDomains": []},
        filesystem={"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    )
    runtime = [BUILD / "peers/node_modules/.bin/srt", "--settings", settings]

    def cold(prefix: list[object]) -> float:
        sh("portcullis", "unload")
        return timed(*prefix, "true")

    compare(
        "Start, with the programs pinned",
        "ms",
        100,
        {
            "bubblewrap": lambda: timed(*bubblewrap, "true"),
            "portcullis": lambda: timed(*network, "true"),
            "portcullis, with a volume": lambda: timed(*files, "true"),
        },
    )
    compare(
        "Start, beside sandbox-runtime",
        "ms",
        11,
        {
            "sandbox-runtime": lambda: timed(*runtime, "true"),
            "portcullis": lambda: timed(*network, "true"),
            "portcullis, nothing pinned": lambda: cold(network),
            "portcullis, nothing pinned, with a volume": lambda: cold(files),
        },
    )
