//! A request to a model: the tools that the vendor would run, and the stored turn that it continues.

mod hosted;
mod names;
mod remote;

use std::collections::HashSet;

use serde_json::{Value, json};

use self::hosted::Sieve;
use super::{Api, Owed, Result, words};
use crate::json::tree::Node;
use crate::sse::BOM;

#[derive(Clone, Debug, PartialEq)]
pub enum HostedKind {
    /// `name` is the same for every vendor, and `declared` is the request's own word.
    Tool { name: String, declared: String },
    /// One for each tool that the request lists. `tool` is `None` if the list is open.
    RemoteMcp { label: String, url: Option<String>, tool: Option<String> },
}

/// A tool that the vendor runs. It never comes back as a call, so it is judged where it is declared.
#[derive(Clone, Debug, PartialEq)]
pub struct HostedTool {
    pub kind: HostedKind,
    /// Without credentials.
    pub declaration: Value,
}

/// A request body, or a client's WebSocket message.
pub struct ModelRequest<'a> {
    api: Api,
    body: Option<Node<'a>>,
    hosted: Vec<HostedTool>,
    continuation: Option<String>,
}

impl<'a> ModelRequest<'a> {
    /// What is no JSON object declares nothing, unless a lenient parser might find tools in it.
    pub fn read(api: Api, bytes: &'a [u8]) -> Result<Self> {
        let mut request = Self { api, body: None, hosted: Vec::new(), continuation: None };
        let bytes = bytes.strip_prefix(BOM).unwrap_or(bytes);
        let is_padding = |byte: &&u8| byte.is_ascii_whitespace() || matches!(byte, 0 | 0xFE | 0xFF);
        if bytes.iter().find(|byte| !is_padding(byte)) != Some(&b'{') {
            return Ok(request);
        }
        let mut body = match Node::parse(bytes).and_then(|mut body| body.members().map(drop).map(|()| body)) {
            Ok(body) => body,
            Err(error) if words::mentions(bytes, &["tool", "mcp", "earchoption"]) => return Err(error.into()),
            Err(_) => return Ok(request),
        };
        let mut list = |tool| {
            request.hosted.push(tool);
            true
        };
        Sieve::new(api, &mut list).request(&mut body)?;
        let paths: &[&[&str]] = match api {
            Api::Responses => &[&["previous_response_id"], &["conversation"], &["conversation", "id"]],
            Api::Interactions => &[&["previous_interaction_id"]],
            _ => &[],
        };
        for path in paths {
            request.continuation = request.continuation.take().or(body.string_at(path)?);
        }
        request.body = Some(body);
        Ok(request)
    }

    pub fn hosted(&self) -> &[HostedTool] {
        &self.hosted
    }

    /// The id of the stored response, interaction or conversation that this request goes on from.
    pub fn continuation(&self) -> Option<&str> {
        self.continuation.as_deref()
    }

    /// Keeps each of [`Self::hosted`] for which `keep` is true, and adds the outputs that are owed.
    /// `None` means that the request is right as it is.
    pub fn rewrite(&self, keep: &[bool], owed: &[Owed]) -> Option<Vec<u8>> {
        let keeps_all = (0..self.hosted.len()).all(|tool| keep.get(tool) == Some(&true));
        if keeps_all && owed.is_empty() {
            return None;
        }
        let mut body = self.body.clone()?;
        let mut keep = keep.iter();
        // `read` has been over the same declarations. Should this pass fail, the vendor gets none of them.
        if !keeps_all && Sieve::new(self.api, &mut |_| keep.next() == Some(&true)).request(&mut body).is_err() {
            return Some(b"{}".to_vec());
        }
        let paid = self.pay(&mut body, owed).unwrap_or(false);
        (paid || !keeps_all).then(|| body.to_string().into_bytes())
    }

    /// Puts the owed outputs first in `input`, where they follow their calls.
    fn pay(&self, body: &mut Node<'a>, owed: &[Owed]) -> Result<bool> {
        let mut input = match body.at(&["input"])? {
            None => Vec::new(),
            Some(input) => match (input.string_at(&[])?, input.items()?) {
                (Some(text), _) if self.api == Api::Interactions => vec![json!({"type": "text", "text": text}).into()],
                (Some(text), _) => vec![json!({"role": "user", "content": text}).into()],
                (None, Some(items)) => items.clone(),
                (None, None) => vec![input.clone()],
            },
        };
        let mut answered = HashSet::new();
        for item in &mut input {
            answered.extend(item.string_at(&["call_id"])?.or(item.string_at(&["approval_request_id"])?));
        }
        let due = owed.iter().filter(|owed| answered.insert(owed.call_id.clone()));
        let mut outputs: Vec<Node> = due.map(|owed| owed.output.clone().into()).collect();
        if outputs.is_empty() {
            return Ok(false);
        }
        if self.api == Api::Interactions {
            input = as_steps(input)?;
        }
        outputs.append(&mut input);
        body.set("input", outputs)?;
        Ok(true)
    }
}

/// An interaction's input is content or steps, never both, and a result is a step.
fn as_steps(mut input: Vec<Node>) -> Result<Vec<Node>> {
    let kind = input.first_mut().map(|first| first.string_at(&["type"])).transpose()?.flatten();
    if !matches!(kind.as_deref(), Some("text" | "image" | "audio" | "video" | "document")) {
        return Ok(input);
    }
    let mut step = Node::from(json!({"type": "user_input"}));
    step.set("content", input)?;
    Ok(vec![step])
}
