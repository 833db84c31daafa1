//! What a slotted API has to say about itself.

use serde_json::{Map, Value};

use crate::model::call::{self, Found, Node, Path};
use crate::model::framing::Message;
use crate::model::{Result, unreadable};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Opens a turn.
    Begin,
    Start,
    /// A piece of a call's arguments.
    Fragment,
    /// A piece of arguments, in a form that the vendor's own tools use too.
    SharedFragment,
    /// All of a call's arguments, after the pieces.
    Summary,
    Stop,
    /// Ends a turn, and with it every slot.
    End,
    Other,
}

/// A message's part in the stream.
pub struct Event {
    pub role: Role,
    pub index: Option<u64>,
    /// The id of the item that it belongs to.
    pub item: Option<String>,
    /// A fragment's text.
    pub text: String,
}

impl Event {
    pub fn new(role: Role, body: &mut Node, index_key: &str) -> Result<Self> {
        // Other sites' events have an `index` too, of any kind.
        let index = match role {
            Role::Other | Role::Begin | Role::End => call::index(body, index_key).unwrap_or_default(),
            _ => call::index(body, index_key)?,
        };
        Ok(Self { role, index, item: None, text: String::new() })
    }

    pub fn fragment(role: Role, body: &mut Node, index_key: &str, text_at: Path) -> Result<Self> {
        Ok(Self { text: body.string_at(text_at)?.unwrap_or_default(), ..Self::new(role, body, index_key)? })
    }
}

/// The messages of a call's slot.
#[derive(Default)]
pub struct Held {
    pub index: Option<u64>,
    pub start: Option<Message>,
    /// The fragments, joined.
    pub arguments: String,
    /// The first fragment, and whatever else came between the start and the stop.
    pub between: Vec<Message>,
    pub stop: Option<Message>,
}

/// What a turn's events have told of it.
#[derive(Default)]
pub struct Context {
    /// The id that a later request names to continue from this turn.
    pub id: Option<String>,
    pub conversation: Option<String>,
    /// Whether a call is being held.
    pub holding: bool,
    /// Fields for a keep-alive.
    pub echo: Map<String, Value>,
}

pub trait Layout: Send + Sync {
    /// The key of a slot's number.
    const INDEX: &str;
    /// Where a start, and perhaps a stop, has the slot's item.
    const ITEM: Path;
    /// Where an item has its arguments, for the provided methods.
    const ARGUMENTS: Path;
    /// Where a message may have lists of whole items.
    const LISTS: &[Path];
    /// Where a message may have one whole item.
    const SINGLES: &[Path];
    /// Where a turn's first event may have items that take the first slots.
    const PRELOADED: Option<Path> = None;
    /// Where a turn's last events say that the client has calls to make, the word for it, and the word for no calls.
    const FINISH: (&[Path], &str, &str) = (&[], "", "");

    fn classify(&self, message: &mut Message) -> Result<Event>;

    /// Which of a WebSocket's parallel turns a message belongs to.
    fn lane(&self, _body: &mut Node) -> Result<Option<String>> {
        Ok(None)
    }

    /// Learns from a message that is about to pass or be held.
    fn observe(&self, _context: &mut Context, _role: Role, _message: &mut Message) -> Result<()> {
        Ok(())
    }

    /// The call in an item, if the client would execute it.
    fn call(&self, item: &mut Node) -> Result<Option<Found>>;

    /// The whole item of a held slot.
    fn assemble(&self, held: &mut Held) -> Result<Node> {
        let mut item = self.item_of(held.start.as_mut())?.unwrap_or_else(|| Value::Null.into());
        if let Some((key, parent)) = Self::ARGUMENTS.split_last().filter(|_| !held.arguments.is_empty()) {
            item.at(parent)?.map(|parent| parent.set(key, held.arguments.as_str())).transpose()?;
        }
        Ok(item)
    }

    /// Sends a slot whose item was allowed: the start, all the arguments in one delta, the stop.
    fn send_call(&self, held: Held, mut item: Node, out: &mut Vec<Message>) -> Result<()> {
        let Held { index, mut start, stop, .. } = held;
        let streamed = item.string_at(Self::ARGUMENTS)?;
        if streamed.is_some() {
            self.open(&mut item)?;
        }
        if let Some(place) = start.as_mut().map(|start| start.edit().at(Self::ITEM)).transpose()?.flatten() {
            *place = item;
        }
        out.extend(start.into_iter().chain(streamed.and_then(|text| self.delta(index, &text))).chain(stop));
        Ok(())
    }

    /// Makes a whole item into what a start event has, before the arguments come.
    fn open(&self, item: &mut Node) -> Result<()> {
        item.at(Self::ARGUMENTS)?.into_iter().for_each(|arguments| *arguments = Value::from(Map::new()).into());
        Ok(())
    }

    /// The event that carries a call's arguments, for the provided [`Self::send_call`].
    fn delta(&self, _index: Option<u64>, _arguments: &str) -> Option<Message> {
        None
    }

    /// The whole item that takes the place of a removed one.
    fn notice(&self, removed: &mut Node, text: &str) -> Result<Value>;

    /// The events that fill a removed call's slot.
    fn notice_events(&self, held: &mut Held, removed: &mut Node, text: &str) -> Result<Vec<Message>>;

    /// A removed call's id, and the input item that answers it, if the vendor stores turns.
    fn refusal(&self, _removed: &mut Node, _text: &str) -> Result<Option<(String, Value)>> {
        Ok(None)
    }

    fn keep_alive(&self, context: &Context) -> Option<Message>;

    fn item_of(&self, message: Option<&mut Message>) -> Result<Option<Node>> {
        Ok(message.map(|message| message.body.at(Self::ITEM)).transpose()?.flatten().cloned())
    }
}

/// An event's type. Some clients go by its field and some by the SSE name, so the two must agree.
pub fn kind(message: &mut Message, key: &str, is_ours: impl Fn(&str) -> bool) -> Result<String> {
    let name = message.name.as_deref().filter(|name| is_ours(name));
    match (message.body.string_at(&[key])?, name) {
        (Some(kind), Some(name)) if kind != name => unreadable("an event's name and its type differ"),
        (kind, name) => Ok(kind.or(name.map(str::to_owned)).unwrap_or_default()),
    }
}

/// An event whose SSE name is its field `key`.
pub fn named(key: &str, body: Value) -> Message {
    let name = body[key].as_str().map(str::to_owned);
    Message::new(name.as_deref(), body)
}
