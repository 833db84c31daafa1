//! The fleet's three JetStream streams. Messages are read by subject and by number, so no host needs a consumer.

use crate::order::{Bundle, Order, SigningKey, serial_now, sha256};
use anyhow::{Context, Result, bail, ensure};
use async_nats::jetstream::context::CreateStreamErrorKind;
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::{Config, DirectGetErrorKind, RawMessageError, RawMessageErrorKind, Stream};
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, ConnectOptions, HeaderMap, connection::State};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use std::{path::Path, time::Duration};
use toolgate_api::{FleetHost, HostReport};

/// Half of what a message holds by default, since the server gives one back in base64.
pub const MAX_PART: usize = 512 << 10;
/// Room for a rules file and a guard file at their limits, as JSON.
const MAX_PARTS: usize = 128;
const MAX_LISTED: usize = 100_000;
const PATIENCE: Duration = Duration::from_secs(3);
const ORDERS: &str = "TOOLGATE_ORDERS";
const HOSTS: &str = "TOOLGATE_HOSTS";
const AUDIT: &str = "TOOLGATE_AUDIT";
const DAY: Duration = Duration::from_secs(86_400);
const FREEZES: &str = "toolgate.order.freeze.>";

pub struct Login<'a> {
    /// One URL, or several with commas between them.
    pub url: &'a str,
    pub credentials_file: Option<&'a Path>,
    pub ca_file: Option<&'a Path>,
    /// A host's replies come to subjects of its own, which other hosts can be denied.
    pub node: Option<&'a str>,
}

/// An order as it came. Nothing in it has been checked.
pub struct Delivery {
    pub subject: String,
    pub payload: Bytes,
    reply: Option<async_nats::Subject>,
}

/// The last record of a host that NATS has.
#[derive(Clone, Default, PartialEq)]
pub struct Cursor {
    pub seq: u64,
    pub hash: String,
}

/// Some lines of one host's trail.
pub struct Batch {
    pub node: String,
    pub stored_at: Timestamp,
    pub lines: Bytes,
}

pub struct Bus {
    client: Client,
    jetstream: jetstream::Context,
}

/// A dot would end a subject's word. No name has a tilde.
fn word(name: &str) -> String {
    name.replace('.', "~")
}

fn found(message: Result<StreamMessage, RawMessageError>) -> Result<Option<StreamMessage>> {
    match message.as_ref().map_err(RawMessageError::kind) {
        Err(RawMessageErrorKind::NoMessageFound) => Ok(None),
        _ => Ok(Some(message?)),
    }
}

/// By its subject, which NATS's permissions vouch for. `None` for a reply that the server was led to send there.
fn sender(message: &StreamMessage) -> Option<(String, Timestamp)> {
    let node = message.subject.rsplit('.').next().filter(|_| message.headers.get("Nats-Subject").is_none())?;
    Some((node.replace('~', "."), Timestamp::from_nanosecond(message.time.unix_timestamp_nanos()).ok()?))
}

impl Delivery {
    /// The org that it is filed under, if it stands for a bundle.
    pub fn org_of_rules(&self) -> Option<String> {
        Some(self.subject.strip_prefix("toolgate.order.rules.")?.rsplit('.').next()?.replace('~', "."))
    }
}

