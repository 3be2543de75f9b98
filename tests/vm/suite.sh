# shellcheck shell=bash
# Packages of another Debian suite. apt runs with a state of its own, so the machine's sources stay as
# they are. The mirror is DEBIAN_MIRROR, or else the machine's own, or else debootstrap's default.

mirror() {
	local found=${DEBIAN_MIRROR:-}

	# shellcheck disable=SC2016 # apt expands this
	[[ $found ]] || found=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	[[ $found ]] || found=$(sed -n 's/^DEF_MIRROR="\(.*\)"/\1/p' /usr/sbin/debootstrap)
	echo "$found"
}

# open_suite SUITE [ARCHITECTURE]: keeps that state in the working directory, and sets `options` for apt.
open_suite() {
	options=(-o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=-
		-o "Dir::State::lists=$PWD/lists" -o "Dir::State::status=$PWD/status"
		-o "Dir::Cache=$PWD/cache" -o APT::Sandbox::User=root -o Acquire::Languages=none)
	[[ ! ${2-} ]] || options+=(-o "APT::Architecture=$2" -o "APT::Architectures=$2")
	mkdir -p lists/partial cache
	touch status
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(mirror) $1 main" \
		>sources.list
	apt-get "${options[@]}" -qq --error-on=any update
}
