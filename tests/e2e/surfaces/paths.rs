//! A server is the same server however its path is spelled, and whatever else the path resembles.

use super::*;
use crate::proxy::SSE;

const LIST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
const MCP_BY_URL: &[Surface] = &[Mcp, LegacySse, WebSocket, HttpRequest];
const LIKE_MODEL_APIS: [&str; 4] = ["/interactions/mcp", "/responses/mcp", "/v1/messages", "/api/chat"];

async fn assert_wipe_is_hidden(scene: &Scene<'_>) {
    let listed = scene.exchange(LIST).await.map(|mut answer| answer["result"]["tools"].take());
    assert_eq!(listed, Ok(json!([{"name": "read"}])), "at {}", scene.path);
}

#[tokio::test]
async fn white_space_around_a_segment_does_not_shed_a_servers_name() {
    let gate = daemon("").await;
    for_each(&[MCP_BY_URL, &[A2a, A2aRest]].concat(), async |surface| {
        let scene = Scene { path: "/v1/rpc", ..Scene::new(&gate, surface).await };
        scene.apply(&[scene.policy("no-wipe", "deny", "wipe")]).await;
        for path in
            ["/v1/rpc%20", "/v1/%20rpc", "/v1%20/rpc", "/v1/rpc%09", "/v1/rpc%0A", "/v1/%20/rpc", "/v1/rpc%20;a"]
        {
            let spelled = Scene { path, ..scene.clone() };
            spelled.call("wipe", path).await.assert_refused("policy 'no-wipe'");
            if !surface.is_a2a() {
                assert_wipe_is_hidden(&spelled).await;
            }
        }
        assert_eq!(Scene { path: "/v1/r%20pc", ..scene.clone() }.call("wipe", "elsewhere").await, Told::Ran);
        assert_eq!(scene.ran(), ["elsewhere"]);
    })
    .await;
}

#[tokio::test]
async fn white_space_in_a_legacy_message_url_does_not_shed_its_streams_name() {
    let gate = daemon("").await;
    let scene = Scene::new(&gate, LegacySse).await;
    scene.apply(&[scene.policy("no-wipe", "deny", "wipe")]).await;
    let mut stream = scene.client.clone().with_header("accept", SSE).stream(get(&scene.url())).await;
    stream.wait_for("/messages?session=0").await;
    let url = scene.server.origin.url("/messages%20?session=0");
    scene.client.post(&url, tool_call(1, "wipe", arguments("all"))).await.expect(202, "");
    assert_eq!(scene.ran(), [""; 0]);
    stream.wait_for("no-wipe").await;
}

#[tokio::test]
async fn a_registered_server_is_mcp_at_a_path_like_a_model_apis() {
    let gate = daemon("").await;
    let cases: Vec<_> = MCP_BY_URL.iter().flat_map(|&surface| LIKE_MODEL_APIS.map(|path| (surface, path))).collect();
    for_each(&cases, async |(surface, path)| {
        let scene = Scene { path, ..Scene::new(&gate, surface).await };
        scene.apply(&[scene.policy("no-wipe", "deny", "wipe")]).await;
        assert_wipe_is_hidden(&scene).await;
        scene.call("wipe", "denied").await.assert_refused("policy 'no-wipe'");
        assert_eq!(scene.call("fail", "allowed").await, Told::Ran);
        assert_fields(&scene.call_records(2).await[1], json!({"tool": "mcp:notes:fail", "status": "failed"}));
    })
    .await;
}

#[tokio::test]
async fn an_mcp_body_is_mcp_at_a_path_like_a_model_apis() {
    let gate = daemon("").await;
    for_each(&LIKE_MODEL_APIS, async |path| {
        let scene = Scene { path, ..Scene::new(&gate, Mcp).await };
        scene.api("POST", "tool-policies", json!({"name": "no-wipe", "action": "deny", "tool": "wipe"})).await;
        assert_wipe_is_hidden(&scene).await;
    })
    .await;
}
