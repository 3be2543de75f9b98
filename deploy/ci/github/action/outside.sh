#!/bin/bash
# The action's part that stays outside the job's session, as root, until the worker has ended.
#
#     outside.sh WORKER
#
# It puts the runtime wrapper in the place of runc and crun, which needs no restart of an engine and
# leaves no runtime to choose instead. It also makes the job's report, which a locked-down job cannot.
# The job can rewrite this file, so all of it is read before `main` returns.
set -euo pipefail

wrappers=${PORTCULLIS_STATE_DIR:-/var/lib/portcullis}/runtimes

wrap() {
	local name=$1 real=$2 own=$wrappers/$3

	mkdir "$own"
	touch "$own/$name"
	ln -s "$real" "$own/place"
	printf '#!/bin/sh\nPORTCULLIS_STATE_DIR=%q exec %q oci-runtime --members-only -- %q "$@"\n' \
		"${wrappers%/*}" "$wrappers/portcullis" "$own/$name" >"$own/wrapper"
	chmod 755 "$own/wrapper"
	mount --bind -o ro --make-private "$real" "$own/$name"
	mount --bind -o ro "$own/wrapper" "$real"
}

wrap_all() {
	local name real count=0

	install -D "$(command -v portcullis)" "$wrappers/portcullis"
	for name in runc crun; do
		for real in $(type -ap $name | xargs -r realpath | sort -u); do
			wrap $name "$real" $((count++))
		done
	done
}

# A monitor that has been given a runtime's path goes on using it, so the wrappers go first.
unwrap_all() {
	local own

	for own in "$wrappers"/*/; do
		umount --quiet --lazy "$own/place" "$own"/*run* || true
	done
	rm -rf "$wrappers"
}

# The jobs of one machine share the wrappers. Each holds the second lock while it needs them.
take_wrappers() {
	mkdir -p -m 700 /run/portcullis-action
	exec {changing}>/run/portcullis-action/changing {using}>/run/portcullis-action/using
	flock "$changing"
	if flock -n "$using"; then
		unwrap_all
		wrap_all
	fi
	flock -s "$using"
	flock -u "$changing"
}

release_wrappers() {
	flock "$changing"
	! flock -n "$using" || unwrap_all
}

# The first line names the session, and each further one a format. An answer ends with NUL, the exit
# status and a newline.
serve() {
	local session='' line status

	while [[ -d /proc/$worker ]]; do
		read -r -t 1 line <&"$requests" || continue
		if [[ ! $session ]]; then
			session=$line
			continue
		fi
		status=0
		portcullis job report --format "$line" -- "$session" >&"$answers" || status=$?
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
	rm -rf "$pipes"
	mkdir -m 755 "$pipes"
	mkfifo -m 600 "$pipes"/{requests,answers}
	chown "${SUDO_UID:-0}" "$pipes"/*
	exec {requests}<>"$pipes/requests" {answers}<>"$pipes/answers"
	trap '' HUP
	serve </dev/null &>/dev/null &
}

main "$@"
