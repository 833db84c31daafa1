//! What the daemon's last run left unfinished.

use super::segment::{self, Segment};
use memchr::memmem::Finder;
use std::{collections::HashSet, io, ops::ControlFlow, path::Path};
use toolgate_api::{Event, Record, RecordKind};

/// Of the newest records. A start must not wait for the whole trail.
const MAX_SEARCHED: u64 = 128 << 20;

#[derive(Default)]
pub struct Recovered {
    pub gaps: Vec<Event>,
    /// The marks of calls that have no record, oldest first.
    pub open_calls: Vec<Record>,
    /// Without its differences.
    pub last_change: Option<Event>,
}

impl Recovered {
    pub fn read(dir: &Path) -> io::Result<Self> {
        let (call, change) = (Finder::new(r#""call_id":"#), Finder::new(r#""kind":"change""#));
        let (mut found, mut seen, mut searched) = (Self::default(), HashSet::new(), 0);
        for first_seq in segment::list(dir)?.into_iter().rev() {
            let Some(segment) = Segment::open(dir, first_seq)?.filter(|_| searched < MAX_SEARCHED) else { break };
            searched += segment.len;
            let _ = segment.backward(0..segment.len, |block| {
                let lacks_change = found.last_change.is_none();
                let matters = |line: &&[u8]| call.find(line).is_some() || lacks_change && change.find(line).is_some();
                let lines: Vec<_> = Some(block).filter(matters).into_iter().flat_map(segment::lines).collect();
                let records = lines.into_iter().rev().filter(matters).map(serde_json::from_slice::<Record>);
                for record in records.flatten() {
                    let is_newest = record.event.call_id.clone().is_some_and(|id| seen.insert(id));
                    match record.event.kind {
                        RecordKind::Began if is_newest => found.open_calls.push(record),
                        RecordKind::Change => {
                            found.last_change.get_or_insert(Event { changes: Vec::new(), ..record.event });
                        }
                        _ => {}
                    }
                }
                ControlFlow::<()>::Continue(())
            })?;
        }
        found.open_calls.reverse();
        Ok(found)
    }
}
