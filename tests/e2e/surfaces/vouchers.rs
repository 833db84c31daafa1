//! A call that was approved or counted in a model's answer is not again when the agent makes it. No other call is spared.

use super::*;

const MCP: &[Surface] = &[Mcp, LegacySse, WebSocket, Invoke, HttpRequest, Stdio];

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
