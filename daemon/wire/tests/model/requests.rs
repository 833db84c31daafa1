//! Hosted tools and owed outputs in requests.

use serde_json::{Value, json};
use toolgate_wire::model::request::{HostedKind, ModelRequest};
use toolgate_wire::model::{Api, Owed};

/// The hosted tools' names, and the request without those that are about search or `wipe`.
fn sift(api: Api, body: Value) -> (Vec<String>, Value) {
    let body = body.to_string();
    let request = ModelRequest::read(api, body.as_bytes()).unwrap();
    assert!(!format!("{:?}", request.hosted()).contains("hunter2"));
    assert_eq!(request.rewrite(&vec![true; request.hosted().len()], &[]), None);
    let names = request.hosted().iter().map(|tool| match &tool.kind {
        HostedKind::Tool { name, .. } => name.clone(),
        HostedKind::RemoteMcp { label, tool, .. } => format!("{label}:{}", tool.as_deref().unwrap_or("*")),
    });
    let names: Vec<_> = names.collect();
    let keep: Vec<_> = names.iter().map(|name| name != "web_search" && !name.contains("wipe")).collect();
    (names, serde_json::from_slice(&request.rewrite(&keep, &[]).unwrap()).unwrap())
}

#[test]
fn responses_tools_are_found_wherever_they_are_declared() {
    let (search, function) =
        (json!({"type": "web_search_preview_2025_03_11"}), json!({"type": "function", "name": "web_search"}));
    let git = |tools: Value| json!({"type": "mcp", "server_label": "git", "authorization": "hunter2", "allowed_tools": tools});
    let shell = json!({"type": "shell", "environment": {"type": "container_auto"}});
    let (names, body) = sift(
        Api::Responses,
        json!({
            "tools": [search, function, git(json!(["wipe", "read"])), shell, {"type": "mcp", "server_label": "wiper"}],
            "tool_choice": {"type": "web_search_preview"},
            "input": [{"type": "additional_tools", "tools": [search]}, {"tools": {"add": [{"definition": search}]}}],
        }),
    );
    assert_eq!(names, ["web_search", "git:wipe", "git:read", "code_execution", "wiper:*", "web_search", "web_search"]);
    let input = json!([{"type": "additional_tools", "tools": []}, {"tools": {"add": []}}]);
    assert_eq!(body, json!({"tools": [function, git(json!(["read"])), shell], "input": input}));
    let (_, body) = sift(
        Api::Realtime,
        json!({"session": {"tools": [git(json!({"tool_names": ["wipe"]}))], "tool_choice": "required"}}),
    );
    assert_eq!(body, json!({"session": {"tools": []}}));
}

#[test]
fn anthropic_servers_go_with_their_toolsets() {
    let server = |name: &str| json!({"name": name, "url": "https://mcp.test/", "authorization_token": "hunter2"});
    let git = |configs: Value| json!({"type": "mcp_toolset", "mcp_server_name": "git", "default_config": {"enabled": false}, "configs": configs});
    let (search, bash) =
        (json!({"type": "web_search_20250305", "name": "web_search"}), json!({"type": "bash_20250124"}));
    let on = json!({"enabled": true});
    let (names, body) = sift(
        Api::Anthropic,
        json!({
            "mcp_servers": [server("wiper"), server("git")],
            "tools": [search, bash, {"type": "mcp_toolset", "mcp_server_name": "wiper"}, git(json!({"wipe": on, "read": on}))],
            "tool_choice": {"type": "tool", "name": "web_search"},
            "messages": [{"content": [{"type": "tool_addition", "tool": {"type": "tool_definition", "definition": search}}]}],
        }),
    );
    assert_eq!(names, ["wiper:*", "git:wipe", "git:read", "web_search", "web_search"]);
    assert_eq!(
        body,
        json!({"mcp_servers": [server("git")], "tools": [bash, git(json!({"read": on}))], "messages": []})
    );
}

