"""`run` on a terminal, under a shell with job control."""

import fcntl
import os
import pty
import re
import select
import subprocess
import termios
from pathlib import Path

import pytest
from harness import portcullis, run, stored
from lab import system


class Shell:
    def __init__(self, command=("bash", "--norc", "--noediting", "-i")):
        self.terminal, other = pty.openpty()
        self.process = subprocess.Popen(
            command,
            stdin=other,
            stdout=other,
            stderr=other,
            env={**os.environ, "PS1": "READY> ", "HISTFILE": ""},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(other)
        self.unread = ""

    def until(self, text):
        while text not in self.unread:
            assert select.select([self.terminal], [], [], system.PATIENCE)[0], self.unread
            self.unread += os.read(self.terminal, 4096).decode()
        before, _, self.unread = self.unread.partition(text)
        return before

    def type(self, keys, until="READY> "):
        os.write(self.terminal, keys.encode())
        return self.until(until)


@pytest.fixture
def shell():
    shell = Shell()
    shell.until("READY> ")
    yield shell
    os.close(shell.terminal)
    shell.process.wait()


def script(text):
    Path("script").write_text(text)
    return "portcullis run -q bash script"


def test_the_command_has_the_terminal_and_gets_an_interrupt_once(shell):
    command = script(
        """trap 'n=$((n+1)); echo caught' INT; test -t 0 -a -t 1 && echo up
        until read -t 0.1 line; do :; done; echo "got $line after $n"; exit 4"""
    )
    shell.type(f"{command}\n", "up\r\n")
    shell.type("\x03", "caught\r\n")
    assert "got word after 1" in shell.type("word\n")
    assert "=4" in shell.type("echo =$?\n")


def test_a_job_can_be_stopped_and_resumed(shell):
    shell.type(script('echo up; read line; echo "got $line"') + "\n", "up\r\n")
    assert "Stopped" in shell.type("\x1a")
    assert run("getent hosts bad.test").alerts(), "a stopped collector holds up the others"
    shell.type("fg\n", "bash script\r\n")
    assert "got word" in shell.type("word\n")


def test_a_background_job_stops_when_it_reads(shell):
    shell.type("set -b; " + script('read line; echo "got $line"') + " &\n", "Stopped")
    shell.type("fg\n", "fg\r\n")
    shell.type("word\n", "got word")


def test_an_interactive_shell_has_job_control_inside(shell):
    shell.type("portcullis run -q env PS1='INNER''> ' bash --norc --noediting -i\n", "INNER> ")
    shell.type("sh -c 'echo u''p; exec sleep 99'\n", "up\r\n")
    assert "Stopped" in shell.type("\x1a", "INNER> ")
    shell.type("exec sh -c 'exit 3'\n")
    assert "=3" in shell.type("echo =$?\n")


def test_a_hang_up_reaches_the_command_when_run_leads_the_session():
    shell = Shell(["portcullis", "run", "sh", "-c", "echo up; exec sleep 999"])
    shell.until("up")
    os.close(shell.terminal)
    assert shell.process.wait(system.PATIENCE) == 129


def test_the_command_cannot_type_into_the_callers_terminal(shell):
    Path("type.pl").write_text(
        f'my $c = "#"; print ioctl(STDIN, {termios.TIOCSTI}, $c) ? "yes" : $!'
    )
    assert "Operation not permitted" in shell.type("portcullis run -q perl type.pl\n")
    assert "yes" in shell.type("perl type.pl\n")


def test_a_command_that_suspends_itself_gives_the_terminal_back(shell):
    command = script("kill -TSTP 0; echo resumed")
    assert "Stopped" in shell.type(f"sh -c '{command}; true'\n")
    assert "resumed" in shell.type("fg\n")


def test_denials_wait_until_a_full_screen_program_has_left_the_screen(shell):
    command = script(
        """saved=$(stty -g); stty raw -echo; getent hosts bad.test; echo drawn; read -n1 _
        echo leaving; stty $saved; read _; stty -icanon; getent hosts worse.test; echo end"""
    )
    screen = shell.type(f"{command.replace('-q', '--name screen')}\n", "drawn")
    system.wait_for(lambda: stored("--session", "screen", "--alerts"))
    assert run("getent hosts bad.test").alerts()  # by now `run` has come across its own
    assert "denied" not in screen + shell.type("q", "leaving")
    shell.until("denied lookup of bad.test")
    assert re.search("end.*denied lookup of worse.test", shell.type("\n"), re.S)


def test_a_denial_is_shown_at_an_inner_shells_prompt(shell):
    shell.type("portcullis run env PS1='INNER''> ' TERM=vt100 bash --norc -i\n", "INNER> ")
    shell.type("mkfifo go; (read _ <go; getent hosts bad.test) &\n", "INNER> ")
    Path("go").write_text("\n")
    shell.until("denied lookup of bad.test")
    shell.type("exit\n")


def test_a_frozen_full_screen_program_is_explained(shell):
    Path("p").write_text("respond: {on_alert: freeze}")
    command = script("stty raw; getent hosts bad.test; read _")
    shell.type(f"{command.replace('-q', '--name still --policy p')}\n", "'portcullis thaw'")
    assert portcullis("kill", "still").returncode == 0
    shell.until("READY> ")


def test_the_advice_for_a_live_session_adds(shell):
    Path("script").write_text(
        "curl -s chatbot.example.test; read line; curl -s chatbot.example.test a.test"
    )
    shell.type("portcullis run --allow a.test bash script\n", "while it runs: ")
    assert portcullis(*shell.until("\r\n").split()[1:]).stderr == ""
    assert shell.type("\n").count("hello from the lab") == 2
