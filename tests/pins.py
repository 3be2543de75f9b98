# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What the kernel and `ps` have of sessions."""

import json
import os
from pathlib import Path

from harness import portcullis
from lab import system

PINS = Path("/sys/fs/bpf/portcullis")
NOT_BY_SESSION = (
    "attachments",
    "dns_streams",
    "events",
    "label",
    "locked_state",
    "sockets",
    "workspaces",
    "table_totals",
)


def pin_dir():
    state = os.environ["PORTCULLIS_STATE_DIR"]
    return next(link.parent for link in PINS.glob("*/state") if os.readlink(link) == state)


def leftovers(lab, session_id):
    """What the kernel still has of a session: pins, a cgroup, or entries in a map."""
    found = list(PINS.glob(f"*/sessions/{session_id}")) + list(lab.cgroup.glob(f"*{session_id}"))
    maps = [
        pin for pin in (pin_dir() / "maps").iterdir() if not pin.name.startswith(NOT_BY_SESSION)
    ]
    batch = "".join(f"map dump pinned {pin}\n" for pin in maps)
    dump = system.sh("bpftool", "batch", "file", "-", input=batch)
    return found + ["a map entry"] * any(str(int(session_id, 16) ^ n) in dump for n in range(8))


def listed(*flags):
    return {
        entry["session"]: entry for entry in json.loads(portcullis("ps", "--json", *flags).stdout)
    }


def programs_on(cgroup):
    """The ids of the programs that are attached to it."""
    shown = system.sh("bpftool", "--json", "cgroup", "show", cgroup)
    return {program["id"] for program in json.loads(shown.strip() or "[]")}


def keepers():
    """Those of this instance."""
    state, found = os.environ.get("PORTCULLIS_STATE_DIR", "/var/lib/portcullis"), []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(process / "fd/2") == f"{state}/keepers.log":
                found.append(int(process.name))
        except OSError:
            pass
    return found
