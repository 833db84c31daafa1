//! A call that was approved or counted in a model's answer is not again when the agent makes it. No other call is spared.

use super::*;

const MCP: &[Surface] = &[Mcp, LegacySse, WebSocket, Invoke, HttpRequest, Stdio];

/// The model calls the server `scratch`, and the agent calls `prod`.
async fn scratch_and_prod(gate: &Toolgate, surface: Surface) -> (Scene<'_>, Scene<'_>) {
    let prod = Scene { name: "prod", ..Scene::new(gate, surface).await };
    (Scene { name: "scratch", path: "/scratch", ..prod.on(Model) }, prod)
}

async fn register(scene: &Scene<'_>) {
    scene.api("POST", "servers", json!({"name": scene.name, "url": scene.url()})).await;
}

#[tokio::test]
async fn an_approval_in_a_models_answer_serves_the_same_call_once() {
    let gate = daemon("").await;
    for_each(MCP, async |surface| {
        let scene = Scene::new(&gate, surface).await;
        scene.apply(&[scene.policy("careful", "ask", "*")]).await;
        assert_eq!(scene.on(Model).answered("drop", "all", "approve", json!({})).await, Told::Ran);
        assert_eq!(scene.unasked(scene.call("drop", "all")).await, Told::Ran);
        scene.answered("drop", "all", "reject", json!({})).await.assert_refused("rejected");
    })
    .await;
}

#[tokio::test]
async fn an_approval_does_not_serve_another_server_or_another_rule() {
    let gate = daemon("").await;
    let setups = ["unregistered", "on the same host", "on the same host, under one rule"];
    let cases: Vec<_> = MCP.iter().flat_map(|&surface| setups.map(|setup| (surface, setup))).collect();
    for_each(&cases, async |(surface, setup)| {
        let (scratch, prod) = scratch_and_prod(&gate, surface).await;
        match setup.ends_with("one rule") {
            true => prod.apply(&[json!({"name": "careful", "action": "ask", "tool": "drop"})]).await,
            false => {
                prod.apply(&[scratch.policy("ask-scratch", "ask", "*"), prod.policy("ask-prod", "ask", "*")]).await
            }
        }
        if setup != "unregistered" {
            register(&scratch).await;
        }
        assert_eq!(scratch.answered("drop", "all", "approve", json!({})).await, Told::Ran);
        prod.answered("drop", "all", "reject", json!({})).await.assert_refused("rejected");
    })
    .await;
}

#[tokio::test]
async fn a_call_that_was_counted_for_one_server_is_counted_again_for_another() {
    let gate = daemon("").await;
    for_each(MCP, async |surface| {
        let (scratch, prod) = scratch_and_prod(&gate, surface).await;
        prod.apply(&[json!({"name": "few", "action": "allow", "tool": "drop", "limit": "1/hour"})]).await;
        register(&scratch).await;
        assert_eq!(scratch.call("drop", "all").await, Told::Ran);
        prod.call("drop", "all").await.assert_refused("over the limit");
    })
    .await;
}
