use toolgate_policy::{Registered, builtin_twin, doubt_about, presets};

fn doubt(pattern: &str) -> Option<String> {
    doubt_about(pattern, &Registered { servers: vec!["notes".into()], peers: vec!["billing".into()] })
}

#[test]
fn a_pattern_that_misses_what_it_seems_to_name_gets_its_fix() {
    for (pattern, fix) in [
        ("mcp:yabanin:time_now", "as yabanin:time_now"),
        ("mcp:yabanin:http_request", "http_post"),
        ("yabanin:http_request", "http_post"),
        ("yabanin:time_nwo", "time_now"),
        ("notes:delete_*", "mean mcp:notes:delete_*?"),
        ("MCP:notes:*", "mean mcp:notes:*?"),
        ("mcp:notes", "write mcp:notes:*"),
        ("mcp:ntoes:delete_*", "no server ntoes"),
        ("a2a:biling", "a peer biling"),
        ("mcp__notes__read", "mcp:notes:read holds"),
        ("a,b", "no list"),
        ("delete_.*", "regular expression"),
    ] {
        let said = doubt(pattern).unwrap_or_default();
        assert!(said.contains(fix), "{pattern}: {said}");
    }
}

#[test]
fn sound_patterns_and_the_presets_raise_no_doubt() {
    let sound = "* mcp:* a2a:* yabanin:* mcp:notes:* mcp:mcp.example.com:read mcp:localhost:* a2a:billing github.*";
    let of_presets = presets().into_iter().flat_map(|preset| preset.policies).map(|policy| policy.tool);
    for pattern in sound.split(' ').map(String::from).chain(of_presets) {
        assert_eq!(doubt(&pattern), None, "{pattern}");
    }
}

#[test]
fn a_bare_name_of_a_built_in_tool_has_a_twin() {
    let twins = ["web_*", "http_request", "*", "delete_*", "yabanin:web_fetch"].map(builtin_twin);
    assert_eq!(twins, [Some("yabanin:web_*".into()), Some("yabanin:http_*".into()), None, None, None]);
}
