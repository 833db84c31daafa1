//! Who may administer: permission and scope on every route.

use http::Request;
use std::collections::BTreeSet;
use toolgate_tests::*;

const NONE: Value = Value::Null;

#[derive(Clone, Copy, Debug)]
enum Needs {
    Any,
    Read,
    Write,
    GlobalRead,
    GlobalWrite,
}

const ROUTES: &[(Needs, &str)] = &[
    (
        Needs::Any,
        "GET /api/status, GET /api/me, GET /api/openapi.json, GET /api/organizations, GET /api/audit, GET /api/ca,
        GET /api/tool-guard, POST /api/tool-guard/test, POST /api/console/login-link",
    ),
    (
        Needs::Read,
        "GET ORG, GET ORG/mode, GET ORG/agents, GET ORG/agents/{agent}, GET ORG/tool-policies,
        GET ORG/tool-policies/{name}, GET ORG/tool-policies/presets, POST ORG/explain, GET ORG/host-rules,
        GET ORG/host-rules/{name}, GET ORG/servers, GET ORG/servers/{name}, GET ORG/peers, GET ORG/peers/{name},
        GET ORG/rules, POST ORG/rules/diff, GET ORG/rules/suggest, POST ORG/rules/replay, GET ORG/history,
        GET ORG/approvals, GET ORG/standing-approvals, GET ORG/stats, GET ORG/tools, GET ORG/tools/{name},
        GET ORG/unmapped-tools, GET ORG/secrets, GET ORG/secrets/{name}, GET ORG/leaks, GET ORG/budgets,
        GET ORG/budgets/{name}, GET ORG/runs, GET ORG/runs/{name}, GET ORG/usage, GET ORG/spending,
        GET ORG/servers/{name}/tools",
    ),
    (
        Needs::Write,
        "PUT ORG/mode, POST ORG/agents, DELETE ORG/agents/{agent}, POST ORG/agents/{agent}/rotate,
        POST ORG/agents/{agent}/freeze, POST ORG/agents/{agent}/thaw, POST ORG/agents/{agent}/tokens,
        DELETE ORG/agents/{agent}/tokens/{token_id}, POST ORG/agents/{agent}/tokens/{token_id}/hold,
        POST ORG/tool-policies, PATCH ORG/tool-policies/{name}, DELETE ORG/tool-policies/{name},
        POST ORG/tool-policies/presets/{preset}, POST ORG/host-rules, DELETE ORG/host-rules/{name},
        POST ORG/servers, PATCH ORG/servers/{name}, DELETE ORG/servers/{name}, POST ORG/peers,
        PATCH ORG/peers/{name}, DELETE ORG/peers/{name}, PUT ORG/rules, POST ORG/history/{revision}/rollback,
        POST ORG/approvals/{approval}/approve, POST ORG/approvals/{approval}/reject,
        DELETE ORG/standing-approvals/{approval}, DELETE ORG/tool-policies/presets/{preset}, POST ORG/tools,
        DELETE ORG/tools/{name}, PATCH ORG/agents/{agent}, POST ORG/secrets, PATCH ORG/secrets/{name},
        DELETE ORG/secrets/{name}, PUT ORG/leaks, PUT ORG/host-rules/{name}, PUT ORG/budgets/{name}, POST ORG/budgets, DELETE ORG/budgets/{name},
        DELETE ORG/runs/{name}/labels, POST ORG/servers/{name}/accept, PUT ORG/agents/{agent}/token",
    ),
    (Needs::GlobalRead, "GET /api/audit/verify, GET /api/fleet, GET /api/admin-tokens"),
    (
        Needs::GlobalWrite,
        "POST /api/organizations, DELETE ORG, PUT /api/tool-guard, POST /api/admin-tokens,
        DELETE /api/admin-tokens/{name}, POST /api/ca/rotate",
    ),
];

/// The holder of an admin token, on the console's port.
struct Holder<'a> {
    gate: &'a Toolgate,
    token: String,
}

impl<'a> Holder<'a> {
    async fn new(gate: &'a Toolgate, permission: &str, scope: Option<&str>) -> Self {
        let name = format!("{permission}-{}", scope.unwrap_or("global"));
        let new = json!({"name": name, "permission": format!("config:{permission}"), "scope": scope});
        Self { gate, token: gate.api("POST", "/api/admin-tokens", new).await["token"].as_str().unwrap().into() }
    }

    async fn ask(&self, method: &str, path: &str, body: Value) -> Reply {
        let console = &self.gate.status().console;
        let request = Request::builder().method(method).uri(path).header("host", console);
        let request = request.header("authorization", format!("Bearer {}", self.token));
        let content = if body.is_null() { String::new() } else { body.to_string() };
        let request = request.header("content-type", "application/json").body(full(content)).unwrap();
        Connection::over(Raw::connect(console.parse().unwrap()).await, false).await.send(request).await
    }
}

