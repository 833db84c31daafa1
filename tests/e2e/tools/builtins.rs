//! What each built-in tool returns, and what an answer may cost.

use super::*;
use crate::proxy::{CODINGS, encode};
use std::time::{Duration, SystemTime};

const CUT: usize = 2 << 20;
const CATALOG: &str = "/api/mcp/yabanin/tools";

#[tokio::test]
async fn each_of_the_five_runs_and_is_audited_with_its_agent_and_task() {
    let (gate, page) = (dialling("").await, Origin::fixed("text/plain", "hello").await);
    let (client, url) = (gate.agent("coder").await.with_header("x-yabanin-task", "review-7"), page.url("/doc?q=1"));
    let run = async |tool, params| result(invoke(&client, "yabanin", tool, params).await);
    let text =
        |key: &str| json!({"url": url, "status": 200, "content_type": "text/plain", key: "hello", "truncated": false});

    assert_eq!(run("web_fetch", json!({"url": url})).await, text("content"));
    assert_eq!(run("http_request", json!({"url": url, "method": "pUt", "body": {"a": 1}})).await, text("body"));
    assert_eq!(run("http_head", json!({"url": url})).await["headers"]["content-type"], "text/plain");
    assert_eq!(run("dns_lookup", json!({"host": "LocalHost."})).await["host"], "localhost");
    let now = run("time_now", Value::Null).await;
    assert!(now["epoch"].as_u64().unwrap().abs_diff(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()) < 60);
    assert!(now["rfc3339"].as_str().is_some_and(|time| time.len() == 20 && time.ends_with('Z')), "{now}");

    let seen = page.seen();
    assert_eq!(seen.iter().map(|seen| seen.method.as_str()).collect::<Vec<_>>(), ["GET", "PUT", "HEAD"]);
    assert_eq!((seen[1].json(), seen[1].path.as_str()), (json!({"a": 1}), "/doc?q=1"));
    assert!(
        seen.iter().all(|seen| seen.headers.keys().all(|name| name != "authorization" && name != "x-yabanin-task"))
    );
    let tools = ["web_fetch", "http_request", "http_head", "dns_lookup", "time_now"];
    let rule_names = tools.map(|tool| format!("yabanin:{}", tool.replace("request", "put")));
    for ((record, tool), name) in gate.records("kind=call", 5).await.iter().zip(tools).zip(rule_names) {
        assert_fields(record, json!({"tool": format!("mcp:yabanin:{tool}"), "names": [name], "status": "completed"}));
        assert_fields(record, json!({"agent": "coder", "task": "review-7", "surface": "builtin"}));
    }
}

#[tokio::test]
async fn policy_and_the_guard_stop_a_built_in_before_it_dials() {
    let (gate, page) = (dialling("").await, Origin::fixed("text/plain", "hello").await);
    gate.deny("yabanin:http_post").await;

    for method in ["POST", "post", " Post "] {
        let reply = builtin(&gate, "http_request", json!({"url": page.url("/"), "method": method})).await;
        assert_error(&reply, 403, "policy_denied", "no-yabaninxhttpxpost");
    }
    for tool in ["web_fetch", "http_request", "http_head"] {
        assert_blocked(&result(builtin(&gate, tool, json!({"url": page.url("/?site=agency%2Egov")})).await));
    }
    assert_blocked(&result(builtin(&gate, "dns_lookup", json!({"host": "agency.gov"})).await));
    assert_eq!(page.connections(), 0);
    gate.records("kind=call&status=denied", 3).await;
    gate.records("kind=call&status=blocked", 4).await;
}

#[tokio::test]
async fn the_catalog_is_for_agents_and_hides_what_policy_denies_them() {
    let gate = dialling("").await;
    let (coder, other) = (gate.agent("coder").await, gate.agent("other").await);
    let admin = gate.ctl(&["--json", "token", "add", "ops", "--permission", "config:write"]).await.json();
    assert_error(&gate.client().get(CATALOG).await, 401, "authentication_error", "");
    assert_error(&gate.client().with_token(admin["token"].as_str().unwrap()).get(CATALOG).await, 403, "agent_only", "");

    let all = result(coder.get("http://toolgate.internal/api/mcp/yabanin/tools").await);
    assert_eq!(names(&all), ["web_fetch", "http_request", "http_head", "dns_lookup", "time_now"]);
    assert!(all[0]["description"].is_string() && all[0]["inputSchema"]["required"] == json!(["url"]), "{all}");

    gate.deny("yabanin:http_*").await;
    gate.add_policy(json!({"name": "patch", "subject": "coder", "tool": "yabanin:http_patch", "action": "allow"}))
        .await;
    assert_eq!(names(&result(coder.get(CATALOG).await)), ["web_fetch", "http_request", "dns_lookup", "time_now"]);
    assert_eq!(names(&result(other.get(CATALOG).await)), ["web_fetch", "dns_lookup", "time_now"]);
}

