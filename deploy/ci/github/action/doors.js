// The part of the summary that says how a step could still have got around the policy.
"use strict";

const OPEN = [
	"Steps had sudo, and could remove the policy with it or with Docker. " +
		"The input `lock-down` refuses that.",
];
const LOCKED_DOWN = [
	"Root in a step could change files that programs outside the job run or read, such as cron's, " +
		"systemd's, Docker's or the runner's own. That includes those which make this summary.",
	"Whatever serves a socket in the policy's `network.sockets` acts outside the policy. " +
		"Docker pulls and pushes images wherever a step asks it to.",
];
const ALWAYS = "The runner uploads logs and summaries, whatever a step has written to them.";

function describeDoors(isLockedDown) {
	const lines = [...(isLockedDown ? LOCKED_DOWN : OPEN), ALWAYS].map((door) => `- ${door}\n`);

	return `\n### What stayed open\n\n${lines.join("")}`;
}

module.exports = { describeDoors };
