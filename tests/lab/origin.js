// SPDX-License-Identifier: GPL-2.0-only OR MIT
// A server of HTTP/1.1 and HTTP/2 for the gateway's tests. It appends each request to a log.
//
//     node origin.js ADDRESS CERTIFICATE LOG
"use strict";

const crypto = require("crypto");
const fs = require("fs");
const http = require("http");
const http2 = require("http2");
const zlib = require("zlib");

const [address, certificate, log] = process.argv.slice(2);
const pem = fs.readFileSync(certificate);
const block = Buffer.alloc(1 << 16, "x");
const sockets = new Map();
const sleepers = [];
const open = new Set();

function note(request) {
	const { method, url, httpVersion, headers } = request;

	fs.appendFileSync(log, `${JSON.stringify({ method, url, httpVersion, headers })}\n`);
}

function pour(response, left) {
	while (left > 0) {
		const piece = block.subarray(0, left);

		left -= piece.length;
		if (!response.write(piece)) {
			response.once("drain", () => pour(response, left));
			return;
		}
	}
	response.end();
}

const routes = {
	bytes(request, response, size) {
		response.setHeader("content-length", size);
		pour(response, Number(size));
	},
	chunks(request, response, size) {
		pour(response, Number(size));
	},
	// Each piece comes back at once, and the request's trailers at the end, as gRPC needs.
	echo(request, response) {
		response.setHeader("content-type", request.headers["content-type"] || "text/plain");
		response.write("");
		request.on("data", (data) => response.write(data));
		request.on("end", () => {
			response.addTrailers({ "grpc-status": "0", ...request.trailers });
			response.end();
		});
	},
	digest(request, response) {
		const sum = crypto.createHash("sha256");

		request.on("data", (data) => sum.update(data));
		request.on("end", () => response.end(sum.digest("hex")));
	},
	// The first event, and no end.
	events(request, response) {
		response.write("data: first\n\n");
	},
	hints(request, response) {
		response.writeEarlyHints({ link: "</a.css>; rel=preload" });
		response.end("after hints");
	},
	cut(request, response) {
		const carrier = response.stream || response.socket;

		response.write("half", () => carrier.destroy(new Error("cut")));
	},
	silent() {},
	// The request's fields come back in a field, the body and a trailer. The body comes in
	// small pieces, in the coding that the path names, and with a length if the query asks.
	async reflect(request, response, coding) {
		const text = JSON.stringify(request.headers);
		const pack = {
			gzip: zlib.gzipSync, deflate: zlib.deflateSync, br: zlib.brotliCompressSync,
		};
		const body = (pack[coding] || Buffer.from)(text);

		response.setHeader("location", `/login?${encodeURIComponent(text)}`);
		if (coding)
			response.setHeader("content-encoding", coding);
		if (request.url.endsWith("?length"))
			response.setHeader("content-length", body.length);
		for (let at = 0; at < body.length; at += 7)
			await new Promise((done) => response.write(body.subarray(at, at + 7), done));
		response.addTrailers({ "x-seen": text });
		response.end();
	},
	packed(request, response, size) {
		response.setHeader("content-encoding", "gzip");
		response.end(zlib.gzipSync(Buffer.alloc(Number(size), "x")));
	},
	// A model's API. It names the key in its first event, and sends the second after /wake.
	model(request, response) {
		response.setHeader("content-type", "text/event-stream");
		response.write(`data: ${request.headers["x-api-key"]}\n\n`);
		sleepers.push(() => response.end("data: done\n\n"));
	},
	// As a server does with connections that have been idle for too long.
	hangup(request, response) {
		response.end();
		[...open].filter((socket) => socket.remotePort !== request.socket.remotePort)
			.forEach((socket) => socket.destroy());
	},
	// The next four are for HTTP/2.
	stop(request) {
		const { stream } = request;

		stream.respond({}, { waitForTrailers: true });
		stream.removeAllListeners("wantTrailers").on("wantTrailers", () => stream.close());
		stream.end(Buffer.concat([block, block]));
	},
	early(request, response) {
		response.end("enough");
	},
	goodbye(request, response) {
		request.stream.session.close();
		response.end("goodbye");
	},
	die(request) {
		sockets.get(request.socket.remotePort).destroy();
	},
	// The query is the whole answer.
	raw(request) {
		request.socket.end(decodeURIComponent(request.url.slice("/raw?".length)), "latin1");
	},
	fields(request, response, count) {
		response.setHeader("set-cookie", Array(Number(count)).fill("a"));
		response.end();
	},
	// The next two go on when another request asks for /wake.
	reset(request) {
		request.socket.write("HTTP/1.1 200 OK\r\n\r\nhalf");
		sleepers.push(() => request.socket.resetAndDestroy());
	},
	later(request, response) {
		sleepers.push(() => routes.digest(request, response));
	},
	wake(request, response) {
		sleepers.splice(0).forEach((wake) => wake());
		response.end();
	},
};

function serve(request, response) {
	const [, name, argument] = request.url.split(/[/?]/);

	note(request);
	request.on("error", () => {});
	response.on("error", () => {});
	if (name === "s3")
		response.setHeader("x-amz-request-id", "1");
	if (Object.hasOwn(routes, name))
		routes[name](request, response, argument);
	else
		request.resume().on("end", () => response.end("hello from the origin\n"));
}

function upgrade(request, socket) {
	if (request.url.startsWith("/raw?")) {
		routes.raw(request);
		return;
	}
	const accept = crypto.createHash("sha1")
		.update(`${request.headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`);

	note(request);
	socket.write(`HTTP/1.1 101 Switching Protocols\r\nUpgrade: ${request.headers.upgrade}\r\n` +
		`Connection: Upgrade\r\nSec-WebSocket-Accept: ${accept.digest("base64")}\r\n\r\n`);
	socket.on("error", () => {}).pipe(socket);
}

function track(socket) {
	open.add(socket.on("close", () => open.delete(socket)));
}

const options = { maxHeaderSize: 1 << 20, keepAliveTimeout: 0, requestTimeout: 0 };

http.createServer(options, serve)
	.on("connection", track)
	.on("upgrade", upgrade)
	.listen(8000, address);
http2.createServer(serve)
	.on("connection", (socket) => sockets.set(socket.remotePort, socket))
	.listen(8002, address);
http2.createSecureServer({ key: pem, cert: pem, settings: { maxConcurrentStreams: 2 } }, serve)
	.listen(8442, address);
http2.createSecureServer({ key: pem, cert: pem, allowHTTP1: true, maxSessionMemory: 200 }, serve)
	.on("connection", track)
	.on("upgrade", upgrade)
	.listen(8443, address);
