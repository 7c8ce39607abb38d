# shellcheck shell=bash
# The changes that can be made to a node without Python. The controller appends calls of `attempt`.

shopt -s nullglob
umask 022

# attempt FUNCTION [ARGUMENT]...: prints its status and output, each NUL-terminated. A failure ends the script.
attempt() {
    local output status
    output=$(set -e && "$@" 2>&1)
    status=$?
    printf '%s\0' "$status" "$output"
    ((status == 0)) || exit 0
}

# write PATH TEXT: in one step, through any link, and with the old file's owner and mode.
write() {
    local target draft
    target=$(realpath -m -- "$1")
    draft=${target%/*}/.${target##*/}.gpufleet
    mkdir -p -- "${target%/*}"
    [[ ! -e $target ]] || cp -a -- "$target" "$draft"
    printf '%s' "$2" >"$draft"
    sync -- "$draft"
    mv -fT -- "$draft" "$target"
}

back_up() { [[ ! -e $1 ]] || cp -aL -- "$1" "$1.$(date +%Y-%m-%d@%H:%M:%S)~"; }

remove() { rm -rf -- "$@"; }

symlink() {
    mkdir -p -- "${2%/*}"
    ln -sfT -- "$1" "$2"
}

# move IMAGE DIRECTORY: between file systems that is a copy, and systemd-sysext passes over a name that starts with .#
move() {
    local name=${1##*/}
    mkdir -p -- "$2"
    rm -rf -- "$2/.#$name"
    mv -T -- "$1" "$2/.#$name"
    sync --file-system -- "$2"
    rm -rf -- "${2:?}/$name"
    mv -T -- "$2/.#$name" "$2/$name"
}

# An extension is a file NAME.raw or a directory NAME.
has_image() { [[ -e $1.raw || -e $1 ]]; }

move_image() { if [[ -e $1.raw ]]; then move "$1.raw" "$2"; else move "$1" "$2"; fi; }

# sysupdate SECONDS TARGET SOURCE FILE... -- ARGUMENT...: runs it with one transfer alone, so that it cannot update the
# OS. TARGET, and SOURCE unless it is empty, replace that transfer's paths. Signatures are checked as the OS says.
sysupdate() {
    local seconds=$1 target=$2 source=$3
    shift 3
    definitions=$(mktemp -d)
    trap 'rm -rf -- "$definitions"' EXIT
    {
        while [[ $1 != -- ]]; do
            cat -- "$1"
            echo
            shift
        done
        printf '[Transfer]\nFeatures=\n[Target]\nPath=%s\nInstancesMax=8\n' "${target:-$definitions}"
        [[ -z $source ]] || printf '[Source]\nPath=%s\n' "${source//%/%%}"
    } >"$definitions/driver.transfer"
    mkdir -p -- "${target:-$definitions}"
    within "$seconds" systemd-sysupdate --definitions="$definitions" "${@:2}"
}

# unit SECONDS VERB UNIT: a failure comes with the end of the unit's log.
unit() {
    systemctl reset-failed -- "$3" 2>/dev/null || true
    within "$1" systemctl "$2" -- "$3" && return
    journalctl --unit="$3" --lines=6 --output=cat --no-pager
    return 1
}

within() {
    local status=0
    timeout --kill-after=10 "$@" || status=$?
    ((status != 124)) || echo "$2 did not end within $1 s"
    return "$status"
}

# matches PATTERN: fails unless a file does.
matches() { compgen -G "$1" >/dev/null; }
