//! The permits of an exchange, from the moment they are given until their outcome is known.

use crate::{error::Refusal, gate::Permit};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use std::sync::Arc;
use toolgate_wire::request::RequestId;

/// On one long-lived stream. Past it, the oldest call is recorded without its outcome.
const MAX_OPEN_CALLS: usize = 1024;

/// Calls that have left, and whose answers are looked out for.
#[derive(Clone, Default)]
pub struct OpenCalls(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    calls: Vec<OpenCall>,
    requests: u64,
}

struct OpenCall {
    /// Which request carried it.
    request: u64,
    id: Option<RequestId>,
    permit: Permit,
}

impl OpenCalls {
    /// Returns a number for the request that carries them.
    pub fn add(&self, calls: impl IntoIterator<Item = (Option<RequestId>, Permit)>) -> u64 {
        let book = &mut *self.0.lock();
        book.requests += 1;
        let request = book.requests;
        book.calls.extend(calls.into_iter().map(|(id, permit)| OpenCall { request, id, permit }));
        let excess = book.calls.len().saturating_sub(MAX_OPEN_CALLS);
        book.calls.drain(..excess).for_each(|call| call.permit.complete());
        request
    }

    pub fn answered(&self, id: &RequestId, failed: bool) {
        self.end(
            |call| call.id.as_ref() == Some(id),
            |permit| if failed { permit.fail("the server answered with an error") } else { permit.complete() },
        );
    }

    fn end(&self, select: impl Fn(&OpenCall) -> bool, end: impl Fn(Permit)) {
        self.0.lock().calls.extract_if(.., |call| select(call)).for_each(|call| end(call.permit));
    }
}

pub struct Ledger {
    pub request: Permit,
    carried: Option<Carried>,
}

struct Carried {
    open: OpenCalls,
    request: u64,
    /// On a legacy SSE stream, and not in this request's response.
    answered_elsewhere: bool,
}

impl Ledger {
    pub fn new(request: Permit) -> Self {
        Self { request, carried: None }
    }

    /// `stream` is the legacy SSE stream that the answers will come on, if there is one.
    pub fn carry(&mut self, calls: Vec<(Option<RequestId>, Permit)>, stream: Option<OpenCalls>) {
        let answered_elsewhere = stream.is_some();
        let open = stream.unwrap_or_default();
        self.carried = Some(Carried { request: open.add(calls), open, answered_elsewhere });
    }

    pub fn open_calls(&self) -> Option<OpenCalls> {
        self.carried.as_ref().map(|carried| carried.open.clone())
    }

    pub fn note_head(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.request.note_http_status(status);
        self.request.note_answered();
        if !status.is_success() {
            self.end_calls(|mut permit| {
                permit.note_http_status(status);
                permit.fail(format!("the server answered {status}"));
            });
        }
        self.note_trailers(headers);
    }

    /// gRPC puts its outcome in the trailers or, with no message, in the head.
    pub fn note_trailers(&self, trailers: &HeaderMap) {
        if self.carried.is_some() && trailers.get("grpc-status").is_some_and(|status| status != "0") {
            self.end_calls(|permit| permit.fail("the server answered with a gRPC error"));
        }
    }

    /// The response has ended as it should.
    pub fn complete(self) {
        if let Some(Carried { open, request, answered_elsewhere }) = self.carried {
            open.end(|call| call.request == request && !(answered_elsewhere && call.id.is_some()), Permit::complete);
        }
    }

    pub fn refuse(self, refusal: &Refusal) {
        self.end_calls(|permit| permit.refuse(refusal));
        self.request.refuse(refusal);
    }

    fn end_calls(&self, end: impl Fn(Permit)) {
        if let Some(Carried { open, request, .. }) = &self.carried {
            open.end(|call| call.request == *request, end);
        }
    }
}
