//! Registered MCP servers: their names, credentials, sessions and circuit breakers.

use super::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const SECRET: &str = "s3cret-0f-the-server";

async fn notes(gate: &Toolgate, tool: &str) -> Reply {
    invoke(&gate.client(), "notes", tool, json!({})).await
}

/// Registers `notes` with [`SECRET`], from a file as an editor saves it.
async fn register_with_secret(gate: &Toolgate, url: &str) -> Output {
    std::fs::write(gate.dir().join("secret"), format!("{SECRET}\r\n")).unwrap();
    gate.ctl(&["server", "add", "notes", url, "--credential-file", "secret"]).await
}

#[tokio::test]
async fn no_spelling_of_a_url_sheds_its_name() {
    let (gate, server) = (dialling("").await, Origin::mcp().await);
    register(&gate, "server", "notes", &server.url("/v1/mcp")).await;
    gate.deny("mcp:notes:*").await;

    let paths = ["/v1/mcp", "/v1/mcp/", "/V1/MCP", "/v1/%6Dcp", "/v1/mcp?x=1", "//v1/./x/../mcp", "/v1%2Fmcp;a=b"];
    let hosts = ["LOCALHOST", "localhost."].map(|host| format!("https://{host}:{}/v1/mcp", server.port));
    for url in paths.map(|path| server.url(path)).iter().chain(&hosts) {
        let call = tool_call(1, "read", json!({}));
        gate.client().post(url, call.clone()).await.expect(200, "no-mcpxnotesxx");
        assert_error(&post_json(&gate, url, call.into()).await, 403, "policy_denied", "no-mcpxnotesxx");
    }
    assert_eq!(server.connections(), 0);
    gate.client().post(&server.url("/v1/mcp2"), tool_call(1, "read", json!({}))).await.expect(200, "ran read");
}

#[tokio::test]
async fn a_default_port_may_be_written_or_not() {
    // Nothing can be dialled, as the test has no server on these ports.
    let gate = Toolgate::with("egress.allow_reserved = []").await;
    register(&gate, "server", "notes", "http://localhost:80/a").await;
    register(&gate, "server", "more", "http://localhost/b").await;
    gate.deny("mcp:notes:*").await;
    gate.deny("mcp:more:*").await;
    for url in ["http://localhost/a", "http://localhost:80/b"] {
        gate.client().post(url, tool_call(1, "read", json!({}))).await.expect(200, "policy_denied");
    }
}

#[tokio::test]
async fn a_name_belongs_to_its_org() {
    let (gate, server) = (dialling("").await, Origin::mcp().await);
    register(&gate, "server", "notes", &server.url("/mcp")).await;
    gate.ctl(&["org", "add", "acme"]).await.ok();
    let token = gate.ctl(&["--json", "--org", "acme", "agent", "add", "guest"]).await.json()["token"].clone();

    let guest = gate.client().with_token(token.as_str().unwrap());
    assert_error(&invoke(&guest, "notes", "read", json!({})).await, 404, "not_found", "not registered in this org");
    invoke(&gate.agent("coder").await, "notes", "read", json!({})).await.expect(200, "ran read");
}

#[tokio::test]
async fn each_agent_has_a_session_that_is_made_anew_when_the_server_forgets_it() {
    let (made, oldest_known) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let oldest = oldest_known.clone();
    let session_of = |seen: &Seen| seen.headers["mcp-session-id"].to_str().unwrap().parse::<usize>().unwrap();
    let server = Origin::start(Transport::Tls, move |seen| {
        let mut response = Origin::answer_mcp(seen);
        if seen.json()["method"] == "initialize" {
            response.headers_mut().insert("mcp-session-id", made.fetch_add(1, SeqCst).into());
        } else if session_of(seen) < oldest.load(SeqCst) {
            return answer(404, &[], "");
        }
        response
    });
    let (gate, server) = (dialling("").await, server.await);
    register(&gate, "server", "notes", &server.url("/mcp")).await;
    let (first, second) = (gate.agent("first").await, gate.agent("second").await);
    let session_used_by = async |client| {
        invoke(client, "notes", "read", json!({})).await.expect(200, "ran read");
        session_of(&server.seen().pop().unwrap())
    };

    for (client, session) in [(&first, 0), (&second, 1), (&first, 0)] {
        assert_eq!(session_used_by(client).await, session);
    }
    oldest_known.store(2, SeqCst);
    assert_eq!(session_used_by(&first).await, 2);
}

