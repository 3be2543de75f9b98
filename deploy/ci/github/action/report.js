// SPDX-License-Identifier: GPL-2.0-only OR MIT
// A job's summary, its annotations and its verdict. The session itself ends with the worker.
"use strict";

const fs = require("fs");

const DENIED = 123;

function outputOf(done) {
	if (done.status === DENIED)
		process.exitCode = DENIED;
	else if (done.status !== 0)
		throw new Error("this job's report could not be made; the log above says why");
	return done.stdout;
}

// `report` runs `job report` with a format, and gives null if there is nothing to report on.
function publishReport(report) {
	const summary = report("markdown");

	if (!summary)
		return;
	fs.appendFileSync(process.env.GITHUB_STEP_SUMMARY, outputOf(summary));
	process.stdout.write(outputOf(report("github")));
}

module.exports = { publishReport };
