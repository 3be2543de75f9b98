# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Sessions that share a volume behind a URL."""

import http.client
import os

from harness import Run
from inspected import Inspected
from lab.system import PATIENCE


class Place:
    """A directory on the WebDAV server."""

    def __init__(self, path, port):
        self.path, self.port = path, port
        self.url = f"http://a.test:{port}/{path.name}"

    def request(self, method, name, body=None, **fields):
        """For a function that runs in a session. Gives the answer's status and body."""
        if "Destination" in fields and "://" not in fields["Destination"]:
            fields["Destination"] = f"{self.url}/{fields['Destination']}"
        connection = http.client.HTTPConnection("a.test", self.port, timeout=PATIENCE)
        connection.request(method, f"/{self.path.name}/{name}", body, fields)
        with connection.getresponse() as answer:
            return answer.status, answer.read().decode()

    def status(self, line):
        """The same for "METHOD NAME", followed by a Depth or a Destination if it takes one."""
        method, name, *more = line.split(" ")
        fields = {"Depth" if method == "PROPFIND" else "Destination": word for word in more}
        return self.request(method, name, "text" if method == "PUT" else None, **fields)[0]


def keys(url, group=None, keep=(), **settings):
    """The keywords of a Run with one volume, named `cache`."""
    return {
        "allow": ["a.test:*", "bad.test"],
        "upstream_ca": [os.environ["CURL_CA_BUNDLE"]],
        "policy": {
            "group": group,
            "volumes": [{"url": url, "name": "cache", **settings}],
            "tainted": {"allow": list(keep)},
        },
    }


def member(place, group=None, *flags, **settings):
    return Inspected("log", *flags, **keys(place.url, group, **settings))


def done(place, *lines, group=None, **settings):
    """A session that has made these requests, and ended."""
    session = member(place, group, **settings)
    session.statuses = session(lambda: [place.status(line) for line in lines])
    return session.finish()


def job(url, script, group=None, **settings):
    """The same for a real tool, which has to succeed."""
    result = Run(script, **keys(url, group, **settings)).finish()
    assert result.status == 0, result.stdout + result.stderr
    return result
