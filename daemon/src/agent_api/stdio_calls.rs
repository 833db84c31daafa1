//! Calls that run elsewhere, as under `toolgatectl mcp-stdio`: the daemon gives the verdict and is told the outcome.

use super::Context;
use crate::error::{Failure, Fault};
use crate::gate::{Call, Destination, Refused, Tool};
use crate::{limits, state::token};
use toolgate_api::{BUILTIN_SERVER, BatchVerdict, CallAllowed, CallBatch, CallOutcome, Ending, ToolCall, ToolNames};
use toolgate_wire::{Verdict, request::MAX_BATCH, request::RequestId};

pub async fn ask(cx: &Context, ToolCall { server, tool, params }: ToolCall) -> Result<Option<CallAllowed>, Failure> {
    let call = Call::new(Tool::Mcp(tool), super::arguments(params)?);
    Ok(judge(cx, destination(server)?, vec![call]).await?.pop())
}

pub async fn ask_batch(cx: &Context, CallBatch { server, calls }: CallBatch) -> Result<BatchVerdict, Failure> {
    if !(1..=MAX_BATCH).contains(&calls.len()) {
        return Err(Failure::bad_request(format!("calls: must have 1 to {MAX_BATCH} entries")));
    }
    let calls = calls.into_iter().map(|call| {
        Ok(Call { state: Some(call.request_state), ..Call::new(Tool::Mcp(call.tool), super::arguments(call.params)?) })
    });
    Ok(match judge(cx, destination(server)?, calls.collect::<Result<_, Failure>>()?).await {
        Ok(allowed) => BatchVerdict::Allowed(allowed),
        Err(refused) => BatchVerdict::Refused(refused.calls.iter().map(|own| Some(own.as_ref()?.detail())).collect()),
    })
}

async fn judge(cx: &Context, to: Destination, calls: Vec<Call>) -> Result<Vec<CallAllowed>, Refused> {
    let mut permit = cx.api.gate.judge(&cx.caller, to, calls).await?;
    let edit = |verdict| if let Verdict::Edit(arguments) = verdict { Some(arguments) } else { None };
    let edits = permit.take_edits().into_iter().map(edit);
    let allowed: Vec<_> = edits.map(|params| CallAllowed { id: token::random_id(), params }).collect();
    permit.await_reports(allowed.iter().map(|call| call.id.clone()));
    Ok(allowed)
}

pub fn end(cx: &Context, id: &str, outcome: CallOutcome) -> Result<(), Failure> {
    let (id, failed) = (RequestId::of_text(id), outcome.status == Ending::Failed);
    let was_open = cx.api.gate.agent(&cx.caller).report(&id, failed, outcome.request_state.as_deref());
    was_open.then_some(()).ok_or_else(|| Failure::new(Fault::NotFound, "this agent has no open call with that id"))
}

pub fn visible(cx: &Context, listed: ToolNames) -> Result<ToolNames, Failure> {
    let ToolNames { server, mut tools, definitions, last_page, instructions } = listed;
    let (gate, caller, to) = (&cx.api.gate, &cx.caller, &destination(server.clone())?);
    // Judging a name costs about as much as scanning this many bytes.
    let size = tools.len() * 256 + definitions.iter().map(String::len).sum::<usize>();
    let mut definitions = definitions.iter();
    let offered = |tool: &String| {
        gate.note_listed(caller, to, tool, definitions.next().map_or("", String::as_str))
            && gate.offers(caller, to, &Tool::Mcp(tool.clone()))
    };
    limits::scan(size, || tools.retain(offered));
    if last_page {
        gate.note_list_ended(caller, to);
    }
    let instructions = instructions.filter(|text| gate.note_instructions(caller, to, text));
    Ok(ToolNames { server, tools, instructions, ..ToolNames::default() })
}

fn destination(server: String) -> Result<Destination, Failure> {
    if server.eq_ignore_ascii_case(BUILTIN_SERVER) {
        return Err(Failure::bad_request("server: that is the name of the built-in tools; choose another"));
    }
    toolgate_policy::check_name("server", &server).map_err(|invalid| Failure::bad_request(invalid.to_string()))?;
    Ok(Destination::Stdio { server })
}
