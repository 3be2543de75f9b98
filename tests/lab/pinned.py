# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Pinned programs and maps, where bpftool tells too little or is too slow."""

import ctypes
import os
import platform
import struct
from pathlib import Path

from .system import check, libc

SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
MAP_UPDATE_ELEM, OBJ_GET, PROG_GET_FD_BY_ID, ENABLE_STATS = 2, 7, 13, 32
VERIFIER_LIMIT = 1_000_000


def bpf(command: int, *fields: int) -> int:
    attributes = struct.pack(f"{len(fields)}Q", *fields)
    return int(libc.syscall(SYS_BPF, command, attributes, len(attributes)))


def open_pin(pin: Path) -> int:
    path = ctypes.create_string_buffer(bytes(pin))
    return check(bpf(OBJ_GET, ctypes.addressof(path)))


def number_of(fd: int, field: str) -> int:
    """Closes it."""
    text = Path(f"/proc/self/fdinfo/{fd}").read_text()
    os.close(fd)
    return int(text.split(f"\n{field}:")[1].split()[0])


def fill_map(pin: Path) -> None:
    """With entries of no session."""
    fd, key, value = open_pin(pin), (ctypes.c_uint64 * 64)(), (ctypes.c_uint64 * 64)()
    while not bpf(MAP_UPDATE_ELEM, fd, ctypes.addressof(key), ctypes.addressof(value), 0):
        key[1] += 1
    os.close(fd)


def program_number(pin: Path, field: str) -> int:
    return number_of(check(bpf(PROG_GET_FD_BY_ID, number_of(open_pin(pin), "prog_id"))), field)


def verified_instructions(pin_dir: Path) -> dict[str, int]:
    """By program. A tracing program is pinned as its link."""
    counts = {}
    for pin in sorted(pin_dir.glob("*/*")):
        if pin.is_file() and pin.parent.name not in ("maps", "state"):
            counts[pin.name] = program_number(pin, "verified_insns")
    return counts
