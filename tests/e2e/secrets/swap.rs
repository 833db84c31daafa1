//! Where a placeholder becomes the key, and the key a placeholder again.

use super::*;
use crate::proxy::{CODINGS, encode};
use base64::prelude::*;
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::tungstenite::{Message, client::IntoClientRequest, handshake::server};

const HERE: [&str; 2] = ["--host", "localhost"];

#[tokio::test]
async fn the_host_gets_the_key_where_credentials_go_and_the_agent_never_does() {
    let gate = Toolgate::with("log.level = 'debug'\naudit.arguments = true").await;
    let (key, origin) = (new_key(), Origin::start(Transport::H2, echo).await);
    let placeholder = add_secret(&gate, &key, &HERE).await;
    assert!(placeholder.starts_with("ghp_") && placeholder.len() == key.len() && placeholder != key);
    let basic = |key: &str| format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{key}")));
    for client in [gate.client(), gate.client().with_h2()] {
        for (sent, real) in
            [(format!("Bearer {placeholder}"), format!("Bearer {key}")), (basic(&placeholder), basic(&key))]
        {
            let client = client.clone().with_header("authorization", &sent).with_header("x-api-key", &placeholder);
            let url = origin.url(&format!("/?key={placeholder}&title={placeholder}"));
            let reply =
                client.with_header("x-note", &placeholder).post(&url, json!({"a": placeholder}).to_string()).await;
            let seen = origin.seen().pop().unwrap();
            assert_eq!(
                [&seen.headers["authorization"], &seen.headers["x-api-key"], &seen.headers["x-note"]],
                [&real, &key, &placeholder]
            );
            assert_eq!(
                (&seen.path, &seen.json()["a"]),
                (&format!("/?key={key}&title={placeholder}"), &json!(placeholder))
            );
            assert!(
                reply.header("x-echo") == Some(&sent) && reply.text().contains(&sent) && !reply.text().contains(&key),
                "{reply:?}"
            );
        }
    }
    let record = gate.records("kind=request", 4).await.remove(0);
    assert_eq!([&record["secrets"], &record["placeholders"]], [&json!(["github"]); 2]);
    // An agent that has come by the key in some other way.
    gate.client().post(&origin.url(&format!("/{key}")), tool_call(1, "read", json!({"a": key}))).await;
    gate.records("kind=call", 1).await;
    assert_nowhere(&gate, &key).await;
}

