# shellcheck shell=bash disable=SC2154 # The variables are those of helpers.sh.
# Backup, restore and the CA.

is_as_backed_up() {
    same "$(ca_fingerprint)" "$backed_up_ca"
    same "$(toolgatectl export)" "$backed_up_rules"
    toolgatectl audit verify >/dev/null
    says list_files toolgatectl audit list --agent crawler
    rules_hold
}

damage_the_store() {
    systemctl stop 'toolgated*' 2>/dev/null
    local damaged_at=$EPOCHREALTIME
    truncate --size 100 "$state/store/db"
    refuses failed systemctl start toolgated
    eventually says 'store .* is damaged' journal --since "@$damaged_at"
    refuses 'reset by peer|CONNECT aborted' coder_calls delete_repo
    says '^active$' systemctl is-active toolgated.socket
}

a_backup_restores_a_damaged_store() {
    backed_up_ca=$(ca_fingerprint)
    backed_up_rules=$(toolgatectl export)
    as_documented "To back up"
    same "$(stat -c %a /root/toolgate.tar.gz)" 600
    toolgatectl export >/root/rules.yaml
    toolgatectl policy remove no-deletes >/dev/null

    damage_the_store
    as_documented "With no backup"
    says no-deletes toolgatectl policy list
    same "$(ca_fingerprint)" "$backed_up_ca"

    damage_the_store
    as_documented "To restore"
    is_as_backed_up
}

a_backup_restores_on_a_new_install() {
    # Another host would give the user another uid.
    userdel toolgate
    useradd --system --uid 900 --user-group toolgate
    apt_get install /opt/toolgate.deb
    differs "$(ca_fingerprint)" "$backed_up_ca"
    as_documented "To restore"
    is_as_backed_up
}

an_own_ca_signs() {
    make_certificate /root/ca "Company CA" -addext keyUsage=critical,keyCertSign
    set_key cert_file '"/etc/toolgate/ca.pem"'
    set_key key_file '"/etc/toolgate/ca.key"'
    refuses 'ca.key_file' toolgated --config "$config" --check
    as_documented "Install the two files"
    cp /root/ca.pem /opt/company.pem
    says '^ran' as coder "$call" read_file --proxy http://127.0.0.1:8877 --cacert /opt/company.pem --capath /srv
    cp /root/good.toml "$config"
    rm /etc/toolgate/ca.{pem,key}
    systemctl restart toolgated
}

the_system_trusts_the_ca_on_request() {
    local by_system_trust=(as coder "$call" read_file --proxy http://127.0.0.1:8877)
    refuses certificate "${by_system_trust[@]}"
    refuses 'use sudo' as coder /usr/sbin/toolgate-trust add
    refuses 'not hold PEM certificates' toolgate-trust add /root/ca.key
    toolgatectl ca rotate --overlap 3s >/dev/null
    toolgate-trust add >/dev/null
    same "$(find /usr/local/share/ca-certificates -type f | wc -l)" 2
    says '^ran' "${by_system_trust[@]}"
    sleep 4
    says '^ran' "${by_system_trust[@]}"

    toolgate-trust remove >/dev/null
    refuses certificate "${by_system_trust[@]}"
    same "$(system_roots)" "$roots_before"
    same "$(find /etc/ssl/certs -xtype l)" ""
}
