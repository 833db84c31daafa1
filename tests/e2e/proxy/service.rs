//! Starting, reloading and stopping.

use super::*;

#[tokio::test]
async fn a_second_daemon_on_the_same_state_says_so_and_disturbs_nothing() {
    let gate = Toolgate::start().await;
    gate.run_to_exit().await.fails(1, "already running");
    gate.deny("wipe").await;
    assert_eq!(gate.api("GET", "/api/audit/verify", Value::Null).await["ok"], true);
}

#[tokio::test]
async fn a_stop_lets_open_streams_end_and_records_them() {
    let (mut gate, mut origin) =
        (Toolgate::with("timeouts.drain = '1h'").await, Origin::dripping(Transport::H2, SSE).await);
    let [h1, h2] = both(&gate.client());
    let streams = [open_stream(&h1, &mut origin).await, open_stream(&h2, &mut origin).await];
    let _idle = (h1.connect(&origin.url("/")).await, h2.connect(&origin.url("/")).await);
    gate.signal(Signal::SIGTERM);
    gate.wait_for_log("stopping").await;
    for (stream, mut feed) in streams {
        feed.send("data: last\n\n").await;
        drop(feed);
        stream.whole().await.expect(200, "last");
    }
    assert!(gate.exited().await.success());
    gate.launch().await;
    gate.records("kind=request&status=completed", 2).await;
}

#[tokio::test]
async fn a_stop_cuts_what_outlasts_its_deadline_and_records_it() {
    let (mut gate, mut origin) =
        (Toolgate::with("timeouts.drain = '100ms'").await, Origin::dripping(Transport::Tls, SSE).await);
    let stream = gate.client().stream(post(&origin.url("/mcp"), call("slow"))).await;
    let _feed = origin.feed().await;
    gate.stop().await;
    assert!(stream.finish().await.is_err());
    gate.launch().await;
    gate.records("kind=call&status=failed", 1).await;
}

#[tokio::test]
async fn a_reload_applies_at_once_and_a_bad_one_keeps_the_old_config() {
    let (gate, mut origin) = (Toolgate::start().await, Origin::dripping(Transport::Tls, SSE).await);
    let (mut stream, mut feed) = open_stream(&gate.client(), &mut origin).await;
    let pooled = Origin::fixed("text/plain", "ok").await;
    let mut connection = gate.client().connect(&pooled.url("/")).await;
    connection.send(get(&pooled.url("/"))).await.expect(200, "ok");

    gate.configure("egress.allow_reserved = ['nonsense']");
    gate.signal(Signal::SIGHUP);
    gate.wait_for_log("egress.allow_reserved[0]").await;
    connection.send(get(&pooled.url("/"))).await.expect(200, "ok");

    gate.reload("egress.allow_reserved = []\nproxy.listen = '127.0.0.2:0'").await;
    assert!(gate.log().contains("proxy.listen has changed"));
    connection.send(get(&pooled.url("/"))).await.expect(403, "allow_reserved");
    feed.send("data: still here\n\n").await;
    stream.wait_for("still here").await;
}

#[tokio::test]
async fn the_service_manager_is_told_on_a_path_or_an_abstract_name() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};
    for mark in ["", "@"] {
        let mut gate = Toolgate::prepare("");
        let name = gate.dir().join("notify").display().to_string();
        let address =
            if mark == "@" { SocketAddr::from_abstract_name(&name) } else { SocketAddr::from_pathname(&name) };
        let manager = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
        manager.set_read_timeout(Some(PATIENCE)).unwrap();
        gate.launch_under(&["env", &format!("NOTIFY_SOCKET={mark}{name}")]).await;
        let mut message = [0; 64];
        let length = manager.recv(&mut message).unwrap();
        assert_eq!(&message[..length], b"READY=1\n");
    }
}
