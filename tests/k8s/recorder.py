# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A plugin that only listens, to record a runtime's calls for the tests that have no cluster."""

import socket
import threading

import nri

EVENTS = 0b101111


def record(path, wanted):
    """Appends the calls that set the conversation up, and those that hold the bytes `wanted`."""

    def listen():
        with sock, sock.makefile("rb") as incoming:
            for channel, stream, kind, call in nri.frames(incoming):
                if (channel, kind) != (nri.PLUGIN, nri.CALL):
                    continue
                reply = [(2, [(2, EVENTS)])] if call[2] == b"Configure" else []
                sock.sendall(nri.frame(channel, stream, nri.OUTCOME, reply))
                if call[2] in (b"Configure", b"Synchronize") or wanted in call.get(3, b""):
                    with open(path, "ab") as file:
                        file.write(nri.frame(channel, stream, kind, list(call.items())))

    sock = socket.socket(socket.AF_UNIX)
    sock.connect("/run/nri/nri.sock")
    call = [(1, nri.SERVICE + b"Runtime"), (2, "RegisterPlugin"), (3, [(1, "recorder"), (2, "20")])]
    sock.sendall(nri.frame(nri.RUNTIME, 1, nri.CALL, call))
    threading.Thread(target=listen, daemon=True).start()