#[tokio::test]
async fn a_credential_goes_to_its_server_and_is_never_shown() {
    let server = Origin::start(Transport::Tls, |seen| {
        let (request, login) = (seen.json(), seen.headers.get("authorization").map(|value| value.to_str().unwrap()));
        let error = json!({"id": request["id"], "error": {"code": 1, "message": format!("{login:?} may not")}});
        if request["params"]["name"] == "wipe" { answer(200, &[], error.to_string()) } else { Origin::answer_mcp(seen) }
    });
    let (gate, server) = (dialling("audit.arguments = true").await, server.await);
    let mut shown = format!("{:?}", register_with_secret(&gate, &server.url("/mcp")).await);

    notes(&gate, "read").await.expect(200, "ran read");
    assert!(server.seen().iter().all(|seen| seen.headers["authorization"] == format!("Bearer {SECRET}")));
    shown += &notes(&gate, "wipe").await.expect(502, "may not").text();
    gate.client().post(&server.url("/mcp"), tool_call(1, "read", json!({}))).await.expect(200, "ran read");
    post_json(&gate, &server.url("/mcp"), json!({})).await.expect(200, "");
    assert!(server.seen().iter().rev().take(2).all(|seen| !seen.headers.contains_key("authorization")));

    gate.records("kind=call", 4).await;
    for command in ["server list", "server show notes", "export", "history", "audit list"] {
        for form in [&[][..], &["--json"]] {
            shown += &gate.ctl(&[form, &command.split(' ').collect::<Vec<_>>()].concat()).await.ok();
        }
    }
    shown += &gate.log();
    assert!(shown.contains("has_credential") && !shown.contains(SECRET), "{shown}");
}

#[tokio::test]
async fn a_credential_comes_from_standard_input_and_goes_in_the_header_that_is_named() {
    let (gate, server) = (dialling("").await, Origin::mcp().await);
    register_with_secret(&gate, &server.url("/mcp")).await.ok();
    let mut set =
        gate.ctl_command(&["server", "set", "notes", "--credential-file", "-", "--credential-header", "X-Key"]);
    set.stdin(std::fs::File::open(gate.dir().join("secret")).unwrap());
    Output::of(set).await.ok();

    notes(&gate, "read").await.expect(200, "ran read");
    assert!(
        server.seen().iter().all(|seen| seen.headers["x-key"] == SECRET && !seen.headers.contains_key("authorization"))
    );
}

#[tokio::test]
async fn a_credential_follows_no_redirect_to_another_origin() {
    let (gate, hops, other) = (dialling("").await, redirector().await, Origin::mcp().await);
    register_with_secret(&gate, &hops.url(&format!("/307?{}", other.url("/mcp")))).await.ok();

    assert_error(&notes(&gate, "read").await, 502, "upstream", "another host");
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn the_breaker_opens_after_five_failures_and_refusals_neither_trip_nor_reset_it() {
    let is_down = Arc::new(AtomicBool::new(false));
    let down = is_down.clone();
    let flaky = move |seen: &Seen| if down.load(SeqCst) { answer(500, &[], "") } else { Origin::answer_mcp(seen) };
    let (gate, server) = (dialling("").await, Origin::start(Transport::Tls, flaky).await);
    register(&gate, "server", "notes", &server.url("/mcp")).await;
    register(&gate, "server", "other", &server.url("/other")).await;
    gate.deny("wipe").await;
    let refuse_two = async || {
        assert_error(&notes(&gate, "wipe").await, 403, "policy_denied", "no-wipe");
        assert_blocked(&result(invoke(&gate.client(), "notes", "read", json!({"site": "agency.gov"})).await));
    };

    for _ in 0..6 {
        refuse_two().await;
    }
    for _ in 0..6 {
        assert_eq!(result(notes(&gate, "fail").await)["isError"], true);
    }
    is_down.store(true, SeqCst);
    for _ in 0..5 {
        assert_error(&notes(&gate, "read").await, 502, "upstream", "500");
        refuse_two().await;
    }
    is_down.store(false, SeqCst);
    let (asked, open) = (server.seen().len(), notes(&gate, "read").await);
    assert_error(&open, 503, "unavailable", "circuit breaker");
    assert!(open.header("retry-after").is_some() && server.seen().len() == asked, "{open:?}");
    invoke(&gate.client(), "other", "read", json!({})).await.expect(200, "ran read");
}
