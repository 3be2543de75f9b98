# shellcheck shell=bash
# Bash completion for portcullis. Commands and options come from its --help.

_portcullis_commands() {
	"$1" --help 2>/dev/null | sed -n 's/^  \([a-z-]*\( [a-z][a-z]*\)\?\)  .*/\1/p'
}

_portcullis_sessions() {
	"$1" ps --all 2>/dev/null | awk 'NR > 1 && $2 ~ /^[A-Za-z0-9._@-]+$/ { print $2 }' | sort -u
}

# Sets `kind` to the placeholder of what the word at the cursor is, and `choices` where they are known.
_portcullis_expect() {
	local program=${COMP_WORDS[0]} previous=${COMP_WORDS[COMP_CWORD - 1]} command help

	choices=$(_portcullis_commands "$program")
	command=${COMP_WORDS[1]}
	if ((COMP_CWORD == 1)); then
		choices=$(cut -d' ' -f1 <<<"$choices")
		return
	elif ! grep -qxF -- "$command" <<<"$choices"; then
		((COMP_CWORD > 2)) && command+=" ${COMP_WORDS[2]}"
		if ! grep -qxF -- "$command" <<<"$choices"; then
			choices=$(awk -v first="$command" '$1 == first { print $2 }' <<<"$choices")
			return
		fi
	fi
	choices=
	# shellcheck disable=SC2086 # one word or two, from the program's own list
	help=$("$program" $command --help 2>/dev/null)
	if [[ $previous == -?* && $previous != -- && $help =~ \ "$previous"(,\ --[a-z-]+)?\ ([A-Z]+) ]]; then
		kind=${BASH_REMATCH[2]}
	elif [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
		choices=$(sed -n 's/^  \(-.,\)\? *\(--[a-z-]*\).*/\2/p' <<<"$help")
	elif [[ $help =~ ^[^$'\n']*\[options\]\ (--\ )?\[?([A-Za-z|]+) ]]; then
		kind=${BASH_REMATCH[2]}
	fi
}

_portcullis() {
	local word=${COMP_WORDS[COMP_CWORD]} kind='' choices='' i

	for ((i = 2; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			declare -F _command_offset >/dev/null && _command_offset $((i + 1))
			return
		fi
	done
	_portcullis_expect
	case $kind in
	SESSION) choices=$(_portcullis_sessions "${COMP_WORDS[0]}") ;;
	FILE | PATH | VOLUME) compopt -o default 2>/dev/null ;;
	DIR) compopt -o dirnames 2>/dev/null ;;
	CMD | RUNTIME) choices=$(compgen -c -- "$word") ;;
	USER) choices=$(compgen -u) ;;
	VERDICT) choices="allow deny audit" ;;
	WHEN) choices="always never auto" ;;
	*'|'*) choices=${kind//|/ } ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -F _portcullis portcullis
