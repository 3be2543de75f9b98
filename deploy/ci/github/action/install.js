// Getting portcullis: from an archive, or built from the checkout that this action is part of.
"use strict";

const crypto = require("crypto");
const fs = require("fs");
const os = require("os");
const path = require("path");
const { SUDO, input, run, sudo } = require("./runner");

function unpackArchive() {
	const directory = fs.mkdtempSync(path.join(process.env.RUNNER_TEMP, "portcullis-"));
	const file = path.join(directory, "archive");
	const wanted = input("archive-sha256").toLowerCase();

	if (!wanted)
		throw new Error("the input archive needs archive-sha256");
	run("curl", ["-fsSL", "--retry", "3", "-o", file, "--", input("archive")]);
	const found = crypto.createHash("sha256").update(fs.readFileSync(file)).digest("hex");

	if (found !== wanted)
		throw new Error(`the archive's SHA-256 is ${found}, and not that of archive-sha256`);
	run("tar", ["-xzf", file, "-C", directory, "--strip-components=1"]);
	return path.join(directory, "bin/portcullis");
}

// It is built against Debian's libraries, so the age of the runner's own makes no difference.
function build() {
	const cwd = path.resolve(__dirname, "../../../..");

	console.log("Building portcullis");
	run(SUDO, ["-n", "deploy/install-packages", "dist"], { cwd, stdio: "inherit" });
	run("make", ["-s", `-j${os.cpus().length || 1}`, "portable"], { cwd, stdio: "inherit" });
	return path.join(cwd, "build/portable", os.machine(), "portcullis");
}

function installIfMissing() {
	if (process.platform !== "linux" || sudo("true").status !== 0)
		throw new Error("this action needs Linux, and sudo without a password");
	if (sudo("sh", "-c", "command -v portcullis").status === 0)
		return;
	const program = input("archive") ? unpackArchive() : build();

	run(SUDO, ["-n", "install", "-m", "755", program, "/usr/local/bin"]);
	run(SUDO, ["-n", "portcullis", "--version"]);
}

module.exports = { installIfMissing };
