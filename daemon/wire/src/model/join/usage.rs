//! A joined answer counts the output of all its rounds. Its input is the last round's: agents read that as the size of
//! their context.

use serde_json::json;

use crate::json::tree::Node;
use crate::model::Result;
use crate::model::call::Path;

/// Where an API has its counts.
pub struct Counts {
    /// Where an event may have them.
    pub at: &'static [Path],
    pub output: &'static [Path],
    /// Shares of the output, which the total does not count again.
    pub details: &'static [Path],
    pub total: Option<&'static str>,
}

pub struct Usage {
    counts: &'static Counts,
    /// For each output count and then each detail: the sum of the earlier rounds, and this round's so far.
    sums: Vec<(u64, u64)>,
}

impl Usage {
    pub fn new(counts: &'static Counts) -> Self {
        Self { counts, sums: vec![(0, 0); counts.output.len() + counts.details.len()] }
    }

    pub fn next_round(&mut self) {
        self.sums.iter_mut().for_each(|sum| *sum = (sum.0.saturating_add(sum.1), 0));
    }

    /// Notes an event's counts, which are its round's so far, and adds the earlier rounds' to them.
    pub fn add_to(&mut self, event: &mut Node) -> Result<()> {
        let Counts { at, output, details, total } = self.counts;
        for root in *at {
            let Some(usage) = event.at(root)? else { continue };
            let mut has_counts = false;
            for (path, (_, now)) in output.iter().chain(*details).zip(&mut self.sums) {
                number(usage, path)?.into_iter().for_each(|count| (*now, has_counts) = (count, true));
            }
            let total = total.zip(total.map_or(Ok(None), |key| number(usage, &[key]))?);
            if !has_counts && total.is_none() {
                continue;
            }
            for (path, &(earlier, _)) in output.iter().chain(*details).zip(&self.sums).filter(|(_, sum)| sum.0 > 0) {
                let Some((key, parent)) = path.split_last() else { continue };
                let sum = number(usage, path)?.unwrap_or(0).saturating_add(earlier);
                usage.at(parent)?.map(|parent| parent.set(key, json!(sum))).transpose()?;
            }
            if let Some((key, total)) = total {
                let earlier = self.sums.iter().take(output.len());
                usage.set(key, json!(earlier.fold(total, |total, sum| total.saturating_add(sum.0))))?;
            }
        }
        Ok(())
    }
}

pub fn number(node: &mut Node, path: &[&str]) -> Result<Option<u64>> {
    Ok(node.at(path)?.and_then(|count| count.json().parse().ok()))
}
