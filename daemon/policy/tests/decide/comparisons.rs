use crate::*;
use toolgate_policy::Details;

/// Whether the comparison satisfies a deny, and whether it satisfies an allow: `y`, `n`, or `?` for an unknown.
fn truths(comparison: &str, details: &dyn Details) -> String {
    let callee = mcp("github", "pay");
    let judged = |rules: &[&str]| {
        outcome(&book(rules).judge(&BOT, &ToolCall { details: Some(details), ..call(&callee, &Value::Null) }))
    };
    let letter =
        |outcome: String, holds| if outcome.ends_with('?') { '?' } else { ['n', 'y'][usize::from(outcome == holds)] };
    let refusal = letter(judged(&[&format!("deny pay; where {comparison}")]), "deny");
    format!("{refusal}{}", letter(judged(&["deny *", &format!("allow pay; where {comparison}")]), "allow"))
}

#[test]
fn a_comparison_is_yes_no_or_unknown() {
    let table = r#"
        yy  n > 100                 {"n": 100.01}
        nn  n>100                   {"n": 100}
        yy  n >= 1e2                {"n": 100.0}
        yy  n < -0.5                {"n": -1}
        yy  n <= 0                  {"n": -0.0}
        yy  n == 0.1                {"n": 1e-1}
        yy  n > 9007199254740992    {"n": 9007199254740993}
        nn  n == 9007199254740992   {"n": 9007199254740993}
        yy  n < 100.000000000000000001  {"n": 100}
        ??  n > 100                 {"n": "500"}
        ??  n == 5                  {"n": {"a": 5}}
        ??  a.b == 5                {"a": 5}
        ??  n > 100                 "n=500"
        yy  to == main              {"to": "main"}
        yy  to == "a and b"         {"to": "a and b"}
        yy  to == '5'               {"to": "5"}
        yy  to==~/x                 {"to": "~/x"}
        nn  to != main              {"to": "main"}
        yy  force == true           {"force": true}
        ??  force == true           {"force": "true"}
        yy  x == null               {"x": null}
        yy  pay_to.IBAN like DE*    {"payTo": {"iban": "DE1\n2"}}
        yy  to like {a,b}?[0-9]     {"to": "b/7"}
        nn  to like a               {"to": "ab"}
        yy  sql matches (?i)\bdrop  {"sql": "x; DROP y"}
        yy  url host *.a.test       {"url": "HTTPS://u@X.a.test.:8443/b"}
        nn  url host a.test         {"url": "https://a.test@b.test/a.test"}
        ??  url host a.test         {"url": "https://a.test\\@b.test/"}
        ??  url host a.test         {"url": "a.test/x"}
        yn  to like *@a             {"to": ["x@a", "x@b"]}
        yy  to like *@a             {"to": ["x@a", "y@a"]}
        yy  to.1 == b               {"to": ["a", "b"]}
        yn  items.n < 5             {"items": [{"n": 1}, {}]}
        yn  n > 100                 {"n": 1, "N": 500}
        nn  n > 100                 {}
        nn  n > 100                 {"n": null}
        nn  n == 1                  {"n": []}
        yn  n != 1                  {}
        yn  to != a                 {"to": []}"#;
    for row in table.lines().skip(1) {
        let cells: Vec<_> = row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        assert_eq!(truths(cells[1], &cells[2].parse::<Value>().unwrap()), cells[0], "{row}");
    }
}

#[test]
fn digits_that_parsing_lost_decide_nothing() {
    struct Rounded(Value);
    impl Details for Rounded {
        fn arguments(&self) -> &Value {
            &self.0
        }
        fn has_rounded_number(&self) -> bool {
            true
        }
    }
    let arguments = Rounded(r#"{"n": 100.00000000000000001}"#.parse().unwrap());
    assert_eq!(["n > 100", "n > 99", "n > 101"].map(|text| truths(text, &arguments)), ["??", "yy", "nn"]);
}

#[test]
fn a_fetch_offers_each_address_as_url() {
    let book = book(&["deny *", "allow local:fetch; where url host *.a.test"]);
    for (tool, arguments, expected) in [
        ("WebFetch", json!({ "url": "https://x.a.test/" }), "allow"),
        ("web_fetch", json!({ "prompt": "Compare https://x.a.test/ with https://y.a.test/." }), "allow"),
        ("web_fetch", json!({ "prompt": "Compare https://x.a.test/ with https://b.test/." }), "deny"),
        ("web__run", json!({ "open": [{ "ref_id": "https://x.a.test/" }] }), "allow"),
        ("WebSearch", json!({ "query": "x", "url": "https://x.a.test/" }), "deny"),
    ] {
        assert_eq!(outcome(&judge(&book, tool, arguments.clone())), expected, "{arguments}");
    }
}

#[test]
fn the_arguments_of_a_tool_that_the_vendor_calls_are_unknown() {
    let remote = |tool: Option<&str>| Callee::HostedMcp {
        label: "github".into(),
        host: Some("gh.test".into()),
        server: Some("github".into()),
        tool: tool.map(Into::into),
    };
    let book = book(&["deny mcp:github:pay; where n > 100"]);
    let outcomes =
        [Some("pay"), None, Some("list")].map(|tool| outcome(&book.judge(&BOT, &call(&remote(tool), &json!({})))));
    assert_eq!(outcomes, ["deny?", "deny?", "allow"]);
}