#[tokio::test]
async fn web_fetch_takes_text_like_types_and_any_status() {
    let gate = dialling("").await;
    for kind in ["text/html", "Application/JSON", "application/ld+json", "application/atom+xml; charset=utf-8"] {
        assert_eq!(result(fetch(&gate, &Origin::fixed(kind, "text").await.url("/")).await)["content"], "text");
    }
    for kind in ["image/png", "application/pdf", "application/octet-stream"] {
        assert_error(&fetch(&gate, &Origin::fixed(kind, "data").await.url("/")).await, 400, "bad_request", kind);
    }
    let untyped = Origin::start(Transport::Plain, |_| answer(200, &[], "\0\x01")).await;
    assert_error(&fetch(&gate, &untyped.url("/")).await, 400, "bad_request", "binary");

    let failing = Origin::start(Transport::H2, |seen| answer(seen.path[1..].parse().unwrap(), &[], "sorry")).await;
    for status in [302, 404, 503] {
        let fetched = result(fetch(&gate, &failing.url(&format!("/{status}"))).await);
        assert_fields(&fetched, json!({"status": status, "content": "sorry"}));
    }
}

#[tokio::test]
async fn compression_and_the_declared_charset_are_decoded() {
    let gate = dialling("").await;
    let charsets: [(&str, &[u8], &str); 4] = [
        ("text/plain", "café".as_bytes(), "café"),
        ("text/plain; charset=ISO-8859-1", b"caf\xe9", "café"),
        ("text/html; charset=\"Shift_JIS\"", b"\x93\xfa\x96\x7b", "日本"),
        ("application/json;charset=utf-16le", b"4\x002\x00", "42"),
    ];
    for ((kind, bytes, text), coding) in charsets.into_iter().zip(CODINGS) {
        let (body, headers) = (encode(coding, bytes).await, [("content-type", kind), ("content-encoding", coding)]);
        let page = Origin::start(Transport::Tls, move |_| answer(200, &headers, body.clone())).await;
        assert_eq!(result(fetch(&gate, &page.url("/")).await)["content"], text, "{kind} in {coding}");
    }
    let corrupt =
        Origin::start(Transport::Tls, |_| answer(200, &[("content-encoding", "gzip")], "not gzip at all")).await;
    assert_error(&fetch(&gate, &corrupt.url("/")).await, 502, "upstream", "cannot be read");
}

#[tokio::test]
async fn text_is_cut_at_2_mib_and_never_inside_a_character() {
    let gate = dialling("").await;
    let euros = |count| "€".repeat(count);
    for (served, kept, truncated) in [
        ("a".repeat(CUT), "a".repeat(CUT), false),
        ("a".repeat(CUT + 1), "a".repeat(CUT), true),
        (euros(CUT / 3 + 1), euros(CUT / 3), true),
    ] {
        let fetched = result(fetch(&gate, &Origin::fixed("text/plain", served).await.url("/")).await);
        assert!(fetched["content"] == kept && fetched["truncated"] == truncated, "{:.200}", fetched.to_string());
    }
}

#[tokio::test]
async fn an_endless_or_highly_compressed_answer_is_read_no_further_than_the_cut() {
    let gate = dialling("").await;
    let assert_cut = |reply| {
        let fetched = result(reply);
        assert_eq!((fetched["content"].as_str().unwrap().len(), &fetched["truncated"]), (CUT, &json!(true)));
    };
    let mut endless = Origin::dripping(Transport::Tls, "text/plain").await;
    let url = endless.url("/");
    let (reply, ()) = tokio::join!(fetch(&gate, &url), async {
        let mut feed = endless.feed().await;
        let pour = async { while feed.try_send(vec![b'a'; 1 << 16]).await {} };
        soon("the daemon to hang up", pour).await;
    });
    assert_cut(reply);

    // 16 GiB in all.
    let bomb = encode("zstd", &vec![b'a'; 8 << 20]).await.repeat(2048);
    let page = Origin::start(Transport::Tls, move |_| answer(200, &[("content-encoding", "zstd")], bomb.clone())).await;
    assert_cut(fetch(&gate, &page.url("/")).await);
}

#[tokio::test]
async fn a_silent_or_slow_server_meets_the_deadline() {
    let gate = dialling(r#"timeouts.tool = "300ms""#).await;
    let silent = Origin::serve(Transport::Plain, |_| std::future::pending()).await;
    register(&gate, "server", "silent", &silent.url("/mcp")).await;
    for tool in ["web_fetch", "http_request", "http_head"] {
        assert_error(&builtin(&gate, tool, json!({"url": silent.url("/")})).await, 504, "timeout", "[timeouts] tool");
    }
    assert_error(&invoke(&gate.client(), "silent", "read", json!({})).await, 504, "timeout", "[timeouts] tool");

    let slow = Origin::start(Transport::Plain, |_| {
        let (mut feed, body) = drip();
        tokio::spawn(async move {
            while feed.try_send(".").await {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        });
        respond("text/plain", body)
    });
    assert_error(&fetch(&gate, &slow.await.url("/")).await, 504, "timeout", "300ms");
    gate.records("kind=call&status=failed", 5).await;
}

#[tokio::test]
async fn http_head_drops_cookies_and_credentials() {
    let gate = dialling("").await;
    let hidden =
        ["set-cookie", "authorization", "www-authenticate", "x-api-key", "x-amz-security-token", "x-session-id"];
    let headers =
        [hidden.map(|name| (name, "hunter2")).as_slice(), &[("etag", "v1"), ("vary", "a"), ("vary", "b")]].concat();
    let page = Origin::start(Transport::Tls, move |_| answer(401, &headers, "")).await;

    let head = result(builtin(&gate, "http_head", json!({"url": page.url("/")})).await);
    assert_eq!(head["status"], 401);
    assert_fields(&head["headers"], json!({"etag": "v1", "vary": "a, b"}));
    assert!(!head.to_string().contains("hunter2"), "{head}");
}
