//! MCP calls that do not end with their first answer: cancelled, repeated, resumed, or run on as a task.

use crate::proxy::{SSE, assert_fields, events};
use http::{Response, StatusCode};
use toolgate_tests::*;

const JSON: &str = "application/json";

fn request(id: u64, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

fn cancel(id: u64) -> String {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}).to_string()
}

fn result(seen: &Seen, result: Value) -> Response<Body> {
    respond(JSON, full(json!({"jsonrpc": "2.0", "id": seen.json()["id"], "result": result}).to_string()))
}

async fn asking(tool: &str, toml: &str) -> Toolgate {
    let gate = Toolgate::with(toml).await;
    gate.add_policy(json!({"name": "ask", "action": "ask", "tool": tool})).await;
    gate
}

async fn waiting(gate: &Toolgate, count: usize) -> Vec<Value> {
    let list = async || gate.api("GET", &format!("{ORG}/approvals"), Value::Null).await.as_array().cloned();
    eventually("the approvals", async || list().await.filter(|all| all.len() == count)).await
}

async fn approve(gate: &Toolgate, how: Value) {
    let id = waiting(gate, 1).await[0]["id"].take();
    gate.api("POST", &format!("{ORG}/approvals/{}/approve", id.as_str().unwrap()), how).await;
}

#[tokio::test]
async fn a_cancel_withdraws_the_waiting_call_of_its_own_session_and_no_other() {
    for accept in [JSON, "application/json, text/event-stream"] {
        let (gate, origin) = (asking("pay", "timeouts.keep_alive = '20ms'").await, Origin::fixed(JSON, "{}").await);
        let in_session = |id| gate.client().with_header("mcp-session-id", id).with_header("accept", accept);
        let (url, own, other) = (origin.url("/mcp"), in_session("a"), in_session("b"));
        let (answer, ()) = tokio::join!(own.post(&url, tool_call(7, "pay", json!({}))), async {
            waiting(&gate, 1).await;
            other.post(&url, cancel(7)).await;
            own.post(&url, cancel(8)).await;
            own.post(&origin.url("/other"), cancel(7)).await;
            assert_eq!(gate.api("GET", "/api/status", Value::Null).await["pending_approvals"], 1);
            own.post(&url, cancel(7)).await;
        });
        assert!(!answer.text().contains("jsonrpc"), "a cancelled request gets no response: {answer:?}");
        waiting(&gate, 0).await;
        assert!(origin.seen().iter().all(|seen| seen.json()["method"] == "notifications/cancelled"));
        let record = &gate.records("kind=call", 1).await[0];
        assert_fields(record, json!({"status": "failed", "reason": "cancelled by its client while it waited"}));
    }
}

#[tokio::test]
async fn a_cancel_withdraws_a_waiting_built_in_tool() {
    let gate = asking("yabanin:time_now", "").await;
    let client = gate.client();
    tokio::join!(client.post("/mcp", tool_call(7, "time_now", json!({}))), async {
        waiting(&gate, 1).await;
        client.post("/mcp", cancel(7)).await;
    });
    assert_eq!(gate.records("kind=call", 1).await[0]["status"], "failed");
}

/// Asks for input twice, and then runs the call.
fn two_rounds(seen: &Seen) -> Response<Body> {
    let again = |state| json!({"resultType": "input_required", "requestState": state});
    let answer = match seen.json()["params"]["requestState"].as_str() {
        None => again("one"),
        Some("one") => again("two"),
        Some(_) => json!({"resultType": "complete", "content": [{"type": "text", "text": "ran"}]}),
    };
    result(seen, answer)
}

fn round(amount: u64, state: Option<&str>) -> String {
    let mut params = json!({"name": "pay", "arguments": {"amount": amount}});
    state.into_iter().for_each(|state| params["requestState"] = state.into());
    request(1, "tools/call", params)
}

#[tokio::test]
async fn rounds_of_input_are_one_call_to_a_quota_and_a_state_serves_once() {
    let (gate, origin) = (Toolgate::start().await, Origin::start(Transport::Tls, two_rounds).await);
    gate.add_policy(json!({"name": "quota", "action": "allow", "tool": "pay", "limit": "1/hour"})).await;
    let (client, url) = (gate.client(), origin.url("/mcp"));
    client.post(&url, round(5, None)).await.expect(200, "one");
    for unearned in [round(6, Some("one")), round(5, Some("two")), round(5, None)] {
        client.post(&url, unearned).await.expect(200, "over the limit");
    }
    client.post(&origin.url("/other"), round(5, Some("one"))).await.expect(200, "over the limit");
    client.post(&url, round(5, Some("one"))).await.expect(200, "two");
    client.post(&url, round(5, Some("two"))).await.expect(200, "ran");
    for used in ["one", "two"] {
        client.post(&url, round(5, Some(used))).await.expect(200, "over the limit");
    }
}

