//! Every admin route. Who may use one is the type of its handler's first argument.

use super::{
    access::AnyAdmin,
    admin_tokens, agents, approvals, guard, orgs, policies, registry,
    reply::{Result, off_runtime, ok},
    rollout,
    rules::{self, Resource},
    runs, secrets, status,
    table::{self, Route, delete, get, patch, post, put},
    tokens, trail,
};
use crate::state::{Budgets, Hosts, Peers, Policies, Registered, RuleKind, Servers, Tools};
use http::StatusCode;
use toolgate_api::*;

const GONE: StatusCode = StatusCode::NO_CONTENT;

pub fn all() -> Vec<Route> {
    let groups = [
        deployment(),
        agents(),
        kind::<Policies, _>("ORG/tool-policies", "policies", "a policy"),
        policies(),
        kind::<Hosts, _>("ORG/host-rules", "host rules", "a host rule"),
        kind::<Tools, _>("ORG/tools", "tool mappings", "a tool mapping"),
        registry::<Servers>("ORG/servers", "MCP server"),
        registry::<Peers>("ORG/peers", "A2A peer"),
        rollout(),
        secrets(),
        kind::<Budgets, _>("ORG/budgets", "budgets", "a budget"),
        runs(),
    ];
    groups.into_iter().flatten().collect()
}

async fn openapi(_: AnyAdmin) -> Result {
    off_runtime(|| ok(table::document(all()))).await
}

fn deployment() -> Vec<Route> {
    vec![
        get("/api/status", status::status, "Show the daemon's state").gives::<Status>(),
        get("/api/fleet", status::fleet, "List the fleet's hosts").lists::<FleetHost>(),
        get("/api/me", status::me, "Show the caller's rights").gives::<Admin>(),
        get("/api/openapi.json", openapi, "Show this document").gives::<serde_json::Value>(),
        get("/api/organizations", orgs::list, "List the orgs in the caller's scope").lists::<Org>(),
        post("/api/organizations", orgs::add, "Add an org").takes::<NewOrg>().creates::<Org>(),
        get("ORG", orgs::show, "Show an org").gives::<Org>(),
        delete("ORG", orgs::remove, "Remove an org with its rules and admin tokens").query::<RemoveOrg>().empty(GONE),
        get("/api/audit", trail::list, "List audit records").query::<AuditQuery>().lists::<Record>(),
        get("/api/audit/verify", trail::verify, "Verify the audit trail's hash chain").gives::<Verification>(),
        get("/api/tool-guard", guard::show, "Show the guard, with an ETag").gives::<GuardConfig>(),
        put("/api/tool-guard", guard::save, "Save the guard")
            .header("If-Match", "The ETag that was loaded. If someone else has saved since, the answer is 409")
            .takes::<GuardConfig>()
            .gives::<GuardConfig>(),
        post("/api/tool-guard/test", guard::test, "Test a call against the guard or a draft")
            .takes::<GuardTest>()
            .gives::<GuardTestResult>(),
        get("/api/admin-tokens", admin_tokens::list, "List admin tokens").lists::<AdminToken>(),
        post("/api/admin-tokens", admin_tokens::add, "Add an admin token")
            .takes::<NewAdminToken>()
            .creates::<AdminToken>(),
        delete("/api/admin-tokens/{name}", admin_tokens::remove, "Remove an admin token").empty(GONE),
        post("/api/console/login-link", status::login_link, "Make a one-time login link").creates::<ConsoleLink>(),
        get("/api/ca", status::ca, "Show the CA").gives::<CaInfo>(),
        post("/api/ca/rotate", status::rotate_ca, "Make a new CA").takes::<RotateCa>().gives::<CaInfo>(),
    ]
}

fn agents() -> Vec<Route> {
    vec![
        get("ORG/agents", agents::list, "List agents").lists::<Agent>(),
        post("ORG/agents", agents::add, "Add an agent").takes::<NewAgent>().creates::<AgentToken>(),
        get("ORG/agents/{agent}", agents::show, "Show an agent").gives::<Agent>(),
        patch("ORG/agents/{agent}", agents::update, "Change where an agent works")
            .takes::<AgentPatch>()
            .gives::<Agent>(),
        delete("ORG/agents/{agent}", agents::remove, "Remove an agent").empty(GONE),
        post("ORG/agents/{agent}/rotate", agents::rotate, "Replace all of an agent's tokens").gives::<AgentToken>(),
        put("ORG/agents/{agent}/token", agents::set_token, "Replace them with a given one")
            .takes::<OwnToken>()
            .gives::<Agent>(),
        post("ORG/agents/{agent}/freeze", agents::freeze, "Cut an agent off").gives::<Agent>(),
        post("ORG/agents/{agent}/thaw", agents::thaw, "Serve a frozen agent again").gives::<Agent>(),
        post("ORG/agents/{agent}/tokens", tokens::add, "Mint a further token")
            .takes::<NewAgentToken>()
            .creates::<AgentToken>(),
        delete("ORG/agents/{agent}/tokens/{token_id}", tokens::remove, "End a token").empty(GONE),
        post("ORG/agents/{agent}/tokens/{token_id}/hold", tokens::hold, "Keep a leased token while the answer is open")
            .empty(StatusCode::OK),
    ]
}

/// The routes that every kind of rule has.
fn kind<K: RuleKind<Rule = R>, R: Resource>(all: &str, plural: &str, singular: &str) -> Vec<Route> {
    let one = &format!("{all}/{{name}}");
    vec![
        get(all, rules::list::<K>, &format!("List {plural}")).defines::<R::View>().lists::<Row<R::View>>(),
        post(all, rules::add::<K, R>, &format!("Add {singular}")).takes::<R::New>().creates::<Saved<R::View>>(),
        get(one, rules::show::<K>, &format!("Show {singular}")).gives::<Row<R::View>>(),
        delete(one, rules::remove::<K>, &format!("Remove {singular}")).empty(GONE),
    ]
}

