"""The lab's servers. They run in threads, on sockets of the namespace that they were made in."""

import contextlib
import functools
import http.server
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import dns

SO_RCVBUFFORCE = 33
SOL_PACKET, PACKET_STATISTICS = 263, 6
ETH_P_ALL, ETH_P_IP, ETH_P_IPV6 = 3, 0x0800, 0x86DD


def in_thread(target: Callable[..., object], *args: object) -> None:
    def run() -> None:
        # Clients are cut off all the time here.
        with contextlib.suppress(OSError):
            target(*args)

    threading.Thread(target=run, daemon=True).start()


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def serve_tcp(host: str, port: int, handle: Callable[[socket.socket], object]) -> None:
    listener = socket.create_server(
        (host, port), family=family_of(host), backlog=4096, dualstack_ipv6=host == "::"
    )

    def serve(client: socket.socket) -> None:
        with client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            handle(client)

    def accept() -> None:
        while True:
            in_thread(serve, listener.accept()[0])

    in_thread(accept)


def serve_udp(host: str, port: int, reply: Callable[[bytes], list[bytes]]) -> None:
    sock = socket.socket(family_of(host), socket.SOCK_DGRAM)
    sock.bind((host, port))

    def serve() -> None:
        while True:
            data, peer = sock.recvfrom(65535)
            for message in reply(data):
                sock.sendto(message, peer)

    in_thread(serve)


def echo(client: socket.socket) -> None:
    while data := client.recv(65536):
        client.sendall(data)


class Web:
    """HTTP and HTTPS over one directory. `requests` has the Host and path of each."""

    def __init__(self, root: Path, certificate: Path) -> None:
        self.requests: list[tuple[str, str]] = []
        self.login: str | None = None  # of the last
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate)
        web = self

        class Handler(http.server.SimpleHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def setup(self) -> None:
                """What an earlier test's connection still brings goes to that test's list."""
                self.requests = web.requests
                super().setup()

            def do_POST(self) -> None:
                if self.headers["Transfer-Encoding"]:
                    while size := int(self.rfile.readline(), 16):
                        self.rfile.read(size + 2)
                    self.rfile.readline()
                self.rfile.read(int(self.headers["Content-Length"] or 0))
                self.do_GET()

            def do_PUT(self) -> None:
                """Agrees to upgrade, to an echo."""
                self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\n\r\n")
                echo(self.connection)

            def end_headers(self) -> None:
                self.send_header("Cache-Control", "max-age=3600")
                super().end_headers()

            def log_request(self, *_: Any) -> None:
                if hasattr(self, "headers"):
                    self.requests.append((self.headers["Host"], self.path))
                    web.login = self.headers["Authorization"]

            def log_message(self, *_: Any) -> None:
                pass

        self.handler: Any = functools.partial(Handler, directory=str(root))

    def plain(self, client: socket.socket) -> None:
        self.handler(client, client.getpeername(), None)

    def secure(self, client: socket.socket) -> None:
        with self.tls.wrap_socket(client, server_side=True) as wrapped:
            self.plain(wrapped)


class ScriptedResolver:
    """For answers that dnsmasq will not give. `script` maps a question to the pieces to send."""

    def __init__(self, host: str) -> None:
        self.script: Callable[[bytes], list[bytes]] = lambda asked: []
        serve_udp(host, 53, lambda asked: self.script(asked))
        serve_tcp(host, 53, self.stream)

    def answers(self, *records: bytes, additional: tuple[bytes, ...] = ()) -> None:
        self.script = lambda asked: [dns.answer(asked, *records, additional=additional)]

    def stream(self, client: socket.socket) -> None:
        while asked := dns.read_framed(client):
            for piece in self.script(asked):
                client.sendall(piece)


class Wire:
    """Every IP packet that reaches the servers' side."""

    def __init__(self, interface: str) -> None:
        self.sock = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self.sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self.sock.bind((interface, ETH_P_ALL))
        self.sock.setblocking(False)
        self.packets: list[bytes] = []

    def read(self) -> int:
        """Returns how many packets the kernel could not keep for us."""
        with contextlib.suppress(BlockingIOError):
            while True:
                packet, (_, protocol, kind, *_) = self.sock.recvfrom(1 << 17)
                if kind == socket.PACKET_HOST and protocol in (ETH_P_IP, ETH_P_IPV6):
                    self.packets.append(packet)
        statistics = self.sock.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8)
        return int(struct.unpack("II", statistics)[1])

    def clear(self) -> None:
        self.read()
        self.packets.clear()

    def all(self) -> list[bytes]:
        if self.read():
            raise RuntimeError("the capture is incomplete")
        return self.packets

    def carried(self, data: bytes) -> bool:
        return any(data in packet for packet in self.all())

    def reached(self, host: str, port: int) -> bool:
        """Whether someone tried to talk to it. Packets that only wind a connection down are not."""
        for packet in self.all():
            v4 = packet[0] >> 4 == 4
            to, protocol = (packet[16:20], packet[9]) if v4 else (packet[24:40], packet[6])
            transport = packet[(packet[0] & 15) * 4 if v4 else 40 :]
            is_syn = protocol == socket.IPPROTO_TCP and transport[13] & 0x12 == 2
            if is_syn or protocol == socket.IPPROTO_UDP:
                if to == dns.packed(host) and transport[2:4] == port.to_bytes(2, "big"):
                    return True
        return False
