//! Ollama's `/api/chat`: each call comes whole, in one message.

use serde_json::{Map, Value, json};

use super::call::{self, Node};
use super::framing::Message;
use super::judge::{Judge, Review};
use super::{Dialect, Result, chat};

#[derive(Default)]
pub struct Ollama {
    current: Option<Message>,
    /// The fields that every message repeats. Known only in a stream: a lone answer must stay alone.
    header: Option<Map<String, Value>>,
    spoke: bool,
}

impl Dialect for Ollama {
    fn accept(&mut self, mut message: Message) -> Result<()> {
        if self.header.is_none() && message.body.at(&["done"])?.is_some_and(|done| done.json() == "false") {
            self.header = Some(call::copy(&mut message.body, &["model", "created_at", "done"])?);
        }
        self.current = Some(message);
        Ok(())
    }

    fn release(&mut self, judge: &mut Judge, out: &mut Vec<Message>) -> Result<()> {
        let Some(message) = &mut self.current else { return Ok(()) };
        let Some(changed) = judge.review(|review| rewrite(review, &mut message.body, self.spoke))? else {
            return Ok(());
        };
        message.edited = changed;
        for key in ["content", "thinking"] {
            self.spoke |= call::has_text(&mut message.body, &["message", key])?;
        }
        out.extend(self.current.take());
        Ok(())
    }

    fn is_idle(&self) -> bool {
        self.spoke
    }

    fn held(&self) -> usize {
        0
    }

    fn keep_alive(&self) -> Option<Message> {
        let mut body = self.header.clone()?;
        body.insert("message".into(), json!({"role": "assistant", "content": ""}));
        Some(Message::new(None, body.into()))
    }
}

fn rewrite(review: &mut Review, body: &mut Node, spoke: bool) -> Result<bool> {
    if let Some(message) = body.at(&["message"])?
        && chat::sift_message(review, message, spoke)?.left_none()
    {
        call::replace(body, &["done_reason"], &["tool_calls"], "stop")?;
    }
    Ok(review.changed)
}
