"""HTML as a tree, and what headless Chromium makes of a page."""

import contextlib
import json
import os
import select
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser
from pathlib import Path

from lab.system import PATIENCE, wait_for

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --enable-logging=stderr""".split()
KEYS = {"Tab": (9, ""), "Enter": (13, "\r"), " ": (32, " ")}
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


def chromium(profile):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "install chromium"
    sandbox = [] if os.geteuid() else ["--no-sandbox"]
    return [program, *FLAGS, f"--user-data-dir={profile}", *sandbox]


def browse(path, fragment=""):
    """The page once its script has run. `console` has its errors, and what its policy refused."""
    url = Path(path).resolve().as_uri()
    with tempfile.TemporaryDirectory(dir=".", ignore_cleanup_errors=True) as profile:
        command = [*chromium(profile), "--dump-dom", f"{url}#{fragment}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=5 * PATIENCE)
    assert done.returncode == 0, done.stderr
    page = parse(done.stdout)
    page.console = [line for line in done.stderr.splitlines() if "CONSOLE" in line and url in line]
    return page


class Tab:
    """A page in a Chromium that stays open, driven through its DevTools pipe."""

    def __init__(self, profile):
        # Chromium reads commands from descriptor 3, and answers on 4.
        wrapper = ["sh", "-c", 'exec "$@" 3<&0 4>&1 <&- >&2', "sh"]
        command = [*wrapper, *chromium(profile), "--remote-debugging-pipe"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, bufsize=0, **pipes)
        self.unread, self.calls, self.session, self.errors = b"", 0, {}, []

    def attach(self):
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Runtime.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def receive(self):
        while b"\0" not in self.unread:
            is_ready = select.select([self.process.stdout], [], [], 5 * PATIENCE)[0]
            more = is_ready and self.process.stdout.read(1 << 20)
            assert more, "Chromium does not answer"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.calls:
            if message.get("method") == "Runtime.exceptionThrown":
                self.errors.append(message["params"])
        assert "error" not in message, message
        return message["result"]

    def value(self, expression):
        options = {"returnByValue": True, "awaitPromise": True}
        answer = self.call("Runtime.evaluate", expression=expression, **options)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression):
        """The expression's value for each element `e` that the CSS selector finds."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.map((e) => {expression})")

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def settle(self):
        """Lets the page handle what is queued, and draw."""
        self.value("new Promise((go) => requestAnimationFrame(() => requestAnimationFrame(go)))")

    def resize(self, width, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.settle()

    def open(self, path, fragment="", width=1300):
        for url in "about:blank", f"{Path(path).resolve().as_uri()}#{fragment}":
            self.call("Page.navigate", url=url)
            loaded = f"document.readyState === 'complete' && location.href.startsWith('{url[:5]}')"
            wait_for(lambda: self.value(loaded))
            self.resize(width)
        return self

    def press(self, key):
        code, text = KEYS[key]
        for kind, more in ("keyDown", {"text": text}), ("keyUp", {}):
            self.call(
                "Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code, **more
            )
        self.settle()

    def focused(self):
        """The id of the part of the page that has the focus, and the name of what has it."""
        name = "e.getAttribute('aria-label') || e.textContent"
        found = self.each(":focus", f"[e.closest('[id]').id, {name}]")
        return tuple(found[0]) if found else None

    def tab_to(self, part, name):
        for _ in range(200):
            if self.focused() == (part, name):
                return
            self.press("Tab")
        raise AssertionError(f"the Tab key does not reach {name} in {part}")

    def close(self):
        with self.process:
            self.process.terminate()


@contextlib.contextmanager
def new_tab():
    with tempfile.TemporaryDirectory(dir=".", ignore_cleanup_errors=True) as profile:
        with contextlib.closing(Tab(profile)) as tab:
            tab.attach()
            yield tab
            assert tab.errors == []
