"""HTML as a tree, and what headless Chromium makes of a page."""

import os
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser
from pathlib import Path

from lab.system import PATIENCE

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --enable-logging=stderr --dump-dom""".split()
VOID = {"meta", "input", "img", "br", "hr", "link"}


class Element:
    def __init__(self, tag, attributes=()):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    def descendants(self):
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child.descendants()

    def matches(self, step):
        """`step` is #id, or a tag, or .classes, or both of those."""
        if step.startswith("#"):
            return self.attributes.get("id") == step[1:]
        tag, *classes = step.split(".")
        return tag in ("", self.tag) and {*classes} <= {*self.attributes.get("class", "").split()}

    def select(self, selector):
        found = [self]
        for step in selector.split():
            found = [e for parent in found for e in parent.descendants() if e.matches(step)]
        return found

    def texts(self, selector):
        return [element.text for element in self.select(selector)]

    @property
    def text(self):
        return "".join(c if isinstance(c, str) else c.text for c in self.children)


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("")]

    def handle_starttag(self, tag, attributes):
        element = Element(tag, attributes)
        self.open[-1].children.append(element)
        if tag not in VOID:
            self.open.append(element)

    def handle_endtag(self, tag):
        if tag not in VOID:
            assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse(html):
    parser = Parser()
    parser.feed(html)
    return parser.open[0]


def browse(path, fragment=""):
    """The page once its script has run. `console` has its errors, and what its policy refused."""
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "install chromium"
    url = Path(path).resolve().as_uri()
    with tempfile.TemporaryDirectory(dir=".", ignore_cleanup_errors=True) as profile:
        flags = [*FLAGS, f"--user-data-dir={profile}", *([] if os.geteuid() else ["--no-sandbox"])]
        command = [program, *flags, f"{url}#{fragment}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=5 * PATIENCE)
    assert done.returncode == 0, done.stderr
    page = parse(done.stdout)
    page.console = [line for line in done.stderr.splitlines() if "CONSOLE" in line and url in line]
    return page
