# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Sessions with inspected hosts, their gateways, and the origin server."""

import json
import os
import socket
import ssl
import subprocess
from pathlib import Path

from harness import Run, Session, attempt, process_state, tcp
from lab import system
from lab.lab import ALLOWED
from lab.system import PATIENCE

PLAIN, CLEAR_HTTP2, SECURE = 8000, 8002, 8443
NARROW = 8442  # as SECURE, but for two streams at once


class Origin:
    """lab/origin.js, on the servers' side."""

    def __init__(self, lab):
        self.log = lab.dir / "origin.log"
        script = Path(__file__).parent / "lab/origin.js"
        with system.in_network(lab.server_network):
            self.pid = lab.start_daemon("node", script, "::", lab.certificate, self.log).pid
        system.wait_for(lambda: not attempt(lambda: tcp(ALLOWED, SECURE).close()))

    def requests(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def call(self, path):
        """From outside any session."""
        with socket.create_connection(("a.test", PLAIN), PATIENCE) as sock:
            assert ask_for(sock, head(f"GET {path}"))[0] == 200

    def seen(self):
        return [f"{request['method']} {request['url']}" for request in self.requests()]


def network(http="log", host="a.test:*", *others, **keys):
    """The keywords of a Run that inspects one host, and trusts the lab's servers."""
    trusted = [os.environ["CURL_CA_BUNDLE"]]
    return {"allow": [{"host": host, "http": http}, *others], "upstream_ca": trusted, **keys}


def inspected(command, http="log", *flags, **keys):
    return Run(command, *flags, **network(http, **keys)).finish()


def gateways(session_id):
    """The processes that serve a session."""
    wanted = f"portcullis-gateway\0serve\0{session_id}\0".encode()

    def serves(process):
        try:
            is_reader = (process / "comm").read_text() == "portcullis-cred\n"
            has_words = (process / "cmdline").read_bytes() == wanted
            return has_words and not is_reader and process_state(process.name)
        except OSError:
            return False

    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if serves(process)]


class Inspected(Session):
    """A lasting one. Its methods are for functions that run in it."""

    def __init__(self, http="log", *flags, policy=None, **keys):
        super().__init__(*flags, policy=policy, **{**network(http), **keys})
        self.ca = Path(f"/run/portcullis-ca/{self.id}/ca.pem")

    @property
    def gateway(self):
        (pid,) = gateways(self.id)
        return pid

    def secure(self, name="a.test", port=SECURE, address=None, alpn=()):
        context = ssl.create_default_context(cafile=self.ca)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        if alpn:
            context.set_alpn_protocols(alpn)
        sock = socket.create_connection((address or name, port), PATIENCE)
        return context.wrap_socket(sock, server_hostname=name)

    def start_curl(self, *words):
        return subprocess.Popen(
            ["curl", "-s", "--max-time", str(PATIENCE), "--cacert", self.ca, *map(str, words)],
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: system.join_cgroup(self.cgroup),
        )

    def curl(self, *words):
        """Called from outside. Gives the status of the answer, and its body."""
        output = self.start_curl("-w", "%{http_code}", *words).communicate()[0]
        return int(output[-3:]), output[:-3]


def head(line, *fields, host="a.test"):
    return "\r\n".join([f"{line} HTTP/1.1", f"Host: {host}", *fields, "", ""]).encode("latin-1")


def read_answer(file):
    """The status, fields and body of an answer that has a length."""
    status = int(file.readline().split()[1])
    lines = iter(lambda: file.readline().decode().strip(), "")
    fields = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
    return status, fields, file.read(int(fields.get("content-length", 0))).decode()


def ask_for(sock, request):
    sock.sendall(request)
    return read_answer(sock.makefile("rb"))
