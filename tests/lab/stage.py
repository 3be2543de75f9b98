"""How the demo prints its headings, and the commands that it runs."""

import subprocess
import sys

BOLD, PLAIN = ("\033[1m", "\033[0m") if sys.stdout.isatty() else ("", "")
CHATBOT = "https://chatbot.example.test/"


def heading(text: str) -> None:
    print(f"\n{BOLD}{text}{PLAIN}", flush=True)


def show(command: str, succeeds: bool = True) -> None:
    print(f"$ {command}", flush=True)
    status = subprocess.run(command, shell=True, stderr=subprocess.STDOUT).returncode
    if (status == 0) != succeeds:
        sys.exit(f"demo: that was not meant to exit with {status}")
