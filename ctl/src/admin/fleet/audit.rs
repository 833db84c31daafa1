//! `fleet audit`.

use crate::admin::audit::{Filter, row_of};
use crate::client::Context;
use crate::terminal::{output, values::PeriodArgs};
use anyhow::Result;
use futures_util::TryStreamExt;
use jiff::SignedDuration;
use serde::Serialize;
use std::{collections::BTreeMap, pin::pin};
use toolgate_api::Record;
use toolgate_fleet::Bus;

/// How far a host's clock may be ahead of the server's before a list could miss its records.
const CLOCK_ERROR: SignedDuration = SignedDuration::from_mins(1);

#[derive(clap::Args)]
#[group(id = "records")]
pub struct Args {
    /// Only this host's records
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    period: PeriodArgs,
    /// The most records to list
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100)]
    limit: usize,
}

#[derive(Serialize)]
struct Found {
    node: String,
    #[serde(flatten)]
    record: Record,
}

impl Args {
    pub async fn run(self, cx: &Context, bus: &Bus) -> Result<()> {
        let Self { node, filter, period: PeriodArgs { since, until }, limit } = self;
        // By all that tells records apart, so that one that was sent twice shows once.
        let (query, mut newest, mut batches) = (filter.into_query(cx), BTreeMap::new(), pin!(bus.batches().await?));
        let mut oldest_wanted = since;
        while let Some(batch) = batches.try_next().await? {
            if oldest_wanted.is_some_and(|oldest| oldest.duration_since(batch.stored_at) > CLOCK_ERROR) {
                break;
            }
            let lines =
                batch.lines.split(|byte| *byte == b'\n').filter(|_| node.as_ref().is_none_or(|it| *it == batch.node));
            for record in lines.filter_map(|line| serde_json::from_slice::<Record>(line).ok()) {
                if query.matches(&record.event)
                    && since.is_none_or(|it| it <= record.time)
                    && until.is_none_or(|it| record.time <= it)
                {
                    newest.insert((record.time, batch.node.clone(), record.seq, record.hash.clone()), record);
                }
            }
            while newest.len() > limit {
                oldest_wanted = newest.pop_first().map(|((time, ..), _)| time);
            }
        }
        let found: Vec<_> = newest.into_iter().rev().map(|((_, node, ..), record)| Found { node, record }).collect();
        cx.out.list(
            &found,
            "No records match.",
            ["NODE", "SEQ", "TIME", "ORG", "WHO", "KIND", "STATUS", "WHAT", "RULE"],
            |found| {
                let [seq, time, org, who, kind, status, what, rule] = row_of(&found.record);
                [found.node.clone(), seq, time, org, who, kind, status, what, rule]
            },
        )?;
        if oldest_wanted != since {
            output::note("There are older records: raise --limit, or add --until.");
        }
        Ok(())
    }
}
