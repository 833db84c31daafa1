//! WebSockets are relayed message by message, so that each can be judged as a body would be.

use super::debts::Debts;
use super::metered::{Meter, Metered};
use crate::error::{Failure, Fault};
use crate::gate::{Call, LeakCheck, Permit, Protocol, Replies};
use crate::limits::{self, IdleTimer, Reservation};
use crate::proxy::exchange::Exchange;
use crate::proxy::request::{Expected, arguments_in, model::judge_declarations};
use crate::proxy::response::model::{Answer, Settled};
use crate::proxy::response::{further, pump::Filter};
use crate::{config, egress::Scrubbers};
use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};
use tokio::io::{Join, ReadHalf, WriteHalf};
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig, frame::coding::CloseCode};
use tokio_tungstenite::tungstenite::{self, Message};
use toolgate_wire::request::{self, Head, Reading};
use toolgate_wire::{json, mcp};

/// Read ahead of a call that waits for approval, so that pings are still answered.
const READ_AHEAD: usize = 16;
const READ_BUFFER: usize = 16 << 10;
const CLOSE_WITHIN: Duration = Duration::from_secs(2);
/// A control frame holds 125 bytes, two of them the code.
const MAX_CLOSE_REASON: usize = 123;
const MAX_CONTROL_HEAD: usize = 6;

type Io = TokioIo<Upgraded>;
type Socket = WebSocketStream<Join<Metered<ReadHalf<Io>>, WriteHalf<Io>>>;
type Sink = Mutex<SplitSink<Socket, Message>>;
type Inbox = mpsc::Receiver<(Message, Reservation)>;

/// Why a direction stopped.
enum End {
    /// With the peer's close frame, which the other side gets too.
    Closed(Message),
    /// Without one. The other side must see the same.
    Dropped,
    Failed(Failure),
}

impl From<Failure> for End {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// What keeps keys from going out, and from coming in.
pub struct Screens {
    pub leaks: Option<LeakCheck>,
    pub scrubbers: Scrubbers,
}

pub async fn converse(
    exchange: &Arc<Exchange>,
    permit: &Permit,
    screens: Screens,
    client: Upgraded,
    server: Upgraded,
) -> Result<(), Failure> {
    let revoked = exchange.proxy.revoked(permit);
    let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
    if permit.is_tunnel() {
        return tokio::select! {
            _ = tokio::io::copy_bidirectional(&mut client, &mut server) => Ok(()),
            failure = revoked => Err(failure),
        };
    }
    let (to_client, from_client) = open(exchange, client, Role::Server).await;
    let (to_server, from_server) = open(exchange, server, Role::Client).await;
    let (to_client, to_server, replies) = (to_client.into(), to_server.into(), permit.replies().into());
    let speaks_mcp = AtomicBool::new(permit.protocol() == Protocol::Other);
    let api = if let Protocol::Model(api) = permit.protocol() { Some(api) } else { None };
    let answer = api.map(|api| Answer::for_websocket(exchange.clone(), api).into());
    let (cancelled, debts, model) = Default::default();
    let relay =
        Relay { exchange, permit, screens, to_client, to_server, replies, speaks_mcp, cancelled, answer, debts, model };
    let ((sent, outbox), (received, inbox)) = (mpsc::channel(READ_AHEAD), mpsc::channel(READ_AHEAD));

    let end = tokio::select! {
        end = relay.direction(from_client, &relay.to_server, sent, relay.outward(outbox)) => end,
        end = relay.direction(from_server, &relay.to_client, received, relay.inward(inbox)) => end,
        failure = revoked => End::Failed(failure),
    };
    let (goodbye, ended) = match end {
        End::Dropped => return Ok(()),
        End::Closed(frame) => (frame, Ok(())),
        End::Failed(failure) => {
            let code = if failure.limit().is_some() { CloseCode::Size } else { CloseCode::Policy };
            let reason = failure.message()[..failure.message().floor_char_boundary(MAX_CLOSE_REASON)].into();
            (Message::Close(Some(CloseFrame { code, reason })), Err(failure))
        }
    };
    for mut sink in [relay.to_client.into_inner(), relay.to_server.into_inner()] {
        let close = async {
            // The side that closed first takes no further frame, only the flush of its answer.
            let _ = sink.send(goodbye.clone()).await;
            sink.close().await
        };
        let _ = timeout(CLOSE_WITHIN, close).await;
    }
    ended
}

async fn open(exchange: &Exchange, io: Io, role: Role) -> (SplitSink<Socket, Message>, (SplitStream<Socket>, Meter)) {
    let limit = Some(config::bytes(exchange.config.limits.json_body));
    let limits = WebSocketConfig::default().read_buffer_size(READ_BUFFER).max_message_size(limit).max_frame_size(limit);
    let (meter, (read, write)) = (Meter::new(exchange.caller.share.reserve().into()), tokio::io::split(io));
    let io = tokio::io::join(Metered { read, meter: meter.clone() }, write);
    let (sink, stream) = Socket::from_raw_socket(io, role, Some(limits)).await.split();
    (sink, (stream, meter))
}

struct Relay<'a> {
    exchange: &'a Arc<Exchange>,
    permit: &'a Permit,
    screens: Screens,
    to_client: Sink,
    to_server: Sink,
    replies: parking_lot::Mutex<Replies>,
    /// On a model's path, only once the client has sent MCP.
    speaks_mcp: AtomicBool,
    /// Requests that were cancelled while they were queued behind a waiting call, the latest first.
    cancelled: parking_lot::Mutex<Vec<mcp::RequestId>>,
    /// On a model's path.
    answer: Option<parking_lot::Mutex<Answer>>,
    debts: parking_lot::Mutex<Debts>,
    /// The one that the client named last.
    model: parking_lot::Mutex<Option<String>>,
}

