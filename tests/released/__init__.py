# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What each release left behind, in a folder named VERSION-COMMIT, and the tools that record it."""

from pathlib import Path

RELEASES = sorted(Path(__file__).parent.glob("*.*-*"))
