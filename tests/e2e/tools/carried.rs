//! MCP calls and A2A sends in the body of an `http_request`.

use super::*;

const HTTP_REQUEST: &str = "mcp:yabanin:http_request";

fn call(tool: &str) -> Value {
    tool_call(1, tool, json!({})).parse().unwrap()
}

#[tokio::test]
async fn a_carried_call_is_judged_under_its_servers_name_and_has_its_own_record() {
    let (gate, server) = (dialling("").await, Origin::mcp().await);
    let url = server.url("/mcp");
    register(&gate, "server", "notes", &url).await;
    gate.deny("mcp:notes:wipe").await;

    post_json(&gate, &url, call("read")).await.expect(200, "ran read");
    post_json(&gate, &url, call("fail")).await.expect(200, "ran fail");
    assert_error(&post_json(&gate, &url, call("wipe")).await, 403, "policy_denied", "no-mcpxnotesxwipe");

    assert_eq!(calls_at(&server), ["read", "fail"]);
    let carried = [("mcp:notes:read", "completed"), ("mcp:notes:fail", "failed"), ("mcp:notes:wipe", "denied")];
    let carriers = ["completed", "completed", "denied"].map(|status| (HTTP_REQUEST, status));
    assert_calls(&gate, &[carried, carriers].concat()).await;
}

#[tokio::test]
async fn a_denied_call_does_not_leave_in_a_string_a_batch_or_a_redirect() {
    let (gate, server, hops) = (dialling("").await, Origin::mcp().await, redirector().await);
    let url = server.url("/mcp");
    register(&gate, "server", "notes", &url).await;
    gate.deny("mcp:notes:wipe").await;

    for (url, body) in [
        (url.clone(), call("wipe").to_string().into()),
        (url.clone(), json!([call("read"), call("wipe")])),
        (hops.url(&format!("/307?{url}")), call("wipe")),
    ] {
        assert_error(&post_json(&gate, &url, body).await, 403, "policy_denied", "wipe");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_carried_list_hides_denied_tools() {
    let (gate, server) = (dialling("").await, Origin::mcp().await);
    gate.deny("wipe").await;

    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let listed: Value =
        result(post_json(&gate, &server.url("/mcp"), list).await)["body"].as_str().unwrap().parse().unwrap();
    assert_eq!(names(&listed["result"]["tools"]), ["read", "fail"]);
}

#[tokio::test]
async fn a_carried_a2a_send_is_judged() {
    let (gate, peer) = (dialling("").await, Origin::fixed("application/json", "{}").await);
    register(&gate, "peer", "billing", &peer.url("/a2a")).await;
    gate.deny("a2a:billing").await;

    let params = a2a::message("hello");
    let rpc = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params});
    for (path, body) in [("/a2a", rpc), ("/a2a/message:send", params)] {
        assert_error(&post_json(&gate, &peer.url(path), body).await, 403, "policy_denied", "a2a:billing");
    }
    assert_eq!(peer.connections(), 0);
}
