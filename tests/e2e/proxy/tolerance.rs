//! Clients and servers that bend the rules, as those which meet without a proxy may.

use super::*;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

#[tokio::test]
async fn a_response_head_with_stray_spaces_or_folded_lines_is_mended() {
    let (gate, origin) = (Toolgate::start().await, RawOrigin::start().await);
    let (client, url) = (gate.client(), format!("http://{}/", origin.authority()));
    let answer = async {
        let mut server = origin.accept().await;
        server.head().await;
        server.send("HTTP/1.1 200 OK\r\nX-Spaced : a\r\nX-Folded: b\r\n c\r\nContent-Length\t: 2\r\n\r\nok").await;
    };
    let (reply, ()) = tokio::join!(client.get(&url), answer);
    assert_eq!((reply.expect(200, "ok").header("x-spaced"), reply.header("x-folded")), (Some("a"), Some("b c")));
}

#[tokio::test]
async fn raw_characters_in_a_target_are_encoded_and_a_body_is_left_alone() {
    const LOOKALIKE: &str = "GET /?q=<\"> HTTP/1.1\r\n\r\n";
    let gate = Toolgate::start().await;
    for transport in [Transport::Plain, Transport::Tls] {
        let origin = Origin::start(transport, |_| respond("text/plain", full("ok"))).await;
        let (host, length) = (origin.authority(), LOOKALIKE.len());
        let (mut socket, start) = match transport {
            Transport::Plain => (gate.client().raw().await, origin.url("")),
            _ => (gate.client().tls(&host).await, String::new()),
        };
        let long = "x".repeat(20_000);
        let targets = [
            (br#"/?q="a"&r=<b>"#.to_vec(), "/?q=%22a%22&r=%3Cb%3E".to_owned()),
            (b"/<`>?caf\xe9".into(), "/%3C%60%3E?caf%E9".into()),
            ("/\"{é}\"?`%22".into(), "/\"{é}\"?`%22".into()),
            (format!("/?{long}<").into(), format!("/?{long}%3C")),
        ];
        // All on one connection, in pieces that end anywhere.
        for ((sent, seen), piece) in targets.iter().cycle().zip([1, 7, 1, 9000, usize::MAX, 2, 64, usize::MAX]) {
            let fields = format!(" HTTP/1.1\r\nHost: {host}\r\nContent-Length: {length}\r\n\r\n");
            for piece in [b"POST ", start.as_bytes(), sent, fields.as_bytes()].concat().chunks(piece) {
                socket.send(piece).await;
            }
            socket.send(LOOKALIKE).await;
            assert!(socket.message().await.starts_with("HTTP/1.1 200"), "{seen:.40}");
            let request = origin.seen().pop().unwrap();
            assert_eq!((&request.path, &request.body[..]), (seen, LOOKALIKE.as_bytes()));
        }
        // Nor is a body touched where requests are sent without waiting.
        let fields = format!("HTTP/1.1\r\nHost: {host}\r\n");
        socket.send(format!("GET {start}/ {fields}\r\nPOST {start}/ {fields}Content-Length: {length}\r\n\r\n")).await;
        socket.message().await;
        socket.send(LOOKALIKE).await;
        socket.message().await;
        assert_eq!(origin.seen().pop().unwrap().body, LOOKALIKE);
    }
}

#[tokio::test]
async fn a_connect_to_an_ipv6_address_without_brackets_is_judged_as_that_address() {
    let (gate, origin) = (Toolgate::start().await, Origin::start(Transport::Plain, Origin::answer_mcp).await);
    // The mapped form of the origin's address, so that this holds on a host without IPv6 too.
    let ask = async |address: &str| {
        let mut socket = gate.client().tunnel(&format!("{address}:{}", origin.port)).await;
        socket.send(format!("GET / HTTP/1.1\r\nHost: [{address}]:{}\r\n\r\n", origin.port)).await;
        socket.message().await
    };
    assert!(ask("::ffff:127.0.0.1").await.starts_with("HTTP/1.1 202"));
    add_host_rule(&gate, "not-six", "deny", &format!("[::1]:{}", origin.port)).await;
    assert!(ask("::1").await.contains("not-six"));
}

/// Writes `NAME.pem` and `NAME.key`, as the usual command does.
async fn self_sign(gate: &Toolgate, name: &str, options: &str) {
    let mut command = Command::new("openssl");
    let line =
        format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.pem");
    command.args(line.split(' ').chain(options.split(' '))).current_dir(gate.dir());
    Output::of(command).await.ok();
}

/// OpenSSL's own server, and its URL.
async fn openssl_server(gate: &Toolgate, name: &str, options: &[&str]) -> (Child, String) {
    let mut command = Command::new("openssl");
    command
        .args(format!("s_server -www -accept 127.0.0.1:0 -cert {name}.pem -key {name}.key").split(' '))
        .args(options);
    command.current_dir(gate.dir()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let mut server = command.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
    let port = loop {
        let line = soon("the server's port", lines.next_line()).await.unwrap().unwrap();
        if let Some(port) = line.strip_prefix("ACCEPT 127.0.0.1:") {
            break port.to_owned();
        }
    };
    (server, format!("https://localhost:{port}/"))
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_if_it_is_listed_and_its_name_and_dates_hold() {
    let mut gate = Toolgate::prepare("");
    self_sign(&gate, "common", "-subj /CN=localhost").await;
    self_sign(&gate, "alternative", "-subj /CN=dev -addext subjectAltName=DNS:localhost").await;
    self_sign(&gate, "other", "-subj /CN=other.test").await;
    self_sign(&gate, "overruled", "-subj /CN=localhost -addext subjectAltName=DNS:other.test").await;
    self_sign(&gate, "client", "-subj /CN=localhost -addext extendedKeyUsage=clientAuth").await;
    self_sign(&gate, "unlisted", "-subj /CN=localhost").await;
    for (name, from, until) in [("expired", 2001, 2002), ("early", 3001, 3002)] {
        let (mut params, key) =
            (rcgen::CertificateParams::new(["localhost".into()]).unwrap(), rcgen::KeyPair::generate());
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        (params.not_before, params.not_after) = (rcgen::date_time_ymd(from, 1, 1), rcgen::date_time_ymd(until, 1, 1));
        let (key, file) = (key.unwrap(), gate.dir().join(name));
        std::fs::write(file.with_extension("pem"), params.self_signed(&key).unwrap().pem()).unwrap();
        std::fs::write(file.with_extension("key"), key.serialize_pem()).unwrap();
    }
    let cases = [
        ("unlisted", 502, "extra_ca_files"),
        ("common", 200, "s_server"),
        ("alternative", 200, "s_server"),
        ("other", 502, "not valid for name"),
        ("overruled", 502, "not valid for name"),
        ("client", 502, "InvalidPurpose"),
        ("expired", 502, "Expired"),
        ("early", 502, "NotValidYet"),
    ];
    let listed: Vec<_> = cases[1..].iter().map(|(name, ..)| gate.dir().join(name).with_extension("pem")).collect();
    gate.configure(&format!("egress.extra_ca_files = {listed:?}"));
    gate.launch().await;
    for (name, status, text) in cases {
        let (_server, url) = openssl_server(&gate, name, &[]).await;
        gate.client().get(&url).await.expect(status, text);
    }
}

#[tokio::test]
async fn a_server_with_only_cbc_suites_is_named_with_a_fix_that_works() {
    let gate = Toolgate::start().await;
    self_sign(&gate, "old", "-subj /CN=localhost").await;
    let (_server, url) = openssl_server(&gate, "old", &["-tls1_2", "-cipher", "ECDHE-ECDSA-AES128-SHA256"]).await;
    gate.client().get(&url).await.expect(502, "CBC").expect(502, "--tunnel");

    add_host_rule(&gate, "old", "tunnel", "localhost").await;
    let through_tunnel = Output::of(run_script(&gate, &[], &format!("curl -sS --cacert old.pem {url}"))).await;
    assert!(through_tunnel.stdout.contains("s_server"), "{through_tunnel:?}");
}
