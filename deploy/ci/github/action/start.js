// SPDX-License-Identifier: GPL-2.0-only OR MIT
// The `pre` step, and the main one for where the runner skips that, as for a local action.
"use strict";

const fs = require("fs");
const path = require("path");
const { installIfMissing } = require("./install");
const { startOutside, tell } = require("./outside");
const { fetchPolicy } = require("./policy");
const { SUDO, annotate, flag, input, portcullis, run, set, step } = require("./runner");

const NOTHING = ["--policy", "/dev/null"];

// The runner mounts its own directories into the container of an action.
function lockDownOptions() {
	const places = [path.dirname(process.env.RUNNER_TEMP), process.env.GITHUB_WORKSPACE,
		...input("may-mount").split("\n").map((line) => line.trim()).filter(Boolean)];

	return flag("lock-down") && !flag("audit") ?
		["--lock-down", ...places.map((place) => `--may-mount=${place}`)] : [];
}

// They were started before the action was. One that has ended has the process 0.
function serviceOptions() {
	const ids = Object.values(JSON.parse(input("services") || "null") ?? {}).map(({ id }) => id);
	const pids = ids.length ?
		run(SUDO, ["-n", "docker", "inspect", "--format={{.State.Pid}}", ...ids]) : "";

	return pids.split("\n").filter(Number).map((pid) => `--container=${pid}`);
}

function optionsFor(root) {
	const flags = ["audit", "fail-on-deny", "fail-on-taint"]
		.filter(flag).map((name) => `--${name}`);
	const file = fetchPolicy(root);

	return [...(file ? ["--policy", file, "--policy-root", root] : NOTHING), ...flags,
		...serviceOptions()];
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
		set("STATE", "locked", options.includes("--lock-down"));
		if (options.includes("--lock-down"))
			tell(session);
		trustGateway(session);
	}
	return done.status === 0;
}

function noteUnwrapped(isLockedDown) {
	const message = "Docker does not run /usr/local/sbin/runc here, " +
		"so its containers are under no policy";

	if (isLockedDown)
		throw new Error(`${message}, and the job cannot be locked down`);
	annotate("warning", message);
	set("STATE", "unwrapped", true);
}

// Steps with `if: always()` run even after a failure here. They then reach nothing.
function start(root) {
	let options, lockDown = [];

	try {
		lockDown = lockDownOptions();
		if (!startOutside(lockDown.length > 0))
			noteUnwrapped(lockDown.length > 0);
		options = optionsFor(root);
	} catch (error) {
		startSession([...NOTHING, ...lockDown]);
		throw error;
	}
	if (!startSession([...options, ...lockDown]))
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
		set("STATE", "started", true);
	} finally {
		fs.rmSync(root, { recursive: true });
	}
});
