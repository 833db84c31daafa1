//! MCP's legacy HTTP+SSE transport: a POST goes to a URL that an open GET stream named, and is answered on that stream.

use super::{Gate, HttpTarget, open_calls::OpenCalls};
use parking_lot::RwLock;
use std::{collections::HashMap, sync::Arc};
use tokio::sync::mpsc;
use toolgate_policy::{HostPort, normal_path};
use url::form_urlencoded;

/// Refusals that a stalled client has not read yet. Past it, a refusal goes into the POST's answer.
const MAX_UNREAD: usize = 256;
const MAX_ENDPOINT: usize = 4096;

pub struct LegacyStream {
    /// The GET's own path, whose registered name its POSTs inherit.
    path: String,
    pub(super) open: OpenCalls,
    /// The endpoint's query, which tells sessions apart.
    query: Vec<(String, String)>,
    messages: mpsc::Sender<Vec<u8>>,
}

impl LegacyStream {
    pub fn inject(&self, message: Vec<u8>) -> bool {
        self.messages.try_send(message).is_ok()
    }

    pub async fn closed(&self) {
        self.messages.closed().await;
    }

    /// Servers differ on the letter case and the dashes of a session's id.
    fn is_named_by(&self, query: &[(String, String)]) -> bool {
        let plain = |value: &str| value.replace('-', "").to_ascii_lowercase();
        self.query.iter().all(|(name, value)| query.iter().any(|(n, v)| n == name && plain(v) == plain(value)))
    }
}

/// An org, a server, and the path of its message URL.
type Key = (String, HostPort, String);

/// One entry for each open stream, so the limits on requests bound it.
#[derive(Default)]
pub struct Streams(RwLock<HashMap<Key, Vec<Arc<LegacyStream>>>>);

impl Streams {
    /// The stream whose endpoint this is, however the URL is spelled.
    pub fn posted_to(&self, org: &str, url: &HttpTarget) -> Option<Arc<LegacyStream>> {
        self.with_streams(org, url, |streams| session_in(streams, url).cloned())
    }

    /// A session id that we cannot match may still be one that the server takes, so it sheds no stream's name.
    pub fn paths_behind(&self, org: &str, url: &HttpTarget) -> Option<Vec<String>> {
        self.with_streams(org, url, |streams| {
            let streams = session_in(streams, url).map_or(streams, std::slice::from_ref);
            let mut paths: Vec<_> = streams.iter().map(|stream| stream.path.clone()).collect();
            paths.dedup();
            Some(paths)
        })
    }

    fn with_streams<T>(
        &self,
        org: &str,
        url: &HttpTarget,
        read: impl FnOnce(&[Arc<LegacyStream>]) -> Option<T>,
    ) -> Option<T> {
        let all = self.0.read();
        if all.is_empty() { None } else { read(all.get(&key(org, url))?) }
    }
}

fn session_in<'a>(streams: &'a [Arc<LegacyStream>], url: &HttpTarget) -> Option<&'a Arc<LegacyStream>> {
    let query = query_of(url);
    streams.iter().rev().find(|stream| stream.is_named_by(&query))
}

/// A stream's place in the table, for as long as it is open.
pub struct Registration {
    gate: Arc<Gate>,
    key: Key,
    stream: Arc<LegacyStream>,
    pub messages: mpsc::Receiver<Vec<u8>>,
}

impl Registration {
    /// `None` for an endpoint on another origin, which clients refuse too.
    pub fn new(gate: &Arc<Gate>, org: &str, get: &HttpTarget, endpoint: &str, open: OpenCalls) -> Option<Self> {
        let url = get.join(endpoint).filter(|url| url.as_str().len() <= MAX_ENDPOINT)?;
        let endpoint = HttpTarget::of(http::Method::POST, &url).ok().filter(|endpoint| endpoint.host == get.host)?;
        let ((sender, messages), key) = (mpsc::channel(MAX_UNREAD), key(org, &endpoint));
        let (path, query) = (get.path.path().into(), query_of(&endpoint));
        let stream = Arc::new(LegacyStream { path, open, query, messages: sender });
        gate.legacy_streams.0.write().entry(key.clone()).or_default().push(stream.clone());
        Some(Self { gate: gate.clone(), key, stream, messages })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut all = self.gate.legacy_streams.0.write();
        let Some(streams) = all.get_mut(&self.key) else { return };
        streams.retain(|stream| !Arc::ptr_eq(stream, &self.stream));
        if streams.is_empty() {
            all.remove(&self.key);
        }
    }
}

fn key(org: &str, url: &HttpTarget) -> Key {
    (org.into(), url.host.clone(), normal_path(url.path.path()))
}

fn query_of(url: &HttpTarget) -> Vec<(String, String)> {
    form_urlencoded::parse(url.path.query().unwrap_or_default().as_bytes()).into_owned().collect()
}