#[tokio::test]
async fn another_agent_host_or_path_and_plain_http_earn_nothing() {
    let (gate, key) = (Toolgate::start().await, new_key());
    let (own, other, plain) = tokio::join!(
        Origin::start(Transport::Tls, echo),
        Origin::start(Transport::Tls, echo),
        Origin::start(Transport::Plain, echo)
    );
    let (coder, stranger) = (gate.agent("coder").await, gate.agent("stranger").await);
    let flags = ["--host", &own.authority(), "--host", &plain.authority(), "--agent", "coder", "--path", "/repos/**"];
    let placeholder = add_secret(&gate, &key, &flags).await;
    for (client, origin, path, expected) in [
        (&coder, &own, "/repos/a", &key),
        (&stranger, &own, "/repos/a", &placeholder),
        (&coder, &other, "/repos/a", &placeholder),
        (&coder, &plain, "/repos/a", &placeholder),
        (&coder, &own, "/gists", &placeholder),
        (&coder, &own, "/repos/../gists", &placeholder),
    ] {
        client
            .clone()
            .with_header("authorization", &placeholder)
            .get(&origin.url(path))
            .await
            .expect(200, &placeholder);
        assert_eq!(origin.seen().pop().unwrap().headers["authorization"], expected, "{path}");
    }
    assert_eq!(
        gate.metric(r#"toolgate_secret_uses_total{org_id="default",secret="github",swapped="false"}"#).await,
        5.0
    );
}

#[tokio::test]
async fn an_answer_is_scrubbed_in_any_coding_and_a_stream_does_not_wait() {
    let (gate, key) = (Toolgate::start().await, new_key());
    let placeholder = add_secret(&gate, &key, &HERE).await;
    for coding in CODINGS {
        let encoded = bytes::Bytes::from(encode(coding, format!("it is {key}.").as_bytes()).await);
        let answer = move |_: &Seen| {
            http::Response::builder().header("content-encoding", coding).body(full(encoded.clone())).unwrap()
        };
        let origin = Origin::start(Transport::Tls, answer).await;
        assert_eq!(gate.client().get(&origin.url("/")).await.text(), format!("it is {placeholder}."), "{coding}");
    }
    let mut origin = Origin::dripping(Transport::Tls, "text/plain").await;
    let mut stream = gate.client().stream(get(&origin.url("/"))).await;
    let mut feed = origin.feed().await;
    feed.send(format!("first\n{}", &key[..20])).await;
    stream.wait_for("first\n").await;
    feed.send(format!("{} and gh", &key[20..])).await;
    drop(feed);
    assert_eq!(stream.whole().await.text(), format!("first\n{placeholder} and gh"));
}

#[tokio::test]
async fn a_new_value_keeps_the_placeholder_also_across_a_restart() {
    let (mut gate, origin) = (Toolgate::start().await, Origin::start(Transport::Tls, echo).await);
    let (placeholder, longer) = (add_secret(&gate, &new_key(), &HERE).await, new_key() + "more");
    std::fs::write(gate.dir().join("key"), &longer).unwrap();
    gate.ctl(&["secret", "set", "github", "--file", "key"]).await.ok();
    gate.restart().await;
    let reply = gate.client().with_header("authorization", &placeholder).get(&origin.url("/")).await;
    assert!(origin.seen()[0].headers["authorization"] == longer && reply.text().contains(&format!("{placeholder}\"")));
    assert_eq!(gate.ctl(&["--json", "env"]).await.json()["GH_TOKEN"], placeholder);
    let mut run = gate.ctl_command(&["run", "--", "printenv", "GH_TOKEN"]);
    run.env("GH_TOKEN", &longer);
    assert_eq!(Output::of(run).await.ok().trim(), placeholder);
}

#[tokio::test]
async fn a_websockets_upgrade_gets_the_key_and_its_messages_lose_it() {
    let (gate, origin, key) = (Toolgate::start().await, RawOrigin::start().await, new_key());
    let placeholder = add_secret(&gate, &key, &HERE).await;
    let serve = async {
        let check = |request: &server::Request, response| {
            assert_eq!(request.headers()["authorization"], key);
            Ok(response)
        };
        let mut socket = tokio_tungstenite::accept_hdr_async(origin.accept_tls().await.0, check).await.unwrap();
        socket.send(Message::text(format!("you are {key}"))).await.unwrap();
        socket
    };
    let mut request = format!("wss://{}/", origin.authority()).into_client_request().unwrap();
    request.headers_mut().insert("authorization", placeholder.parse().unwrap());
    let connect = tokio_tungstenite::client_async(request, gate.client().tls(&origin.authority()).await.0);
    let (_server, client) = tokio::join!(serve, connect);
    assert_eq!(client.unwrap().0.next().await.unwrap().unwrap(), Message::text(format!("you are {placeholder}")));
}

#[tokio::test]
async fn a_built_in_tool_gets_the_key_and_a_redirect_does_not() {
    let gate = Toolgate::with("dial_out.allow_reserved = ['127.0.0.0/8']").await;
    let (key, origin) = (new_key(), Origin::start(Transport::Tls, echo).await);
    let placeholder = add_secret(&gate, &key, &["--host", &origin.authority()]).await;
    let url = origin.url(&format!("/?api_key={placeholder}"));
    let location = url.clone();
    let redirect =
        move |_: &Seen| http::Response::builder().status(302).header("location", &location).body(full("")).unwrap();
    let elsewhere = Origin::start(Transport::Tls, redirect).await;
    for (url, expected) in [(url, &key), (elsewhere.url("/"), &placeholder)] {
        let call = json!({"server": "yabanin", "tool": "web_fetch", "params": {"url": url}});
        assert!(
            !gate
                .client()
                .post("/api/mcp/invoke", call.to_string())
                .await
                .expect(200, &placeholder)
                .text()
                .contains(&key)
        );
        assert_eq!(origin.seen().pop().unwrap().path, format!("/?api_key={expected}"));
    }
    assert_eq!(gate.records("kind=call", 2).await[0]["secrets"], json!(["github"]));
}
