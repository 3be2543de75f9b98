# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Starting a session, running `true` in it, and ending it."""

import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.lab import BUILD
from lab.system import sh

from .compare import compare, interleave, show, show_best
from .rig import ALLOW, NAME, BenchLab, Worker, policy_file, timed, under


def median_start(prefix: list[object]) -> float:
    return statistics.median(timed(*prefix, "true") for _ in range(15))


def beside_flood(flooder: list[object], prefix: list[object]) -> float:
    with Worker(flooder, "truncate", "volume") as worker, ThreadPoolExecutor() as pool:
        worker.each_of(200_000)
        starts = pool.submit(median_start, prefix)
        while not starts.done():
            worker.each_of(20_000)
        return starts.result()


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

    starts = {
        "bubblewrap": lambda: timed(*bubblewrap, "true"),
        "portcullis": lambda: timed(*network, "true"),
        "portcullis, with a volume": lambda: timed(*files, "true"),
    }
    times = interleave(starts, 100)
    show("Start, with the programs pinned", "ms", times)
    show_best(times)
    compare(
        "Start, beside a session that truncates a file in its volume as fast as it can",
        "ms",
        7,
        {
            "alone": lambda: median_start(network),
            "beside the same work in no session": lambda: beside_flood([], network),
            "beside that session": lambda: beside_flood(files, network),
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
