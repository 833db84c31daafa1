//! Orgs, agents and their tokens, through the admin API.

use tokio::net::UnixStream;
use toolgate_tests::*;

const NONE: Value = Value::Null;
const BOT: &str = "/api/organizations/default/agents/bot";

async fn is_served(gate: &Toolgate, minted: &Value) -> bool {
    let reply = gate.client().with_token(minted["token"].as_str().unwrap()).get("/api/mcp/yabanin/tools").await;
    assert!([200, 401].contains(&reply.status), "{reply:?}");
    reply.status == 200
}

async fn hold(gate: &Toolgate, lease: &Value) -> (Connection, Stream) {
    let mut connection = Connection::over(Raw::new(UnixStream::connect(gate.socket()).await.unwrap()), false).await;
    let request = post(&format!("{BOT}/tokens/{}/hold", lease["token_id"].as_str().unwrap()), "");
    let stream = connection.try_stream(request).await.unwrap();
    assert_eq!(stream.status, 200);
    (connection, stream)
}

#[tokio::test]
async fn the_first_agent_ends_anonymous_access_for_good() {
    let mut gate = Toolgate::start().await;
    let agents = format!("{ORG}/agents");
    gate.admin("POST", &agents, json!({"id": "bot"})).await.expect(201, "no credentials are refused");
    gate.api("DELETE", BOT, NONE).await;
    gate.restart().await;
    assert!(!gate.status().anonymous);
    assert_eq!(gate.api("POST", &agents, json!({"id": "bot"})).await["notice"], NONE);
}

#[tokio::test]
async fn a_token_ends_by_its_ttl_a_rotation_or_its_agents_removal() {
    let gate = Toolgate::start().await;
    let (agents, tokens) = (format!("{ORG}/agents"), format!("{BOT}/tokens"));
    let first = gate.api("POST", &agents, json!({"id": "bot"})).await;
    let further = gate.api("POST", &tokens, NONE).await;
    let brief = gate.api("POST", &tokens, json!({"ttl_seconds": 1})).await;
    assert!(first["expires_at"].is_null() && further["expires_at"].is_string());
    let is_swept =
        async || gate.audit("kind=change").await.iter().any(|record| record["operation"] == "agent_token.expire");
    until("the token to be removed", is_swept).await;
    assert!(!is_served(&gate, &brief).await && is_served(&gate, &first).await && is_served(&gate, &further).await);

    let rotated = gate.api("POST", &format!("{BOT}/rotate"), NONE).await;
    assert!(!is_served(&gate, &first).await && !is_served(&gate, &further).await && is_served(&gate, &rotated).await);

    gate.api("DELETE", BOT, NONE).await;
    gate.add_agent("bot").await;
    assert!(!is_served(&gate, &rotated).await);
}

#[tokio::test]
async fn a_lease_outlasts_a_restart_and_ends_with_its_holder() {
    let mut gate = Toolgate::start().await;
    gate.add_agent("bot").await;
    let lease = gate.api("POST", &format!("{BOT}/tokens"), json!({"lease": true})).await;
    let (_connection, held) = hold(&gate, &lease).await;
    gate.restart().await;
    held.whole().await;

    let holder = hold(&gate, &lease).await;
    assert!(is_served(&gate, &lease).await);
    drop(holder);
    let route = format!("{BOT}/tokens/{}", lease["token_id"].as_str().unwrap());
    until("the lease to end", async || !is_served(&gate, &lease).await).await;
    gate.admin("POST", &format!("{route}/hold"), NONE).await.expect(404, "no token");

    let lease = gate.api("POST", &format!("{BOT}/tokens"), json!({"lease": true})).await;
    let (_connection, held) = hold(&gate, &lease).await;
    gate.api("POST", &format!("{BOT}/rotate"), NONE).await;
    held.whole().await;
}

#[tokio::test]
async fn a_removed_org_leaves_nothing_to_the_next_of_its_name() {
    let mut gate = Toolgate::start().await;
    let team = "/api/organizations/team";
    gate.api("POST", "/api/organizations", json!({"name": "team"})).await;
    let bot = gate.api("POST", &format!("{team}/agents"), json!({"id": "bot", "uid": 54321})).await;
    gate.admin("POST", &format!("{ORG}/agents"), json!({"id": "b", "uid": 54321})).await.expect(409, "uid");
    gate.api("POST", &format!("{team}/tool-policies/presets/network-off"), NONE).await;
    gate.api("POST", "/api/admin-tokens", json!({"name": "t", "permission": "config:write", "scope": "team"})).await;

    gate.admin("DELETE", team, NONE).await.expect(409, "still has agents");
    gate.admin("DELETE", &format!("{team}?force=true"), NONE).await.expect(204, "");
    gate.api("POST", "/api/organizations", json!({"name": "team"})).await;
    gate.restart().await;

    let org = gate.api("GET", team, NONE).await;
    assert_eq!([&org["agents"], &org["policies"]], [0, 0]);
    assert_eq!(gate.api("GET", &format!("{team}/history"), NONE).await.as_array().unwrap().len(), 1);
    assert_eq!(gate.api("GET", "/api/admin-tokens", NONE).await, json!([]));
    assert!(!is_served(&gate, &bot).await);
    gate.admin("POST", &format!("{ORG}/agents"), json!({"id": "b", "uid": 54321})).await.expect(201, "");
}

#[tokio::test]
async fn an_org_with_agents_is_removed_only_by_force() {
    let gate = Toolgate::start().await;
    gate.ctl(&["org", "add", "lab"]).await.ok();
    gate.ctl(&["--org", "lab", "agent", "add", "bot"]).await.ok();
    gate.ctl(&["org", "remove", "lab"]).await.fails(1, "--force");
    gate.ctl(&["org", "remove", "lab", "--force"]).await.ok();
    assert!(!gate.ctl(&["org", "list"]).await.ok().contains("lab"));
}
