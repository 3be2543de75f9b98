# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""For the tests of what the gateway speaks: its two builds, and a client of HTTP/2."""

import collections
import dataclasses
import os
import socket
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import Run
from inspected import CLEAR_HTTP2, PLAIN
from lab.lab import BUILD
from lab.system import PATIENCE

HELLO = "hello from the origin\n"
READ_ONLY = {"preset": "read-only"}
NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR, REFUSED_STREAM, CANCEL = 0, 1, 2, 7, 8
WINDOW_MAX = (1 << 31) - 1


@pytest.fixture(params=["shipped", "sanitized"])
def each_build(request, lab, monkeypatch):
    """The test fails if a gateway dies or logs anything, which is where the sanitizers report."""
    if request.param == "sanitized":
        assert (BUILD / "sanitized/portcullis").exists(), "run `make test-programs`"
        monkeypatch.setenv("PATH", str(BUILD / "sanitized"), prepend=":")
    log = Path(os.environ["PORTCULLIS_STATE_DIR"], "keepers.log")
    start = log.stat().st_size if log.exists() else 0
    yield request.param
    losses = [event for run in Run.started for event in run.events("lost")]
    assert not (said := log.read_bytes()[start:].decode()), said
    assert not losses


def plain(port=PLAIN):
    return socket.create_connection(("a.test", port), PATIENCE)


def read_all(sock):
    return sock.makefile("rb").read()


def raw(answer):
    """The path at which the origin sends these bytes, and closes."""
    return f"/raw?{quote(answer)}"


def facts(session, *keys):
    """These fields of each `request` event."""
    return [tuple(event.get(key) for key in keys) for event in session.events("request")]


@dataclasses.dataclass
class Answer:
    interim: list = dataclasses.field(default_factory=list)
    fields: dict = dataclasses.field(default_factory=dict)
    body: bytes = b""
    trailers: dict = dataclasses.field(default_factory=dict)
    has_ended: bool = False
    reset: int | None = None

    @property
    def status(self):
        return int(self.fields.get(":status", 0))


class Http2:
    """It sends whatever it is given. By default it speaks in the clear, with prior knowledge."""

    def __init__(self, sock=None):
        # `make check` loads this file, on machines that lack these.
        import h2.config
        import h2.connection
        from hyperframe.frame import GoAwayFrame

        self.sock = sock or plain(CLEAR_HTTP2)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        lax = {"validate_outbound_headers": False, "normalize_outbound_headers": False}
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(True, "latin-1", **lax))
        self.h2._frame_dispatch_table[GoAwayFrame] = self.take_goaway
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(WINDOW_MAX // 2)
        self.answers = collections.defaultdict(Answer)
        self.stalled = set()  # streams whose windows it does not open again
        self.goaway = None

    def begin(self, line, *fields, authority="a.test", end=True):
        method, path = line.split(" ", 1)
        first = {":method": method, ":scheme": "https", ":authority": authority, ":path": path}
        stream = self.h2.get_next_available_stream_id()
        self.h2.send_headers(stream, [*first.items(), *fields], end_stream=end)
        return stream

    def send(self, stream, data, end=False):
        for at in range(0, len(data), 1 << 14):
            piece = data[at : at + (1 << 14)]
            if self.h2.local_flow_control_window(stream) < len(piece):
                self.until(lambda: self.h2.local_flow_control_window(stream) >= len(piece))
            self.h2.send_data(stream, piece)
        if end:
            self.h2.end_stream(stream)

    def take(self, event):
        answer = self.answers[getattr(event, "stream_id", 0)]
        match type(event).__name__:
            case "InformationalResponseReceived":
                answer.interim.append(dict(event.headers))
            case "ResponseReceived":
                answer.fields = dict(event.headers)
            case "TrailersReceived":
                answer.trailers = dict(event.headers)
            case "DataReceived":
                answer.body += event.data
                if event.stream_id not in self.stalled:
                    self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            case "StreamEnded":
                answer.has_ended = True
            case "StreamReset":
                answer.reset = event.error_code

    def take_goaway(self, frame):
        """The library would take nothing more, though open streams may go on."""
        self.goaway = frame.error_code
        return [], []

    def flush(self):
        if data := self.h2.data_to_send():
            self.sock.sendall(data)

    def until(self, condition):
        while not condition():
            self.flush()
            if not (data := self.sock.recv(1 << 20)):
                raise EOFError
            for event in self.h2.receive_data(data):
                self.take(event)

    def finish(self, stream):
        answer = self.answers[stream]
        self.until(lambda: answer.has_ended or answer.reset is not None)
        return answer

    def ask(self, *words, **options):
        return self.finish(self.begin(*words, **options))
