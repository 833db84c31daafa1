//! Where the built-in tools may go: `[dial_out]`, host rules and redirects.

use super::*;

async fn lookup(gate: &Toolgate) -> Reply {
    builtin(gate, "dns_lookup", json!({"host": "localhost"})).await
}

#[tokio::test]
async fn the_proxys_exceptions_do_not_open_reserved_addresses_to_tools() {
    let (gate, page) = (Toolgate::start().await, Origin::mcp().await);
    let url = page.url("/");
    register(&gate, "server", "notes", &url).await;

    for tool in ["web_fetch", "http_request", "http_head"] {
        assert_error(
            &builtin(&gate, tool, json!({"url": url})).await,
            400,
            "ssrf_blocked",
            "[dial_out] allow_reserved",
        );
    }
    assert_error(&invoke(&gate.client(), "notes", "read", json!({})).await, 400, "ssrf_blocked", "[dial_out]");
    assert_eq!(result(lookup(&gate).await)["records"], json!([]));
    assert_eq!(page.connections(), 0);
    gate.records("kind=call&status=denied", 4).await;
    gate.client().get(&url).await.expect(202, "");

    gate.reload(LOOPBACK).await;
    assert_eq!(result(fetch(&gate, &url).await)["status"], 202);
    assert_eq!(result(lookup(&gate).await)["records"], json!(["127.0.0.1"]));
}

#[tokio::test]
async fn the_host_list_holds_for_requests_and_lookups() {
    let gate = Toolgate::with("dial_out = { hosts = ['127.0.0.1'], allow_reserved = ['127.0.0.0/8'] }").await;
    let page = Origin::start(Transport::Plain, |_| answer(200, &[], "hello")).await;

    assert_error(&fetch(&gate, &page.url("/")).await, 400, "ssrf_blocked", "[dial_out] hosts");
    assert_error(&lookup(&gate).await, 400, "ssrf_blocked", "[dial_out] hosts");
    assert_eq!(page.connections(), 0);
    assert_eq!(result(fetch(&gate, &format!("http://127.0.0.1:{}/", page.port)).await)["content"], "hello");
}

#[tokio::test]
async fn no_tool_reaches_the_daemons_own_listeners() {
    let gate = dialling("").await;
    for listener in [&gate.status().proxy, &gate.status().console, &gate.status().metrics] {
        assert_error(&fetch(&gate, &format!("http://{listener}/")).await, 400, "ssrf_blocked", "own listeners");
    }
}

#[tokio::test]
async fn five_redirects_are_followed_and_not_six() {
    let (gate, hops, page) = (dialling("").await, redirector().await, Origin::fixed("text/plain", "here").await);
    let five = format!("/301?/302?/303?/307?/308?{}", page.url("/end"));

    assert_fields(&result(fetch(&gate, &hops.url(&five)).await), json!({"url": page.url("/end"), "content": "here"}));
    assert_error(&fetch(&gate, &hops.url(&format!("/302?{five}"))).await, 502, "upstream", "more than 5");
    assert_eq!(page.seen().len(), 1);
}

#[tokio::test]
async fn each_redirect_is_judged_again() {
    let (page, hops) = (Origin::fixed("text/plain", "here").await, redirector().await);
    let gate = Toolgate::with(&format!("dial_out.allow_reserved = ['127.0.0.1:{}']", hops.port)).await;
    let via = |location: &str| hops.url(&format!("/302?{location}"));
    assert_error(&fetch(&gate, &via(&page.url("/"))).await, 400, "ssrf_blocked", "allow_reserved");

    gate.reload("dial_out = { hosts = ['localhost'], allow_reserved = ['127.0.0.0/8'] }").await;
    let unlisted = format!("https://127.0.0.1:{}/", page.port);
    assert_error(&fetch(&gate, &via(&unlisted)).await, 400, "ssrf_blocked", "[dial_out] hosts");
    for (scheme, cause) in [("https://user:pass@", "credentials"), ("ftp://", "http://")] {
        assert_error(&fetch(&gate, &via(&format!("{scheme}{}/", page.authority()))).await, 400, "bad_request", cause);
    }

    // Only the redirect holds the name, so only a second look by the guard can find it.
    let location = page.url("/?site=agency.gov");
    let hidden = Origin::start(Transport::Tls, move |_| answer(302, &[("location", &location)], "")).await;
    assert_blocked(&result(fetch(&gate, &hidden.url("/")).await));
    assert_eq!(hidden.seen().len(), 1);

    add_host_rule(&gate, "not-there", "deny", &page.authority()).await;
    assert_error(&fetch(&gate, &via(&page.url("/"))).await, 403, "policy_denied", "not-there");
    assert_eq!(page.connections(), 0);
}

#[tokio::test]
async fn a_redirect_keeps_or_drops_the_body_and_a_get_needs_its_own_allow() {
    let (gate, hops, page) = (dialling("").await, redirector().await, Origin::fixed("text/plain", "here").await);
    let post = async |status| post_json(&gate, &hops.url(&format!("/{status}?{}", page.url("/"))), json!([1])).await;

    for (status, method, body) in [(307, "POST", "[1]"), (308, "POST", "[1]"), (302, "GET", ""), (303, "GET", "")] {
        post(status).await.expect(200, "here");
        let seen = page.seen().pop().unwrap();
        assert_eq!((seen.method.as_str(), &seen.body[..]), (method, body.as_bytes()), "{status}");
    }
    gate.ctl(&["policy", "add", "one-get", "--allow", "yabanin:http_get", "--limit", "1/hour"]).await.ok();
    post(303).await.expect(200, "here");
    post(303).await.expect(429, "one-get");
    gate.ctl(&["policy", "remove", "one-get"]).await.ok();
    gate.deny("yabanin:http_get").await;
    assert_error(&post(303).await, 403, "policy_denied", "yabanin:http_get");
    assert_eq!(page.seen().len(), 5);
}
