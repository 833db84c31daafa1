//! h2 upstreams that are full, or that turn a request away.

use super::*;
use bytes::Bytes;
use futures_util::future::join_all;
use http::{Request, Response};
use std::sync::{Arc, Mutex};
use tokio::task::JoinSet;

/// An h2 host. It keeps `/open` open, refuses `/refuse/N/NAME` the first N times, and echoes any other body.
struct Host {
    url: String,
    /// Each request's connection and path.
    seen: Arc<Mutex<Vec<(usize, String)>>>,
    _server: JoinSet<()>,
}

impl Host {
    fn on(origin: RawOrigin, max_streams: u32) -> Self {
        let (url, seen) = (format!("https://{}", origin.authority()), Arc::<Mutex<Vec<_>>>::default());
        let (mut server, record) = (JoinSet::new(), seen.clone());
        server.spawn(async move {
            for number in 0.. {
                let (socket, record) = (origin.accept_h2().await, record.clone());
                tokio::spawn(async move {
                    let handshake = h2::server::Builder::new().max_concurrent_streams(max_streams).handshake(socket.0);
                    let mut connection = handshake.await.unwrap();
                    while let Some(Ok((request, respond))) = connection.accept().await {
                        let (path, mut seen) = (request.uri().path().to_owned(), record.lock().unwrap());
                        let earlier = seen.iter().filter(|(_, other)| *other == path).count();
                        seen.push((number, path));
                        tokio::spawn(answer(request, respond, earlier));
                    }
                });
            }
        });
        Self { url, seen, _server: server }
    }

    fn tries(&self, path: &str) -> usize {
        self.seen.lock().unwrap().iter().filter(|(_, other)| other == path).count()
    }

    fn connections(&self) -> usize {
        self.seen.lock().unwrap().iter().map(|(number, _)| number + 1).max().unwrap_or(0)
    }
}

async fn answer(request: Request<h2::RecvStream>, mut respond: h2::server::SendResponse<Bytes>, earlier: usize) {
    let ((head, mut body), mut content) = (request.into_parts(), Vec::new());
    while let Some(Ok(data)) = body.data().await {
        body.flow_control().release_capacity(data.len()).unwrap();
        content.extend(data);
    }
    match head.uri.path().split('/').collect::<Vec<_>>()[1..] {
        ["refuse", times, _] if earlier < times.parse().unwrap() => respond.send_reset(h2::Reason::REFUSED_STREAM),
        ["fail"] => respond.send_reset(h2::Reason::INTERNAL_ERROR),
        ["open"] => {
            let mut stream = respond.send_response(Response::new(()), false).unwrap();
            let _ = std::future::poll_fn(|cx| stream.poll_reset(cx)).await;
        }
        _ => respond.send_response(Response::new(()), false).unwrap().send_data(content.into(), true).unwrap(),
    }
}

#[tokio::test]
async fn a_host_at_its_stream_limit_gets_a_further_connection() {
    let gate = Toolgate::start().await;
    let (first, second) = (gate.agent("first").await.with_h2(), gate.agent("second").await.with_h2());
    for limit in [3, 100] {
        let host = Host::on(RawOrigin::start().await, limit);
        let (open, echo) = (format!("{}/open", host.url), format!("{}/echo", host.url));
        let (mut connection, mut held) = (first.connect(&open).await, Vec::new());
        for _ in 0..limit {
            held.push(connection.try_stream(get(&open)).await.unwrap());
        }
        assert_eq!(host.connections(), 1);
        // Streams that have ended give their room back.
        for _ in 0..8 {
            second.post(&echo, "hello").await.expect(200, "hello");
        }
        assert_eq!(host.connections(), 2);
    }
}

#[tokio::test]
async fn requests_that_start_together_share_as_few_connections_as_the_limit_allows() {
    let (gate, host) = (Toolgate::start().await, Host::on(RawOrigin::start().await, 2));
    let (client, url) = (gate.client().with_h2(), format!("{}/open", host.url));
    let streams = join_all((0..8).map(|_| client.stream(get(&url)))).await;
    assert!(streams.iter().all(|stream| stream.status == 200));
    assert_eq!(host.connections(), 4);
}

#[tokio::test]
async fn an_h2_client_reuses_the_connection_of_a_host_that_chose_http1() {
    let (gate, origin) = (Toolgate::start().await, Origin::fixed("text/plain", "ok").await);
    gate.client().with_h2().get(&origin.url("/")).await.expect(200, "ok");
    assert_eq!(origin.connections(), 1);
}

#[tokio::test]
async fn a_refused_stream_is_sent_again_whole_a_bounded_number_of_times() {
    let (gate, host) = (Toolgate::start().await, Host::on(RawOrigin::start().await, 100));
    let send = async |path: &str, body: &str| {
        gate.client().with_h2().post(&format!("{}{path}", host.url), body.to_owned()).await
    };
    let held = tool_call(1, "read", json!({"text": "x".repeat(300_000)}));
    for (path, body) in [("/refuse/3/held", &*held), ("/refuse/1/form", "a=1&b=2"), ("/refuse/1/empty", "")] {
        assert!(send(path, body).await.expect(200, "").body == body, "{path}");
    }
    assert_eq!(host.tries("/refuse/3/held"), 4);
    gate.records("kind=call", 1).await;

    let upload = "x".repeat(1 << 20);
    for (path, body, tries) in [("/refuse/9/always", "{}", 4), ("/refuse/1/upload", &upload, 1), ("/fail", "{}", 1)] {
        send(path, body).await.expect(502, "no usable answer");
        assert_eq!(host.tries(path), tries, "{path}");
    }
}

/// Reads the first request to its end, says that `last` is the last stream that it takes, and closes.
async fn go_away(origin: &RawOrigin, last: u8) {
    let mut socket = origin.accept_h2().await;
    socket.read_until("SM\r\n\r\n").await;
    socket.send([0, 0, 0, 4, 0, 0, 0, 0, 0]).await;
    let mut head = [0; 9];
    while !matches!(head, [_, _, _, 0, 1, .., 1]) {
        socket.0.read_exact(&mut head).await.unwrap();
        socket.0.read_exact(&mut vec![0; u16::from_be_bytes([head[1], head[2]]).into()]).await.unwrap();
    }
    socket.send([0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last, 0, 0, 0, 0]).await;
    tokio::io::AsyncWriteExt::shutdown(&mut socket.0).await.unwrap();
    socket.rest().await;
}

#[tokio::test]
async fn a_request_is_sent_again_only_if_it_is_above_the_last_stream_of_a_goaway() {
    let gate = Toolgate::start().await;
    for (last, status, tries) in [(0, 200, 1), (1, 502, 0)] {
        let (origin, client) = (RawOrigin::start().await, gate.client().with_h2());
        let url = format!("https://{}/echo", origin.authority());
        let restart = async {
            go_away(&origin, last).await;
            Host::on(origin, 100)
        };
        let (reply, host) = tokio::join!(client.post(&url, call("read")), restart);
        assert_eq!((reply.status, host.tries("/echo")), (status, tries), "{reply:?}");
    }
}
