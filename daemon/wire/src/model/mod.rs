//! Model APIs: the calls in an answer, and the tools that a request asks the vendor to run.
//!
//! ```text
//! bytes -> framing -> words (most events stop here and pass) -> the API's dialect -> judge -> framing -> bytes
//! ```
//!
//! [`AnswerFilter`] does framing, holding and limits. A dialect adds how one API's calls are found and rewritten.
//!
//! On a WebSocket, each `push` is one server message, and `out` is a `Vec<Vec<u8>>` that gets one entry for each
//! message to send. For a body, `out` is a `Vec<u8>`.

mod api;
mod call;
mod chat;
mod filter;
mod framing;
mod gemini;
pub mod join;
mod judge;
mod ollama;
mod pieces;
pub mod request;
mod slots;
pub mod unread;
pub mod usage;
mod words;

use serde_json::Value;

pub use self::api::Api;
pub use self::filter::AnswerFilter;
use self::framing::Message;
pub use self::framing::Output;
use self::judge::Judge;
use crate::json::tree;

/// A call that the model asks the client to make.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct ModelCall {
    pub id: Option<String>,
    pub name: String,
    pub namespace: Option<String>,
    /// Parsed from their JSON string. Free-form input, and JSON that does not parse, is a string.
    pub arguments: Value,
    /// Their text, if a number in them may have been rounded.
    pub written: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether a text takes a removed call's place.
    pub notice: bool,
    /// The most bytes in one event, in one document, or in the calls that wait to be whole.
    pub max_held: usize,
}

/// What the filter needs next.
#[derive(Debug, PartialEq)]
pub enum Step {
    NeedInput,
    /// A verdict on this call, through [`AnswerFilter::resolve`].
    Judge(ModelCall),
    Done,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FilterError {
    #[error("more than {limit} bytes would have to be held to check the tool calls")]
    TooLarge { limit: usize },
    #[error("it may hold a tool call but cannot be read: {0}")]
    Unreadable(String),
    #[error("the answer ended in the middle of a tool call")]
    Cut,
    /// Why a call may not stand as it is, though the client has some of it.
    #[error("a rule came into force after a part of a tool call had been sent. {0}")]
    TooLate(String),
}

impl From<tree::Error> for FilterError {
    fn from(error: tree::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// A removed call that the vendor's stored copy of the answer still holds, and wants an output for.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Owed {
    /// The id of the response, interaction or conversation that the next request will name.
    pub continuation: String,
    /// A conversation keeps what it is sent, so it takes the output once. A response can be continued many times.
    pub once: bool,
    pub call_id: String,
    /// The input item that carries the refusal.
    pub output: Value,
}

type Result<T, E = FilterError> = std::result::Result<T, E>;

fn unreadable<T>(cause: &str) -> Result<T> {
    Err(FilterError::Unreadable(cause.to_owned()))
}

/// The most calls, choices or blocks that one answer may have open at once.
const MAX_OPEN: usize = 4096;

fn check_open(count: usize) -> Result<()> {
    if count < MAX_OPEN {
        Ok(())
    } else {
        unreadable(&format!("more than {MAX_OPEN} calls or blocks are open at once"))
    }
}

const LATE_PIECE: &str = "a call goes on after it was whole";

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// By `[DONE]`.
    Said,
    /// The body ended, which a cut one may also do.
    Silent,
}

/// What the vendor will need to hear of removed calls.
#[derive(Default)]
struct Debts {
    owed: Vec<Owed>,
    stand_ins: Vec<Owed>,
    awaited: Vec<Owed>,
}

/// How one API's calls are found and rewritten. A whole JSON answer is a stream of one message.
trait Dialect: Send + Sync {
    /// Takes the next message. It is not called again until [`Self::release`] has asked for no verdict.
    fn accept(&mut self, message: Message) -> Result<()>;

    /// Appends what may be sent, and stops early when `judge` has to ask for verdicts.
    fn release(&mut self, judge: &mut Judge, out: &mut Vec<Message>) -> Result<()>;

    /// The stream ended while something was held.
    fn close(&mut self, _: Ending) -> Result<()> {
        Err(FilterError::Cut)
    }

    /// The client has every message so far as it came. Of a call that is held, it needs only the rest.
    fn hand_over(&mut self) {}

    /// Whether a message with none of the API's [`words`] may pass unread.
    fn is_idle(&self) -> bool;

    /// Bytes of calls that are not whole yet, and of what waits behind them.
    fn held(&self) -> usize;

    fn keep_alive(&self) -> Option<Message>;

    fn debts(&mut self) -> Option<&mut Debts> {
        None
    }
}
