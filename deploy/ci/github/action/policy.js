// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Fetching the policy from a commit that the pull request did not write.
"use strict";

const fs = require("fs");
const path = require("path");
const { annotate, flag, input, run } = require("./runner");

// It takes write access to cause these.
const OWN_EVENTS = ["push", "schedule", "workflow_dispatch", "release", "create", "delete"];
const PULL_REQUEST_EVENTS = ["pull_request", "pull_request_review", "pull_request_review_comment"];

function checked(commit) {
	if (!/^[0-9a-f]{40,64}$/.test(commit))
		throw new Error("the event names no commit to read the policy from; set policy-ref");
	return commit;
}

// For any other event it is the default branch: a deployment's GITHUB_SHA can be a fork's commit.
function trustedRevision() {
	const event = process.env.GITHUB_EVENT_NAME;
	const payload = JSON.parse(fs.readFileSync(process.env.GITHUB_EVENT_PATH, "utf8"));

	if (PULL_REQUEST_EVENTS.includes(event))
		return checked(payload.pull_request?.base?.sha);
	if (event === "merge_group")
		return checked(payload.merge_group?.base_sha);
	return OWN_EVENTS.includes(event) ? checked(process.env.GITHUB_SHA) : "HEAD";
}

// In the environment, which unlike a command line or a file no later step can read.
function gitEnvironment(url) {
	const login = Buffer.from(`x-access-token:${input("token")}`).toString("base64");
	const settings = [["core.symlinks", "false"], ["core.hooksPath", "/dev/null"]];
	const env = { ...process.env, GIT_TERMINAL_PROMPT: "0", GIT_LFS_SKIP_SMUDGE: "1" };

	if (input("token"))
		settings.push([`http.${url}.extraHeader`, `Authorization: Basic ${login}`]);
	settings.forEach(([key, value], index) => {
		env[`GIT_CONFIG_KEY_${index}`] = key;
		env[`GIT_CONFIG_VALUE_${index}`] = value;
	});
	return { ...env, GIT_CONFIG_COUNT: settings.length };
}

// Gets all below `directory`, and the files directly in the directories above it.
function checkOut(revision, directory, root) {
	const url = `${process.env.GITHUB_SERVER_URL}/${process.env.GITHUB_REPOSITORY}`;
	const git = (...args) => run("git", args, { cwd: root, env: gitEnvironment(url) });

	git("init", "--quiet");
	git("remote", "add", "origin", url);
	git("fetch", "--quiet", "--depth=1", "--filter=blob:none", "--", "origin", revision);
	if (directory !== ".")
		git("sparse-checkout", "set", "--cone", "--", directory);
	git("checkout", "--quiet", "--detach", "FETCH_HEAD");
	return git("rev-parse", "HEAD").trim();
}

// Returns the policy's path below the empty directory `root`, or null for the empty policy.
function fetchPolicy(root) {
	const name = path.normalize(input("policy"));
	const file = path.join(root, name);

	if (name === "." || name.startsWith("../") || path.isAbsolute(name))
		throw new Error(`the input policy is '${input("policy")}'; give a path in the repository`);
	const commit = checkOut(input("policy-ref") || trustedRevision(), path.dirname(name), root);

	if (fs.existsSync(file)) {
		console.log(`The policy is ${name} of commit ${commit}`);
		return file;
	}
	if (!flag("audit"))
		throw new Error(`commit ${commit} has no ${name}; merge one first, or set audit: true`);
	annotate("notice", `Commit ${commit} has no ${name}. The job's summary will suggest one.`);
	return null;
}

module.exports = { fetchPolicy };
