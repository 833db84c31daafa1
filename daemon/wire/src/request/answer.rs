//! Turns verdicts on a request's calls into an answer for the client, or into an edited request for the server.

use serde_json::{Value, json};
use toolgate_spelling::same_key;

use super::envelope::Method;
use super::{Binding, Calls, Target};
use crate::mcp::{self, REFUSED_CODE};
use crate::{Refusal, Verdict, a2a, sse};

/// What the client gets in place of the server's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub status: u16,
    pub content_type: &'static str,
    pub body: Vec<u8>,
    /// The bare message, for a stream that is already open. `None` if only notifications were sent.
    pub message: Option<Vec<u8>>,
}

impl Answer {
    pub const NONE: Self = Self { status: 202, content_type: "application/json", body: Vec::new(), message: None };
}

impl Calls {
    /// Refuses the whole request, in the form that this binding's clients can read. Takes one verdict for each call.
    pub fn refusal(&self, verdicts: &[Verdict]) -> Answer {
        let refusal_of = |verdict: &Verdict| match verdict {
            Verdict::Refuse(refusal) => Some(refusal.clone()),
            _ => None,
        };
        let mut shared = verdicts.iter().find_map(refusal_of).unwrap_or(Refusal {
            kind: "policy_denied",
            rule: None,
            message: String::new(),
        });
        shared.message = format!("Not sent, because another call in the same batch was refused: {}", shared.message);

        let mut messages = Vec::new();
        for (index, (call, site)) in self.calls.iter().zip(&self.sites).enumerate() {
            let own = verdicts.get(index).and_then(refusal_of);
            let refusal = own.as_ref().unwrap_or(&shared);
            messages.push(match (self.binding, &call.target, &call.id) {
                (Binding::Rest(version), ..) => {
                    a2a::rejected_task(version, call.arguments.value(), refusal).to_string()
                }
                (_, Target::Tool(_), Some(id)) if site.asks_for_task => id.error(&mcp::refusal_error(refusal)),
                (_, Target::Tool(_), Some(id)) => id.result(&mcp::refusal_result(refusal)),
                (_, Target::Peer, Some(id)) => id.error(&a2a::refusal_error(refusal)),
                (.., None) => continue,
            });
        }
        let error = json!({"code": REFUSED_CODE, "message": shared.message});
        messages.extend(self.others.iter().map(|id| id.error(&error)));

        let message = match self.binding {
            _ if messages.is_empty() => return Answer::NONE,
            Binding::Batch => format!("[{}]", messages.join(",")).into_bytes(),
            _ => messages.concat().into_bytes(),
        };
        let (mut content_type, mut body) = ("application/json", Vec::new());
        if self.binding != Binding::Batch && self.sites.iter().all(|site| site.method == Method::Stream) {
            content_type = "text/event-stream";
            sse::write(None, &message, &mut body);
        } else {
            body.clone_from(&message);
        }
        Answer { status: 200, content_type, body, message: Some(message) }
    }

    /// The body that was read, with the arguments of each [`Verdict::Edit`] put in. `None` if there is none.
    pub fn edited(&self, body: &[u8], verdicts: &[Verdict]) -> Option<Vec<u8>> {
        let (mut out, mut copied) = (Vec::new(), 0);
        for (site, verdict) in self.sites.iter().zip(verdicts) {
            let Verdict::Edit(arguments) = verdict else { continue };
            let text =
                if site.arguments.is_empty() { format!(r#""arguments":{arguments},"#) } else { arguments.to_string() };
            out.extend_from_slice(body.get(copied..site.arguments.start).unwrap_or_default());
            out.extend_from_slice(text.as_bytes());
            copied = site.arguments.end;
        }
        (!out.is_empty()).then(|| [&out, body.get(copied..).unwrap_or_default()].concat())
    }

    /// What an `Mcp-Param-*` header must say after an edit. `None` removes it.
    ///
    /// Only the tool's schema says which argument a header repeats, so it is found by its old value in
    /// [`Call::arguments`](super::Call::arguments).
    pub fn edited_param_header(&self, name: &str, value: &str, verdicts: &[Verdict]) -> Option<String> {
        let ([call], [Verdict::Edit(edited)]) = (self.calls.as_slice(), verdicts) else { return Some(value.into()) };
        let mut found = Vec::new();
        find_repeats(call.arguments.value(), Some(edited), &mcp::decode_header(value)?, &mut found);
        let is_named = |key: &str| same_key(&name.replace('-', "_"), &format!("mcp_param_{}", key.replace('-', "_")));
        let named = found.iter().find(|(key, _)| is_named(key));
        named.or(found.first())?.1.and_then(mcp::param_text).map(|text| mcp::encode_header(&text))
    }

    /// Whether a batch also asks for something else, such as a tool list.
    pub fn has_other_requests(&self) -> bool {
        !self.others.is_empty()
    }

    /// Whether the client may be answered with an event stream.
    pub fn streams(&self) -> bool {
        self.calls.iter().zip(&self.sites).all(|(call, site)| match site.method {
            Method::Call => call.id.is_some(),
            method => method == Method::Stream,
        })
    }
}

/// Collects the key and the new value of each argument whose old value was `text`. Parsing has bounded the depth.
fn find_repeats<'a>(old: &'a Value, new: Option<&'a Value>, text: &str, found: &mut Vec<(&'a str, Option<&'a Value>)>) {
    for (key, value) in old.as_object().into_iter().flatten() {
        let new = new.and_then(|new| new.get(key));
        if mcp::param_text(value).is_some_and(|old| old == text) {
            found.push((key, new));
        }
        find_repeats(value, new, text, found);
    }
}
