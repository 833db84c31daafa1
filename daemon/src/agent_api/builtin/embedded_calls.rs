//! The MCP calls and A2A sends in an `http_request`'s body. They are judged as if they had come through the proxy.

use crate::gate::{Call, Permit};
use crate::{error::Failure, limits};
use bytes::Bytes;
use toolgate_wire::mcp::ReplyFilter;
use toolgate_wire::request::{self, Head, Reading};

/// One request of a built-in tool, in a chain of redirects.
pub struct Hop {
    pub permit: Permit,
    speaks_mcp: bool,
}

impl Hop {
    /// Puts an approval's edits into `body`.
    pub async fn judge(mut permit: Permit, path: &str, body: &mut Option<Bytes>) -> Result<Self, Failure> {
        let Some(body) = body else { return Ok(Self { permit, speaks_mcp: false }) };
        let reading = limits::scan(body.len(), || request::read(&Head { path, ..Head::default() }, body))?;
        let speaks_mcp = !matches!(reading, Reading::Other);
        if let Reading::Calls(mut found) = reading {
            permit = permit.carry(Call::all_in(&mut found, false)).await?;
            *body = found.edited(body, &permit.take_edits()).map_or_else(|| body.clone(), Into::into);
        }
        Ok(Self { permit, speaks_mcp })
    }

    /// Ends the calls by their answer, and returns it with denied tools hidden.
    pub fn answered(self, mut answer: Vec<u8>) -> Vec<u8> {
        if self.speaks_mcp {
            let (mut filter, mut replies) = (ReplyFilter::new(usize::MAX), self.permit.replies());
            let _ = filter.push(&std::mem::take(&mut answer), &mut replies, &mut answer); // Nothing is past that limit.
            filter.end(&mut replies, &mut answer);
        }
        self.permit.complete();
        answer
    }
}
