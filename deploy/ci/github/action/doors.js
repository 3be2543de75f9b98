// The part of the summary that says how a step could still have got around the policy.
"use strict";

const OPEN = [
	"Steps had sudo, and could remove the policy with it or with Docker. " +
		"The input `lock-down` refuses that.",
];
const LOCKED_DOWN = [
	"Root in a step could change files that programs outside the job run or read, such as " +
		"cron's, systemd's, Docker's or the runner's own. That includes those which " +
		"make this summary.",
	"If the policy lists a socket in `network.sockets`, whatever serves it acts outside the " +
		"policy. With Docker's, which a job with services always has, a step could pull from " +
		"or push to any host, and replace any file of the machine with `docker cp`, " +
		"portcullis's own included.",
];
const UNWRAPPED = "Docker's containers were under no policy, since it does not run the wrapper.";
const ALWAYS = "The runner uploads logs and summaries, whatever a step has written to them.";

function describeDoors(isLockedDown, isUnwrapped) {
	const lines = (isLockedDown ? LOCKED_DOWN : OPEN).concat(isUnwrapped ? UNWRAPPED : [], ALWAYS)
		.map((door) => `- ${door}\n`);

	return `\n### What stayed open\n\n${lines.join("")}`;
}

module.exports = { describeDoors };