#[tokio::test]
async fn rounds_of_input_are_asked_about_once_and_keep_the_admins_edit() {
    let (gate, origin) = (asking("pay", "").await, Origin::start(Transport::Tls, two_rounds).await);
    let (client, url) = (gate.client(), origin.url("/mcp"));
    tokio::join!(client.post(&url, round(500, None)), approve(&gate, json!({"arguments": {"amount": 5}})));
    client.post(&url, round(500, Some("one"))).await.expect(200, "two");
    client.post(&url, round(500, Some("two"))).await.expect(200, "ran");
    let amounts: Vec<_> =
        origin.seen().iter().map(|seen| seen.json()["params"]["arguments"]["amount"].take()).collect();
    assert_eq!(amounts, [5, 5, 5]);
}

#[tokio::test]
async fn a_call_that_its_server_turns_away_after_a_long_wait_can_be_repeated_unasked() {
    const CHALLENGE: &str = r#"Bearer error="insufficient_scope""#;
    for status in [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::NOT_FOUND] {
        let gate = asking("pay", "timeouts.keep_alive = '20ms'").await;
        let origin = Origin::start(Transport::Tls, move |seen: &Seen| match seen.headers.get("authorization") {
            Some(_) => result(seen, json!({"content": []})),
            None => Response::builder().status(status).header("www-authenticate", CHALLENGE).body(full("")).unwrap(),
        });
        let (client, origin) =
            (gate.client().with_header("accept", "application/json, text/event-stream"), origin.await);
        let url = origin.url("/mcp");
        let stream = client.stream(post(&url, round(5, None))).await;
        approve(&gate, json!({})).await;
        let error = events(&stream.whole().await.text())[0]["error"].take();
        assert_eq!(error["data"], json!({"http_status": status.as_u16(), "www_authenticate": CHALLENGE}));
        assert!(error["message"].as_str().unwrap().contains("Send it again"), "{error}");

        // With no wait there is no early head, unless the machine stalls for longer than the keep-alive.
        gate.reload("").await;
        assert_eq!(
            client.post(&url, round(5, None)).await.expect(status.as_u16(), "").header("www-authenticate"),
            Some(CHALLENGE)
        );
        let logged_in = client.with_header("authorization", "Bearer new");
        logged_in.post(&url, round(5, None)).await.expect(200, "content");
        // It has run, so the approval is spent.
        tokio::join!(logged_in.post(&url, round(5, None)), approve(&gate, json!({})));
    }
}

#[tokio::test]
async fn a_refused_task_gets_an_error_since_its_client_takes_no_plain_result() {
    let (gate, origin) = (Toolgate::start().await, Origin::mcp().await);
    gate.deny("wipe").await;
    let call = request(1, "tools/call", json!({"name": "wipe", "task": {"ttl": 60000}}));
    let error = gate.client().post(&origin.url("/mcp"), call).await.expect(200, "was denied").json()["error"].take();
    assert_eq!(error["data"]["toolgate/refusal"], json!({"type": "policy_denied", "rule": "no-wipe"}));
}

#[tokio::test]
async fn a_tasks_record_says_how_the_task_ended() {
    let (nested, flat) = (
        json!({"task": {"taskId": "t", "status": "working"}}),
        json!({"resultType": "task", "taskId": "t", "status": "working"}),
    );
    let related = json!({"io.modelcontextprotocol/related-task": {"taskId": "t"}});
    let cases = [
        (&nested, "tasks/get", json!({"taskId": "t", "status": "failed"}), "failed"),
        (&nested, "tasks/get", json!({"taskId": "t", "status": "completed"}), "completed"),
        (&nested, "tasks/cancel", json!({"taskId": "t", "status": "cancelled"}), "failed"),
        (&nested, "tasks/result", json!({"content": [], "isError": true, "_meta": related}), "failed"),
        (&flat, "tasks/get", json!({"taskId": "t", "status": "completed", "result": {"isError": true}}), "failed"),
    ];
    let gate = Toolgate::start().await;
    for (before, (created, method, ended, status)) in cases.into_iter().enumerate() {
        let created = created.clone();
        let origin = Origin::start(Transport::Tls, move |seen: &Seen| match seen.json()["id"].as_u64() {
            Some(1) => result(seen, created.clone()),
            Some(2) => result(seen, json!({"taskId": "t", "status": "working"})),
            _ => result(seen, ended.clone()),
        });
        let (client, origin) = (gate.client(), origin.await);
        let url = origin.url("/mcp");
        client.post(&url, tool_call(1, "slow", json!({}))).await;
        client.post(&url, request(2, "tasks/get", json!({"taskId": "t"}))).await;
        assert_eq!(gate.audit("kind=call").await.len(), before, "it is still running");
        client.post(&url, request(3, method, json!({"taskId": "t"}))).await;
        assert_eq!(gate.records("kind=call", before + 1).await[before]["status"], status, "{method}");
    }
}

