"""`report` in each of its formats."""

import json
import subprocess
from pathlib import Path

from browser import parse
from harness import portcullis

HOSTILE = {
    "</script><script>document.title='x'</script><!--": None,
    '"><img src=x onerror=alert(1)><b>&amp;': None,
    "[a](http://bad.test) ![b](//bad.test) www.bad.test @all #1 :x: **c** $d$ a@bad.test": None,
    "a | b \\| c \\\\| d ` e ``` f \\": None,
    "__proto__": None,
    "\x1b[2J\x1b]0;x\x07\r\n# x\x9b\u202e": r"\x1b[2J\x1b]0;x\x07\x0d\x0a# x\xc2\x9b\xe2\x80\xae",
}
SHOWN = [shown or name for name, shown in HOSTILE.items()]


def report(*args):
    shown = portcullis("report", *args)
    assert shown.returncode == 0, shown.stderr
    return shown.stdout


def summary(*args):
    return json.loads(report("--json", *args))


def markdown(*args):
    extensions = ["table", "autolink", "strikethrough", "tasklist", "footnotes"]
    command = ["cmark-gfm", "--unsafe", *(word for e in extensions for word in ("-e", e))]
    text = report("--format", "markdown", *args)
    return parse(subprocess.check_output(command, input=text, text=True))


def rows(page, within=""):
    return [row.texts("td") for row in page.select(f"{within} tbody tr")]


def save_page(record):
    Path("report.html").write_text(report("--format", "html", "--from", record.save()))


def pick(items, *keys):
    return [tuple(item[key] for key in keys) for item in items]
