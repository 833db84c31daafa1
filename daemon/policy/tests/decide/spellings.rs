use crate::*;
use Action::{Allow, Deny};
use toolgate_policy::HostPort;

fn codex(namespace: &str, name: &str) -> Callee {
    Callee::Model { name: name.into(), namespace: Some(namespace.into()), method: None }
}

#[test]
fn one_rule_stops_every_agents_spelling() {
    let spellings = [
        model("mcp__my-srv__admin_get-user"),
        codex("mcp__my_srv", "admin_get_user"),
        model("my-srv_admin_get-user"),
        model("mcp_my-srv_admin.get-user"),
    ];
    for rule in ["deny mcp:my-srv:admin.get-user", "deny admin.*", "deny mcp:my.test:*"] {
        let book = book(&[rule]);
        assert!(spellings.iter().all(|callee| verdict(&book, callee) == Deny), "{rule}");
        assert_eq!(verdict(&book, &model("mcp__github__list")), Allow, "{rule}");
    }
}

#[test]
fn only_the_double_underscore_is_read_for_an_unregistered_server() {
    let book = book(&["deny mcp:local:wipe"]);
    let verdicts = ["mcp__local__wipe", "local_wipe", "mcp_local_wipe"].map(|name| verdict(&book, &model(name)));
    assert_eq!(verdicts, [Deny, Allow, Allow]);
}

#[test]
fn a_spelled_http_request_goes_by_its_method() {
    let book = book(&["deny yabanin:http_post"]);
    let with = |method: Option<&str>| {
        let name = "yabanin_http_request".into();
        verdict(&book, &Callee::Model { name, namespace: None, method: method.map(Into::into) })
    };
    assert_eq!([with(Some("post")), with(Some("get")), with(None)], [Deny, Allow, Allow]);
}

#[test]
fn a_remote_server_with_no_tool_list_goes_if_a_rule_names_a_part_of_it() {
    let remote = |tool: Option<&str>| Callee::HostedMcp {
        label: "github".into(),
        host: Some("other.test".into()),
        server: None,
        tool: tool.map(Into::into),
    };
    for (rules, expected) in [
        (&["deny mcp:github:delete_*"][..], [Deny, Allow]),
        (&["deny mcp:other.test:wipe"], [Deny, Allow]),
        (&["deny mcp:elsewhere:*"], [Allow, Allow]),
        (&["deny remote_mcp"], [Deny, Deny]),
        (&["deny *", "allow mcp:github:*"], [Deny, Deny]),
        (&["deny *", "allow mcp:other.test:read"], [Deny, Allow]),
    ] {
        assert_eq!([None, Some("read")].map(|tool| verdict(&book(rules), &remote(tool))), expected, "{rules:?}");
    }
}

#[test]
fn a_models_call_and_the_wires_are_the_same_tool() {
    let (book, wire) = (book(&[]), mcp("github", "get.user"));
    for (name, same) in [
        ("mcp__github__get_user", true),
        ("github_get_user", true),
        ("alias_get_user", true),
        ("get.user", true),
        ("mcp__my-srv__get_user", false),
        ("forget_user", false),
    ] {
        assert_eq!(book.same_tool(&model(name), &wire), same, "{name}");
    }
}

#[test]
fn a_models_call_is_never_that_of_another_registered_server() {
    let mut rules = file(&[]);
    rules.servers.push(endpoint("scratch", "https://gh.test/scratch"));
    let (book, wire) = (Rulebook::compile(&rules).unwrap(), mcp("github", "drop"));
    assert!(!book.same_tool(&model("mcp__scratch__drop"), &wire), "it shares only the host");
    for (name, same) in
        [("mcp__github__drop", true), ("drop", true), ("mcp__alias__drop", false), ("alias_drop", false)]
    {
        assert_eq!(book.same_server(&model(name), &wire), same, "{name}");
    }
}

#[test]
fn no_spelling_of_a_url_sheds_its_name() {
    let mut rules = file(&["deny mcp:twin:*"]);
    rules.servers.push(endpoint("twin", "https://GH.test:443/mcp/?key=1"));
    rules.peers.push(endpoint("billing", "https://gh.test/a2a"));
    let book = Rulebook::compile(&rules).unwrap();
    let at = |authority| HostPort::parse(authority, Some(443)).unwrap();
    for path in ["/mcp", "/mcp/", "//MCP", "/%6dcp", "/x/../mcp/.", "/mcp;v=1", "/mcp%20", "/%09mcp/%20"] {
        assert_eq!(book.server_at(&at("GH.test."), path).unwrap().name, "github", "{path}");
    }
    assert!(book.server_at(&at("gh.test"), "/mcp2").or(book.server_at(&at("gh.test:444"), "/mcp")).is_none());
    assert_eq!(verdict(&book, &mcp("github", "read")), Deny);
    assert!(book.peer_at(&at("gh.test"), "/a2a/v1/message:send").is_some());
    assert!(book.peer_at(&at("gh.test"), "/a2a%20/v1/message:send").is_some());
    assert!(book.peer_at(&at("gh.test"), "/a2a2").is_none());
}
