//! Streams flow as they are sent, last as long as they move, and never look whole when they were cut.

use super::*;
use std::time::Duration;
use tokio::time::sleep;

#[tokio::test]
async fn the_head_and_each_event_arrive_while_the_origin_waits() {
    let gate = denying_wipe("").await;
    for transport in [Transport::Plain, Transport::Tls, Transport::H2] {
        let mut origin = Origin::dripping(transport, SSE).await;
        for client in both(&gate.client()) {
            let (mut stream, mut feed) = open_stream(&client, &mut origin).await;
            feed.send(": note\r\nid: 2\r\ndata: second\r\n\r\n").await;
            stream.wait_for("second").await;
            drop(feed);
            assert_eq!(stream.whole().await.text(), "data: first\n\n: note\r\nid: 2\r\ndata: second\r\n\r\n");
        }
    }
}

#[tokio::test]
async fn a_moving_stream_outlasts_every_timer() {
    let timers = "handshake = '3s', client_idle = '3s', connect = '3s', upstream_headers = '3s', upstream_idle = '3s'";
    let gate = denying_wipe(&format!("timeouts = {{ {timers} }}")).await;
    let last = async |client: Client| {
        let mut origin = Origin::dripping(Transport::H2, SSE).await;
        let mut stream = client.stream(post(&origin.url(CHAT), CHAT_REQUEST)).await;
        let mut feed = origin.feed().await;
        for n in 0..40 {
            feed.send(chunk(json!({"content": format!("word{n} ")}), None)).await;
            stream.wait_for(&format!("word{n} ")).await;
            sleep(Duration::from_millis(170)).await;
        }
        feed.send(chunk(json!({}), Some("stop")) + "data: [DONE]\n\n").await;
        drop(feed);
        stream.whole().await.expect(200, "[DONE]");
    };
    futures_util::future::join_all(both(&gate.client()).map(last)).await;
}

#[tokio::test]
async fn the_wait_for_a_head_and_the_wait_within_a_body_have_separate_settings() {
    let (gate, origin) = (Toolgate::with("timeouts.upstream_idle = '200ms'").await, RawOrigin::start().await);
    let (client, url) = (gate.client(), format!("http://{}/", origin.authority()));
    let late = async {
        let mut server = origin.accept().await;
        server.head().await;
        sleep(Duration::from_millis(600)).await;
        server.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nlate").await;
        server.rest().await
    };
    let (stream, _) = tokio::join!(client.stream(get(&url)), late);
    assert_eq!(stream.status, 200);
    assert_eq!(stream.finish().await.unwrap_err(), "late");
    assert!(gate.records("status=failed", 1).await[0]["reason"].to_string().contains("upstream_idle"));

    gate.reload("timeouts.upstream_headers = '200ms'").await;
    client.get(&url).await.expect(504, "upstream_headers");
}

#[tokio::test]
async fn a_stream_that_the_origin_cuts_is_cut_for_the_client() {
    let gate = denying_wipe("").await;
    for transport in [Transport::Plain, Transport::Tls, Transport::H2] {
        let mut origin = Origin::dripping(transport, "text/plain").await;
        for client in both(&gate.client()) {
            let (stream, feed) = open_stream(&client, &mut origin).await;
            feed.abort();
            assert!(stream.finish().await.is_err(), "{transport:?}");
        }
    }
    gate.records("kind=request&status=failed", 6).await;
}

#[tokio::test]
async fn a_client_that_leaves_ends_the_upstream_request() {
    let (gate, origin) = (denying_wipe("").await, RawOrigin::start().await);
    for client in both(&gate.client()) {
        let answer = async {
            let mut server = origin.accept_tls().await;
            server.message().await;
            server
                .send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
                .await;
            server
        };
        let request = post(&format!("https://{}{CHAT}", origin.authority()), CHAT_REQUEST);
        let (stream, mut server) = tokio::join!(client.stream(request), answer);
        drop(stream);
        assert_eq!(server.rest().await, "");
    }
    until("the connections to close", async || gate.metric("toolgate_connections").await == 0.0).await;
}
