"""DNS messages built by hand, since many of those that tests need are not valid."""

import socket
import struct

A, NS, CNAME, NULL, PTR, TXT, AAAA, SRV, OPT, HTTPS = 1, 2, 5, 10, 12, 16, 28, 33, 41, 65
HEADER = 12
ASKED = b"\xc0\x0c"  # a pointer to the question's name


def name(text: str) -> bytes:
    labels = [label.encode("latin-1") for label in text.split(".") if label]
    return b"".join(bytes([len(label)]) + label for label in labels) + b"\0"


def question(text: str, qtype: int = A, ident: int = 0x1234, extra: bytes = b"") -> bytes:
    header = struct.pack(">6H", ident, 0x0100, 1, 0, 0, 1 if extra else 0)
    return header + name(text) + struct.pack(">HH", qtype, 1) + extra


def edns(*options: tuple[int, bytes], size: int = 4096) -> bytes:
    data = b"".join(struct.pack(">HH", code, len(value)) + value for code, value in options)
    return b"\0" + struct.pack(">HHIH", OPT, size, 0, len(data)) + data


def record(owner: str | bytes, rtype: int, data: bytes, ttl: int = 60) -> bytes:
    encoded = owner if isinstance(owner, bytes) else name(owner)
    return encoded + struct.pack(">HHIH", rtype, 1, ttl, len(data)) + data


def packed(text: str) -> bytes:
    return socket.inet_pton(socket.AF_INET6 if ":" in text else socket.AF_INET, text)


def address(owner: str | bytes, text: str, ttl: int = 60) -> bytes:
    return record(owner, AAAA if ":" in text else A, packed(text), ttl)


def answer(asked: bytes, *records: bytes, additional: tuple[bytes, ...] = ()) -> bytes:
    end = asked.index(b"\0", HEADER) + 5
    header = asked[:2] + struct.pack(">5H", 0x8180, 1, len(records), 0, len(additional))
    return header + asked[HEADER:end] + b"".join(records + additional)


def framed(message: bytes) -> bytes:
    return struct.pack(">H", len(message)) + message


def read_framed(sock: socket.socket) -> bytes:
    prefix = sock.recv(2, socket.MSG_WAITALL)
    return sock.recv(int.from_bytes(prefix, "big"), socket.MSG_WAITALL) if prefix else b""


def rcode(message: bytes) -> int:
    return message[3] & 15
