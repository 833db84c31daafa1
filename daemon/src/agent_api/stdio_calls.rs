//! Calls that run elsewhere, as under `toolgatectl mcp-stdio`: the daemon gives the verdict and is told the outcome.

use super::{Context, bad_request};
use crate::gate::{Call, Permit};
use crate::{error::Refusal, identity::AgentKey, state::token};
use parking_lot::Mutex;
use std::collections::{HashMap, VecDeque};
use tokio_util::task::AbortOnDropHandle;
use toolgate_api::{BUILTIN_SERVER, CallAllowed, CallOutcome, Callee, Ending, ErrorType, ToolCall, ToolNames};

/// Past this, an agent's oldest call is recorded as having had no outcome.
const MAX_OPEN_PER_AGENT: usize = 1024;
const NO_OUTCOME: &str = "no outcome was reported";

#[derive(Default)]
pub struct OpenCalls(Mutex<HashMap<AgentKey, VecDeque<OpenCall>>>);

struct OpenCall {
    id: String,
    permit: Permit,
    _expiry: AbortOnDropHandle<()>,
}

impl OpenCalls {
    /// Returns the call that had to make room.
    fn add(&self, agent: AgentKey, call: OpenCall) -> Option<OpenCall> {
        let mut all = self.0.lock();
        let calls = all.entry(agent).or_default();
        calls.push_back(call);
        if calls.len() > MAX_OPEN_PER_AGENT { calls.pop_front() } else { None }
    }

    fn take(&self, agent: &AgentKey, id: &str) -> Option<Permit> {
        let mut all = self.0.lock();
        let calls = all.get_mut(agent)?;
        let call = calls.remove(calls.iter().position(|call| call.id == id)?)?;
        if calls.is_empty() {
            all.remove(agent);
        }
        Some(call.permit)
    }
}

pub async fn ask(cx: &Context, ToolCall { server, tool, params }: ToolCall) -> Result<CallAllowed, Refusal> {
    check_name(&server)?;
    let call =
        Call { callee: callee(&server, tool), arguments: super::arguments(params)?.into(), target: None, path: None };
    let mut permit = cx.daemon.gate.judge(&cx.caller, call).await?;
    let arguments = permit.take_arguments();
    let allowed = CallAllowed { id: token::random_id(), params: permit.was_edited().then_some(arguments) };

    let _expiry = AbortOnDropHandle::new(tokio::spawn(expire(cx.clone(), allowed.id.clone())));
    let call = OpenCall { id: allowed.id.clone(), permit, _expiry };
    if let Some(oldest) = cx.daemon.tools.open_calls.add(cx.caller.key(), call) {
        oldest.permit.fail(NO_OUTCOME);
    }
    Ok(allowed)
}

async fn expire(cx: Context, id: String) {
    let patience = cx.daemon.settings().config.timeouts.upstream_idle;
    let _ = tokio::time::timeout(patience, cx.daemon.stopping.cancelled()).await;
    if let Some(permit) = cx.daemon.tools.open_calls.take(&cx.caller.key(), &id) {
        permit.fail(NO_OUTCOME);
    }
}

pub fn end(cx: &Context, id: &str, outcome: CallOutcome) -> Result<(), Refusal> {
    let permit = cx.daemon.tools.open_calls.take(&cx.caller.key(), id);
    let permit = permit.ok_or_else(|| Refusal::new(ErrorType::NotFound, "this agent has no open call with that id"))?;
    match outcome.status {
        Ending::Completed => permit.complete(),
        Ending::Failed => permit.fail("reported as failed"),
    }
    Ok(())
}

pub fn visible(cx: &Context, mut listed: ToolNames) -> Result<ToolNames, Refusal> {
    check_name(&listed.server)?;
    let offered = |tool: &String| cx.daemon.gate.offers(&cx.caller, &callee(&listed.server, tool.clone()));
    // Judging a name costs about as much as scanning this many bytes.
    crate::limits::scan(listed.tools.len() * 256, || listed.tools.retain(offered));
    Ok(listed)
}

fn callee(server: &str, tool: String) -> Callee {
    Callee::Mcp { tool, host: None, server: Some(server.into()) }
}

fn check_name(server: &str) -> Result<(), Refusal> {
    if server.eq_ignore_ascii_case(BUILTIN_SERVER) {
        return Err(bad_request("server: that is the name of the built-in tools; choose another"));
    }
    toolgate_policy::check_name("server", server).map_err(|invalid| bad_request(invalid.to_string()))
}
