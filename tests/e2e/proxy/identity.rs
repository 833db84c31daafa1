//! Who is calling, and what ends their welcome.

use super::*;

#[tokio::test]
async fn anonymous_access_ends_for_good_with_the_first_agent() {
    let (mut gate, origin) = (Toolgate::start().await, Origin::start(Transport::Plain, Origin::answer_mcp).await);
    let url = origin.url("/mcp");
    gate.client().post(&url, call("read")).await.expect(200, "ran read");
    assert_fields(&gate.records("kind=call", 1).await[0], json!({"org": "default", "agent": "anonymous"}));
    gate.client().with_token("wrong").post(&url, call("read")).await.expect(407, "no such token");

    gate.add_agent("bot").await;
    gate.api("DELETE", &format!("{ORG}/agents/bot"), Value::Null).await;
    gate.restart().await;
    gate.client().post(&url, call("read")).await.expect(407, "toolgatectl env");
    gate.client().get("/api/mcp/yabanin/tools").await.expect(401, "authentication_error");

    gate.reload("proxy.anonymous = 'allow'").await;
    gate.client().post(&url, call("read")).await.expect(200, "ran read");
    assert_eq!(origin.seen().len(), 2);
}

#[tokio::test]
async fn git_is_challenged_and_logs_in_on_the_same_socket() {
    let (gate, origin) = (Toolgate::with("proxy.anonymous = 'deny'").await, Origin::mcp().await);
    let mut socket = gate.client().raw().await;
    socket.send(gate.client().connect_request(&origin.authority())).await;
    let challenge = socket.message().await.to_lowercase();
    assert!(challenge.starts_with("http/1.1 407") && challenge.contains("proxy-authenticate: basic"), "{challenge}");
    socket.send(gate.agent("bot").await.connect_request(&origin.authority())).await;
    assert!(socket.head().await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn rules_follow_the_agent_and_its_org_and_change_on_open_connections() {
    let (gate, origin) = (Toolgate::start().await, Origin::mcp().await);
    gate.api("POST", "/api/organizations", json!({"name": "acme"})).await;
    let token = gate.api("POST", "/api/organizations/acme/agents", json!({"id": "bot"})).await["token"].take();
    let namesake = gate.client().with_token(token.as_str().unwrap());
    let (bot, admin, url) = (gate.agent("bot").await, gate.agent("admin").await, origin.url("/mcp"));

    let mut open = bot.connect(&url).await;
    open.send(post(&url, call("wipe"))).await.expect(200, "ran wipe");
    gate.deny("wipe").await;
    gate.add_policy(json!({"name": "trusted", "subject": "admin", "tool": "wipe", "action": "allow"})).await;
    open.send(post(&url, call("wipe"))).await.expect(200, "policy_denied");
    admin.post(&url, call("wipe")).await.expect(200, "ran wipe");
    namesake.post(&url, call("wipe")).await.expect(200, "ran wipe");
}

#[tokio::test]
async fn freezing_rotating_and_removing_cut_only_that_agents_connections() {
    let (gate, mut origin) = (Toolgate::start().await, Origin::dripping(Transport::H2, SSE).await);
    let pinned = RawOrigin::start().await;
    add_host_rule(&gate, "pinned", "tunnel", &pinned.authority()).await;
    let (mut bystander, mut feed) = open_stream(&gate.agent("bystander").await, &mut origin).await;
    for (id, method, verb, status) in
        [("a", "POST", "/freeze", 403), ("b", "POST", "/rotate", 407), ("c", "DELETE", "", 407)]
    {
        let client = gate.agent(id).await;
        let h1 = open_stream(&client, &mut origin).await;
        let h2 = open_stream(&client.clone().with_h2(), &mut origin).await;
        let (mut idle, mut tunnel) = (client.tls(&origin.authority()).await, client.tunnel(&pinned.authority()).await);

        gate.api(method, &format!("{ORG}/agents/{id}{verb}"), Value::Null).await;
        assert!(h1.0.finish().await.is_err() && h2.0.finish().await.is_err());
        assert_eq!(idle.rest().await + &tunnel.rest().await, "");
        client.get(&format!("http://{}/", origin.authority())).await.expect(status, "");
    }
    feed.send("data: still here\n\n").await;
    bystander.wait_for("still here").await;
}

#[tokio::test]
async fn a_freeze_survives_a_restart_until_the_thaw() {
    let (mut gate, origin) = (Toolgate::start().await, Origin::start(Transport::Plain, Origin::answer_mcp).await);
    let token = gate.add_agent("bot").await;
    gate.api("POST", &format!("{ORG}/agents/bot/freeze"), Value::Null).await;
    gate.kill().await;
    gate.launch().await;
    let client = gate.client().with_token(&token);
    client.post(&origin.url("/mcp"), call("read")).await.expect(403, "frozen");
    gate.api("POST", &format!("{ORG}/agents/bot/thaw"), Value::Null).await;
    client.post(&origin.url("/mcp"), call("read")).await.expect(200, "ran read");
}

#[tokio::test]
async fn a_reload_that_ends_anonymous_access_cuts_only_anonymous_connections() {
    let gate = Toolgate::with("proxy.anonymous = 'allow'").await;
    let (mut origin, pinned) = (Origin::dripping(Transport::H2, SSE).await, RawOrigin::start().await);
    add_host_rule(&gate, "pinned", "tunnel", &pinned.authority()).await;
    let (mut bystander, mut feed) = open_stream(&gate.agent("bystander").await, &mut origin).await;
    let [h1, h2] = both(&gate.client());
    let mut tunnel = h1.tunnel(&pinned.authority()).await;
    let streams = [open_stream(&h1, &mut origin).await, open_stream(&h2, &mut origin).await];

    gate.reload("proxy.anonymous = 'deny'").await;
    assert_eq!(tunnel.rest().await, "");
    for (stream, _feed) in streams {
        assert!(stream.finish().await.is_err());
    }
    feed.send("data: still here\n\n").await;
    bystander.wait_for("still here").await;
}
