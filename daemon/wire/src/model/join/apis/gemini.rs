//! Gemini's generateContent, bare or in Code Assist's wrappers.

use serde_json::{Value, json};

use super::{Author, Counts, Fields, Joinable, Part, Role, is_error, unnumbered_call};
use crate::json::tree;
use crate::model::Result;
use crate::model::call::Node;
use crate::model::framing::Message;
use crate::model::join::turn::{Turn, append, items, remove, set};

const WRAPPER: &str = "response";
const SIGNATURE: &str = "thoughtSignature";

pub struct Gemini;

impl Joinable for Gemini {
    fn fields(&self) -> &'static Fields {
        &Fields {
            wrapper: &["request"],
            history: "contents",
            format: &[&["generationConfig", "responseMimeType"], &["generationConfig", "responseFormat"]],
            usage: Counts {
                at: &[&["usageMetadata"], &[WRAPPER, "usageMetadata"]],
                output: &[&["candidatesTokenCount"], &["thoughtsTokenCount"]],
                details: &[],
                total: Some("totalTokenCount"),
            },
            ..Fields::PLAIN
        }
    }

    fn role(&self, chunk: &Value) -> Role {
        let answer = chunk.get(WRAPPER).unwrap_or(chunk);
        let candidate = &answer["candidates"][0];
        if is_error(chunk) || answer["promptFeedback"]["blockReason"].is_string() {
            Role::Failure
        } else if candidate["finishReason"].is_string() || (candidate.is_null() && answer["usageMetadata"].is_object())
        {
            Role::Ending
        } else {
            Role::Content
        }
    }

    fn gather(&self, turn: &mut Turn, chunk: &Value) {
        turn.head = chunk.get(WRAPPER).is_some().into();
        for part in items(&chunk.get(WRAPPER).unwrap_or(chunk)["candidates"][0]["content"]["parts"]) {
            // A signature belongs to the part that it came in.
            let is_plain = |part: &Value| part["text"].is_string() && part[SIGNATURE].is_null();
            match turn.parts.last_mut() {
                _ if is_plain(part) && part["text"] == "" => {}
                Some(last) if is_plain(part) && is_plain(last) && last["thought"] == part["thought"] => {
                    append(last, "text", &part["text"]);
                }
                _ => turn.parts.push(part.clone()),
            }
        }
    }

    fn take_content(&self, ending: &mut Node) -> Result<Option<Node>> {
        let mut content = ending.clone();
        let Some(parts) = self.parts_in(ending)?.filter(|parts| !parts.is_empty()) else { return Ok(None) };
        // The SDK's chat drops the whole exchange from its history if a chunk has no parts.
        *parts = vec![self.text_part("").into()];
        candidate(&mut content)?.map(|candidate| candidate.remove("finishReason")).transpose()?;
        Ok(Some(content))
    }

    fn parts_in<'n>(&self, chunk: &'n mut Node) -> Result<Option<&'n mut Vec<Node>>> {
        Ok(candidate(chunk)?.map_or(Ok(None), |candidate| candidate.items_at(&["content", "parts"]))?)
    }

    fn surround(&self, document: &mut Node, before: &[Value], after: &[Value]) -> Result<bool> {
        let own = self.parts_in(document)?.map(std::mem::take).unwrap_or_default();
        let nodes = |parts: &[Value]| Vec::from_iter(parts.iter().cloned().map(Node::from));
        let mut content = Node::from(json!({"role": "model"}));
        content.set("parts", [nodes(before), own, nodes(after)].concat())?;
        Ok(candidate(document)?.map(|candidate| candidate.set("content", content)).transpose()?.is_some())
    }

    fn say(&self, shown: &Turn, text: &str) -> Result<(Value, Vec<Message>)> {
        let part = self.text_part(text);
        let chunk = json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}]});
        Ok((part, vec![Message::new(None, if shown.head == true { json!({WRAPPER: chunk}) } else { chunk })]))
    }

    fn describe(&self, part: &Value) -> Part {
        match (function_call(part), part["text"].as_str()) {
            (Some(call), _) => unnumbered_call(&call["name"], &call["args"]),
            _ if part["thought"] == true && part[SIGNATURE].is_null() => Part::Reasoning,
            (None, Some(text)) if part["thought"] != true => Part::Text(text.to_owned()),
            _ => Part::Other,
        }
    }

    fn text_part(&self, text: &str) -> Value {
        json!({"text": text})
    }

    fn result(&self, part: &Value, why: &str) -> Option<Value> {
        let call = function_call(part)?;
        let mut result = json!({"name": call["name"], "response": {"error": why}});
        call.get("id").into_iter().for_each(|id| set(&mut result, "id", id.clone()));
        Some(json!({"functionResponse": result}))
    }

    fn entries(&self, parts: Vec<Value>) -> Vec<Value> {
        Vec::from_iter((!parts.is_empty()).then(|| json!({"role": "model", "parts": parts})))
    }

    fn result_entries(&self, results: Vec<Value>) -> Vec<Value> {
        vec![json!({"role": "user", "parts": results})]
    }

    fn read_entry(&self, mut content: Value) -> (Author, Vec<Value>) {
        let parts = match remove(&mut content, "parts") {
            Some(Value::Array(parts)) => parts,
            part => Vec::from_iter(part),
        };
        (if content["role"] == "model" { Author::Model } else { Author::User }, parts)
    }

    /// A lone question needs no role, but a conversation does.
    fn spell_out<'a>(&self, mut contents: Vec<tree::Node<'a>>) -> Result<Vec<tree::Node<'a>>> {
        if let [only] = &mut contents[..]
            && only.at(&["role"])?.is_none()
        {
            only.set("role", "user")?;
        }
        Ok(contents)
    }

    fn follow(&self, request: &mut tree::Node, _: &Turn) -> Result<()> {
        if let Some(config) = request.at(&["toolConfig", "functionCallingConfig"])?
            && config.string_at(&["mode"])?.is_some_and(|mode| mode.eq_ignore_ascii_case("any"))
        {
            config.set("mode", "AUTO")?;
            config.remove("allowedFunctionNames")?;
        }
        Ok(())
    }
}

fn function_call(part: &Value) -> Option<&Value> {
    let mut members = part.as_object()?.iter();
    members
        .find(|(key, call)| toolgate_spelling::same_key(key, "functionCall") && call.is_object())
        .map(|(_, call)| call)
}

fn candidate(chunk: &mut Node) -> Result<Option<&mut Node>> {
    let path: &[&str] = if chunk.at(&[WRAPPER])?.is_some() { &[WRAPPER, "candidates"] } else { &["candidates"] };
    Ok(chunk.items_at(path)?.and_then(|candidates| candidates.first_mut()))
}
