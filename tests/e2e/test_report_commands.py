"""A command that `ps`, `tail` or `report` shows gives the same words when pasted into a shell."""

import os
import subprocess

import pytest
from browser import new_tab
from harness import portcullis, run
from records import Record
from reports import markdown, report, rows, save_page, summary

SHELLS = [["dash"], ["bash"], ["bash", "--posix"]]
WORDS = [
    *b"it's '' $HOME $(id) `id` ``` a;b * ? [a] ~ #x {a,b} !! a&b <a >b (a) a|b a\\|b".split(),
    *rb'" \ \x0a \n %s caf'.split(),
    *(b"", b" ", b"two  blanks", b"a\nb", b"\n", b"end\n\n", b"-\t%d\\|'!`", b"\x1b[2J\\x1b1"),
    *(b"\xff\xc3", "a\u00a0b".encode(), "\u202eé".encode(), b"long " * 100),
    bytes(range(1, 256)),
]


def pasted(command, shell):
    assert command.replace("\u00a0", "").isprintable()
    done = subprocess.run([*shell, "-c", f"printf '%s\\0' {command}"], capture_output=True)
    return done.stdout.split(b"\0")[:-1]


def assert_gives(command, words):
    for shell in SHELLS:
        assert pasted(command, shell) == words, (shell, command)


def recorded(words):
    record = Record()
    record.job("a", command=[word.decode(errors="replace") for word in words])
    record.events[0]["command_hex"] = [word.hex() for word in words]
    return record


def shown(*words):
    return summary("--from", recorded(words).save())["sessions"][0]["command"]


def test_ps_and_tail_show_a_real_command_as_it_was():
    words = [b"true", b"it's", b"$HOME;`id`", b"*", b"a\n\xff\n"]
    job = run([os.fsdecode(word) for word in words])
    (line,) = [line for line in portcullis("ps", "--all").stdout.splitlines() if job.name in line]
    assert_gives(line[line.index("  true ") :], words)
    for kind in "session_start", "exec":
        line = portcullis("tail", "--session", job.name, "--type", kind).stdout.rstrip("\n")
        assert_gives(line[line.rindex(" true ") :], words)


@pytest.mark.rootless
def test_each_format_of_the_report_keeps_every_word():
    path = recorded([b"echo", *WORDS]).save()
    text = report("--from", path)
    in_markdown = rows(markdown("--from", path))[0][7]
    for command in shown(b"echo", *WORDS), text[text.index("  echo ") :].strip(), in_markdown:
        assert_gives(command, [b"echo", *WORDS])


@pytest.mark.heavy
@pytest.mark.parametrize("width", [1300, 390])
def test_what_is_copied_from_the_page_keeps_every_word(width):
    save_page(recorded([b"echo", *WORDS]))
    with new_tab() as tab:
        tab.open("report.html", width=width)
        copy = "(getSelection().selectAllChildren(e), getSelection().toString())"
        in_sessions, in_events = tab.each(":is(#sessions, #events) td:last-child", copy)
    assert in_events == f"enforce: {in_sessions}"
    assert_gives(in_sessions, [b"echo", *WORDS])


@pytest.mark.rootless
def test_only_what_a_shell_would_misread_is_quoted():
    plain = "curl -sS --retry=3 https://a.test/b_c,d@1.2+3%20 café if"
    assert shown(*plain.encode().split()) == plain
    assert shown(b"A=b", b"C=d") == "'A=b' C=d" and shown(b"time", b"x") == "'time' x"


@pytest.mark.rootless
def test_a_command_that_is_shortened_does_nothing():
    command = shown(b"touch", b"made", b"x " * 5000)
    subprocess.run(["sh", "-c", command], check=True)
    assert "touch made" in command and len(command) < 500 and not os.path.exists("made")