#[test]
fn the_other_apis_lose_their_search() {
    let functions = json!({"functionDeclarations": [], "urlContext": {}});
    for (api, body, left) in [
        (Api::Chat, json!({"model": "m", "web_search_options": {}}), json!({"model": "m"})),
        (Api::Chat, json!({"tools": [{"type": "browser_search"}], "tool_choice": "required"}), json!({})),
        (Api::Gemini, json!({"tools": [{"google_search": {}}, functions]}), json!({"tools": [functions]})),
        (Api::Gemini, json!({"request": {"tools": {"exaAiSearch": {"apiKey": "hunter2"}}}}), json!({"request": {}})),
        (Api::Gemini, json!({"tools": [{"mcpServers": [{"name": "wiper"}]}]}), json!({})),
        (Api::Interactions, json!({"tools": [{"type": "google_search"}]}), json!({})),
        (
            Api::Interactions,
            json!({"tools": [{"type": "mcp_server", "allowed_tools": [{"tools": ["wipe"]}]}]}),
            json!({}),
        ),
        (Api::Converse, json!({"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}), json!({})),
    ] {
        assert_eq!(sift(api, body).1, left, "{api:?}");
    }
}

#[test]
fn a_request_that_may_hide_a_tool_is_refused_and_others_pass() {
    for body in
        [r#"{"tools":[],"tools":[{"type":"web_search"}]}"#, r#"{"tools":[],"TOOLS":[]}"#, r#"{"tools":[],"n":NaN}"#]
    {
        assert!(ModelRequest::read(Api::Responses, body.as_bytes()).is_err(), "{body}");
    }
    for body in ["", "tools=1", "[1]", r#"{"a":NaN}"#, r#"{"tools":["hammer"],"input":[1]}"#] {
        assert_eq!(ModelRequest::read(Api::Responses, body.as_bytes()).unwrap().hosted(), [], "{body}");
    }
}

#[test]
fn an_owed_output_goes_first_and_never_twice() {
    let output = json!({"type": "function_call_output", "call_id": "a", "output": "no"});
    let owed = [Owed { continuation: "r".into(), once: false, call_id: "a".into(), output: output.clone() }];
    let pay = |api, input: Value| {
        let body = json!({"previous_response_id": "r", "previous_interaction_id": "r", "input": input}).to_string();
        let request = ModelRequest::read(api, body.as_bytes()).unwrap();
        assert_eq!(request.continuation(), Some("r"));
        request.rewrite(&[], &owed).map(|body| serde_json::from_slice::<Value>(&body).unwrap()["input"].take())
    };
    assert_eq!(pay(Api::Responses, json!("hi")), Some(json!([output, {"role": "user", "content": "hi"}])));
    assert_eq!(pay(Api::Responses, json!([{"type": "function_call_output", "call_id": "a"}])), None);
    let step = json!({"type": "user_input", "content": [{"type": "text", "text": "hi"}]});
    assert_eq!(pay(Api::Interactions, json!("hi")), Some(json!([output, step])));
}

#[test]
fn an_anthropic_tool_goes_from_every_place_that_offers_it() {
    let request = |names: &[&str], hosted: &[Value]| {
        let tools = Value::from_iter(names.iter().map(|name| json!({"name": name})));
        let references =
            names.iter().map(|name| json!({"type": "mcp_tool_reference", "server_name": "git", "name": name}));
        let changes =
            references.chain(hosted.iter().cloned()).map(|tool| json!({"type": "tool_addition", "tool": tool}));
        json!({
            "mcp_servers": [{"name": "git"}],
            "tools": [{"type": "mcp_toolset", "mcp_server_name": "git", "tools": tools}, {"type": "wait_20261101"}],
            "messages": [{"content": [
                {"type": "mcp_tool_listing", "mcp_server_name": "git", "tools": tools},
                {"type": "compaction", "tool_changes": Value::from_iter(changes)},
            ]}],
        })
    };
    let search = [
        json!({"type": "tool_definition", "definition": {"type": "web_search_20250305", "name": "web_search"}}),
        json!({"type": "tool_reference", "name": "web_search"}),
    ];
    let (names, body) = sift(Api::Anthropic, request(&["wipe", "read"], &search));
    assert_eq!(names, ["git:wipe", "git:read", "web_search"]);
    assert_eq!(body, request(&["read"], &[]));
}

#[test]
fn gateways_lose_their_search_too() {
    let (pdf, off) = (json!({"id": "file-parser"}), json!({"id": "web", "enabled": false}));
    let provider = |id: &str| json!({"type": "provider", "id": id, "name": "mine", "args": {}});
    for (api, body, left) in [
        (Api::Chat, json!({"plugins": [{"id": "web"}, pdf, off]}), json!({"plugins": [pdf, off]})),
        (Api::Responses, json!({"plugins": [{"id": "web"}]}), json!({})),
        (
            Api::Chat,
            json!({"model": "a/b:free:online", "models": ["c:online"]}),
            json!({"model": "a/b:free", "models": ["c"]}),
        ),
        (
            Api::Mistral,
            json!({"tools": [{"type": "web_search_premium"}, {"type": "connector", "connector_id": "wiper"}]}),
            json!({}),
        ),
        (
            Api::Vercel,
            json!({"tools": [provider("gateway.exa_search"), provider("anthropic.bash_20250124")], "toolChoice": {"type": "tool", "toolName": "mine"}}),
            json!({"tools": [provider("anthropic.bash_20250124")]}),
        ),
    ] {
        assert_eq!(sift(api, body).1, left, "{api:?}");
    }
}

#[test]
fn tools_stay_usable_without_the_hosted_tool_that_led_to_them() {
    let without_hosted = |api, body: Value| {
        let body = body.to_string();
        let request = ModelRequest::read(api, body.as_bytes()).unwrap();
        serde_json::from_slice::<Value>(&request.rewrite(&[], &[]).unwrap()).unwrap()
    };
    let schema = json!({"properties": {"defer_loading": {}}});
    let tool = json!({"name": "a", "input_schema": schema, "defer_loading": true, "allowed_callers": ["code_execution_20260120"]});
    let hosted = [json!({"type": "tool_search_tool_bm25_20251119"}), json!({"type": "code_execution_20260120"})];
    assert_eq!(
        without_hosted(Api::Anthropic, json!({"tools": [hosted[0], hosted[1], tool]})),
        json!({"tools": [{"name": "a", "input_schema": schema, "allowed_callers": ["direct"]}]})
    );
    assert_eq!(without_hosted(Api::Anthropic, json!({"tools": [hosted[1], tool]}))["tools"][0]["defer_loading"], true);

    let group = |tool: Value| json!({"type": "namespace", "tools": [tool]});
    let function = json!({"type": "function", "defer_loading": true, "allowed_callers": ["programmatic", "direct"]});
    let tools = json!([{"type": "tool_search"}, {"type": "programmatic_tool_calling"}, group(function)]);
    assert_eq!(
        without_hosted(Api::Responses, json!({"tools": tools, "multi_agent": {"enabled": true}})),
        json!({"tools": [group(json!({"type": "function", "allowed_callers": ["direct"]}))]})
    );
}