#[tokio::test]
async fn every_route_checks_permission_and_scope() {
    let gate = Toolgate::start().await;
    gate.api("POST", "/api/organizations", json!({"name": "other"})).await;
    let routes = ROUTES.iter().flat_map(|(needs, routes)| routes.split(',').map(|route| (*needs, route.trim())));
    let routes: Vec<_> =
        routes.map(|(needs, route)| (needs, route.replace("ORG", "/api/organizations/{id}"))).collect();

    let document = gate.api("GET", "/api/openapi.json", NONE).await;
    let documented = document["paths"].as_object().unwrap().iter().flat_map(|(path, item)| {
        item.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    assert_eq!(documented.collect::<BTreeSet<_>>(), routes.iter().map(|(_, route)| route.clone()).collect());

    let agent = Holder { gate: &gate, token: gate.add_agent("bot").await };
    for scope in [None, Some("default"), Some("other")] {
        for permission in ["read", "write"] {
            let holder = Holder::new(&gate, permission, scope).await;
            let (writes, covers, global) = (permission == "write", scope != Some("other"), scope.is_none());
            for (needs, route) in &routes {
                let allowed = match needs {
                    Needs::Any => true,
                    Needs::Read => covers,
                    Needs::Write => covers && writes,
                    Needs::GlobalRead => global,
                    Needs::GlobalWrite => global && writes,
                };
                let route = route.replace("{id}", "default").replace(['{', '}'], "");
                let (method, path) = route.split_once(' ').unwrap();
                let reply = holder.ask(method, path, NONE).await;
                let is_served = ![401, 403, 405].contains(&reply.status) && !reply.text().contains("no route");
                let is_right = if allowed { is_served && reply.status < 500 } else { reply.status == 403 };
                assert!(is_right, "{route} with {permission} on {scope:?}: {reply:?}");
                agent.ask(method, path, NONE).await.expect(401, "admin token");
            }
        }
    }
}

#[tokio::test]
async fn a_scoped_admin_sees_only_its_org() {
    let gate = Toolgate::start().await;
    gate.api("POST", "/api/organizations", json!({"name": "team"})).await;
    gate.deny("wipe").await;
    let holder = Holder::new(&gate, "read", Some("team")).await;
    for route in ["/api/organizations", "/api/audit"] {
        let seen = holder.ask("GET", route, NONE).await.expect(200, "team").json();
        assert_eq!(seen.as_array().unwrap().len(), 1, "{seen}");
    }
    assert_eq!(holder.ask("GET", "/api/status", NONE).await.json()["modes"], json!({"team": "enforce"}));
    holder.ask("GET", "/api/audit?org=default", NONE).await.expect(403, "scoped");
    holder.ask("GET", "/api/organizations/unknown", NONE).await.expect(403, "scoped");

    gate.api("DELETE", "/api/organizations/team", NONE).await;
    holder.ask("GET", "/api/me", NONE).await.expect(401, "");
}

#[tokio::test]
async fn tunnels_and_uids_need_global_scope_on_any_route() {
    let gate = Toolgate::start().await;
    let holder = Holder::new(&gate, "write", Some("default")).await;
    let refused = async |method: &str, route: &str, body: Value| {
        holder.ask(method, &format!("{ORG}/{route}"), body).await.expect(403, "global scope");
    };
    let tunnel = json!({"name": "t", "host": "a.test", "action": "tunnel"});
    let file = |hosts: Value| json!({"version": 1, "hosts": hosts});
    refused("POST", "host-rules", tunnel.clone()).await;
    refused("PUT", "rules", file(json!([tunnel]))).await;
    refused("POST", "agents", json!({"id": "bot", "uid": 54321})).await;

    let with_tunnel = gate.api("PUT", &format!("{ORG}/rules"), file(json!([tunnel]))).await["revision"].take();
    gate.api("POST", &format!("{ORG}/agents"), json!({"id": "bot", "uid": 54321})).await;
    refused("DELETE", "agents/bot", NONE).await;
    refused("DELETE", "host-rules/t", NONE).await;
    refused("PUT", "rules", file(json!([{"name": "t", "host": "*", "action": "tunnel"}]))).await;
    let beside = file(json!([tunnel, {"name": "d", "host": "b.test", "action": "deny"}]));
    holder.ask("PUT", &format!("{ORG}/rules"), beside).await.expect(200, "b.test");

    gate.api("DELETE", &format!("{ORG}/host-rules/t"), NONE).await;
    refused("POST", &format!("history/{with_tunnel}/rollback"), NONE).await;
}
