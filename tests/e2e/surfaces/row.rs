//! A row of the table: rules, requests, and what must come of each call. It is checked alike on every surface.

use super::server::text_in;
use super::*;

#[derive(Clone, Copy)]
pub enum Rule {
    /// `may-TOOL`
    Allow(&'static str),
    /// `no-TOOL`
    Deny(&'static str),
    /// `ask-TOOL`
    Ask(&'static str),
    /// `few-TOOL`, of so many an hour.
    Quota(&'static str, u32),
    /// The same rule, with a comparison that only the second request meets.
    Where(&'static Rule),
    /// The same rule on `local:shell`, for the command of the second request. `wipe` is mapped to it.
    Command(&'static Rule),
    /// `closed`
    DenyHost,
    /// `closed`, for these methods.
    DenyMethods(&'static [&'static str]),
    Monitor,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Admin {
    Approves,
    Edits,
    Rejects,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Runs,
    Denied,
    Rejected,
    OverQuota,
    Blocked,
    HostDenied,
    /// Refused only because another call of its batch was.
    Bystander,
}

#[derive(Clone)]
pub struct Call {
    tool: &'static str,
    outcome: Outcome,
    admin: Option<Admin>,
    /// The record's fields. Those of `rule`, `verdict`, `monitored` and `over_limit` that are left out must be unset.
    record: Value,
}

pub fn call(tool: &'static str, outcome: Outcome, record: Value) -> Call {
    Call { tool, outcome, admin: None, record }
}

impl Call {
    pub fn after(self, admin: Admin) -> Self {
        Self { admin: Some(admin), ..self }
    }
}

pub struct Row {
    pub name: &'static str,
    pub surfaces: &'static [Surface],
    pub rules: Vec<Rule>,
    /// One after the other. Several calls in one are a batch.
    pub requests: Vec<Vec<Call>>,
}

#[derive(Clone, Copy)]
struct Cell<'a>(&'a Row, Surface);

impl Debug for Cell<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "'{}' on {:?}", self.0.name, self.1)
    }
}

/// Runs every row on each of its surfaces.
pub async fn check(rows: &[Row]) {
    let mut gate = daemon("").await;
    let cells: Vec<_> = rows.iter().flat_map(|row| row.surfaces.iter().map(move |&on| Cell(row, on))).collect();
    let (turns, counted) = (tokio::sync::Semaphore::new(8), AtomicUsize::new(0));
    for_each(&cells, async |Cell(row, surface)| {
        let _turn = turns.acquire().await;
        counted.fetch_add(check_cell(row, &Scene::new(&gate, surface).await).await, Relaxed);
    })
    .await;
    // A stop writes whatever is still owed, so a call's second record cannot hide by coming late.
    gate.restart().await;
    gate.records("kind=call", counted.into_inner()).await;
}

/// Returns how many call records it has accounted for.
async fn check_cell(row: &Row, scene: &Scene<'_>) -> usize {
    set_up(&row.rules, scene).await;
    let (mut ran, mut recorded) = (Vec::new(), Vec::new());
    for (request, calls) in row.requests.iter().enumerate() {
        let text = |(index, call): (usize, &Call)| {
            format!("{request}.{index} {}", if call.outcome == Outcome::Blocked { "secret" } else { "plain" })
        };
        let texts: Vec<_> = calls.iter().enumerate().map(text).collect();
        for ((call, told), text) in calls.iter().zip(send(scene, calls, &texts).await).zip(texts) {
            check_told(scene.surface, call, &told);
            let text = if call.admin == Some(Admin::Edits) { edited(&text) } else { text };
            ran.extend((call.outcome == Outcome::Runs).then(|| text.clone()));
            recorded.push((call, text));
        }
        assert_eq!(scene.ran(), ran, "the calls that reached the server");
    }
    if let [(call, _)] = recorded[..]
        && call.outcome == Outcome::HostDenied
    {
        return check_denied_host(scene, call).await;
    }
    let records = scene.call_records(recorded.len()).await;
    for (call, text) in &recorded {
        let record = records.iter().find(|record| text_in(&record["arguments"]) == *text);
        check_record(scene, call, record.unwrap_or_else(|| panic!("no record of {text} in {records:#?}")));
    }
    records.len() + if scene.surface == HttpRequest { check_carriers(row, scene).await } else { 0 }
}

async fn set_up(rules: &[Rule], scene: &Scene<'_>) {
    let mut file = scene.rules(&rules.iter().filter_map(|rule| policy(rule, scene)).collect::<Vec<_>>());
    if rules.iter().any(|rule| matches!(rule, Rule::Command(_))) {
        file["tools"] = json!([{"name": "mcp:notes:wipe", "kind": "shell", "field": "message.parts.text"}]);
    }
    scene.api("PUT", "rules", file).await;
    for rule in rules {
        match *rule {
            Rule::Monitor => drop(scene.api("PUT", "mode", json!({"mode": "monitor"})).await),
            Rule::DenyHost => scene.deny_host().await,
            Rule::DenyMethods(methods) => {
                let when = json!({"method": methods, "path": [scene.path.to_owned() + "/**", "/v1/**"]});
                let rule = json!({"name": "closed", "action": "deny", "host": "localhost", "when": when});
                scene.api("POST", "host-rules", rule).await;
            }
            _ => {}
        }
    }
}

fn policy(rule: &Rule, scene: &Scene<'_>) -> Option<Value> {
    let narrowed = |rule, fields: Value| {
        let mut policy = policy(rule, scene)?;
        policy.as_object_mut()?.extend(fields.as_object()?.clone());
        Some(policy)
    };
    match *rule {
        Rule::Allow(tool) => Some(scene.policy(&format!("may-{tool}"), "allow", tool)),
        Rule::Deny(tool) => Some(scene.policy(&format!("no-{tool}"), "deny", tool)),
        Rule::Ask(tool) => Some(scene.policy(&format!("ask-{tool}"), "ask", tool)),
        Rule::Quota(tool, n) => Some(scene.quota(&format!("few-{tool}"), tool, &format!("{n}/hour"))),
        Rule::Where(rule) => narrowed(rule, json!({"when": {"where": "message.parts.text like 1.*"}})),
        Rule::Command(rule) => narrowed(rule, json!({"tool": "local:shell", "when": {"command": "1.0 plain"}})),
        Rule::Monitor | Rule::DenyHost | Rule::DenyMethods(_) => None,
    }
}

fn edited(text: &str) -> String {
    format!("{text}, edited")
}

/// Sends one request, and plays the admin for the call in it that needs one.
async fn send(scene: &Scene<'_>, calls: &[Call], texts: &[String]) -> Vec<Told> {
    let batch: Vec<_> = calls.iter().zip(texts).map(|(call, text)| (call.tool, text.as_str())).collect();
    let asked = calls.iter().zip(texts).find_map(|(call, text)| Some((call, call.admin?, text)));
    let Some((call, admin, text)) = asked else { return scene.unasked(scene.batch(&batch)).await };
    let before = scene.ran();
    let answer = async |approval: Value| {
        let rule = format!("ask-{}", call.tool);
        assert_fields(&approval, json!({"agent": "coder", "rule": rule, "arguments": arguments(text)}));
        assert_eq!(scene.ran(), before, "a call ran while its request waited");
        let (verb, body) = match admin {
            Admin::Approves => ("approve", json!({})),
            Admin::Edits => ("approve", json!({"arguments": arguments(&edited(text))})),
            Admin::Rejects => ("reject", json!({"reason": "not today"})),
        };
        scene.answer(&approval, verb, body).await.expect(200, "");
    };
    scene.asked(scene.batch(&batch), answer).await
}

fn check_told(surface: Surface, call: &Call, told: &Told) {
    let rule = call.record["rule"].as_str();
    let name = rule.unwrap_or_default();
    let (status, kind, words) = match call.outcome {
        Outcome::Runs => return assert_eq!(*told, Told::Ran),
        Outcome::Bystander => return told.assert_refused(""),
        Outcome::Denied => (403, "policy_denied", format!("was denied by Toolgate policy '{name}'")),
        Outcome::Rejected => (403, "policy_denied", format!("'{name}', and an admin rejected it: not today")),
        Outcome::OverQuota => (429, "rate_limited", format!("/hour in Toolgate policy '{name}'. Try again in")),
        Outcome::Blocked => (403, "guard_blocked", "secret".into()),
        Outcome::HostDenied => (403, "policy_denied", format!("is denied by Toolgate host rule '{name}'")),
    };
    told.assert_refused(&words);
    let is_error = match surface {
        A2aSend => true,
        Invoke | HttpRequest => call.outcome != Outcome::Blocked,
        _ => call.outcome == Outcome::HostDenied,
    };
    match told {
        Told::Error { status: got, kind: told_kind, rule: told_rule, .. } if is_error => {
            assert_eq!((*got, told_kind.as_str()), (status, kind));
            // A model API has its own form of error, with no place for a rule.
            assert_eq!(told_rule.as_deref(), rule.filter(|_| surface != Model));
        }
        // In the proxy's MCP result, a used-up quota is a policy's denial. stdio passes on the agent API's type.
        Told::Result { kind: told_kind, rule: told_rule, .. } if !is_error => {
            let kind = if call.outcome == Outcome::OverQuota && surface != Stdio { "policy_denied" } else { kind };
            assert_eq!((told_kind.as_str(), told_rule.as_deref()), (kind, rule));
        }
        Told::Words(_) if !is_error && matches!(surface, A2a | A2aRest | Model) => {}
        _ => panic!("{told:?} is not this surface's form of refusal"),
    }
}

fn status(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Runs => "completed",
        Outcome::Blocked => "blocked",
        _ => "denied",
    }
}

fn check_record(scene: &Scene<'_>, call: &Call, record: &Value) {
    let tool = match scene.surface {
        Model => format!("mcp__notes__{}", call.tool),
        A2a | A2aRest | A2aSend => "a2a:notes".into(),
        _ => format!("mcp:notes:{}", call.tool),
    };
    assert_fields(record, json!({"agent": "coder", "tool": tool, "status": status(call.outcome)}));
    for field in ["rule", "verdict", "monitored", "over_limit"] {
        assert_eq!(record[field], call.record[field], "{field} in {record}");
    }
    let is_by_an_admin = record["actor"].as_str().map(|actor| actor.starts_with("user:") || actor.starts_with("uid:"));
    assert_eq!(is_by_an_admin, call.admin.map(|_| true), "actor in {record}");
}

/// The proxy refuses a host before it reads a body, so there the one record is a request's.
async fn check_denied_host(scene: &Scene<'_>, call: &Call) -> usize {
    let is_call = matches!(scene.surface, Invoke | HttpRequest | A2aSend);
    let kind = if is_call { "call" } else { "request" };
    let expected = json!({"kind": kind, "status": "denied", "rule": call.record["rule"], "host": "localhost"});
    assert_fields(&scene.records("agent=coder", 1).await[0], expected);
    assert_eq!(scene.server.origin.connections(), 0);
    is_call.into()
}

/// Each `http_request` has a record too, which ends as the call that decided its fate.
async fn check_carriers(row: &Row, scene: &Scene<'_>) -> usize {
    let carriers = scene.records("kind=call&surface=builtin", row.requests.len()).await;
    for (carrier, calls) in carriers.iter().zip(&row.requests) {
        let deciding = calls.iter().find(|call| call.outcome != Outcome::Bystander).unwrap();
        assert_fields(carrier, json!({"tool": "mcp:yabanin:http_request", "status": status(deciding.outcome)}));
    }
    carriers.len()
}
