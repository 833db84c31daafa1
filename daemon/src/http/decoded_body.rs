//! Reads a body with its content coding undone, in pieces of bounded size.

use super::{body::Received, coding::Decoder};
use crate::error::Fault;
use crate::error::{self, Failure};
use crate::limits::Reservation;
use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use std::fmt::Display;

pub struct DecodedBody {
    /// `None` once it has ended.
    body: Option<Received>,
    decoder: Option<Decoder>,
    started: bool,
    /// Whose fault a broken body is.
    blame: Fault,
}

impl DecodedBody {
    pub fn new(headers: &HeaderMap, body: impl Into<Received>, blame: Fault) -> Result<Self, Failure> {
        let decoder = Decoder::for_headers(headers).map_err(|error| broken(blame, error))?;
        Ok(Self { body: Some(body.into()), decoder, started: false, blame })
    }

    pub fn of(response: Response<Received>) -> Result<Self, Failure> {
        let (head, body) = response.into_parts();
        Self::new(&head.headers, body, Fault::Upstream)
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        loop {
            // An empty body is no cut stream, whatever coding it names.
            if let Some(decoder) = self.decoder.as_mut().filter(|_| self.started)
                && let Some(piece) = decoder.next_piece().map_err(|error| broken(self.blame, error))?
            {
                // A few bytes can inflate for a long time without ever waiting for the network.
                tokio::task::yield_now().await;
                return Ok(Some(piece));
            }
            let Some(body) = &mut self.body else { return Ok(None) };
            let frame =
                body.frame().await.transpose().map_err(|error| broken(self.blame, error::root_cause(&*error)))?;
            match (frame.map(|frame| frame.into_data().unwrap_or_default()), &mut self.decoder) {
                (Some(data), None) => return Ok(Some(data)),
                (Some(data), Some(decoder)) => {
                    self.started |= !data.is_empty();
                    decoder.push(data);
                }
                (None, decoder) => {
                    self.body = None;
                    decoder.iter_mut().for_each(Decoder::end);
                }
            }
        }
    }

    /// Stops early once it has more than `limit` bytes.
    pub async fn up_to(&mut self, limit: usize, held: &mut Reservation) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        while bytes.len() <= limit
            && let Some(piece) = self.next().await?
        {
            held.resize(bytes.len() + piece.len())?;
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes)
    }
}

fn broken(blame: Fault, cause: impl Display) -> Failure {
    let whose = if blame == Fault::Upstream { "answer's" } else { "request's" };
    Failure::new(blame, format!("the {whose} body cannot be read: {cause}"))
}
