//! Host rules on methods and paths.

use super::*;
use http::{Method, Request, Response};

fn request(method: Method, url: &str) -> Request<Body> {
    Request::builder().method(method).uri(url).body(full("")).unwrap()
}

#[tokio::test]
async fn each_request_of_a_connection_is_judged_even_under_a_tunnel_rule() {
    let (gate, origin) = (Toolgate::start().await, Origin::fixed("text/plain", "done").await);
    set_up(&gate, &["host add keep-repos --deny localhost --method delete --path /repos/**"]).await;
    assert!(ctl(&gate, "host add pinned --tunnel localhost").await.stderr.contains("'keep-repos' must read"));
    for client in [gate.client(), gate.client().with_h2()] {
        let mut connection = client.connect(&origin.url("/")).await;
        for (method, path) in [(Method::GET, "/repos/a"), (Method::DELETE, "/gists/a?x=/repos/a")] {
            connection.send(request(method, &origin.url(path))).await.expect(200, "done");
        }
        for path in ["/repos/a", "/x/../%52epos/a"] {
            client.send(request(Method::DELETE, &origin.url(path))).await.expect(403, "host rule 'keep-repos'");
        }
    }
    assert_eq!(origin.seen().len(), 4);
    gate.records("kind=request&status=completed", 4).await;
}

#[tokio::test]
async fn a_denied_host_is_opened_only_for_the_allowed_requests() {
    let (gate, origin) = (Toolgate::start().await, Origin::fixed("text/plain", "done").await);
    set_up(&gate, &["host add closed --deny *", "host add docs --allow localhost --method GET --path /docs/**"]).await;
    let client = gate.client();
    for (method, path) in [(Method::POST, "/docs/a"), (Method::GET, "/docs/../admin"), (Method::GET, "/")] {
        client.send(request(method, &origin.url(path))).await.expect(403, "host rule 'closed'");
    }
    assert_eq!(origin.connections(), 0);
    client.get(&origin.url("/docs/a")).await.expect(200, "done");
}

#[tokio::test]
async fn a_new_condition_cuts_an_open_tunnel() {
    let (gate, origin) = (Toolgate::start().await, RawOrigin::start().await);
    set_up(&gate, &[&format!("host add raw --tunnel {}", origin.authority())]).await;
    let (mut client, _server) = (gate.client().tunnel(&origin.authority()).await, origin.accept().await);
    set_up(&gate, &["host add no-deletes --deny * --method DELETE"]).await;
    assert_eq!(client.rest().await, "");
}

#[tokio::test]
async fn a_built_in_tool_and_its_redirects_meet_the_same_rules() {
    let gate = Toolgate::with("dial_out = { hosts = ['localhost'], allow_reserved = ['127.0.0.0/8'] }").await;
    let redirect = |_: &Seen| Response::builder().status(307).header("location", "/repos/a").body(full("")).unwrap();
    let origin = Origin::start(Transport::Tls, redirect).await;
    set_up(&gate, &["host add keep-repos --deny localhost --method DELETE --path /repos/**"]).await;
    for (path, dialled) in [("/repos/a", 0), ("/moved", 1)] {
        let params = json!({"method": "DELETE", "url": origin.url(path)});
        let call = json!({"server": "yabanin", "tool": "http_request", "params": params});
        gate.client().post("/api/mcp/invoke", call.to_string()).await.expect(403, "keep-repos");
        assert_eq!(origin.seen().len(), dialled);
    }
    let explain = async |method| {
        let arguments = json!({"url": origin.url("/repos/a")});
        ctl(&gate, &format!("--json policy explain yabanin:http_{method} --arguments '{arguments}'")).await.json()
    };
    assert_fields(&explain("delete").await, json!({"action": "allow", "outcome": "deny"}));
    assert_eq!(explain("get").await["outcome"], "allow");
}
