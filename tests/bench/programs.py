# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""How many instructions the verifier goes through for each program."""

import os
from pathlib import Path

from lab.pinned import VERIFIER_LIMIT, verified_instructions
from lab.system import sh

from .rig import BenchLab


def main(lab: BenchLab) -> None:
    sh("portcullis", "doctor")
    (pin_dir,) = Path("/sys/fs/bpf/portcullis").iterdir()
    print(f"\nVerified instructions on Linux {os.uname().release}, of {VERIFIER_LIMIT:,} allowed")
    for name, count in verified_instructions(pin_dir).items():
        print(f"  {name:28}{count:9,}")
