//! What is recorded of a call that cannot be judged.

use super::*;

#[tokio::test]
async fn the_record_of_an_unreadable_call_gives_the_cause_and_quotes_no_argument() {
    let gate = daemon("").await;
    // Without `[audit] arguments`.
    gate.reload("dial_out = { hosts = ['localhost'], allow_reserved = ['127.0.0.0/8'] }").await;
    let call = tool_call(1, "read", json!({"private": "private"}));
    let bodies = [
        (call.replace(r#""name""#, r#""name":"list","Name""#), "more than once"),
        (call.replace(r#""params""#, r#""Params":{},"params""#), "more than once"),
        (call.replace(r#""private":"#, r#""private":1,"private":"#), "arguments cannot be checked"),
        (call.replace(r#""private":"#, r#""private":NaN,"b":"#), "not one valid JSON value"),
    ];
    let mut cases = Vec::new();
    for surface in [Mcp, LegacySse, WebSocket, HttpRequest] {
        // The agent API itself takes neither of the last two.
        let count = if surface == HttpRequest { 2 } else { 4 };
        cases.extend(bodies[..count].iter().map(|(body, cause)| (surface, body, *cause)));
    }
    for_each(&cases, async |(surface, body, cause)| {
        let scene = Scene::new(&gate, surface).await;
        scene.exchange(body).await.unwrap_err().assert_refused(cause);
        let has_reason = |record: &Value| record["reason"].as_str().is_some_and(|text| text.contains("tool call"));
        let query = format!("org={}&status=failed", scene.org);
        let record = eventually("the record", async || gate.audit(&query).await.into_iter().find(has_reason)).await;
        assert!(record["reason"].as_str().unwrap().contains(cause), "{}", record["reason"]);
        assert!(!record.to_string().contains("private"), "{record}");
    })
    .await;
}
