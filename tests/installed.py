# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The main job, for a program that has been installed somewhere."""

import subprocess

from lab.lab import UNLISTED


def does_its_job(*program):
    script = f"curl -s a.test; curl -s {UNLISTED}"
    words = [*program, "run", "--allow", "a.test", "--", "sh", "-c", script]
    done = subprocess.run(words, capture_output=True, text=True)
    return done.stdout == "hello from the lab\n" and "denied 1" in done.stderr
