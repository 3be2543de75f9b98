# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Another build of portcullis."""

import hashlib
import os
import re
import shutil
import struct
from pathlib import Path


def relabelled(program, target):
    """A copy whose programs have another digest, so that each build replaces the other's."""
    content = Path(program).read_bytes()
    digest = hashlib.sha256(embedded_object(content)).hexdigest()[:16].encode()
    assert digest in content
    Path(target).write_bytes(content.replace(digest, digest[::-1]))
    os.chmod(target, 0o755)
    return Path(target).resolve()


def embedded_object(content):
    """The ELF file for the machine BPF, which ends with its section headers."""
    start = re.search(rb"\x7fELF.{12}\x01\0\xf7\0", content, re.S).start()
    (headers,) = struct.unpack_from("<Q", content, start + 0x28)
    size, count = struct.unpack_from("<HH", content, start + 0x3A)
    return content[start : start + headers + size * count]


def previous_build(target, program=None):
    """`program`, or else the one that PORTCULLIS_PREVIOUS names, or else such a copy."""
    program = program or os.environ.get("PORTCULLIS_PREVIOUS")
    if not program:
        return relabelled(shutil.which("portcullis"), target)
    return Path(shutil.copy(program, target)).resolve()