impl Bus {
    pub async fn connect(Login { url, credentials_file, ca_file, node }: Login<'_>) -> Result<Self> {
        let mut options = ConnectOptions::new().connection_timeout(PATIENCE).request_timeout(Some(PATIENCE));
        options = options.ping_interval(5 * PATIENCE).subscription_capacity(256).name(node.unwrap_or("toolgatectl"));
        if let Some(file) = credentials_file {
            let text =
                tokio::fs::read_to_string(file).await.with_context(|| format!("cannot read {}", file.display()))?;
            let text = text.trim_start_matches('\u{feff}').trim();
            options = match text.split_once(':') {
                _ if text.contains("-----BEGIN") => {
                    options.credentials(text).ok().context("the credentials file is damaged")?
                }
                Some((user, password)) => options.user_and_password(user.into(), password.into()),
                None => options.nkey(text.into()),
            };
        }
        if let Some(file) = ca_file {
            options = options.add_root_certificates(file.into());
        }
        if let Some(node) = node {
            options = options.custom_inbox_prefix(format!("_INBOX.{}", word(node)));
        }
        let servers: Vec<_> = url.split(',').map(str::trim).collect();
        let options = options.require_tls(url.contains("tls://"));
        let client = options.connect(&servers[..]).await.context("cannot connect to NATS")?;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(PATIENCE);
        Ok(Self { client, jetstream })
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// It changes when a connection was lost, and orders with it.
    pub fn connections(&self) -> u64 {
        self.client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Makes those that are missing. One that exists keeps the settings that its operator gave it.
    pub async fn make_streams(&self) -> Result<()> {
        let latest = Config { max_messages_per_subject: 1, ..Config::default() };
        let trail = Config { max_age: 90 * DAY, allow_direct: true, ..Config::default() };
        for (name, subject, config) in [
            (ORDERS, "toolgate.order.>", latest.clone()),
            (HOSTS, "toolgate.host.*", Config { max_age: 30 * DAY, ..latest }),
            (AUDIT, "toolgate.audit.*", trail),
        ] {
            for num_replicas in [3, 1] {
                let config =
                    Config { name: name.into(), subjects: vec![subject.into()], num_replicas, ..config.clone() };
                let Err(error) = self.jetstream.get_or_create_stream(config).await else { break };
                match error.kind() {
                    CreateStreamErrorKind::JetStream(it)
                        if it.error_code() == ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED => {}
                    _ => bail!(
                        "cannot make the stream {name}: {error}. Does nats-server run with JetStream, and may this user?"
                    ),
                }
            }
        }
        Ok(())
    }

    async fn stream(&self, name: &str) -> Result<Stream<()>> {
        Ok(self.jetstream.get_stream_no_info(name).await?)
    }

    /// Returns once NATS has stored it.
    async fn store(&self, subject: String, headers: HeaderMap, payload: impl Into<Bytes>) -> Result<()> {
        self.jetstream.publish_with_headers(subject, headers, payload.into()).await?.await?;
        Ok(())
    }

    async fn all(&self, name: &str, subjects: &str) -> Result<Vec<StreamMessage>> {
        let (stream, mut all) = (self.stream(name).await?, Vec::<StreamMessage>::new());
        let next = |all: &[StreamMessage]| all.last().map_or(1, |last| last.sequence.saturating_add(1));
        while let Some(message) = found(stream.get_first_raw_message_by_subject(subjects, next(&all)).await)? {
            ensure!(all.len() < MAX_LISTED, "the stream {name} holds more than {MAX_LISTED} messages");
            all.push(message);
        }
        Ok(all)
    }

    /// Returns its serial.
    pub async fn publish(&self, key: &SigningKey, group: &str, org: &str, bundle: &Bundle) -> Result<u64> {
        let (content, serial, place) =
            (Bytes::from(serde_json::to_vec(bundle)?), serial_now(), format!("{}.{}", word(group), word(org)));
        let parts = content.len().div_ceil(MAX_PART);
        ensure!(parts <= MAX_PARTS, "the bundle is larger than {} MiB", (MAX_PARTS * MAX_PART) >> 20);
        for (at, part) in content.chunks(MAX_PART).enumerate() {
            self.store(format!("toolgate.order.part.{place}.{serial}.{at}"), HeaderMap::new(), content.slice_ref(part))
                .await?;
        }
        let (subject, stream) = (format!("toolgate.order.rules.{place}"), self.stream(ORDERS).await?);
        let earlier = found(stream.get_last_raw_message_by_subject(&subject).await)?;
        let order = Order::Rules { group: group.into(), org: org.into(), serial, sha256: sha256(&content), parts };
        self.store(subject, HeaderMap::new(), key.sign(&order)?).await?;
        // It only frees space.
        if let Some(earlier) =
            earlier.and_then(|it| crate::Signed::read(&it.payload).ok()?.serial()).filter(|it| *it < serial)
        {
            drop(stream.purge().filter(format!("toolgate.order.part.{place}.{earlier}.*")).await);
        }
        Ok(serial)
    }

    pub async fn content(&self, group: &str, org: &str, serial: u64, parts: usize) -> Result<Vec<u8>> {
        let (stream, mut content) = (self.stream(ORDERS).await?, Vec::new());
        for at in 0..parts.min(MAX_PARTS) {
            let subject = format!("toolgate.order.part.{}.{}.{serial}.{at}", word(group), word(org));
            let part = found(stream.get_last_raw_message_by_subject(&subject).await)?;
            content.extend(part.iter().flat_map(|part| part.payload.iter().take(MAX_PART)));
        }
        Ok(content)
    }

    pub async fn freeze(&self, key: &SigningKey, org: &str, agent: &str, frozen: bool) -> Result<u64> {
        let serial = serial_now();
        let order = key.sign(&Order::Freeze { org: org.into(), agent: agent.into(), serial, frozen })?;
        self.store(format!("toolgate.order.freeze.{}.{}", word(org), word(agent)), HeaderMap::new(), order)
            .await
            .map(|()| serial)
    }

    /// Those that are given from now on, while the connection holds.
    pub async fn new_orders(
        &self,
        group: &str,
        node: &str,
    ) -> Result<impl futures_util::Stream<Item = Delivery> + use<>> {
        let mut all = Vec::new();
        for subject in [
            FREEZES.into(),
            format!("toolgate.order.rules.{}.*", word(group)),
            format!("toolgate.answer.{}", word(node)),
        ] {
            all.push(self.client.subscribe(subject).await?);
        }
        Ok(stream::select_all(all).map(|it| Delivery {
            subject: it.subject.to_string(),
            payload: it.payload,
            reply: it.reply,
        }))
    }

    /// Freezes come first.
    pub async fn stored_orders(&self, group: &str) -> Result<Vec<Delivery>> {
        let (freezes, rules) = (self.all(ORDERS, FREEZES).await?, format!("toolgate.order.rules.{}.*", word(group)));
        let all = freezes.into_iter().chain(self.all(ORDERS, &rules).await?);
        Ok(all.map(|it| Delivery { subject: it.subject.to_string(), payload: it.payload, reply: None }).collect())
    }

    /// Sends an approval or a rejection, and waits for the host's word on it.
    pub async fn answer(&self, key: &SigningKey, node: &str, order: &Order) -> Result<()> {
        let reply = self.client.request(format!("toolgate.answer.{}", word(node)), key.sign(order)?.into()).await;
        let refusal = reply.with_context(|| format!("the host {node} does not answer"))?.payload;
        ensure!(refusal.is_empty(), "the host {node} refuses: {:.1000}", String::from_utf8_lossy(&refusal));
        Ok(())
    }

    pub async fn reply(&self, to: &Delivery, refusal: Option<String>) -> Result<()> {
        let Some(reply) = to.reply.clone().filter(|_| to.subject.starts_with("toolgate.answer.")) else {
            return Ok(());
        };
        // Or else whoever may ask could have this host publish on its own subjects.
        ensure!(reply.starts_with("_INBOX."), "a reply may only go to an inbox");
        Ok(self.client.publish(reply, refusal.unwrap_or_default().into()).await?)
    }

    pub async fn report(&self, node: &str, report: &HostReport) -> Result<()> {
        self.store(format!("toolgate.host.{}", word(node)), HeaderMap::new(), serde_json::to_vec(report)?).await
    }

    /// By name.
    pub async fn hosts(&self) -> Result<Vec<FleetHost>> {
        let read = |message: StreamMessage| {
            let (name, last_heard) = sender(&message)?;
            Some(FleetHost { name, last_heard, report: serde_json::from_slice(&message.payload).ok()? })
        };
        let mut hosts: Vec<_> = self.all(HOSTS, "toolgate.host.*").await?.into_iter().filter_map(read).collect();
        hosts.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(hosts)
    }

    /// Asked by subject, so that a host can be kept from reading another's records.
    pub async fn cursor(&self, node: &str) -> Result<Cursor> {
        let last =
            match self.stream(AUDIT).await?.direct_get_last_for_subject(format!("toolgate.audit.{}", word(node))).await
            {
                Err(error) if error.kind() == DirectGetErrorKind::NotFound => return Ok(Cursor::default()),
                last => last?,
            };
        let read = || {
            let (seq, hash) = last.headers.get("Toolgate-Last")?.as_str().split_once(' ')?;
            Some(Cursor { seq: seq.parse().ok()?, hash: hash.into() })
        };
        Ok(read().unwrap_or_default())
    }

    pub async fn send_records(&self, node: &str, lines: Vec<u8>, last: &Cursor) -> Result<()> {
        let mut headers = HeaderMap::new();
        headers.insert("Toolgate-Last", format!("{} {}", last.seq, last.hash));
        self.store(format!("toolgate.audit.{}", word(node)), headers, lines).await
    }

    /// The latest first. A record may be in two of them, if its host sent it again.
    pub async fn batches(&self) -> Result<impl futures_util::Stream<Item = Result<Batch>> + use<>> {
        const AT_A_TIME: usize = 16;
        let stream = self.stream(AUDIT).await?;
        let state = stream.get_info().await?.state;
        let read = move |number| {
            let stream = stream.clone();
            async move {
                let Some(message) = found(stream.get_raw_message(number).await)? else { return Ok(None) };
                Ok(sender(&message).map(|(node, stored_at)| Batch { node, stored_at, lines: message.payload }))
            }
        };
        let numbers = stream::iter((state.first_sequence.max(1)..=state.last_sequence).rev());
        Ok(numbers.map(read).buffered(AT_A_TIME).filter_map(|batch: Result<_>| std::future::ready(batch.transpose())))
    }
}
