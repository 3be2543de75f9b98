# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
Follows a page of the manual as its reader would, and compares what happens with what it shows.

A `console` block is a transcript. Each `$ ` line, with those that a backslash joins to it, is typed
into one shell, and has to print the lines below it. A last line of `...` stands for the rest of the
output. A command that is shown with no output, or with `...`, also has to succeed. Where a
command has the id of a held request, it gets that of the one which was last printed.

A `yaml` or `sh` block whose first line is `# NAME` is a file, and is saved under that name.

A comment `<!-- test: WORD -->` before a block names a scene: a function that the test supplies for
something that the reader does not type, such as a CI job. It is called there, and a `text` block
has to show what it returns. The word `offline` is no scene. It marks a block that also runs where
there is no cluster.
"""

import contextlib
import difflib
import os
import pwd
import re
import select
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from lab.system import PATIENCE

READER, UID = "dev", 61201
HOME = Path("/home", READER)
END = "the command has ended with"
BLOCK = re.compile(r"^(?:<!-- test: (\w+) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
HELD = r"\b[0-9a-f]{12}\b"
VARYING = {
    r"\b[0-9a-f]{16}\b": "ID",
    HELD: "HELD",
    r"\bsk-r\w{17}\b": "STAND-IN",
    r"(?<=\w)\[\d+\]": "[PID]",
    r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?Z?": "TIME",
    r"\b\d+(\.\d+)? ?(ms|s)\b": "DURATION",
    r"\b\d+(\.\d+)? (B|KiB|bytes)\b": "SIZE",
    r"portcullis: warning: .* can still write through .*\n": "",  # not with the hooks back end
    r"portcullis: warning: the state directory is on another mount.*\n": "",
    r"; unix sockets closed \d+ \(see network.sockets\)": "",  # if the machine has any
    r"(?<=\S) +": " ",  # columns are as wide as what varies in them
}


class Block(NamedTuple):
    mark: str
    kind: str
    text: str


def blocks(page):
    text = Path(page).read_text()
    found = [Block(*parts) for parts in BLOCK.findall(text)]
    assert text.count("```") == 2 * len(found), f"{page} has a block that would be passed over"
    return found


def offline(page):
    """The page's files, and the commands that need nothing more."""
    return [b for b in blocks(page) if b.mark == "offline" or b.kind in ("yaml", "sh")]


def comparable(output):
    """`run` prints alerts while its command prints too, so only each one's own order is fixed."""
    for pattern, word in VARYING.items():
        output = re.sub(pattern, word, output)
    lines = [line.rstrip() for line in output.splitlines()]
    return sorted(lines, key=lambda line: line.startswith("portcullis: "))


def difference(what, shown, real, status=0):
    """Empty if there is none. Otherwise it has the real output too, to paste into the page."""
    is_cut = shown.splitlines()[-1:] == ["..."]
    expected, got = comparable(shown.removesuffix("...\n")), comparable(real)
    got = got[: len(expected)] if is_cut else got
    lines = list(difflib.unified_diff(expected, got, "shown", "real", lineterm=""))
    if status and (is_cut or not shown):
        lines.append(f"it exited with {status}")
    return "\n".join([f"$ {what}", real, *lines, ""]) if lines else ""


class Shell:
    """One bash for a whole page. Standard error is mixed into the output, as on a terminal."""

    def __init__(self, patience, **options):
        self.patience, self.held = patience, ""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(["bash"], bufsize=0, **pipes, **options)

    def type(self, command):
        """Returns the output and the status, which the next command finds in `$?` too."""
        command = re.sub(HELD, self.held, command) if self.held else command
        after = f'status=$?; echo "{END} $status"; (exit $status)'
        self.process.stdin.write(f"{{ {command}\n}} </dev/null; {after}\n".encode())
        output = b""
        while not (end := re.search(rf"{END} (\d+)\n".encode(), output)):
            is_ready = select.select([self.process.stdout], [], [], self.patience)[0]
            more = is_ready and self.process.stdout.read(65536)
            assert more, f"$ {command}\ndid not end, after {output}"
            output += more
        said = (output[: end.start()] + output[end.end() :]).decode()
        self.held = next(iter(re.findall(f"^{HELD}", said, re.M)), self.held)
        return said, int(end[1])

    def save(self, text):
        name = re.match(r"# (\S+)\n", text)
        assert name, f"no test would use this block, as it names no file:\n{text}"
        assert self.type(f"printf %s {shlex.quote(text)} >{name[1]}") == ("", 0)

    def close(self):
        """A job that is still in the background may hold the pipes, so they are not drained."""
        with self.process:
            self.process.kill()


def differences_in(block, shell, scenes):
    mark, kind, text = block
    result = scenes[mark]() if mark not in ("", "offline") else None
    if kind == "console":
        assert text.startswith("$ "), text
        for command, shown in COMMAND.findall(text):
            yield difference(command, shown, *shell.type(command))
    elif kind == "text":
        assert result is not None, f"no scene gives this output:\n{text}"
        yield difference(mark, text, result)
    else:
        shell.save(text)


def follow(page_blocks, *scenes, patience=PATIENCE, **options):
    """Goes as far as it can, so that one run shows each difference. `options` are for Popen."""
    scenes = {scene.__name__: scene for scene in scenes}
    shell, differences = Shell(patience, **options), []
    try:
        for block in page_blocks:
            differences.extend(differences_in(block, shell, scenes))
    finally:
        shell.close()
        if any(differences):
            raise AssertionError("the page differs:\n" + "\n".join(filter(None, differences)))
    assert differences, "the page shows no command"


@contextlib.contextmanager
def reader(lab):
    """An ordinary account that may use sudo. Gives the options of `follow` for its shell."""
    before = {name: Path("/etc", name).read_text() for name in ("passwd", "group")}
    lab.write_etc("passwd", before["passwd"] + f"{READER}:x:{UID}:{UID}::{HOME}:/bin/bash\n")
    lab.write_etc("group", before["group"] + f"{READER}:x:{UID}:\n")
    lab.write_etc("shadow", "".join(f"{user.pw_name}:*:1::::::\n" for user in pwd.getpwall()))
    lab.write_etc(
        "sudoers",
        'Defaults env_reset, env_keep += "PORTCULLIS_* CURL_CA_BUNDLE", !syslog, !fqdn\n'
        f'Defaults secure_path="{lab.dir}/bin:/usr/sbin:/usr/bin"\n'
        f"{READER} ALL=(ALL) NOPASSWD: ALL\n@includedir /etc/sudoers.d\n",
    )
    HOME.mkdir(parents=True)
    os.chown(HOME, UID, UID)
    env = {**os.environ, "HOME": str(HOME), "USER": READER, "PORTCULLIS_NODE": "laptop"}
    try:
        yield {"user": UID, "group": UID, "extra_groups": [], "cwd": HOME, "env": env}
    finally:
        for name, text in before.items():
            lab.write_etc(name, text)
