# shellcheck shell=bash
# Answers questions about a node, and changes nothing. The controller appends calls of `ask` and `each`.
#
# An answer is NUL-terminated words: a count and the question, then a count and the fields. No name or content can
# pass for another answer, and none is ever evaluated. An answer with no fields means "there is none".

shopt -s nullglob
scratch=$(mktemp -d) || exit
trap 'rm -rf -- "$scratch"' EXIT

ask() {
    question=("$@")
    "answer_$1" "${@:2}" </dev/null 2>/dev/null
}

# each KIND PATTERN [ARGUMENT]: asks of every match, which saves the round trip that would list them.
each() {
    local path
    expand "$2"
    for path in "${matches[@]}"; do
        ask "$1" "$path" "${@:3}"
    done
}

expand() {
    local IFS='' path
    matches=()
    for path in $1; do
        [[ -e $path || -L $path ]] && matches+=("$path")
    done
}

reply() {
    printf '%s\0' "${#question[@]}" "${question[@]}" "$#" "$@"
}

reply_with_output() {
    local output
    if output=$("$@"); then reply "$output"; else reply; fi
}

answer_read() {
    local parts
    # Opening a FIFO would never return.
    if [[ -f $1 ]] && mapfile -d '' parts <"$1"; then reply "${parts[@]:-}"; else reply; fi
}

# Like `read`, but a file without the word stays on the node and reads as empty.
answer_sift() {
    question=(read "$1")
    if [[ -f $1 && $(<"$1") == *"$2"* ]]; then answer_read "$1"; else reply ''; fi
}

answer_head() {
    if [[ -f $1 && -r $1 ]]; then reply "$(head -c "$2" -- "$1" | base64 -w0)"; else reply; fi
}

answer_stat() { reply_with_output stat -L -c '%f %.9Y %t %T %s' -- "$1"; }

answer_exists() { if [[ -e $1 ]]; then reply yes; else reply; fi; }

answer_list() {
    local entries
    shopt -s dotglob
    entries=("$1"/*)
    shopt -u dotglob
    reply "${entries[@]##*/}"
}

answer_glob() {
    expand "$1"
    reply "${matches[@]}"
}

answer_link() {
    local target
    if [[ -L $1 ]] && IFS='' read -r -d '' target < <(readlink -z -- "$1"); then reply "$target"; else reply; fi
}

answer_real() { reply_with_output realpath -m -- "$1"; }

answer_which() { reply_with_output type -P -- "$1"; }

answer_user() { reply "$EUID"; }

# run SECONDS [NAME=VALUE]... PROGRAM [ARGUMENT]...
answer_run() { capture "$1" env -- "${@:2}"; }

# grpc SOCKET METHOD SECONDS MESSAGE, whose bytes are escapes. bash cannot open a unix socket, but curl can.
answer_grpc() {
    [[ -S $1 ]] || { reply; return; }
    printf '%b' "$4" >"$scratch/request"
    local listener
    listener=$(containerd_at "$1")
    capture "$3" curl --disable --silent --show-error --noproxy '*' --http2-prior-knowledge --unix-socket "$1" \
        --header 'content-type: application/grpc' --header 'te: trailers' --data-binary "@$scratch/request" \
        "http://localhost$2"
}

# A process stuck in the GPU driver outlives SIGKILL, so it gets files, not pipes that would keep the session open.
capture() {
    rm -f -- "$scratch/out" "$scratch/err"
    timeout --signal=KILL "$@" >"$scratch/out" 2>"$scratch/err"
    reply "$?" "$(base64 -w0 "$scratch/out")" "$(base64 -w0 "$scratch/err")" "${listener:-}"
}

containerd_at() {
    local flags inode path name process
    while read -r _ _ _ flags _ _ inode path; do
        [[ $flags == 00010000 && $path -ef $1 ]] || continue
        for process in /proc/[0-9]*; do
            read -r name <"$process/comm" && [[ $name == containerd ]] || continue
            [[ $(readlink -- "$process"/fd/*) == *"socket:[$inode]"* ]] && echo "${process##*/}" && return
        done
    done </proc/net/unix
}
