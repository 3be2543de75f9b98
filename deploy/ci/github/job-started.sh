#!/bin/bash
# ACTIONS_RUNNER_HOOK_JOB_STARTED: every step after this hook runs in the job's session.
set -u

# A failed hook does not stop the steps that have `if: always()`. Only the worker's end does.
stop_worker() {
	local pid=$PPID

	while ((pid > 1)); do
		if [[ $(<"/proc/$pid/comm") == Runner.Worker ]]; then
			logger --tag portcullis "stopped job ${GITHUB_RUN_ID-}, which got no session" || true
			kill -KILL "$pid"
			return
		fi
		pid=$(sed -n 's/^PPid:\t//p' "/proc/$pid/status")
	done
}

# Those steps also run after a cancellation, so that must not cut this short.
trap '' INT TERM

if session=$(sudo -n portcullis job start github); then
	# A policy that inspects a host has a CA, which these variables make the steps trust.
	variables=/run/portcullis-ca/$session/environment
	[[ ! -e $variables ]] || cat "$variables" >>"$GITHUB_ENV"
	exit 0
fi
echo "::error title=portcullis::This job could not be put under its policy."
# With an id, the job is in a session that allows nothing, and can live to deliver its log.
[[ $session ]] || stop_worker
exit 1
