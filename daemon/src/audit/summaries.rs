//! Sums over the trail. Each file's are cached, so asking again reads only the two ends of the period.

use super::search;
use super::segment::{self, Segment};
use parking_lot::Mutex;
use quick_cache::{Weighter, unsync::Cache};
use std::ops::{ControlFlow, Range};
use std::{io, path::Path};
use toolgate_api::Period;

const CACHE_BYTES: u64 = 32 << 20;

/// An org, and a file's first sequence number.
type File = (String, u64);

pub trait Summary: Default + Send {
    /// Takes in whole lines, of any org.
    fn count(&mut self, org: &str, block: &[u8]);
    /// `later` is of what follows.
    fn merge(&mut self, later: &Self);
    fn size(&self) -> usize;
}

/// By org and file, with how many of its bytes are counted. The lock is held while counting, so that many consoles cost one scan.
pub struct Summaries<S>(Mutex<Cache<File, (u64, S), BySize>>);

impl<S: Summary> Default for Summaries<S> {
    fn default() -> Self {
        Self(Mutex::new(Cache::with_weighter(CACHE_BYTES, BySize)))
    }
}

impl<S: Summary> Summaries<S> {
    pub fn over(&self, dir: &Path, org: &str, period: &Period) -> io::Result<S> {
        let (mut cache, mut total) = (self.0.lock(), S::default());
        let count = |summary: &mut S, segment: &Segment, range: Range<u64>| {
            let take = |block: &[u8]| {
                summary.count(org, block);
                ControlFlow::<()>::Continue(())
            };
            segment.forward(range, take).map(drop)
        };
        for first_seq in segment::list(dir)? {
            let Some(segment) = Segment::open(dir, first_seq)? else { continue };
            let range = search::during(&segment, period)?;
            if range != (0..segment.len) {
                count(&mut total, &segment, range)?;
                continue;
            }
            let key = (org.to_owned(), first_seq);
            let cached = cache.remove(&key).map(|(_, cached)| cached);
            let (counted, mut summary) = cached.filter(|(counted, _)| *counted <= segment.len).unwrap_or_default();
            count(&mut summary, &segment, counted..segment.len)?;
            total.merge(&summary);
            cache.insert(key, (segment.len, summary));
        }
        Ok(total)
    }
}

#[derive(Clone)]
struct BySize;

impl<S: Summary> Weighter<File, (u64, S)> for BySize {
    fn weight(&self, _: &File, (_, summary): &(u64, S)) -> u64 {
        512 + summary.size() as u64
    }
}
