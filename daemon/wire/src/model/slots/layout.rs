//! What a slotted API has to say about itself.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Map, Value};

use crate::model::call::{self, Found, Node, Path};
use crate::model::framing::Message;
use crate::model::judge::{Review, Tally};
use crate::model::pieces::{Joined, Piece};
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
    /// A piece that has the call's name and id too, where no event starts or stops a call.
    NamedFragment,
    /// Follows a call's pieces, and may have them all.
    Summary,
    /// Has a call, or something of one, once more.
    Repeat,
    Stop,
    /// Says why the model stopped. Clients still take pieces after it.
    Finish,
    /// Ends a turn, and with it every slot.
    End,
    Other,
}

/// A message's part in the stream.
pub struct Event {
    pub role: Role,
    pub index: Option<u64>,
    pub ids: Ids,
    /// A fragment's text.
    pub text: Piece,
}

impl Event {
    pub fn new(role: Role, body: &mut Node, index_key: &str) -> Result<Self> {
        // Other sites' events have an `index` too, of any kind.
        let index = match role {
            Role::Other | Role::Begin | Role::Finish | Role::End => call::number(body, index_key).unwrap_or_default(),
            _ => call::number(body, index_key)?,
        };
        let index = index.and_then(|index| u64::try_from(index).ok());
        Ok(Self { role, index, ids: Ids::default(), text: Piece::default() })
    }

    pub fn fragment(role: Role, body: &mut Node, index_key: &str, text_at: Path) -> Result<Self> {
        Ok(Self { text: Piece::at(body, text_at)?, ..Self::new(role, body, index_key)? })
    }
}

/// Digests of the ids that an event gives its item: servers mix up the item's and the call's.
#[derive(Clone, Copy, Default)]
pub struct Ids([Option<u64>; 2]);

impl Ids {
    /// The first two that `body` has.
    pub fn at(body: &mut Node, paths: &[Path]) -> Result<Self> {
        let mut ids = Self::default();
        for path in paths {
            if let (Some(id), Some(free)) = (call::text(body, path)?, ids.0.iter_mut().find(|id| id.is_none())) {
                *free = Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(id));
            }
        }
        Ok(ids)
    }

    pub fn meet(self, other: Self) -> bool {
        self.0.iter().any(|id| id.is_some() && other.0.contains(id))
    }

    pub fn differ(self, other: Self) -> bool {
        self.0[0].is_some() && other.0[0].is_some() && !self.meet(other)
    }
}

/// The messages of a call's slot.
#[derive(Default)]
pub struct Held {
    pub index: Option<u64>,
    pub start: Option<Message>,
    pub arguments: Joined,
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
    /// How many blocks that are no calls have begun, where those are counted apart.
    pub texts: u64,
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
    /// Whether the SDKs read an index as a place in the list of the slots that have started.
    const BY_POSITION: bool = false;
    /// Whether a stop has the whole call, which clients take in place of the pieces.
    const RESTATES: bool = false;
    /// Whether calls have a numbering of their own, so that a notice cannot take a call's slot.
    const COUNTS_CALLS_APART: bool = false;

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

    /// Whether an event's item is a call, if it has an item.
    fn holds_call(&self, event: &mut Node) -> Result<Option<bool>> {
        event.at(Self::ITEM)?.map(|item| Ok(self.call(item)?.is_some())).transpose()
    }

    /// Whether no piece that follows a slot's stop could be a part of its call.
    fn is_final(&self, held: &mut Held) -> Result<bool> {
        Ok(held.arguments.is_closed())
    }

    /// Whether the first of a turn's last events leaves no doubt that the model got to the end of its calls.
    fn is_complete(&self, message: &mut Message) -> Result<bool> {
        let (paths, with_calls, without) = Self::FINISH;
        paths.iter().try_fold(true, |complete, path| {
            Ok(complete && message.body.string_at(path)?.is_none_or(|reason| reason == with_calls || reason == without))
        })
    }

    /// Rules on whole calls that lie where [`Self::LISTS`] and [`Self::SINGLES`] cannot say.
    fn sift(&self, _review: &mut Review, _body: &mut Node) -> Result<Tally> {
        Ok(Tally::default())
    }

    /// The whole item of a held slot.
    fn assemble(&self, held: &mut Held) -> Result<Node> {
        let mut item = self.item_of(held.start.as_mut())?.unwrap_or_else(|| Value::Null.into());
        if let Some((key, parent)) = Self::ARGUMENTS.split_last().filter(|_| !held.arguments.is_blank()) {
            item.at(parent)?.map(|parent| parent.set(key, held.arguments.text())).transpose()?;
        }
        Ok(item)
    }

    /// Sends a slot whose item was allowed: the start, all the arguments in one delta, the stop.
    fn send_call(&self, held: Held, mut item: Node, out: &mut Vec<Message>) -> Result<()> {
        let Held { index, mut start, mut stop, .. } = held;
        if let Some(stop) = &mut stop
            && let Some(copy) = stop.body.at(Self::ITEM)?
        {
            (*copy, stop.edited) = (item.clone(), true);
        }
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

    /// The id that is made up for a removed call's notice, if a client may send it back.
    fn notice_id(&self, _removed: &mut Node) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether the turn does not end until the client has answered this call.
    fn awaits_output(&self, _removed: &mut Node) -> Result<bool> {
        Ok(false)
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
