# shellcheck shell=bash disable=SC2154 # The variables are those of helpers.sh.
# The three ways to make the proxy unavoidable. "Direct" is always the guest's own origin.

direct="curl -sS --max-time 5 --noproxy * --cacert $origin/ca.pem https://127.0.0.1:8443/0"
no_connection="Failed to connect"

run_confines_a_command() {
    toolgatectl agent add helper >/dev/null
    local run=(toolgatectl run --agent helper --confine)
    says '^ran read_file$' "${run[@]}" --user stranger -- "$call" read_file
    says 'denied.*no-deletes' as admin "${run[@]}" -- "$call" delete_repo
    refuses "$no_connection" "${run[@]}" --user stranger -- sh -fc "$direct"
    refuses 'control.sock' as admin "${run[@]}" -- toolgatectl policy remove no-deletes
    rules_hold
}

# The service crawler runs whatever is put into its folder, so that one process can be watched through an upgrade.
crawler_runs() {
    rm -f /var/lib/crawler/status
    echo "$1" >/var/lib/crawler/draft
    chmod 644 /var/lib/crawler/draft
    mv /var/lib/crawler/{draft,job}
    eventually test -s /var/lib/crawler/status
    cat /var/lib/crawler/output
    return "$(cat /var/lib/crawler/status)"
}

a_dynamic_user_of_another_org_is_known() {
    local units=/etc/systemd/system
    toolgatectl org add research >/dev/null
    toolgatectl --org research agent add night-job >/dev/null
    printf '[Service]\nType=oneshot\nDynamicUser=yes\nExecStart=%s summarize\n' "$call" >$units/night-job.service
    install -D -m 644 /usr/share/toolgate/examples/agent.conf $units/night-job.service.d/toolgate.conf
    mkdir $units/toolgated-agent@night-job.socket.d
    printf '[Socket]\nFileDescriptorName=agent/research/night-job\n' >$units/toolgated-agent@night-job.socket.d/org.conf
    systemctl --quiet enable toolgated-agent@night-job.socket
    systemctl restart toolgated
    systemctl start night-job
    same "$(toolgatectl --json audit list --tool summarize | jq -r '.[] | "\(.org)/\(.agent)"')" research/night-job
    rm -r $units/toolgated-agent@night-job.socket.d $units/toolgated.service.wants/toolgated-agent@night-job.socket
    systemctl daemon-reload
}

a_service_agent_has_only_the_proxy() {
    cat >/etc/systemd/system/crawler.service <<'UNIT'
[Service]
Type=notify
NotifyAccess=all
User=stranger
StateDirectory=crawler
WorkingDirectory=/var/lib/crawler
ExecStart=/bin/sh -c 'systemd-notify --ready; while sleep 0.1; do mv job now 2>&- && { sh -f now >output 2>&1; echo $$? >status; }; done'
UNIT
    says '^end$' as stranger sh -fc "$direct"
    under_traffic as_documented "To confine \`crawler.service\`"

    says '^ran list_files$' crawler_runs "$call list_files"
    says 'denied.*no-deletes' crawler_runs "$call delete_repo"
    same "$(toolgatectl --json audit list --tool list_files | jq -r '.[].agent')" crawler
    says time_now crawler_runs "curl -sS \$TOOLGATE_URL/api/mcp/yabanin/tools"
    refuses "$no_connection" crawler_runs "$direct"
    refuses 'No such file' crawler_runs "ls /run/toolgate/control.sock"
    refuses 'No such file' crawler_runs "ls /run/dbus/system_bus_socket"
    # Each variable that `env` sets has the same value in the service.
    local variables
    variables=$(env -i sh -ac "$(toolgatectl env 2>/dev/null); env -u PWD" | sort)
    says SSL_CERT_FILE echo "$variables"
    same "$(comm -23 - <(crawler_runs env | sort) <<<"$variables")" ""
    # The same user outside the service is nobody.
    refuses 407 as stranger "$call" read_file "${through_proxy[@]}"

    a_dynamic_user_of_another_org_is_known

    # As after a boot: the daemon comes up first, and must already have the agent's socket.
    systemctl stop 'toolgated*' 2>/dev/null
    refuses inactive systemctl is-active crawler
    systemctl start toolgated
    systemctl start crawler
    says '^ran read_file$' crawler_runs "$call read_file"
}

the_firewall_leaves_a_user_only_the_proxy() {
    local datagram='echo >/dev/udp/127.0.0.1/8443'
    says '^end$' as coder sh -fc "$direct"
    as coder bash -c "$datagram"
    as_documented "Put your agents' users"
    nft -f /etc/toolgate.nft

    refuses "$no_connection" as coder sh -fc "$direct"
    refuses "$no_connection" as coder unshare --user --map-root-user sh -fc "$direct"
    refuses 'not permitted' as coder bash -c "$datagram"
    says '^end$' as stranger sh -fc "$direct"
    rules_hold
}