impl Relay<'_> {
    /// Reads one side while `judge` works off what was read.
    async fn direction(
        &self,
        (mut from, meter): (SplitStream<Socket>, Meter),
        to: &Sink,
        queue: mpsc::Sender<(Message, Reservation)>,
        judge: impl Future<Output = Result<(), End>>,
    ) -> End {
        let read = async move {
            loop {
                let message = match from.next().await {
                    Some(Ok(message)) if std::ptr::eq(to, &self.to_client) => self.scrubbed(message),
                    Some(Ok(message)) => message,
                    Some(Err(tungstenite::Error::Capacity(_))) => {
                        let what = "A WebSocket message is too large";
                        return Failure::past_limit(Fault::TooLarge, what, "limits.json_body").into();
                    }
                    Some(Err(tungstenite::Error::Io(error))) => {
                        return error.downcast().map_or(End::Dropped, End::Failed);
                    }
                    Some(Err(_)) | None => return End::Dropped,
                };
                if message.is_close() {
                    return End::Closed(message);
                }
                // A ping or pong may come in the middle of a message.
                let content = content_of(&message).map(|(content, _)| content);
                match &content {
                    Some(_) => meter.lock().shrink_by(usize::MAX),
                    None => meter.lock().shrink_by(message.len() + MAX_CONTROL_HEAD),
                }
                // Here, since the message would otherwise queue behind the call that it cancels.
                if let (Some(content), true) = (&content, std::ptr::eq(to, &self.to_server)) {
                    let (named, mut cancelled) = (self.permit.note_message(content), self.cancelled.lock());
                    cancelled.splice(..0, named);
                    cancelled.truncate(READ_AHEAD);
                }
                // Each side's pings are answered here, so a pong has done its work.
                if message.is_pong() {
                    continue;
                }
                let cost = content.map_or(0, |content| limits::scan(content.len(), || json::cost_of_judging(&content)));
                let mut reservation = self.exchange.caller.share.reserve();
                if let Err(failure) = reservation.grow(message.len() + cost) {
                    return failure.into();
                }
                let _ = queue.send((message, reservation)).await;
            }
        };
        let mut judge = std::pin::pin!(judge);
        let end = tokio::select! {
            end = read => end,
            Err(end) = &mut judge => return end,
        };
        // What came before the end is delivered, unless it waits for an approval that nobody would hear of.
        let deliver = async {
            loop {
                match timeout(CLOSE_WITHIN, &mut judge).await {
                    Ok(delivered) => return delivered.err().unwrap_or(end),
                    Err(_) if to.try_lock().is_ok() => return end,
                    Err(_still_sending) => {}
                }
            }
        };
        timeout(self.exchange.config.timeouts.client_idle, deliver).await.unwrap_or(End::Dropped)
    }

    fn scrubbed(&self, message: Message) -> Message {
        let scrub = |content: Bytes| limits::scan(content.len(), || self.screens.scrubbers.whole(content));
        match message {
            Message::Text(text) => message_of(scrub(text.into()), true),
            Message::Binary(content) => Message::Binary(scrub(content)),
            Message::Ping(content) => Message::Ping(scrub(content)),
            Message::Close(Some(CloseFrame { code, reason })) => {
                Message::Close(Some(CloseFrame { code, reason: scrub(reason.into()).try_into().unwrap_or_default() }))
            }
            other => other,
        }
    }

    async fn outward(&self, mut messages: Inbox) -> Result<(), End> {
        while let Some((message, _reservation)) = messages.recv().await {
            let Some((mut content, is_text)) = content_of(&message) else {
                send(&self.to_server, message).await?;
                continue;
            };
            let mut paid = None;
            if let Protocol::Model(api) = self.permit.protocol() {
                let masked = self.screens.leaks.as_ref().and_then(|check| check.masked(&content));
                content = masked.map_or(content, |(masked, _)| masked.into());
                let judged = judge_declarations(self.exchange, api, &content).await?;
                let model = judged.model.or_else(|| self.model.lock().clone());
                self.model.lock().clone_from(&model);
                if let Err(failure) = self.permit.check_budgets(model.as_deref()) {
                    self.exchange.proxy.gate.turned_away(
                        Some(&self.exchange.caller),
                        self.permit.destination(),
                        &failure,
                    );
                    let mut error = api.error_value(402, failure.kind().as_str(), failure.message());
                    (error["type"], error["status"]) = ("error".into(), 402.into());
                    send(&self.to_client, Message::text(error.to_string())).await?;
                    continue;
                }
                (content, paid) = (judged.edited.map_or(content, Into::into), Some(judged.paid));
            }
            let reading = limits::scan(content.len(), || request::read(&Head::default(), &content));
            let reading = reading.map_err(Failure::from)?;
            if let Some(check) = self.screens.leaks.as_ref().filter(|_| self.answer.is_none()) {
                check.around_calls(&content, arguments_in(&reading)).map_err(Failure::from)?;
            }
            self.speaks_mcp.fetch_or(!matches!(reading, Reading::Other), Relaxed);
            if let Reading::Calls(mut found) = reading {
                if let ([call], false) = (&found.calls[..], found.has_other_requests())
                    && self.cancelled.lock().extract_if(.., |id| call.id.as_ref() == Some(id)).count() > 0
                {
                    continue;
                }
                let permit = self.permit.for_message(&self.replies.lock());
                let judged = permit.carry(Call::all_in(&mut found, false)).await;
                self.cancelled.lock().retain(|id| found.calls.iter().all(|call| call.id.as_ref() != Some(id)));
                match judged {
                    Ok(mut permit) => {
                        content = found.edited(&content, &permit.take_edits()).map_or(content, Into::into);
                        permit.complete();
                    }
                    Err(refused) => {
                        if let Some(refusal) = refused.answer(&found).message {
                            send(&self.to_client, message_of(refusal.into(), is_text)).await?;
                        }
                        continue;
                    }
                }
            }
            paid.into_iter().for_each(|paid| self.debts.lock().client_sends(&content, paid));
            // Nothing may wait between this and the sending, or a further request could overtake the message.
            if let (Protocol::Model(api), Some(answer)) = (self.permit.protocol(), &self.answer) {
                answer.lock().expect(Expected::of(self.exchange, api, &content, None, true));
            }
            send(&self.to_server, message_of(content, is_text)).await?;
        }
        Ok(())
    }

    async fn inward(&self, messages: Inbox) -> Result<(), End> {
        let Some(answer) = &self.answer else { return self.inward_mcp(messages).await };
        let mut out = Vec::new();
        let relayed = self.inward_model(messages, answer, &mut out).await;
        answer.lock().abandon_all(&mut out);
        if let Err(End::Failed(failure)) = &relayed {
            answer.lock().joiner.fail(failure.message(), &mut out);
        }
        self.send_all(&mut out, true).await?;
        relayed
    }

    async fn inward_mcp(&self, mut messages: Inbox) -> Result<(), End> {
        while let Some((message, _reservation)) = messages.recv().await {
            match content_of(&message) {
                Some((content, is_text)) => self.send_to_client(content, is_text).await?,
                None => send(&self.to_client, message).await?,
            }
        }
        Ok(())
    }

    async fn inward_model(
        &self,
        mut messages: Inbox,
        answer: &parking_lot::Mutex<Answer>,
        out: &mut Vec<Vec<u8>>,
    ) -> Result<(), End> {
        let owed = self.exchange.agent();
        let mut quiet = IdleTimer::new(self.exchange.config.timeouts.keep_alive);
        let (mut is_text, mut is_settled, mut reservation) = (true, true, self.exchange.caller.share.reserve());
        loop {
            // What comes before a call that waits is sent at once.
            let settle = poll_fn(|cx| {
                let mut answer = answer.lock();
                match limits::scan(answer.held(), || answer.poll_into(cx, out)) {
                    Poll::Pending if !out.is_empty() => Poll::Ready(None),
                    settled => settled.map(Some),
                }
            });
            tokio::select! {
                biased;
                settled = settle, if !is_settled => match settled.transpose()? {
                    Some(Settled::Further(request)) => self.ask_again(answer, request, out).await?,
                    Some(Settled::NeedInput | Settled::Done) => is_settled = true,
                    Some(Settled::Abandoned) | None => {}
                },
                () = poll_fn(|cx| quiet.poll_tick(cx)) => answer.lock().joiner.keep_alive(out),
                message = messages.recv(), if is_settled => {
                    let Some((message, _)) = message else { return Ok(()) };
                    match content_of(&message) {
                        Some((content, _)) if self.debts.lock().server_sent(&content, &owed) => {}
                        Some((content, text)) => {
                            answer.lock().joiner.push(&content);
                            (is_text, is_settled) = (text, false);
                        }
                        None => send(&self.to_client, message).await?,
                    }
                }
            }
            reservation.resize(answer.lock().memory())?;
            let counted = answer.lock().joiner.take_counted();
            counted.into_iter().for_each(|counted| self.permit.record_answer(self.model.lock().as_deref(), counted));
            let awaited = answer.lock().joiner.take_awaited();
            for output in awaited {
                let message = self.debts.lock().inject(output);
                send(&self.to_server, Message::text(message)).await?;
            }
            if !out.is_empty() {
                self.send_all(out, is_text).await?;
                quiet.broken();
            }
        }
    }

    async fn ask_again(
        &self,
        answer: &parking_lot::Mutex<Answer>,
        request: Vec<u8>,
        out: &mut Vec<Vec<u8>>,
    ) -> Result<(), End> {
        let Ok(permit) = further::admit(self.exchange) else {
            answer.lock().abandon(out);
            return Ok(());
        };
        send(&self.to_server, message_of(request.into(), true)).await?;
        permit.complete();
        Ok(())
    }

    async fn send_all(&self, out: &mut Vec<Vec<u8>>, is_text: bool) -> Result<(), End> {
        for content in out.drain(..) {
            self.send_to_client(content.into(), is_text).await?;
        }
        Ok(())
    }

    async fn send_to_client(&self, content: Bytes, is_text: bool) -> Result<(), End> {
        let filter = || limits::scan(content.len(), || mcp::filter_message(&content, &mut *self.replies.lock()));
        let filtered = self.speaks_mcp.load(Relaxed).then(filter).flatten();
        send(&self.to_client, message_of(filtered.map_or(content, Into::into), is_text)).await
    }
}

async fn send(sink: &Sink, message: Message) -> Result<(), End> {
    match sink.lock().await.send(message).await {
        // That side is closing, and its own direction will report how.
        Err(tungstenite::Error::Protocol(_) | tungstenite::Error::ConnectionClosed) | Ok(()) => Ok(()),
        Err(_) => Err(End::Dropped),
    }
}

/// Servers read JSON from binary messages too.
fn content_of(message: &Message) -> Option<(Bytes, bool)> {
    (message.is_text() || message.is_binary()).then(|| (message.clone().into_data(), message.is_text()))
}

fn message_of(content: Bytes, is_text: bool) -> Message {
    match is_text.then(|| content.clone().try_into()) {
        Some(Ok(text)) => Message::Text(text),
        _ => Message::Binary(content),
    }
}
