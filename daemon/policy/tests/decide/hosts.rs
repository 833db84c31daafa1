use crate::*;
use toolgate_api::HostRule;
use toolgate_policy::{HostPattern, HostPort, RequestLine};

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
            when: Default::default(),
        };
        let others = [("x.a.test:443", "other", "deny"), ("x.a.test:80", "bot", "deny")];
        let hosts = ranked.into_iter().chain(others).enumerate().skip(first).map(rule).collect();
        let book = Rulebook::compile(&RulesFile { hosts, ..RulesFile::default() }).unwrap();
        assert_eq!(book.host_rule("bot", &target, None, &[]).unwrap().name, format!("r{}", 9 - first));
    }
}

/// Rules such as `deny a.test DELETE /repos/**`, named `r0`, `r1` and so on.
pub fn host_file(rules: &[&str]) -> RulesFile {
    let rule = |(at, text): (usize, &&str)| {
        let mut words = text.split(' ');
        let mut rule = HostRule::new(format!("r{at}"), words.next().unwrap().parse().unwrap(), words.next().unwrap());
        (rule.when.path, rule.when.method) = words.map(String::from).partition(|word| word.contains('/'));
        rule
    };
    RulesFile { hosts: rules.iter().enumerate().map(rule).collect(), ..RulesFile::default() }
}

/// The winner for `METHOD PATH` on api.a.test, or for a CONNECT to it.
fn winner(rules: &[&str], request: &str) -> String {
    let book = Rulebook::compile(&host_file(rules)).unwrap();
    let request = request.split_once(' ').map(|(method, path)| RequestLine { method, path });
    let target = HostPort::parse("api.a.test:443", None).unwrap();
    book.host_rule("bot", &target, request, &[]).map_or("-".into(), |rule| rule.name.clone())
}

#[test]
fn a_deny_holds_on_either_form_of_a_path_and_an_allow_needs_both() {
    let deny = ["deny api.a.test delete /Repos/** !/Repos/scratch/**"];
    for path in ["/Repos", "/Repos/a/b", "/repos/a", "//Repos/a", "/x/../Repos/a", "/%52epos;v=1/a", "/Repos/../x"] {
        assert_eq!(winner(&deny, &format!("DELETE {path}")), "r0", "{path}");
    }
    assert_eq!(winner(&deny, "DELETE /Repos/scratch/../a"), "r0");
    for request in ["GET /Repos/a", "DELETE /Repos2", "DELETE /", "DELETE /Repos/scratch/a"] {
        assert_eq!(winner(&deny, request), "-", "{request}");
    }
    let allow = ["deny *", "allow api.a.test GET HEAD /public/*"];
    assert_eq!(["GET /public/a", "HEAD /public/A/"].map(|request| winner(&allow, request)), ["r1"; 2]);
    for path in ["/public/..", "/public/..%2Fprivate", "/public/a%2Fb", "/Public/a", "/private/../public/a", "/public"]
    {
        assert_eq!(winner(&allow, &format!("GET {path}")), "r0", "{path}");
    }
}

#[test]
fn conditional_host_rules_follow_the_steps_of_policies() {
    for (rules, request, expected) in [
        (&["allow api.a.test", "deny * POST"][..], "POST /", "r1"),
        (&["deny api.a.test", "allow *.a.test GET"], "GET /", "r0"),
        (&["deny api.a.test", "allow api.a.test GET"], "GET /", "r1"),
        (&["allow api.a.test GET", "deny * /admin/**"], "GET /admin", "r1"),
        // A CONNECT is let in, and read, wherever a request could get another verdict than its host.
        (&["deny *", "allow api.a.test GET"], "", "-"),
        (&["deny api.a.test", "allow *.a.test GET"], "", "r0"),
        (&["deny *", "allow other.test GET"], "", "r0"),
        (&["tunnel api.a.test", "deny * DELETE"], "", "-"),
        (&["tunnel api.a.test", "deny * DELETE"], "GET /", "-"),
        (&["tunnel api.a.test", "allow api.a.test GET", "deny other.test DELETE"], "", "r0"),
    ] {
        assert_eq!(winner(rules, request), expected, "{rules:?} on {request:?}");
    }
}
