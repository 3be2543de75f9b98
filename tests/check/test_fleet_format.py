# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Fleets keep the SQL that made their database, and the numbers under which it files events."""

import hashlib
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.rootless

TOP = Path(__file__).parents[2]
FORMAT_1 = "8bc254a714a3cbfd"
TYPES = """EXEC DNS CONNECT FLOW SERVER_NAME FILE LOST FOREIGN CONSUME SECRET TAINT SESSION_START
SESSION_END CONTROL POLICY CONTAINER REQUEST ESCAPE""".split()


def test_only_the_comments_and_layout_of_format_1_change():
    sql = "".join(path.read_text() for path in sorted(TOP.glob("user/fleet/sql/*.sql")))
    words = re.sub(r"(^|\s)-- .*", "", sql).split()
    digest = hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]
    assert digest == FORMAT_1, "make this change in a new format, with a step in `fleet init`"


def test_new_types_of_event_come_last():
    header = (TOP / "include/pc/event.h").read_text()
    members = re.search(r"enum pc_event_type \{(.*?)\}", header, re.S)[1]
    assert re.findall(r"PC_EVENT_(\w+),", members)[: len(TYPES)] == TYPES
