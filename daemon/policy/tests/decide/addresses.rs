//! The classifier alone. Nothing here is dialled.

use toolgate_policy::{AddressException, check_address};

fn check(ip: &str, port: u16, exceptions: &[&str]) -> Result<(), String> {
    let exceptions: Vec<AddressException> = exceptions.iter().map(|entry| entry.parse().unwrap()).collect();
    let own = ["9.9.9.9".parse().unwrap()];
    check_address(ip.parse().unwrap(), Some(port), &own, &exceptions).map_err(|reserved| reserved.to_string())
}

#[test]
fn special_ranges_are_reserved_also_inside_ipv6() {
    let reserved = "0.0.0.0 10.0.0.9 100.64.0.9 127.8.8.8 169.254.169.254 172.31.255.255 192.0.0.192 192.168.0.1 \
        203.0.113.1 224.0.0.1 255.255.255.255 9.9.9.9 :: ::1 ::ffff:10.0.0.9 ::8.8.8.8 ::ffff:0:808:808 64:ff9b::a00:9 \
        64:ff9b::909:909 64:ff9b:1::808:808 2002:a00:9:: 2001::1 2001:db8::1 100::1 5f00::1 fd00:ec2::254 fe80::1 \
        fec0::1 ff02::1";
    for ip in reserved.split(' ') {
        assert!(check(ip, 443, &[]).is_err(), "{ip}");
    }
    for ip in ["8.8.8.8", "172.32.0.1", "100.128.0.1", "::ffff:8.8.8.8", "64:ff9b::808:808", "2606:4700::1"] {
        assert_eq!(check(ip, 443, &[]), Ok(()), "{ip}");
    }
    assert_eq!(check("198.18.0.9", 443, &[]).unwrap_err(), "in 198.18.0.0/15 (benchmarking)");
}

#[test]
fn an_exception_opens_only_what_it_names() {
    assert!(check("198.18.0.9", 443, &["198.18.0.0/15"]).is_ok());
    assert!(check("::1", 11434, &["[::1]:11434"]).is_ok() && check("::1", 22, &["[::1]:11434"]).is_err());
    assert!(check("::ffff:127.0.0.1", 1, &["127.0.0.1"]).is_ok());
    assert!(check("::ffff:10.0.0.9", 1, &["::/0"]).is_err() && check("2002:a00:9::", 1, &["10.0.0.0/8"]).is_err());
    for entries in [["10.0.0.0/8", "!10.1.2.3"], ["!10.1.2.3", "10.0.0.0/8"]] {
        assert!(check("10.1.2.3", 1, &entries).is_err() && check("10.1.2.4", 1, &entries).is_ok());
    }
    for bad in ["::ffff:0:0/96", "localhost", "10.0.0.0/33", ""] {
        assert!(bad.parse::<AddressException>().is_err(), "{bad}");
    }
}
