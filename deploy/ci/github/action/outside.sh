#!/bin/bash
# The action's part that stays outside the job's session, as root, until the worker has ended.
#
#     outside.sh WORKER [locked]
#
# It has the job's containers join the job, with no change to an engine's config and no restart, and
# prints `unwrapped` if Docker's will not. It also makes the report, which a locked-down job cannot.
# The job can rewrite this file, so all of it is read before `main` returns.
set -euo pipefail

state=${PORTCULLIS_STATE_DIR:-/var/lib/portcullis}
program=$state/action/portcullis   # out of a locked-down job's reach
wrapper=/usr/local/sbin/runc       # first on the PATH that systemd gives a service
hook=/usr/share/containers/oci/hooks.d/portcullis-action.json

wrap() {
	local real

	real=$(command -v runc || true)
	if [[ $real && ! -e $wrapper ]]; then
		printf '#!/bin/sh\nPORTCULLIS_STATE_DIR=%q exec %q oci-runtime --members-only -- %q "$@"\n' \
			"$state" "$(command -v portcullis)" "$real" | install -D -m 755 /dev/stdin $wrapper
	fi
	if command -v podman >/dev/null; then
		install -D -m 644 /dev/stdin $hook <<END
{"version": "1.0.0", "when": {"always": true}, "stages": ["createRuntime", "poststart", "poststop"],
 "hook": {"path": "$(command -v portcullis)", "args": ["portcullis", "hook", "--members-only"],
  "env": ["PORTCULLIS_STATE_DIR=$state"]}}
END
	fi
}

is_ours() {
	grep -qs 'portcullis.* oci-runtime\|portcullis-runc' "$1"
}

unwrap() {
	rm -f $hook
	if is_ours $wrapper; then
		nsenter -t 1 -m umount --quiet --lazy $wrapper || true
		rm $wrapper
	fi
}

# Whether the runc that this daemon would run is a wrapper.
finds_wrapper() {
	local directories directory

	IFS=: read -ra directories < <(sed -zn 's/^PATH=//p' "/proc/$1/environ" | tr '\0' '\n')
	for directory in "${directories[@]}"; do
		if [[ -x /proc/$1/root$directory/runc ]]; then
			is_ours "/proc/$1/root$directory/runc"
			return
		fi
	done
	return 1
}

is_docker_wrapped() {
	local daemon

	is_ours $wrapper || return
	for daemon in $(pgrep -x -u root --ns $$ --nslist pid 'dockerd|containerd'); do
		finds_wrapper "$daemon" || return
	done
}

# A mount point cannot be removed, and a locked-down job cannot unmount it.
protect_wrapper() {
	sed -i "s,exec [^ ]* oci-runtime,exec $program oci-runtime," $wrapper
	nsenter -t 1 -m mount --bind -o ro $wrapper $wrapper
}

# The jobs of one machine share the wrappers. Each holds the second lock while it needs them.
take_wrappers() {
	install -d -m 700 /run/portcullis-action
	exec {changing}>/run/portcullis-action/changing {using}>/run/portcullis-action/using
	flock "$changing"
	if flock -n "$using"; then
		unwrap
		wrap
	fi
	flock -s "$using"
	flock -u "$changing"
}

release_wrappers() {
	flock "$changing"
	! flock -n "$using" || unwrap
}

# The first line names the session, and each further one a format. An answer ends with NUL, the exit
# status and a newline.
serve() {
	local session='' line status errors

	while [[ -d /proc/$worker ]]; do
		read -r -t 1 line <&"$requests" || continue
		if [[ ! $session ]]; then
			session=$line
			continue
		fi
		status=0
		errors=$("$program" job report --format "$line" -- "$session" 2>&1 >&"$answers") || status=$?
		((status == 0 || status == 123)) || echo "${errors:-it has ended with status $status}" >&"$answers"
		printf '\0%d\n' $status >&"$answers"
	done
	rm -rf "$pipes"
	[[ ! ${using-} ]] || release_wrappers
}

main() {
	worker=$1 pipes=/run/portcullis-job-$1

	if type dockerd &>/dev/null || type podman &>/dev/null; then
		take_wrappers
	fi
	if [[ ${2-} ]]; then
		install -d -m 700 "$state"
		install -D "$(command -v portcullis)" "$program"
	fi
	if [[ -e /run/docker.sock ]] && ! is_docker_wrapped; then
		echo unwrapped
	elif [[ ${2-} ]] && is_ours $wrapper; then
		protect_wrapper
	fi
	rm -rf "$pipes"
	mkdir -m 755 "$pipes"
	mkfifo -m 600 "$pipes"/{requests,answers}
	chown "${SUDO_UID:-0}" "$pipes"/*
	exec {requests}<>"$pipes/requests" {answers}<>"$pipes/answers"
	trap '' HUP
	serve </dev/null &>/dev/null &
}

main "$@"
