# Completion for the tools of mp, for the bash-completion package.
# Options and views come from each tool's --help, so only their values are listed here.
# shellcheck shell=bash

_mp_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# A capture may have any name, so all files are offered if none has a usual one.
_mp_offer_captures() {
    local before=${#COMPREPLY[@]}
    _filedir '@(bin|bin.gz|bin.lz4|bin.zst)'
    ((${#COMPREPLY[@]} > before)) || _filedir
}

_mp_offer_events() {
    local chosen=${cur%"${cur##*,}"}
    mapfile -t COMPREPLY < <(compgen -P "$chosen" -W 'all alloc free map unmap gap start end fork
        exec exec-failed thread module failed gauge mark note held held-map culled scan region
        pages running search unreached total territory claim' -- "${cur##*,}")
}

_mp_offer_value() {
    case $tool:$1 in
    mpcat:--format) _mp_offer 'text csv jsonl' ;;
    mpcat:--events) _mp_offer_events ;;
    mpmerge:--compress) _mp_offer 'lz4 zstd zlib none' ;;
    mpreport:--by) _mp_offer 'line function module stack process thread' ;;
    mpreport:--format) _mp_offer 'text html json csv folded svg pprof speedscope massif' ;;
    mpreport:--measure) _mp_offer 'peak live leaked lost allocated temporary resident' ;;
    mpreport:--memory) _mp_offer 'all heap pool anonymous file' ;;
    mpreport:--sort) _mp_offer 'bytes count' ;;
    mprun:--compress) _mp_offer 'lz4 zstd none' ;;
    mprun:--only) mapfile -t COMPREPLY < <(compgen -c -- "$cur") ;;
    mprun:--python-objects) _mp_offer 'all sampled none' ;;
    mprun:--stacks) _mp_offer 'all native python' ;;
    mprun:--toggle-signal) _mp_offer 'USR1 USR2 HUP URG WINCH PWR' ;;
    *:--debug-dir | *:--sysroot) _filedir -d ;;
    *:--output | *:--suppressions | *:-*o) _filedir ;;
    esac
}

# Prints the long options, with = after each that takes a value.
_mp_options() {
    awk '/^(  -[A-Za-z], |      )--/ {
            match($0, /--[-a-z]+/)
            print substr($0, RSTART, RLENGTH) \
                (substr($0, RSTART + RLENGTH) ~ /^(=| [A-Z]| [a-z0-9]+\|)/ ? "=" : "")
        }' <<<"$help"
    [[ $tool != mpreport ]] || echo --vs
    [[ $help == *--help* ]] || printf '%s\n' --help --version
}

_mp_takes_value() {
    [[ $1 =~ ^-[A-Za-z]*o$ || $'\n'$options$'\n' == *$'\n'"$1="$'\n'* ]]
}

# Prints the index of the first word before the cursor that is neither an option nor its value.
_mp_first_operand() {
    local i
    for ((i = 1; i < cword; i++)); do
        if [[ ${words[i]} == -- ]]; then
            echo $((i + 1)) && return
        elif [[ ${words[i]} != -?* ]]; then
            echo "$i" && return
        elif _mp_takes_value "${words[i]}"; then
            ((i++))
        fi
    done
}

# Completes the command line that starts at words[$1]. COMP_WORDS is also split at = and :.
_mp_offer_command() {
    local index=0 i joined
    for ((i = 0; i < $1; i++)); do
        joined=
        while [[ $joined != "${words[i]}" ]] && ((index < COMP_CWORD)); do
            joined+=${COMP_WORDS[index++]}
        done
    done
    _command_offset "$index"
}

_mp() {
    local cur prev words cword split tool=${1##*/} command=$1 help options operand
    _init_completion -s -n : || return
    help=$("${command/#\~\//$HOME/}" --help 2>/dev/null) || return
    options=$(_mp_options)
    operand=$(_mp_first_operand)

    if [[ $tool == mprun && $operand ]]; then
        _mp_offer_command "$operand"
    elif [[ $split == true ]] || _mp_takes_value "$prev"; then
        _mp_offer_value "$prev"
    elif [[ $cur == -* ]]; then
        _mp_offer "$options"
        [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
    elif [[ $tool == mprun ]]; then
        _mp_offer_command "$cword"
    elif [[ $tool == mpimport ]]; then
        _filedir
    else
        [[ $tool != mpreport || $operand ]] ||
            _mp_offer "$(sed -n '/^Views/,/^$/s/^  \([a-z][a-z]*\) .*/\1/p' <<<"$help")"
        _mp_offer_captures
    fi
}

complete -F _mp mpcat mpcheck mpimport mpmerge mprepair mpreport mprun
