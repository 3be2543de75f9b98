#compdef portcullis
# Commands and options come from its --help.

local -a commands items
local program=$words[1] name

commands=(${(f)"$($program --help 2>/dev/null | sed -n 's/^  \([a-z-]*\( [a-z][a-z]*\)\?\)   *\(.*\)/\1:\3/p')"})
if (( CURRENT == 2 )); then
	items=(${(M)commands:#[a-z-]##:*} ${(u)${(M)${commands%%:*}:#* *}%% *})
	_describe command items
	return
fi

name=$words[2]
if [[ -z ${(M)commands:#$name:*} ]]; then
	if (( CURRENT == 3 )); then
		items=(${${(M)commands:#$name *}#$name })
		_describe command items
		return
	fi
	name+=" $words[3]"
	[[ -n ${(M)commands:#$name:*} ]] || return 1
fi

if (( ${words[(i)--]} < CURRENT )); then
	shift $(( ${words[(i)--]} )) words
	(( CURRENT = $#words ))
	_normal
elif [[ $PREFIX == -* ]]; then
	items=(${(f)"$($program ${=name} --help | sed -n 's/^  \(-.,\)\? *\(--[a-z-]*\)\( [A-Z][A-Z|]*\)\?  *\(.*\)/\2:\4/p')"})
	_describe option items
elif [[ $words[CURRENT-1] == --session || ( $words[CURRENT-1] != -* && $($program ${=name} --help | head -1) == *SESSION* ) ]]; then
	compadd -- ${(fu)"$($program ps --all 2>/dev/null | awk 'NR > 1 { print $2 }')"}
else
	_files
fi
