# shellcheck shell=bash
# What the steps share.

config=/etc/toolgate/toolgate.toml
state=/var/lib/toolgate
origin=/srv/origin
call=/opt/install-test/call
through_proxy=(--proxy http://127.0.0.1:8877 --cacert "$state/trust/bundle.pem")
export DEBIAN_FRONTEND=noninteractive

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# says PATTERN COMMAND...: it succeeds, and its output matches.
says() {
    local output
    output=$("${@:2}" 2>&1) || fail "${*:2}: exit $?: $output"
    grep -Eq -- "$1" <<<"$output" || fail "${*:2}: no '$1' in: $output"
}

# refuses PATTERN COMMAND...: it fails, and its output matches.
refuses() {
    local output
    if output=$("${@:2}" 2>&1); then fail "${*:2}: succeeded: $output"; fi
    grep -Eq -- "$1" <<<"$output" || fail "${*:2}: no '$1' in: $output"
}

same() {
    [ "$1" = "$2" ] || fail "'$1' is not '$2'"
}

differs() {
    [ "$1" != "$2" ] || fail "it is still '$1'"
}

absent() {
    local path
    for path; do
        if [ -e "$path" ] || [ -L "$path" ]; then fail "$path exists"; fi
    done
}

eventually() {
    local end=$((SECONDS + 30))
    until ("$@") >/dev/null 2>&1; do
        [ $SECONDS -lt $end ] || { "$@" || fail "never came true: $*"; }
        sleep 0.1
    done
}

as() {
    setpriv --reuid "$1" --regid "$1" --init-groups env -C / HOME="/home/$1" "${@:2}"
}

# A call by the agent coder, which is known by its uid.
coder_calls() {
    as coder "$call" "$1" "${through_proxy[@]}"
}

coder_streams() {
    as coder curl -sSN "${through_proxy[@]}" "https://127.0.0.1:8443/$1"
}

rules_hold() {
    says '^ran read_file$' coder_calls read_file
    says "denied.*no-deletes" coder_calls delete_repo
}

journal() {
    journalctl --quiet --output cat --unit toolgated.service "$@"
}

daemon_pid() {
    systemctl show --value --property MainPID toolgated.service
}

ca_fingerprint() {
    toolgatectl --json ca show | jq -er .fingerprint
}

# set_key KEY VALUE: sets the first key of that name in the config, commented out or not.
set_key() {
    sed -i "0,/^#\?$1 = .*/s||$1 = $2|" "$config"
}

# make_certificate PATH_WITHOUT_SUFFIX NAME OPENSSL_OPTION...
make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 30 -subj "/CN=$2" \
        -keyout "$1.key" -out "$1.pem" "${@:3}" 2>/dev/null
}

start_origin() {
    mkdir -m 755 "$origin"
    make_certificate "$origin/ca" "Origin CA"
    make_certificate "$origin/origin" origin -CA "$origin/ca.pem" -CAkey "$origin/ca.key" \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
    systemd-run --quiet --unit origin python3 /opt/install-test/origin.py "$origin"
    eventually "$call" ping --cacert "$origin/ca.pem"
}

# Runs the code block that follows that line of the installed manual, so that what is tested is what it says.
as_documented() {
    local script output
    script=$(awk -v lead="$1" 'index($0, lead) { found = 1 } found && /^```/ { if (inside++) exit; next } inside' \
        /usr/share/doc/toolgate/docs/operations.md)
    [ -n "$script" ] || fail "the manual has no code after '$1'"
    output=$(cd /root && bash -ec "$script" 2>&1) || fail "the code after '$1': $output"
}
