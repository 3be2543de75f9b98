# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
Real peers for gRPC and WebSockets. The clients trust SSL_CERT_FILE, and print what they are told.

    peers.py serve CERTIFICATE
    peers.py grpc
    peers.py websocket URL...
"""

import asyncio
import concurrent.futures
import os
import queue
import ssl
import sys
from pathlib import Path

GRPC, WEBSOCKET = 8444, 8445
LARGE = bytes(range(256)) * 8192


def serve(certificate):
    import grpc
    import websockets

    def fail(message, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")

    async def echo(peer):
        async for message in peer:
            await peer.send(message)

    async def listen():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        async with websockets.serve(echo, port=WEBSOCKET, ssl=context, max_size=None):
            await asyncio.Future()

    methods = {
        "Once": grpc.unary_unary_rpc_method_handler(lambda message, _: message[::-1]),
        "Fail": grpc.unary_unary_rpc_method_handler(fail),
        "Chat": grpc.stream_stream_rpc_method_handler(lambda all, _: map(bytes.upper, all)),
    }
    handlers = [grpc.method_handlers_generic_handler("lab.Echo", methods)]
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), handlers)
    pem = Path(certificate).read_bytes()
    server.add_secure_port(f"[::]:{GRPC}", grpc.ssl_server_credentials([(pem, pem)]))
    server.start()
    asyncio.run(listen())


def call_grpc():
    os.environ["GRPC_DNS_RESOLVER"] = "native"
    import grpc

    roots = grpc.ssl_channel_credentials(Path(os.environ["SSL_CERT_FILE"]).read_bytes())
    with grpc.secure_channel(f"a.test:{GRPC}", roots) as channel:
        print(channel.unary_unary("/lab.Echo/Once")(LARGE) == LARGE[::-1])
        for method in ("Fail", "Forbidden"):
            print(channel.unary_unary(f"/lab.Echo/{method}").future(b"").code().name)
        words = queue.Queue()
        replies = channel.stream_stream("/lab.Echo/Chat")(iter(words.get, None))
        for word in (b"one", b"two"):
            words.put(word)
            print(next(replies).decode())
        words.put(None)
        print(list(replies), replies.code().name)


async def chat(url):
    import websockets

    try:
        async with websockets.connect(url, max_size=None, compression=None) as peer:
            await peer.send(LARGE)
            is_whole = await peer.recv() == LARGE
        print(is_whole, peer.close_code)
    except websockets.InvalidStatusCode as error:
        print(error.status_code)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve", certificate]:
            serve(certificate)
        case ["grpc"]:
            call_grpc()
        case ["websocket", *urls]:
            for url in urls:
                asyncio.run(chat(url))
