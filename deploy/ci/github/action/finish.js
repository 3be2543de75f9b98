// SPDX-License-Identifier: GPL-2.0-only OR MIT
// The `post` step.
"use strict";

const { publishReport } = require("./report");
const { portcullis, step } = require("./runner");

const session = process.env.STATE_session;

// Without one, the start has failed the job already.
if (session)
	step(() => publishReport((format) => portcullis("job", "report", "--format", format, session)));
