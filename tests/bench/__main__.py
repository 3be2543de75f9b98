# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""python3 -m bench [PART...]"""

import importlib
import os
import platform
import sys

from .rig import BenchLab, instance

PARTS = ["start", "network", "files", "events", "scale", "growth", "programs", "labels", "queries"]
PARTS += [
    "packets",
    "walks",
    "requests",
    "installs",
    "writers",
    "reading",
    "fleet",
    "fleet_queries",
]


def main(parts: list[str]) -> None:
    if unknown := set(parts) - {*PARTS, "hooks"}:
        sys.exit(f"there is no benchmark {unknown.pop()}; choose among {' '.join(PARTS)}")
    print(f"Linux {platform.release()}, {os.cpu_count()} processors")
    modules = [importlib.import_module(f"bench.{part}") for part in parts]
    lab = BenchLab()
    try:
        for module in modules:
            with instance(lab):
                module.main(lab)
    finally:
        os.chdir("/")
        lab.close()


main(sys.argv[1:] or PARTS)
