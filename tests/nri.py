# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""NRI on the wire, written apart from the plugin. A message is a list of (field, value)."""

import io
import struct

SERVICE = b"nri.pkg.api.v1alpha1."
PLUGIN, RUNTIME = 1, 2
CALL, OUTCOME = 1, 2


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(message):
    out = b""
    for field, value in message:
        if isinstance(value, int):
            out += varint(field << 3) + varint(value)
            continue
        value = encode(value) if isinstance(value, list) else value
        value = value.encode() if isinstance(value, str) else value
        out += varint(field << 3 | 2) + varint(len(value)) + value
    return out


def decode(data):
    def number():
        byte = stream.read(1)[0]
        return byte if byte < 128 else byte & 127 | number() << 7

    stream, message = io.BytesIO(data), []
    while stream.tell() < len(data):
        field, kind = divmod(number(), 8)
        message.append((field, stream.read(number()) if kind else number()))
    return message


def fields(data):
    return dict(decode(data))


def frame(channel, stream, kind, message):
    body = encode(message)
    return struct.pack(">IIIIBB", channel, len(body) + 10, len(body), stream, kind, 0) + body


def frames(file):
    """Gives (channel, stream, kind, the body's fields) until the file ends."""
    pending = {PLUGIN: b"", RUNTIME: b""}
    while head := file.read(8):
        channel, size = struct.unpack(">II", head)
        pending[channel] += file.read(size)
        while len(data := pending[channel]) >= 10 + (size := int.from_bytes(data[:4], "big")):
            stream, kind = struct.unpack_from(">IB", data, 4)
            pending[channel] = data[10 + size :]
            yield channel, stream, kind, fields(data[10 : 10 + size])
