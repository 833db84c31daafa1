# shellcheck shell=bash disable=SC2154 # The variables are those of helpers.sh.
# Install, upgrade, remove and purge.

apt_get() {
    apt-get --yes "$@" >/root/apt.log 2>&1 || fail "apt-get $*: $(cat /root/apt.log)"
}

system_roots() {
    sha256sum </etc/ssl/certs/ca-certificates.crt
}

install_starts_the_service() {
    roots_before=$(system_roots)
    apt_get install /opt/toolgate.deb
    says '^active$' systemctl is-active toolgated
    says '^enabled$' systemctl is-enabled toolgated
    says '^ok$' curl -sS http://127.0.0.1:8879/healthz
    says '<html' curl -sS http://127.0.0.1:8878/
    same "$(system_roots)" "$roots_before"
    says "^ $config " dpkg --status toolgate
    ls /usr/share/man/man{1/toolgatectl.1,1/toolgatectl-policy-add.1,8/toolgated.8}.gz >/dev/null
    says toolgatectl bash -c 'source /usr/share/bash-completion/completions/toolgatectl && complete -p'
    same "$(systemd-analyze verify --man=no toolgated.service toolgated-agent@x.socket 2>&1)" ""
}

an_upgrade_under_traffic_keeps_everything() {
    dpkg-deb --raw-extract /opt/toolgate.deb /root/next
    sed -i '/^Version:/s/$/+next/' /root/next/DEBIAN/control
    dpkg-deb -Znone --build /root/next /opt/next.deb >/dev/null

    local ca rules settings pid agent_pid first_refusal
    ca=$(ca_fingerprint)
    rules=$(toolgatectl export)
    settings=$(cat "$config")
    pid=$(daemon_pid)
    agent_pid=$(systemctl show --value --property MainPID crawler)
    first_refusal=$(toolgatectl --json audit list --status denied | jq -e last)
    under_traffic apt_get install /opt/next.deb

    says '\+next' dpkg-query --show toolgate
    differs "$(daemon_pid)" "$pid"
    same "$(ca_fingerprint)" "$ca"
    same "$(toolgatectl export)" "$rules"
    same "$(cat "$config")" "$settings"
    same "$(stat -c '%G %a' /etc/toolgate)" "toolgate 750"
    same "$(toolgatectl --json audit list --status denied | jq -e last)" "$first_refusal"
    toolgatectl audit verify >/dev/null
    rules_hold
    same "$(systemctl show --value --property MainPID crawler)" "$agent_pid"
    says '^ran read_file$' crawler_runs "$call read_file"
}

remove_keeps_the_state_and_purge_leaves_nothing() {
    toolgate-trust add >/dev/null
    apt_get remove toolgate
    refuses '^$' pgrep --uid toolgate
    same "$(ss -Hltn 'sport >= 8877 and sport <= 8879')" ""
    refuses inactive systemctl is-active crawler
    same "$(system_roots)" "$roots_before"

    apt_get install /opt/toolgate.deb
    rules_hold

    apt_get purge toolgate
    absent "$state" /etc/toolgate /run/toolgate/control.sock
    same "$(find /etc /var/lib/systemd -name 'toolgated*')" ""
    # A service that was confined does not come back unconfined.
    refuses 'not found' systemctl start crawler
}

an_upgrade_from_an_earlier_release_keeps_everything() {
    apt_get purge toolgate
    apt_get install /opt/earlier.deb
    set_key allow_reserved '["127.0.0.1:8443"]'
    set_key extra_ca_files "[\"$origin/ca.pem\"]"
    systemctl reload toolgated
    toolgatectl agent add coder --uid "$(id -u coder)" >/dev/null 2>&1
    toolgatectl policy add no-deletes --deny 'delete_*' >/dev/null
    toolgatectl preset apply no-shell >/dev/null
    toolgatectl host add no-paste --deny paste.example >/dev/null
    rules_hold

    local version token admin ca rules trail
    version=$(toolgated --version)
    token=$(toolgatectl --json agent add remote | jq -er .token)
    admin=$(toolgatectl --json token add ops --permission config:read | jq -er .token)
    ca=$(ca_fingerprint)
    rules=$(toolgatectl export)
    trail=$(toolgatectl --json audit list --status denied | jq -eS .)
    under_traffic apt_get --option Dpkg::Options::=--force-confold install /opt/toolgate.deb

    differs "$(toolgated --version)" "$version"
    same "$(ca_fingerprint)" "$ca"
    same "$(toolgatectl export)" "$rules"
    same "$(toolgatectl --json audit list --status denied | jq -eS .)" "$trail"
    toolgatectl audit verify >/dev/null
    rules_hold
    says '^ran read_file$' as stranger "$call" read_file "${through_proxy[@]}" --proxy-user "remote:$token"
    says no-deletes curl -sS --oauth2-bearer "$admin" http://127.0.0.1:8878/api/organizations/default/tool-policies
}
