use crate::*;
use toolgate_api::HostRule;
use toolgate_policy::{HostPattern, HostPort};

#[test]
fn a_host_has_one_spelling() {
    for (written, expected) in [
        ("Example.COM.", "example.com:443"),
        ("bücher.example:8443", "xn--bcher-kva.example:8443"),
        ("0x7f.1", "127.0.0.1:443"),
        ("2130706433:80", "127.0.0.1:80"),
        ("[::FFFF:127.0.0.1]", "127.0.0.1:443"),
        ("[0::1]:80", "[::1]:80"),
    ] {
        assert_eq!(HostPort::parse(written, Some(443)).unwrap().to_string(), expected);
    }
    for bad in ["", ".", "a..b", "a b", "a/b", "u@a", "a:0", "a:65536", "a:+1", "*.a", "[::1", "[fe80::1%eth0]"] {
        assert!(HostPort::parse(bad, Some(443)).is_err(), "{bad}");
    }
}

#[test]
fn a_pattern_is_a_host_a_suffix_or_everything() {
    let matches =
        |pattern: &str, host| pattern.parse::<HostPattern>().unwrap().matches(&HostPort::parse(host, None).unwrap());
    assert!(matches("*.A.test", "x.y.a.test:1") && matches("*:1", "b.test:1") && matches("::1", "[::1]:1"));
    assert!(!matches("*.a.test", "a.test:1") && !matches("*.a.test", "xa.test:1") && !matches("a.test:2", "a.test:1"));
    for bad in ["", "a.*", "*a.test", "https://a.test", "a.test/x", "*.127.0.0.1"] {
        assert!(bad.parse::<HostPattern>().is_err(), "{bad}");
    }
}

#[test]
fn the_most_specific_host_rule_wins() {
    // Each wins over all that follow it.
    let ranked = [
        ("x.a.test:443", "*", "allow"),
        ("x.a.test", "bot", "tunnel"),
        ("x.a.test", "*", "deny"),
        ("x.a.test", "*", "allow"),
        ("*.a.test", "*", "allow"),
        ("*.test:443", "bot", "deny"),
        ("*:443", "*", "allow"),
        ("*", "bot", "deny"),
    ];
    let target = HostPort::parse("x.a.test:443", None).unwrap();
    for first in 0..ranked.len() {
        let rule = |(at, (host, subject, action)): (usize, (&str, &str, &str))| HostRule {
            name: format!("r{}", 9 - at),
            subject: subject.into(),
            host: host.into(),
            action: action.parse().unwrap(),
        };
        let others = [("x.a.test:443", "other", "deny"), ("x.a.test:80", "bot", "deny")];
        let hosts = ranked.into_iter().chain(others).enumerate().skip(first).map(rule).collect();
        let book = Rulebook::compile(&RulesFile { hosts, ..RulesFile::default() }).unwrap();
        assert_eq!(book.host_rule("bot", &target).unwrap().name, format!("r{}", 9 - first));
    }
}
