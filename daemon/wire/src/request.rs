//! Reads the tool calls in what an agent sends: an HTTP body, a line on stdio or a WebSocket message.
//!
//! Servers disagree about broken or unusual JSON. So the search for a call is as lenient as any of them, and a call
//! that is found must be JSON with one meaning, or the request is refused.

mod answer;
mod envelope;

use std::borrow::Cow;
use std::ops::Range;

use serde_json::json;

pub use self::answer::Answer;
pub use self::envelope::MAX_BATCH;
use self::envelope::{Message, Method, Survey};
use crate::json::{self, Charset, Checked, Valid};
pub use crate::mcp::RequestId;
use crate::{a2a, mcp};

/// What a request's head says about its body. Empty for stdio and WebSocket messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Head<'a> {
    pub path: &'a str,
    pub content_type: Option<&'a str>,
    pub mcp_method: Option<&'a str>,
    pub mcp_name: Option<&'a str>,
}

#[derive(Debug)]
pub enum Reading {
    /// Holds no call, and passes untouched.
    Other,
    /// Holds no call, but asks for a tool list or a server's instructions.
    Mcp,
    /// Holds no call, but asks how one that runs as a task is doing.
    TaskPoll,
    Calls(Calls),
}

/// The calls of one request, and what is needed to answer or edit it.
#[derive(Clone, Debug)]
pub struct Calls {
    pub calls: Vec<Call>,
    /// One for each call.
    sites: Vec<Site>,
    /// The ids of a batch's other requests.
    others: Vec<RequestId>,
    binding: Binding,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub target: Target,
    pub id: Option<RequestId>,
    /// A tool's arguments, or a send's params.
    pub arguments: Checked,
    /// The `requestState` of a further round of input, or else empty.
    pub state: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Tool(String),
    /// An A2A send, which does not name its agent.
    Peer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Binding {
    Single,
    Batch,
    Rest(a2a::Version),
}

#[derive(Clone, Debug)]
struct Site {
    /// Where the arguments are in the body. If the call has none, the empty place where they would go.
    arguments: Range<usize>,
    method: Method,
    asks_for_task: bool,
}

/// A request that may hold a call, but not one that can be judged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("the body may hold a tool call but is not one valid JSON value ({0}); send one standard JSON message")]
    Syntax(String),
    #[error("the body may hold a tool call but is not UTF-8; send it as UTF-8")]
    NotUtf8,
    #[error("the body cannot be checked for tool calls in the charset that Content-Type declares; send it as UTF-8")]
    Charset,
    #[error("the tool call has {0:?} more than once, in some spelling; send it once")]
    Repeated(&'static str),
    #[error("the tool call's {field} must be {expected}")]
    Field { field: &'static str, expected: &'static str },
    #[error("the tool call's arguments cannot be checked ({0}); use each key once, and at most 127 levels of nesting")]
    Arguments(String),
    #[error("a batch with a tool call may have at most {MAX_BATCH} messages; send smaller batches")]
    Batch,
    #[error("a request with a tool call may have at most {} JSON values; send bulk data as a string", json::MAX_VALUES)]
    Values,
    #[error("the {0} header does not agree with the body; make them agree, or leave the header out")]
    Header(&'static str),
    #[error("the path is an A2A send but the body is a JSON-RPC call; send it to the agent's JSON-RPC URL")]
    TwoBindings,
}

impl Unreadable {
    /// Without the parser's own words, which may quote the request.
    pub fn without_quotes(&self) -> Self {
        match self {
            Self::Syntax(_) => Self::Syntax("…".into()),
            Self::Arguments(_) => Self::Arguments("…".into()),
            own_words => own_words.clone(),
        }
    }
}

/// Whether the head alone says that the body may be a call, so that it must be held whatever it starts with.
pub fn carries_calls(head: &Head) -> bool {
    announces_call(head) || rest_method(head).is_some() || Charset::of(head.content_type) == Charset::Opaque
}

/// Reads a whole body, after any content coding has been undone.
pub fn read(head: &Head, body: &[u8]) -> Result<Reading, Unreadable> {
    if body.is_empty() {
        return Ok(Reading::Other);
    }
    let legacy = match Charset::of(head.content_type) {
        Charset::Opaque => return Err(Unreadable::Charset),
        Charset::Legacy(encoding) if !body.is_ascii() => Some(encoding),
        _ => None,
    };
    let reading = match (read_json_rpc(body)?, rest_method(head)) {
        (Reading::Calls(_), Some(_)) => return Err(Unreadable::TwoBindings),
        (_, Some(method)) => Reading::Calls(read_rest(body, method)?),
        (reading, None) => reading,
    };
    if let Some(encoding) = legacy {
        // One server goes by the label and another does not, so the call would have two meanings.
        let decoded = encoding.decode_without_bom_handling(body).0;
        if matches!(reading, Reading::Calls(_)) || matches!(read_json_rpc(decoded.as_bytes())?, Reading::Calls(_)) {
            return Err(Unreadable::Charset);
        }
    }
    match &reading {
        Reading::Calls(calls) => calls.check_headers(head)?,
        _ if announces_call(head) => return Err(Unreadable::Header("Mcp-Method")),
        _ => {}
    }
    Ok(reading)
}

fn announces_call(head: &Head) -> bool {
    head.mcp_method.is_some_and(|method| Method::named(method) == Method::Call)
}

fn rest_method(head: &Head) -> Option<Method> {
    a2a::rest_send(head.path).map(|streams| if streams { Method::Stream } else { Method::Send })
}

fn read_json_rpc(body: &[u8]) -> Result<Reading, Unreadable> {
    let mut reading = Reading::Other;
    for text in json::texts(body) {
        let survey = Survey::of(text.trim_start_matches('\u{feff}'));
        match (survey.calls, &survey.flaw, &text) {
            (false, ..) if survey.asks == Method::List => reading = Reading::Mcp,
            (false, ..) if survey.asks == Method::TaskPoll => reading = Reading::TaskPoll,
            (false, ..) => {}
            (true, Some(_), _) if !has_call_beside_nan(&text) => {}
            (true, _, Cow::Owned(_)) => return Err(Unreadable::NotUtf8),
            (true, Some(flaw), _) => return Err(Unreadable::Syntax(flaw.clone())),
            (true, None, _) => return Calls::of(&survey, body).map(Reading::Calls),
        }
    }
    Ok(reading)
}

/// Python writes `NaN` and `Infinity`. With numbers in their place, the structure shows where a method really stands.
fn has_call_beside_nan(text: &str) -> bool {
    Survey::of(&text.trim_start_matches('\u{feff}').replace("NaN", "0").replace("Infinity", "0")).calls
}

fn read_rest(body: &[u8], method: Method) -> Result<Calls, Unreadable> {
    let text = body.strip_prefix(crate::sse::BOM).unwrap_or(body);
    let arguments = json::parse_unique(text).map_err(|error| Unreadable::Syntax(error.to_string()))?;
    Ok(Calls {
        binding: Binding::Rest(a2a::Version::of_rest_body(&arguments)),
        calls: vec![Call { target: Target::Peer, id: None, arguments: arguments.into(), state: String::new() }],
        sites: vec![Site { arguments: 0..body.len(), method, asks_for_task: false }],
        others: Vec::new(),
    })
}

impl Calls {
    /// `survey` borrows from `body`.
    fn of(survey: &Survey, body: &[u8]) -> Result<Self, Unreadable> {
        if survey.messages.len() > MAX_BATCH {
            return Err(Unreadable::Batch);
        }
        if json::has_too_many_values(body) {
            return Err(Unreadable::Values);
        }
        let binding = if survey.batch { Binding::Batch } else { Binding::Single };
        let mut calls = Self { calls: Vec::new(), sites: Vec::new(), others: Vec::new(), binding };
        for message in &survey.messages {
            let id = message.id.map(|id| RequestId::parse(id.text()).ok_or(field("id", "a short string or a number")));
            if message.is_call() {
                calls.add(message, id.transpose()?, body)?;
            } else if message.has_method {
                calls.others.extend(id.and_then(Result::ok));
            }
        }
        Ok(calls)
    }

    fn add(&mut self, message: &Message, id: Option<RequestId>, body: &[u8]) -> Result<(), Unreadable> {
        let place = |value: Valid| {
            let start = value.text().as_ptr().addr() - body.as_ptr().addr();
            start..start + value.text().len()
        };
        let parse = |value| Checked::of(value).map_err(|error| Unreadable::Arguments(error.to_string()));
        message.repeated.map_or(Ok(()), |key| Err(Unreadable::Repeated(key)))?;
        let params = message.params.filter(|params| params.text().starts_with('{'));
        let params = params.ok_or(field("params", "an object"))?;
        let (mut state, mut asks_for_task) = (String::new(), false);
        let (target, arguments, site) = match message.method {
            Method::Call => {
                let inner = Message::parse(params).unwrap_or_default();
                inner.repeated.map_or(Ok(()), |key| Err(Unreadable::Repeated(key)))?;
                let name = inner.name.and_then(|name| serde_json::from_str::<String>(name.text()).ok());
                let name = name.filter(|name| !name.contains('\0')).ok_or(field("params.name", "a string of text"))?;
                let arguments =
                    inner.arguments.filter(|arguments| arguments.text() != "null").map(parse).transpose()?;
                state = inner.request_state.and_then(|state| serde_json::from_str(state.text()).ok()).unwrap_or(state);
                asks_for_task = inner.task.is_some_and(|task| task.text().starts_with('{'));
                let first_member = place(params).start + 1;
                let site = inner.arguments.map_or(first_member..first_member, place);
                (Target::Tool(name), arguments.unwrap_or_else(|| json!({}).into()), site)
            }
            Method::Send | Method::Stream => (Target::Peer, parse(params)?, place(params)),
            _ => return Err(field("method", "a string of text")),
        };
        self.calls.push(Call { target, id, arguments, state });
        self.sites.push(Site { arguments: site, method: message.method, asks_for_task });
        Ok(())
    }

    /// A gateway may route by these headers, and older servers do not compare them with the body.
    fn check_headers(&self, head: &Head) -> Result<(), Unreadable> {
        for (call, site) in self.calls.iter().zip(&self.sites) {
            if head.mcp_method.is_some_and(|method| Method::named(method) != site.method) {
                return Err(Unreadable::Header("Mcp-Method"));
            }
            if let (Target::Tool(name), Some(header)) = (&call.target, head.mcp_name)
                && mcp::decode_header(header).as_deref() != Some(name)
            {
                return Err(Unreadable::Header("Mcp-Name"));
            }
        }
        Ok(())
    }
}

fn field(field: &'static str, expected: &'static str) -> Unreadable {
    Unreadable::Field { field, expected }
}
