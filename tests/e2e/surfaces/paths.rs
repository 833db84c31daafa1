//! A server is the same server however its path is spelled, and whatever else the path resembles.

use super::*;
use crate::proxy::SSE;

const LIST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
const MCP_BY_URL: &[Surface] = &[Mcp, LegacySse, WebSocket, HttpRequest];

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
