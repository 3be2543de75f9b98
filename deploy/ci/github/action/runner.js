// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Talking to the runner, and running programs.
"use strict";

const { spawnSync } = require("child_process");
const fs = require("fs");

// Not from PATH, which steps can change.
const SUDO = "/usr/bin/sudo";

// What `job start github` reads, and what selects an instance.
const KEPT = [
	"GITHUB_EVENT_NAME",
	"GITHUB_EVENT_PATH",
	"GITHUB_JOB",
	"GITHUB_REF",
	"GITHUB_REPOSITORY",
	"GITHUB_RUN_ATTEMPT",
	"GITHUB_RUN_ID",
	"GITHUB_SERVER_URL",
	"GITHUB_SHA",
	"PORTCULLIS_STATE_DIR",
];

// The CAs that the job trusts now, which it is to go on trusting beside its session's.
const TRUST = [
	"APT_CONFIG",
	"AWS_CA_BUNDLE",
	"CARGO_HTTP_CAINFO",
	"CURL_CA_BUNDLE",
	"DENO_CERT",
	"GIT_SSL_CAINFO",
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	"JAVA_HOME",
	"JAVA_TOOL_OPTIONS",
	"NIX_SSL_CERT_FILE",
	"NODE_EXTRA_CA_CERTS",
	"NPM_CONFIG_CAFILE",
	"PIP_CERT",
	"REQUESTS_CA_BUNDLE",
	"SSL_CERT_DIR",
	"SSL_CERT_FILE",
	"npm_config_cafile",
];

function input(name) {
	return (process.env[`INPUT_${name.toUpperCase()}`] || "").trim();
}

function flag(name) {
	const value = input(name).toLowerCase();

	if (value !== "true" && value !== "false")
		throw new Error(`the input ${name} is '${value}'; write true or false`);
	return value === "true";
}

// `file` is STATE or OUTPUT.
function set(file, name, value) {
	fs.appendFileSync(process.env[`GITHUB_${file}`], `${name}=${value}\n`);
}

function annotate(level, message) {
	console.log(`::${level} title=portcullis::${message.replace(/[%\r\n]/g, encodeURIComponent)}`);
}

// Gives the status and the output. Standard error goes to the log.
function attempt(command, args, options = {}) {
	const done = spawnSync(command, args, {
		stdio: ["ignore", "pipe", "inherit"],
		encoding: "utf8",
		maxBuffer: Infinity,
		...options,
	});

	if (done.error)
		throw new Error(`cannot run ${command}: ${done.error.message}`);
	return done;
}

function run(command, args, options) {
	const done = attempt(command, args, options);

	if (done.status !== 0)
		throw new Error(`'${command} ${args.join(" ")}' failed; the log above says why`);
	return done.stdout;
}

function sudo(...args) {
	return attempt(SUDO, ["-n", ...args]);
}

function portcullis(...args) {
	return sudo(`--preserve-env=${[...KEPT, ...TRUST].join(",")}`, "portcullis", ...args);
}

function step(body) {
	try {
		body();
	} catch (error) {
		annotate("error", error.message);
		process.exitCode = 1;
	}
}

module.exports = { SUDO, annotate, flag, input, portcullis, run, set, step, sudo };
