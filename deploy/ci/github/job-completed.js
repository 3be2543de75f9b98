// SPDX-License-Identifier: GPL-2.0-only OR MIT
// ACTIONS_RUNNER_HOOK_JOB_COMPLETED. It is no shell script, because the runner would look for the
// shell in directories that steps add to GITHUB_PATH. For this file it takes its own Node.js.
"use strict";

const { publishReport } = require("./action/report");
const { step, sudo } = require("./action/runner");

const NO_JOB = 2;

// The sudoers rule allows just these words. A job that the config exempts has no session.
step(() => publishReport((format) => {
	const done = sudo("portcullis", "job", "report", "--format", format);

	return done.status === NO_JOB ? null : done;
}));
