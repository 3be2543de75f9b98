// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Building portcullis from the checkout that this action is part of.
"use strict";

const os = require("os");
const path = require("path");
const { SUDO, run, sudo } = require("./runner");

function installIfMissing() {
	const options = { cwd: path.resolve(__dirname, "../../../.."), stdio: "inherit" };

	if (process.platform !== "linux" || sudo("true").status !== 0)
		throw new Error("this action needs Linux, and sudo without a password");
	if (sudo("sh", "-c", "command -v portcullis").status === 0)
		return;
	console.log("Building portcullis");
	run(SUDO, ["-n", "deploy/install-packages", "build"], options);
	run("make", ["-s", `-j${os.cpus().length || 1}`, "build/portcullis"], options);
	run(SUDO, ["-n", "install", "-m", "755", "build/portcullis", "/usr/local/bin"], options);
}

module.exports = { installIfMissing };
