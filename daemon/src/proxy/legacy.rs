//! MCP's legacy HTTP+SSE transport: a POST goes to a URL that an open GET stream named, and is answered on that stream.

use super::{Place, exchange::Exchange, ledger::OpenCalls};
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc};
use tokio::sync::mpsc;
use toolgate_policy::{HostPort, normal_path};
use url::form_urlencoded;

/// Refusals that a stalled client has not read yet. Past it, a refusal goes into the POST's answer.
const MAX_UNREAD: usize = 256;
const MAX_ENDPOINT: usize = 4096;

pub struct Stream {
    /// The GET's own path, whose registered name its POSTs inherit.
    pub path: String,
    pub open_calls: OpenCalls,
    /// The endpoint's query, which tells sessions apart.
    query: Vec<(String, String)>,
    messages: mpsc::Sender<Vec<u8>>,
}

impl Stream {
    pub fn inject(&self, message: Vec<u8>) -> bool {
        self.messages.try_send(message).is_ok()
    }

    pub async fn closed(&self) {
        self.messages.closed().await;
    }
}

/// An org, a server, and the path of its message URL.
type Key = (String, HostPort, String);

/// One entry for each open stream, so the limits on requests bound it.
#[derive(Default)]
pub struct Streams(Mutex<HashMap<Key, Vec<Arc<Stream>>>>);

impl Streams {
    /// The stream whose endpoint this exchange posts to, however it spells that URL.
    pub fn posted_to(&self, exchange: &Exchange) -> Option<Arc<Stream>> {
        let all = self.0.lock();
        if all.is_empty() {
            return None;
        }
        let query = pairs(exchange.uri.query());
        let streams = all.get(&key(exchange.place()))?;
        // Servers differ on the letter case and the dashes of a session's id.
        let plain = |value: &str| value.replace('-', "").to_ascii_lowercase();
        let has = |(name, value): &(String, String)| query.iter().any(|(n, v)| n == name && plain(v) == plain(value));
        streams.iter().rev().find(|stream| stream.query.iter().all(has)).cloned()
    }

    /// The path of a stream that has this place as its endpoint, whatever the session.
    pub fn stream_paths(&self, place: Place) -> Vec<String> {
        let all = self.0.lock();
        let streams = (!all.is_empty()).then(|| all.get(&key(place))).flatten();
        let mut paths: Vec<_> = streams.into_iter().flatten().map(|stream| stream.path.clone()).collect();
        paths.dedup();
        paths
    }
}

/// A stream's place in the registry, for as long as it is open.
pub struct Registration {
    exchange: Arc<Exchange>,
    key: Key,
    stream: Arc<Stream>,
    pub messages: mpsc::Receiver<Vec<u8>>,
}

impl Registration {
    /// `None` for an endpoint on another origin, which clients refuse too.
    pub fn new(exchange: &Arc<Exchange>, endpoint: &str, open_calls: OpenCalls) -> Option<Self> {
        let url = exchange.resolve(endpoint).filter(|url| url.as_str().len() <= MAX_ENDPOINT)?;
        if HostPort::of_url(&url).ok()? != exchange.target {
            return None;
        }
        let (sender, messages) = mpsc::channel(MAX_UNREAD);
        let (path, key) = (exchange.uri.path().into(), key(Place { path: url.path(), ..exchange.place() }));
        let stream = Arc::new(Stream { path, open_calls, query: pairs(url.query()), messages: sender });
        exchange.daemon().legacy_streams.0.lock().entry(key.clone()).or_default().push(stream.clone());
        Some(Self { exchange: exchange.clone(), key, stream, messages })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut all = self.exchange.daemon().legacy_streams.0.lock();
        let Some(streams) = all.get_mut(&self.key) else { return };
        streams.retain(|stream| !Arc::ptr_eq(stream, &self.stream));
        if streams.is_empty() {
            all.remove(&self.key);
        }
    }
}

fn key(place: Place) -> Key {
    (place.caller.agent.org.clone(), place.target.clone(), normal_path(place.path))
}

fn pairs(query: Option<&str>) -> Vec<(String, String)> {
    form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect()
}
