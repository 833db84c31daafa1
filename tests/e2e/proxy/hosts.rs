//! Host rules, tunnels and the operator's upstream proxy.

use super::*;
use tokio::io::AsyncWriteExt;

#[tokio::test]
async fn the_most_specific_rule_wins_and_a_denied_host_is_not_dialled() {
    let gate = Toolgate::start().await;
    let (open, closed) = (Origin::start(Transport::Plain, Origin::answer_mcp).await, Origin::mcp().await);
    let (client, roamer) = (gate.agent("bot").await, gate.agent("roamer").await);
    add_host_rule(&gate, "closed", "deny", "*").await;
    add_host_rule(&gate, "docs", "allow", "*.docs.localhost").await;
    add_host_rule(&gate, "private", "deny", &format!("private.docs.localhost:{}", open.port)).await;

    let at = |host: &str| format!("http://{host}:{}/", open.port);
    client.get(&at("a.docs.localhost")).await.expect(202, "");
    client.get(&at("PRIVATE.docs.localhost.")).await.expect(403, "host rule 'private'");
    client.get(&at("xdocs.localhost")).await.expect(403, "host rule 'closed'");
    for client in both(&client) {
        client.post(&closed.url("/mcp"), call("read")).await.expect(403, "host rule 'closed'");
    }
    assert_eq!(closed.connections(), 0);
    gate.records("kind=request&status=denied", 4).await;

    let rule = json!({"name": "roam", "subject": "roamer", "action": "allow", "host": "*"});
    gate.api("POST", &format!("{ORG}/host-rules"), rule).await;
    roamer.post(&closed.url("/mcp"), call("read")).await.expect(200, "ran read");
}

#[tokio::test]
async fn a_tunnel_is_not_opened_and_is_audited_as_uninspected() {
    let (gate, origin) = (denying_wipe("").await, Origin::mcp().await);
    add_host_rule(&gate, "pinned", "tunnel", &origin.authority()).await;
    gate.client().pinned().post(&origin.url("/mcp"), call("wipe")).await.expect(200, "ran wipe");
    let expected = json!({"rule": "pinned", "reason": "uninspected", "status": "completed", "port": origin.port});
    assert_fields(&gate.records("kind=tunnel", 1).await[0], expected);

    gate.reload("egress.allow_reserved = []").await;
    gate.client().get(&origin.url("/")).await.expect(403, "allow_reserved");
    assert_eq!(origin.connections(), 1);
}

#[tokio::test]
async fn a_tunnel_carries_any_protocol_until_its_rule_is_removed() {
    let (gate, origin) = (Toolgate::start().await, RawOrigin::start().await);
    add_host_rule(&gate, "ssh", "tunnel", &origin.authority()).await;
    let (mut client, mut server) = (gate.client().tunnel(&origin.authority()).await, origin.accept().await);
    server.send("SSH-2.0-server\r\n").await;
    client.read_until("server\r\n").await;
    client.send("last words").await;
    client.0.shutdown().await.unwrap();
    assert_eq!(server.rest().await, "last words");
    server.send("after the half-close\n").await;
    client.read_until("half-close\n").await;

    gate.api("DELETE", &format!("{ORG}/host-rules/ssh"), Value::Null).await;
    assert_eq!(client.rest().await, "");
    let mut client = gate.client().tunnel(&origin.authority()).await;
    client.send("SSH-2.0-client\r\n\r\n").await;
    client.rest().await;
    assert!(gate.records("kind=request", 1).await[0]["reason"].to_string().contains("--tunnel"));
}

async fn behind(proxy: &RawOrigin, more: &str) -> Toolgate {
    denying_wipe(&format!("[egress]\nupstream_proxy = 'http://corp:p%40ss@{}'\n{more}", proxy.authority())).await
}

#[tokio::test]
async fn an_upstream_proxy_gets_its_own_credentials_and_the_origin_none() {
    const LOGIN: &str = "Basic Y29ycDpwQHNz";
    let (proxy, origin) = (RawOrigin::start().await, Origin::mcp().await);
    let gate = behind(&proxy, "").await;
    let (client, url) = (gate.agent("bot").await, origin.url("/mcp"));
    let relay = async {
        let mut socket = proxy.accept().await;
        let head = socket.head().await;
        assert!(head.starts_with(&format!("CONNECT {} ", origin.authority())) && head.contains(LOGIN), "{head}");
        socket.send("HTTP/1.1 200 OK\r\n\r\n").await;
        let mut onward = Raw::connect(([127, 0, 0, 1], origin.port).into()).await;
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut socket.0, &mut onward.0).await });
    };
    tokio::join!(client.post(&url, call("read")), relay).0.expect(200, "ran read");
    client.post(&url, call("wipe")).await.expect(200, "policy_denied");
    assert!(!origin.seen()[0].headers.contains_key("proxy-authorization"));

    let plain = format!("http://{}/page", origin.authority());
    for (url, opening) in
        [(&plain, format!("GET {plain} ")), (&url.replace("localhost", "127.0.0.1"), "CONNECT".into())]
    {
        let refuse = async {
            let mut socket = proxy.accept().await;
            let head = socket.head().await;
            assert!(head.starts_with(&opening) && head.contains(LOGIN) && head.matches("Basic").count() == 1, "{head}");
            socket.send("HTTP/1.1 407 Who\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").await;
        };
        tokio::join!(client.get(url), refuse).0.expect(502, "proxy");
    }
    let told = gate.log() + &Value::from(gate.audit("").await).to_string();
    assert!(!told.contains("p@ss") && !told.contains("p%40ss") && !told.contains(LOGIN));
}

#[tokio::test]
async fn no_proxy_goes_direct_and_the_address_check_still_applies() {
    // The proxy accepts nothing, so a request that went to it would hang.
    let (proxy, direct, other) = (RawOrigin::start().await, Origin::mcp().await, Origin::mcp().await);
    let settings = format!("no_proxy = ['{}']\nallow_reserved = ['127.0.0.1:{}']", direct.authority(), direct.port);
    let gate = behind(&proxy, &settings).await;
    gate.client().post(&direct.url("/mcp"), call("read")).await.expect(200, "ran read");
    gate.client().get(&other.url("/")).await.expect(403, "allow_reserved");
}

#[tokio::test]
async fn no_upstream_proxy_is_taken_from_the_environment() {
    let (proxy, origin, mut gate) = (RawOrigin::start().await, Origin::mcp().await, Toolgate::prepare(""));
    let [upper, lower] = ["HTTPS_PROXY", "https_proxy"].map(|name| format!("{name}=http://{}", proxy.authority()));
    gate.launch_under(&["env", &upper, &lower]).await;
    gate.client().post(&origin.url("/mcp"), call("read")).await.expect(200, "ran read");
}

#[tokio::test]
async fn a_host_rule_that_monitor_mode_passes_over_is_recorded_beside_the_requests_calls() {
    let (gate, origin) = (denying_wipe("").await, Origin::mcp().await);
    add_host_rule(&gate, "away", "deny", &origin.authority()).await;
    gate.api("PUT", &format!("{ORG}/mode"), json!({"mode": "monitor"})).await;
    gate.client().post(&origin.url("/mcp"), call("read")).await.expect(200, "ran read");
    let expected = json!({"rule": "away", "verdict": "deny", "monitored": true, "status": "completed"});
    assert_fields(&gate.records("kind=request", 1).await[0], expected);
    assert_fields(&gate.records("kind=call", 1).await[0], json!({"monitored": null, "status": "completed"}));
}