#[tokio::test]
async fn an_answer_on_a_resumed_stream_decides_the_record() {
    let gate = Toolgate::start().await;
    let origin = Origin::start(Transport::Tls, |seen: &Seen| match seen.headers.get("last-event-id") {
        None => respond(SSE, full("id: e1\ndata:\n\n")),
        Some(_) => respond(SSE, full("id: e2\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\"error\":{\"code\":1}}\n\n")),
    });
    let (in_session, origin) = (|id| gate.client().with_header("mcp-session-id", id), origin.await);
    let url = origin.url("/mcp");
    in_session("a").post(&url, tool_call(1, "slow", json!({}))).await;
    in_session("b").with_header("last-event-id", "e1").get(&url).await;
    assert!(gate.audit("kind=call").await.is_empty());
    in_session("a").with_header("last-event-id", "e1").get(&url).await;
    assert_eq!(gate.records("kind=call", 1).await[0]["status"], "failed");
}

#[tokio::test]
async fn every_page_of_a_list_is_private_once_a_rule_could_hide_a_tool() {
    let page = json!({"tools": [{"name": "read"}], "nextCursor": "p2", "ttlMs": 60_000, "cacheScope": "public"});
    let (gate, sent) = (Toolgate::start().await, page.clone());
    let origin = Origin::start(Transport::Tls, move |seen: &Seen| result(seen, sent.clone())).await;
    let list = async || gate.client().post(&origin.url("/mcp"), request(1, "tools/list", json!({}))).await.json();
    assert_eq!(list().await["result"], page);
    gate.deny("wipe").await;
    assert_fields(&list().await["result"], json!({"ttlMs": 5000, "cacheScope": "private"}));
}

#[tokio::test]
async fn a_call_earns_no_repeat_from_another_that_shares_its_id() {
    let answer = r#"[{"jsonrpc":"2.0","id":1,"result":{"resultType":"input_required","requestState":"one"}}]"#;
    let (gate, origin) = (Toolgate::start().await, Origin::fixed(JSON, answer).await);
    gate.add_policy(json!({"name": "quota", "action": "allow", "tool": "pay", "limit": "1/hour"})).await;
    let (client, url) = (gate.client(), origin.url("/mcp"));
    client
        .post(&url, format!("[{},{}]", request(1, "prompts/get", json!({})), round(5, None)))
        .await
        .expect(200, "one");
    client.post(&url, round(5, Some("one"))).await.expect(200, "over the limit");
}

#[tokio::test]
async fn a_standing_approval_cannot_be_saved_up_past_its_end() {
    let gate = asking("pay", "").await;
    let turn_away = |_: &Seen| Response::builder().status(401).body(full("")).unwrap();
    let (client, origin) = (gate.client(), Origin::start(Transport::Tls, turn_away).await);
    let url = origin.url("/mcp");
    tokio::join!(client.post(&url, round(1, None)), approve(&gate, json!({"for_seconds": 3600})));
    client.post(&url, round(2, None)).await.expect(401, "");
    let standing = gate.api("GET", &format!("{ORG}/standing-approvals"), Value::Null).await[0]["id"].take();
    gate.api("DELETE", &format!("{ORG}/standing-approvals/{}", standing.as_str().unwrap()), Value::Null).await;
    tokio::join!(client.post(&url, round(2, None)), approve(&gate, json!({})));
}

#[tokio::test]
async fn a_cancel_that_may_mean_either_of_two_clients_leaves_neither_without_an_answer() {
    let (gate, origin) = (asking("pay", "").await, Origin::fixed(JSON, "{}").await);
    let (client, url) = (gate.client(), origin.url("/mcp"));
    let (first, second, ()) =
        tokio::join!(client.post(&url, round(1, None)), client.post(&url, round(2, None)), async {
            waiting(&gate, 2).await;
            client.post(&url, cancel(1)).await;
        });
    [first, second].iter().for_each(|answer| _ = answer.expect(200, "send it again"));
}

#[tokio::test]
async fn the_answer_to_a_poll_is_never_held() {
    let ended = json!({"taskId": "t", "status": "completed", "result": {"content": "a".repeat(50_000)}});
    let (gate, sent) = (Toolgate::with("limits.held_call = '4 KiB'").await, ended.clone());
    let origin = Origin::start(Transport::Tls, move |seen: &Seen| result(seen, sent.clone())).await;
    let answer = gate.client().post(&origin.url("/mcp"), request(1, "tasks/get", json!({"taskId": "t"}))).await;
    assert_eq!(answer.json()["result"], ended);
}
