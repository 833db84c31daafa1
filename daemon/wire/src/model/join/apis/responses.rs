//! OpenAI Responses. A part is an output item, and each is an entry of its own.

use serde_json::{Value, json};

use super::{
    Author, Counts, Fields, Joinable, Part, Role, SoFar, chat, free_tool_choice, is_error, say_in_slot, string,
};
use crate::json::tree;
use crate::model::call::Node;
use crate::model::framing::Message;
use crate::model::join::turn::{Turn, append, items, pick, remove, set, text_of};
use crate::model::slots::layout::{Layout, named};
use crate::model::{Result, slots};

const LAYOUT: slots::Responses = slots::Responses { realtime: false };
const INDEX: &str = slots::Responses::INDEX;
const PREVIOUS: &str = "previous_response_id";

pub struct Responses;

impl Joinable for Responses {
    fn fields(&self) -> &'static Fields {
        &Fields {
            last_segment: Some("responses"),
            history: "input",
            previous: Some(&[PREVIOUS]),
            has_references: true,
            format: &[&["text", "format"]],
            index: Some(INDEX),
            usage: Counts {
                at: &[&["usage"], &["response", "usage"]],
                output: &[&["output_tokens"]],
                details: &[&["output_tokens_details", "reasoning_tokens"]],
                total: Some("total_tokens"),
            },
            ..Fields::PLAIN
        }
    }

    fn role(&self, event: &Value) -> Role {
        match event["type"].as_str().unwrap_or_default() {
            // Node's SDK starts its list of items anew at each of these.
            "response.created" | "response.queued" | "response.in_progress" => Role::Opening,
            "response.completed" | "response.incomplete" => Role::Last,
            "response.failed" | "error" => Role::Failure,
            "" if is_error(event) => Role::Failure,
            _ => Role::Content,
        }
    }

    fn gather(&self, turn: &mut Turn, event: &Value) {
        let index = &event[INDEX];
        match event["type"].as_str().and_then(|kind| kind.strip_prefix("response.")).unwrap_or_default() {
            "created" => {
                turn.set_id(&event["response"]["id"]);
                turn.head = pick(event, &["stream_id", "sequence_number"]);
            }
            "completed" | "incomplete" => self.gather_document(turn, &event["response"]),
            "output_item.added" => turn.start(index, event["item"].clone()),
            "output_item.done" => match turn.stop(index) {
                Some(item) => *item = event["item"].clone(),
                // Codex takes an item from this event alone, also without an index.
                None => {
                    let position = turn.open.values().copied().find(|&at| {
                        turn.parts.get(at).is_some_and(|open| open["id"] == event["item"]["id"]) && index.is_null()
                    });
                    let position = position.unwrap_or_else(|| {
                        turn.start(index, Value::Null);
                        turn.parts.len() - 1
                    });
                    turn.open.retain(|_, at| *at != position);
                    turn.parts.get_mut(position).into_iter().for_each(|item| *item = event["item"].clone());
                }
            },
            "content_part.added" => {
                turn.slot(index).into_iter().for_each(|item| append(item, "content", &json!([event["part"]])));
            }
            "output_text.delta" => {
                let content = turn.slot(index).and_then(|item| item.get_mut("content")?.as_array_mut()?.last_mut());
                content.into_iter().for_each(|part| append(part, "text", &event["delta"]));
            }
            _ => {}
        }
    }

    fn gather_document(&self, turn: &mut Turn, response: &Value) {
        turn.set_id(&response["id"]);
        turn.replace_parts(&response["output"]);
    }

    /// Python's SDK refuses a response whose id changes, or two items with one id. Some servers number the items of
    /// each answer anew.
    fn adapt(&self, event: &mut Node, SoFar { shown, earlier, .. }: SoFar) -> Result<()> {
        let set_apart = |holder: &mut Node, key: &str| -> Result<()> {
            let id = holder.string_at(&[key])?.and_then(|id| id_apart(&id, earlier));
            Ok(id.map_or(Ok(()), |id| holder.set(key, id.as_str()))?)
        };
        set_apart(event, "item_id")?;
        event.at(&["item"])?.map(|item| set_apart(item, "id")).transpose()?;
        let Some(response) = event.at(&["response"])? else { return Ok(()) };
        response.items_at(&["output"])?.into_iter().flatten().try_for_each(|item| set_apart(item, "id"))?;
        Ok(shown.id.as_deref().map_or(Ok(()), |id| response.set("id", id))?)
    }

    fn adapt_part(&self, item: &mut Value, earlier: &[Value]) {
        if let Some(id) = item["id"].as_str().and_then(|id| id_apart(id, earlier)) {
            set(item, "id", id);
        }
    }

    fn parts_in<'n>(&self, ending: &'n mut Node) -> Result<Option<&'n mut Vec<Node>>> {
        let path: &[&str] = if ending.at(&["response"])?.is_some() { &["response", "output"] } else { &["output"] };
        Ok(ending.items_at(path)?)
    }

    fn say(&self, shown: &Turn, text: &str) -> Result<(Value, Vec<Message>)> {
        say_in_slot(&LAYOUT, shown, event(shown, json!({INDEX: shown.next_index})), text)
    }

    fn stop(&self, shown: &Turn, index: u64, item: &Value) -> Option<Message> {
        let mut item = item.clone();
        set(&mut item, "status", "incomplete");
        Some(named("type", event(shown, json!({"type": "response.output_item.done", INDEX: index, "item": item}))))
    }

    fn keep_alive(&self, shown: &Turn) -> Option<Message> {
        Some(named("type", event(shown, json!({"type": "keepalive"}))))
    }

    fn describe(&self, item: &Value) -> Part {
        match item["type"].as_str() {
            Some("reasoning") => Part::Reasoning,
            Some("mcp_approval_request") => Part::Call(string(&item["id"])),
            _ if item["role"].is_string() => Part::Text(text_of(&item["content"])),
            None | Some("item_reference") => Part::Reference(string(&item["id"])),
            _ if item["call_id"].is_string() => Part::Call(string(&item["call_id"])),
            _ => Part::Other,
        }
    }

    fn is_answerable(&self, item: &Value) -> bool {
        LAYOUT.call(&mut item.clone().into()).is_ok_and(|call| call.is_some())
    }

    fn text_part(&self, text: &str) -> Value {
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
    }

    fn result(&self, call: &Value, why: &str) -> Option<Value> {
        Some(LAYOUT.refusal(&mut call.clone().into(), why).ok()??.1)
    }

    /// A notice in a last turn has an id that the vendor never issued.
    fn entries(&self, mut items: Vec<Value>) -> Vec<Value> {
        for item in items.iter_mut().filter(|item| string(&item["id"]).starts_with("msg_toolgate")) {
            *item = self.text_part(&text_of(&item["content"]));
        }
        items
    }

    fn read_entry(&self, item: Value) -> (Author, Vec<Value>) {
        let kind = item["type"].as_str().unwrap_or_default();
        let is_models = kind.ends_with("_call")
            || matches!(kind, "reasoning" | "item_reference" | "mcp_approval_request" | "mcp_list_tools")
            || (kind.is_empty() && item["id"].is_string())
            || item["execution"] == "server";
        let author = match item["role"].is_string() {
            true => chat::author(&item),
            false if is_models => Author::Model,
            false => Author::Other,
        };
        (author, vec![item])
    }

    fn spell_out<'a>(&self, mut input: Vec<tree::Node<'a>>) -> Result<Vec<tree::Node<'a>>> {
        if let [only] = &mut input[..]
            && let Some(text) = only.string_at(&[])?
        {
            *only = json!({"role": "user", "content": text}).into();
        }
        Ok(input)
    }

    /// Without its content, reasoning is only an id, which leads nowhere unless the vendor has stored it.
    fn takes_back(&self, reasoning: &Value, is_stored: bool) -> bool {
        is_stored || reasoning["encrypted_content"].is_string() || !items(&reasoning["content"]).is_empty()
    }

    /// The vendor refuses an item that comes with its id but without its reasoning.
    fn detach(&self, item: &mut Value) {
        if matches!(item["type"].as_str(), Some("message" | "function_call" | "custom_tool_call")) {
            remove(item, "id");
        }
    }

    /// A WebSocket's server keeps a lane's last response even if it stores none, and may forget the one before.
    fn chain(&self, request: &mut tree::Node, id: &str, is_stored: bool, socket: bool) -> Result<bool> {
        if request.at(&["conversation"])?.is_some() {
            return Ok(true);
        }
        let chains = socket || (is_stored && request.at(&[PREVIOUS])?.is_some());
        if chains {
            request.set(PREVIOUS, id)?;
        }
        Ok(chains)
    }

    fn follow(&self, request: &mut tree::Node, _: &Turn) -> Result<()> {
        free_tool_choice(request)
    }
}

/// With the answer's lane, and a sequence number if its events have one.
fn event(shown: &Turn, mut fields: Value) -> Value {
    shown.head.as_object().into_iter().flatten().for_each(|(key, value)| set(&mut fields, key, value.clone()));
    fields
}

/// Another id, if an earlier item has this one.
fn id_apart(id: &str, earlier: &[Value]) -> Option<String> {
    earlier.iter().any(|item| item["id"] == id).then(|| format!("{id}_{}", earlier.len()))
}