fn policies() -> Vec<Route> {
    vec![
        patch("ORG/tool-policies/{name}", policies::update, "Change a policy")
            .takes::<PolicyPatch>()
            .gives::<Saved<Policy>>(),
        get("ORG/tool-policies/presets", policies::list_presets, "List presets").lists::<Preset>(),
        post("ORG/tool-policies/presets/{preset}", policies::apply_preset, "Add a preset's policies")
            .gives::<PresetApplied>(),
        delete("ORG/tool-policies/presets/{preset}", policies::remove_preset, "Remove a preset's policies").empty(GONE),
        put("ORG/host-rules/{name}", rules::replace::<Hosts, _>, "Replace a host rule")
            .takes::<HostRule>()
            .gives::<Saved<HostRule>>(),
        put("ORG/budgets/{name}", rules::replace::<Budgets, _>, "Replace a budget")
            .takes::<Budget>()
            .gives::<Saved<Budget>>(),
        get("ORG/unmapped-tools", policies::unmapped_tools, "List tools with a command that nothing maps")
            .gives::<Vec<String>>(),
        post("ORG/explain", policies::explain, "Explain a call's verdict").takes::<Question>().gives::<Explanation>(),
    ]
}

fn registry<K: RuleKind<Rule = Registered>>(all: &str, noun: &str) -> Vec<Route> {
    let change = patch(&format!("{all}/{{name}}"), registry::update::<K>, &format!("Change an {noun}"));
    let mut routes = kind::<K, _>(all, &format!("{noun}s"), &format!("an {noun}"));
    routes.push(change.takes::<EndpointPatch>().gives::<Row<EndpointView>>());
    routes
}

fn runs() -> Vec<Route> {
    vec![
        get("ORG/runs", runs::list, "List runs, the latest first").query::<RunQuery>().lists::<Run>(),
        get("ORG/runs/{name}", runs::show, "Show what a run did").gives::<RunStory>(),
        delete("ORG/runs/{name}/labels", runs::clear, "Take a run's labels off").empty(GONE),
        get("ORG/usage", runs::usage, "Sum the tokens and cost of models' answers")
            .query::<UsageQuery>()
            .defines::<UsageKey>()
            .lists::<UsageRow>(),
        get("ORG/spending", runs::spending, "Show what is spent of each budget").lists::<Spending>(),
        get("ORG/servers/{name}/tools", registry::tools, "List a pinned server's tools").lists::<PinnedTool>(),
        post("ORG/servers/{name}/accept", registry::accept, "Accept changed or new tools")
            .takes::<AcceptTools>()
            .lists::<PinnedTool>(),
    ]
}

fn secrets() -> Vec<Route> {
    vec![
        get("ORG/secrets", secrets::list, "List secrets, without their values").lists::<Secret>(),
        post("ORG/secrets", secrets::add, "Add a secret").takes::<NewSecret>().creates::<Secret>(),
        get("ORG/secrets/{name}", secrets::show, "Show a secret, without its value").gives::<Secret>(),
        patch("ORG/secrets/{name}", secrets::update, "Change a secret").takes::<SecretPatch>().gives::<Secret>(),
        delete("ORG/secrets/{name}", secrets::remove, "Remove a secret").empty(GONE),
        get("ORG/leaks", secrets::leaks, "Show what becomes of keys that agents send").gives::<LeakSetting>(),
        put("ORG/leaks", secrets::set_leaks, "Ignore, record or refuse them")
            .takes::<LeakSetting>()
            .gives::<LeakSetting>(),
    ]
}

fn rollout() -> Vec<Route> {
    vec![
        get("ORG/mode", orgs::mode, "Show the mode").gives::<ModeSetting>(),
        put("ORG/mode", orgs::set_mode, "Enforce or monitor").takes::<ModeSetting>().gives::<ModeSetting>(),
        get("ORG/rules", rollout::export, "Export the rules").gives::<RulesFile>(),
        put("ORG/rules", rollout::apply, "Replace the rules").takes::<RulesFile>().gives::<Applied>(),
        post("ORG/rules/diff", rollout::diff, "Show what a file would change").takes::<RulesFile>().gives::<Applied>(),
        get("ORG/rules/suggest", trail::suggest, "Draft rules from recorded calls")
            .query::<Period>()
            .gives::<RulesFile>(),
        post("ORG/rules/replay", trail::replay, "Run recorded calls against a draft")
            .query::<Period>()
            .takes::<RulesFile>()
            .streams::<ReplayLine>(),
        get("ORG/history", rollout::history, "List recent changes to the rules").lists::<Revision>(),
        post("ORG/history/{revision}/rollback", rollout::rollback, "Go back to a revision's rules").gives::<Applied>(),
        get("ORG/approvals", approvals::list, "List waiting calls").lists::<Approval>(),
        post("ORG/approvals/{approval}/approve", approvals::approve, "Approve a call")
            .takes::<Approve>()
            .gives::<Approval>(),
        post("ORG/approvals/{approval}/reject", approvals::reject, "Reject a call")
            .takes::<Reject>()
            .gives::<Approval>(),
        get("ORG/standing-approvals", approvals::list_standing, "List approvals for a period")
            .lists::<StandingApproval>(),
        delete("ORG/standing-approvals/{approval}", approvals::revoke, "End an approval for a period").empty(GONE),
        get("ORG/stats", trail::stats, "Count tool calls").query::<Period>().gives::<Stats>(),
    ]
}
