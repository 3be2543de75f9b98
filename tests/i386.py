"""32-bit x86 programs that make a few system calls, which the kernel takes by another entry."""

import platform
import subprocess
from errno import ENOEXEC
from pathlib import Path

import pytest
from harness import attempt
from lab.system import sh

CLOSE, IOCTL, SOCKETCALL, FCNTL64, SOCKET = 6, 54, 102, 221, 359


def assemble(name, calls, data):
    lines = [".globl _start", "_start:"]
    for call in calls:
        lines += [f"mov ${word}, %{to}" for word, to in zip(call, ("eax", "ebx", "ecx", "edx"))]
        lines += ["int $0x80", "mov %eax, %ebx", "neg %ebx", "jg end"]
    lines += ["mov $0, %ebx", "end: mov $1, %eax", "int $0x80", ".data", *data]
    sh("as", "--32", "-o", f"{name}.o", input="\n".join(lines) + "\n")
    sh("ld", "-m", "elf_i386", "-o", name, f"{name}.o")
    return Path(name).resolve()


def program(*calls, data=()):
    """
    Returns the path of a program that exits with the errno of its first call to fail, or with 0.
    A call is its number and up to three arguments, which may be labels in the lines of `data`.
    """
    if platform.machine() != "x86_64":
        pytest.skip("the kernel is not for x86-64")
    if attempt(subprocess.run, [assemble("nothing32", [], [])]) == ENOEXEC:
        pytest.skip("the kernel lacks CONFIG_IA32_EMULATION")
    return assemble("program32", calls, data)
