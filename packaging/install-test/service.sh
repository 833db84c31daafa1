# shellcheck shell=bash disable=SC2154 # The variables are those of helpers.sh.
# The daemon under systemd, and who may use it.

# Runs a command amid a stream and four loops of calls. Each of them must get its whole answer.
under_traffic() {
    local clients=() client traffic
    traffic=$(mktemp -d)
    coder_streams 4 >"$traffic/stream" &
    clients+=($!)
    for client in 1 2 3 4; do
        while [ ! -e "$traffic/stop" ]; do coder_calls read_file 2>&1 || echo "exit $?"; done >"$traffic/calls$client" &
        clients+=($!)
    done
    eventually grep -q tick "$traffic/stream"
    "$@"
    sleep 1
    touch "$traffic/stop"
    wait "${clients[@]}"
    same "$(tail -n 1 "$traffic/stream")" end
    same "$(sort -u "$traffic"/calls*)" "ran read_file"
    echo "    $(cat "$traffic"/calls* | wc -l) calls, and none failed"
}

the_service_is_hardened() {
    systemd-analyze security --threshold=20 toolgated.service | sed -n '$s/.*Overall/    overall/p'
    local status
    status=/proc/$(daemon_pid)/status
    says "^Uid:\s$(id -u toolgate)\s" cat "$status"
    says '^CapBnd:\s0+$' cat "$status"
    says '^Seccomp:\s2$' cat "$status"
    says '^ro,' findmnt --task "$(daemon_pid)" --noheadings --output OPTIONS --target /etc
}

reload_takes_a_good_config_and_keeps_it_over_a_bad_one() {
    local pid
    pid=$(daemon_pid)
    refuses allow_reserved "$call" ping "${through_proxy[@]}"
    set_key allow_reserved '["127.0.0.1:8443"]'
    set_key extra_ca_files "[\"$origin/ca.pem\"]"
    systemctl reload toolgated
    eventually "$call" ping "${through_proxy[@]}"

    cp "$config" /root/good.toml
    set_key allow_reserved '[]'
    set_key drain '"soon"'
    refuses 'failed' systemctl reload toolgated
    eventually says 'line [0-9]+: timeouts.drain' journal
    kill -HUP "$pid"
    eventually says 'old config stays.*timeouts.drain' systemctl status toolgated --lines 0 --full
    says '^ran ping$' "$call" ping "${through_proxy[@]}"
    same "$(daemon_pid)" "$pid"
    cp /root/good.toml "$config"
}

an_unprivileged_agent_is_judged_and_journalled() {
    useradd --create-home coder
    useradd --create-home stranger
    toolgatectl agent add coder --uid "$(id -u coder)" >/dev/null 2>&1
    toolgatectl policy add no-deletes --deny 'delete_*' >/dev/null
    rules_hold
    same "$(sort -u "$origin/calls" | xargs)" "ping read_file"
    eventually says 'denied.*coder.*delete_repo' journalctl --quiet STATUS=denied AGENT=coder RULE=no-deletes
    refuses 407 as stranger "$call" read_file "${through_proxy[@]}"
}

only_the_groups_administer() {
    useradd --create-home --groups toolgate-admin admin
    useradd --create-home --groups toolgate-read reader
    refuses 'cannot administer' as coder toolgatectl policy remove no-deletes
    refuses 'may not administer' as stranger toolgatectl policy list
    refuses '[Aa]ccess denied' as coder systemctl --no-ask-password stop toolgated
    local secret
    for secret in "$config" "$state"/{ca-keys.json,store/db,audit/anchor}; do
        [ -f "$secret" ] || fail "there is no $secret"
        refuses 'Permission denied' as coder cat "$secret"
    done
    says no-deletes as reader toolgatectl policy list
    refuses 'config:write' as reader toolgatectl policy remove no-deletes
    says no-drops as admin toolgatectl policy add no-drops --deny 'drop_*'
    rules_hold
}

restart_five_times() {
    for _ in 1 2 3 4 5; do
        systemctl restart toolgated
        sleep 0.3
    done
}

a_restart_refuses_no_connection() {
    under_traffic restart_five_times
}

# By default systemd refuses a unit's sixth start in ten seconds, wherever those seconds begin.
quick_stops_and_starts_meet_no_limit() {
    for _ in {1..12}; do
        systemctl stop 'toolgated*' 2>/dev/null
        systemctl start toolgated
        says '^active$' systemctl is-active toolgated-agent@crawler.socket
    done
    rules_hold
}

# The deadline is longer than the unit's own TimeoutStopSec, which the daemon has to extend.
a_stop_drains_up_to_its_deadline() {
    set_key drain '"17s"'
    systemctl restart toolgated
    coder_streams 600 >/root/stream 2>/dev/null &
    local stream=$! began
    eventually grep -q tick /root/stream
    began=$SECONDS
    systemctl stop toolgated.service 2>/dev/null
    ((SECONDS - began >= 16 && SECONDS - began <= 25)) || fail "the stop took $((SECONDS - began)) s"
    if wait $stream; then fail "the client took a cut stream for a whole one"; fi
    says '^success$' systemctl show --value --property Result toolgated
    cp /root/good.toml "$config"
    # The next connection starts it again.
    rules_hold
}

the_watchdog_replaces_a_hung_daemon() {
    mkdir -p /run/systemd/system/toolgated.service.d
    printf '[Service]\nWatchdogSec=3\nTimeoutAbortSec=1\n' >/run/systemd/system/toolgated.service.d/quick.conf
    systemctl daemon-reload
    systemctl restart toolgated
    local pid
    pid=$(daemon_pid)
    sleep 5
    same "$(daemon_pid)" "$pid"
    kill -STOP "$pid"
    rules_hold
    differs "$(daemon_pid)" "$pid"
    says 'Watchdog timeout' journal
    rm -r /run/systemd/system/toolgated.service.d
    systemctl daemon-reload
    systemctl restart toolgated
}

an_address_can_be_changed() {
    as_documented "To move the metrics"
    says '^ok$' curl -sS http://127.0.0.1:9879/healthz
    says '"127.0.0.1:9879"' toolgatectl --json status
    rm -r /etc/systemd/system/toolgated-metrics.socket.d
    systemctl daemon-reload
    systemctl restart toolgated-metrics.socket
    says '^ok$' curl -sS http://127.0.0.1:8879/healthz

    set_key listen '"127.0.0.1:9877"'
    systemctl restart toolgated
    eventually says 'proxy.listen has no effect' journal
    cp /root/good.toml "$config"
    systemctl restart toolgated
}

a_freeze_cuts_and_survives_a_restart() {
    : >/root/stream
    coder_streams 20 >/root/stream 2>/dev/null &
    local stream=$!
    eventually grep -q tick /root/stream
    toolgatectl agent freeze coder >/dev/null
    timeout 1 tail --pid $stream --sleep-interval 0.05 -f /dev/null || fail "the stream outlived the freeze by a second"
    systemctl restart toolgated
    refuses 403 coder_calls read_file
    toolgatectl agent thaw coder >/dev/null
    rules_hold
}
