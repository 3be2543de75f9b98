// The `post` step.
"use strict";

const fs = require("fs");
const { describeDoors } = require("./doors");
const { askForReport } = require("./outside");
const { publishReport } = require("./report");
const { portcullis, step } = require("./runner");

const NO_POLICY = "**The policy could not be applied, so this job could reach nothing. " +
	"The log of the action's first step says why.**\n\n";
const session = process.env.STATE_session;
const isLockedDown = process.env.STATE_locked === "true";

// Without one, the start has failed the job already.
if (session)
	step(() => {
		if (!process.env.STATE_started)
			fs.appendFileSync(process.env.GITHUB_STEP_SUMMARY, NO_POLICY);
		publishReport(isLockedDown ? askForReport :
			(format) => portcullis("job", "report", "--format", format, session));
		fs.appendFileSync(process.env.GITHUB_STEP_SUMMARY,
			describeDoors(isLockedDown, process.env.STATE_unwrapped));
	});
