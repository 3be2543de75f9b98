// Starting outside.sh, and talking to it.
"use strict";

const fs = require("fs");
const path = require("path");
const { SUDO, run } = require("./runner");

const PIPES = `/run/portcullis-job-${process.ppid}`;

// Without a reader, opening the pipe fails at once.
function tell(line) {
	fs.writeFileSync(`${PIPES}/requests`, `${line}\n`,
		{ flag: fs.constants.O_WRONLY | fs.constants.O_NONBLOCK });
}

// Returns whether the containers that the job asks Docker for are going to join it.
function startOutside(isLockedDown) {
	const script = [path.join(__dirname, "outside.sh"), String(process.ppid),
		isLockedDown ? "locked" : ""];

	return !run(SUDO, ["-n", "--preserve-env=PORTCULLIS_STATE_DIR", "bash", ...script])
		.includes("unwrapped");
}

// Gives what `job report` would.
function askForReport(format) {
	const buffer = Buffer.alloc(1 << 16);
	const pieces = [];
	let end = null;

	tell(format);
	const answers = fs.openSync(`${PIPES}/answers`, "r");

	while (!end) {
		const count = fs.readSync(answers, buffer);

		if (!count)
			throw new Error("the process that makes this job's report has ended");
		pieces.push(Buffer.from(buffer.subarray(0, count)));
		end = /^([^\0]*)\0(\d+)\n$/.exec(Buffer.concat(pieces).toString());
	}
	fs.closeSync(answers);
	if (!["0", "123"].includes(end[2]))
		console.error(end[1]);
	return { stdout: end[1], status: Number(end[2]) };
}

module.exports = { askForReport, startOutside, tell };
