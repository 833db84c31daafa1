//! What the agent API says to a request that it cannot act on.

use super::*;

#[tokio::test]
async fn a_bad_parameter_is_named_and_nothing_is_dialled() {
    let (gate, page) = (dialling("").await, Origin::fixed("text/plain", "hello").await);
    let (url, place) = (page.url("/"), page.authority());
    for (tool, params, cause) in [
        ("web_fetch", json!({}), "url: is required"),
        ("web_fetch", json!({"url": 7}), "url: is required, as a string"),
        ("web_fetch", json!({"url": "/page"}), "url: is not a whole URL"),
        ("web_fetch", json!({"url": place}), "url: must start with http"),
        ("web_fetch", json!({"url": format!("file://{}", gate.config_file().display())}), "url: must start with http"),
        ("http_head", json!({"url": format!("https://user:pass@{place}/")}), "url: must not hold credentials"),
        ("http_head", json!({"url": format!("https://user@{place}/")}), "url: must not hold credentials"),
        ("http_request", json!({"url": url, "method": "TRACE"}), "method: must be"),
        ("http_request", json!({"url": url, "method": 1}), "method: must be"),
        ("http_request", json!({"url": url, "headers": {"a": "b"}}), "headers: is no parameter"),
        ("dns_lookup", json!({}), "host: is required"),
        ("dns_lookup", json!({"host": url}), "host: must be a name"),
        ("time_now", json!([]), "params: must be a JSON object"),
    ] {
        assert_error(&builtin(&gate, tool, params).await, 400, "bad_request", cause);
    }
    assert_eq!(page.connections(), 0);
}

#[tokio::test]
async fn a_bad_body_or_an_unknown_name_gets_its_error_type() {
    let gate = dialling(r#"limits.json_body = "64KiB""#).await;
    let large = json!({"server": "yabanin", "tool": "time_now", "params": {"a": "a".repeat(1 << 16)}}).to_string();
    for (path, body, status, kind, cause) in [
        (INVOKE, "", 400, "bad_request", "not valid JSON"),
        (INVOKE, "[]", 400, "bad_request", "JSON object"),
        (INVOKE, r#"{"server": "yabanin"}"#, 400, "bad_request", "tool"),
        (INVOKE, r#"{"server": 1, "tool": "time_now"}"#, 400, "bad_request", "server"),
        (INVOKE, r#"{"server": "yabanin", "tool": "time_now", "tool": "web_fetch"}"#, 400, "bad_request", "tool"),
        (INVOKE, r#"{"server": "yabanin", "tool": "time_now", "arguments": {}}"#, 400, "bad_request", "arguments"),
        (INVOKE, r#"{"server": "yabanin", "tool": "shell"}"#, 404, "not_found", "tool: the built-in tools are"),
        (INVOKE, r#"{"server": "notes", "tool": "read"}"#, 404, "not_found", "toolgatectl server add"),
        (INVOKE, &large, 413, "too_large", "[limits] json_body"),
        ("/api/a2a/send", r#"{"params": {}}"#, 400, "bad_request", "agent"),
        ("/api/a2a/send", r#"{"agent": "billing", "params": {}}"#, 404, "not_found", "toolgatectl peer add"),
        ("/api/calls", r#"{"server": "Yabanin", "tool": "web_fetch"}"#, 400, "bad_request", "server:"),
        ("/api/calls/7/outcome", r#"{"status": "completed"}"#, 404, "not_found", ""),
        ("/api/organizations", "{}", 404, "not_found", "no such route"),
    ] {
        assert_error(&gate.client().post(path, body.to_owned()).await, status, kind, cause);
    }
    gate.client()
        .post(INVOKE, "\u{feff}{\"server\": \"yabanin\", \"tool\": \"time_now\"}\r\n")
        .await
        .expect(200, "epoch");
}

#[tokio::test]
async fn a_request_as_a_web_page_makes_it_is_refused() {
    let gate = dialling("").await;
    for (header, value, status, kind) in [
        ("origin", "http://page.example", 403, "agent_only"),
        ("host", "page.example", 403, "agent_only"),
        ("content-type", "text/plain", 400, "bad_request"),
    ] {
        for path in [INVOKE, "/mcp"] {
            let mut request = post(path, r#"{"server": "yabanin", "tool": "time_now"}"#);
            request.headers_mut().insert(header, value.try_into().unwrap());
            assert_error(&gate.client().send(request).await, status, kind, "");
        }
    }
    assert_calls(&gate, &[]).await;
}

#[tokio::test]
async fn a_registry_takes_no_url_with_credentials_or_another_scheme() {
    let gate = dialling("").await;
    for registry in ["server", "peer"] {
        for url in ["https://user:hunter2@localhost/", "ftp://localhost/", "localhost"] {
            let refused = gate.ctl(&[registry, "add", "notes", url]).await;
            refused.fails(1, "url");
            assert!(!refused.stderr.contains("hunter2"), "{refused:?}");
        }
        gate.ctl(&[registry, "add", "yabanin", "https://localhost/"]).await.fails(1, "name");
        assert_eq!(gate.ctl(&["--json", registry, "list"]).await.json(), json!([]));
    }
}
