// SPDX-License-Identifier: GPL-2.0-only OR MIT
// The `pre` step, and the main one for where the runner skips that, as for a local action.
"use strict";

const fs = require("fs");
const path = require("path");
const { installIfMissing } = require("./install");
const { fetchPolicy } = require("./policy");
const { flag, portcullis, set, step } = require("./runner");

const NOTHING = ["--policy", "/dev/null"];

function optionsFor(root) {
	const flags = ["audit", "fail-on-deny", "fail-on-taint"]
		.filter(flag).map((name) => `--${name}`);
	const file = fetchPolicy(root);

	return [...(file ? ["--policy", file, "--policy-root", root] : NOTHING), ...flags];
}

// A policy that inspects a host has a CA, which these variables make later steps trust.
function trustGateway(session) {
	const variables = `/run/portcullis-ca/${session}/environment`;

	if (fs.existsSync(variables))
		fs.appendFileSync(process.env.GITHUB_ENV, fs.readFileSync(variables));
}

function startSession(options) {
	const done = portcullis("job", "start", "github", ...options);
	const session = done.stdout.trim();

	if (session) {
		set("STATE", "session", session);
		set("OUTPUT", "session", session);
		trustGateway(session);
	}
	return done.status === 0;
}

// Steps with `if: always()` run even after a failure here. They then reach nothing.
function start(root) {
	let options;

	try {
		options = optionsFor(root);
	} catch (error) {
		startSession(NOTHING);
		throw error;
	}
	if (!startSession(options))
		throw new Error("this job could not be put under its policy; the log above says why");
}

step(() => {
	if (process.env.STATE_session) {
		set("OUTPUT", "session", process.env.STATE_session);
		return;
	}
	installIfMissing();
	const root = fs.mkdtempSync(path.join(process.env.RUNNER_TEMP, "portcullis-"));

	try {
		start(root);
	} finally {
		fs.rmSync(root, { recursive: true });
	}
});
