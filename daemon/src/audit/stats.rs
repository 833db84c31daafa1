//! Counts an org's calls.

use super::{search::Sieve, segment, summaries::Summary};
use jiff::Timestamp;
use serde::Deserialize;
use std::collections::{BTreeMap, HashMap};
use toolgate_api::{AuditQuery, Bucket, CallStatus, Counts, Period, RecordKind, Stats, Tally};

/// A tally names the busiest, and counts the others together.
const MAX_NAMES: usize = 1000;
/// While counting. When there are this many, the less busy half goes.
const MAX_COUNTED: usize = 8 * MAX_NAMES;
const OTHER: &str = "(other)";
const MAX_BUCKETS: i64 = 60;
const MINUTES_A_DAY: i64 = 24 * 60;

#[derive(Default)]
pub struct Calls {
    tools: Tallies,
    agents: Tallies,
    hosts: Tallies,
    minutes: BTreeMap<i64, Counts>,
    denied_requests: u64,
    monitored_requests: u64,
}

#[derive(Default)]
struct Tallies(HashMap<String, Counts>);

/// The fields of a record that are counted.
#[derive(Deserialize)]
struct Call {
    time: Timestamp,
    kind: RecordKind,
    org: String,
    status: CallStatus,
    agent: Option<String>,
    tool: Option<String>,
    host: Option<String>,
    #[serde(default)]
    monitored: bool,
    #[serde(default)]
    withdrawn: bool,
}

impl Summary for Calls {
    fn count(&mut self, org: &str, block: &[u8]) {
        let sieve =
            Sieve::new(&AuditQuery { org: Some(org.into()), kind: Some(RecordKind::Call), ..Default::default() });
        let lines = segment::lines(block).filter(|line| sieve.may_hold(line));
        let calls = lines.filter_map(|line| serde_json::from_slice::<Call>(line).ok());
        calls.filter(|call| call.kind == RecordKind::Call && call.org == org).for_each(|call| self.add(&call));
        let requests = AuditQuery { org: Some(org.into()), kind: Some(RecordKind::Request), ..Default::default() };
        let count = |query: AuditQuery| {
            let sieve = Sieve::new(&query);
            let lines = sieve
                .may_hold(block)
                .then(|| segment::lines(block))
                .into_iter()
                .flatten()
                .filter(|line| sieve.may_hold(line));
            lines.filter(|line| serde_json::from_slice(line).is_ok_and(|event| query.matches(&event))).count() as u64
        };
        self.denied_requests += count(AuditQuery { status: Some(CallStatus::Denied), ..requests.clone() });
        self.monitored_requests += count(AuditQuery { monitored: Some(true), ..requests });
    }

    fn merge(&mut self, other: &Self) {
        for (ours, theirs) in
            [(&mut self.tools, &other.tools), (&mut self.agents, &other.agents), (&mut self.hosts, &other.hosts)]
        {
            theirs.0.iter().for_each(|(name, counts)| ours.add(name, counts));
        }
        self.denied_requests += other.denied_requests;
        self.monitored_requests += other.monitored_requests;
        other.minutes.iter().for_each(|(minute, counts)| add(self.minutes.entry(*minute).or_default(), counts));
    }

    fn size(&self) -> usize {
        let names = [&self.tools, &self.agents, &self.hosts].into_iter().flat_map(|tallies| tallies.0.keys());
        64 * self.minutes.len() + names.map(|name| 96 + name.len()).sum::<usize>()
    }
}

impl Calls {
    fn add(&mut self, call: &Call) {
        let is = |status| u64::from(call.status == status && !call.withdrawn);
        let (completed, failed) = (is(CallStatus::Completed), is(CallStatus::Failed));
        let monitored = u64::from(call.monitored) * (completed + failed);
        let one = Counts {
            completed,
            failed,
            denied: is(CallStatus::Denied),
            blocked: is(CallStatus::Blocked),
            monitored,
            withdrawn: call.withdrawn.into(),
        };
        add(self.minutes.entry(minute(call.time)).or_default(), &one);
        for (tallies, name) in
            [(&mut self.tools, &call.tool), (&mut self.agents, &call.agent), (&mut self.hosts, &call.host)]
        {
            if let Some(name) = name {
                tallies.add(name, &one);
            }
        }
    }

    pub fn into_stats(self, period: &Period, now: Timestamp) -> Stats {
        let seen = self.minutes.keys().copied();
        let last = seen.clone().chain([minute(period.until.unwrap_or(now))]).max().unwrap_or_default();
        let first = seen.chain(period.since.map(minute)).fold(last, i64::min);
        let needed = (last - first + MAX_BUCKETS - 1) / MAX_BUCKETS;
        let round = [1, 5, 15, 30, 60, 180, 360, 720].into_iter().find(|&width| width >= needed);
        let width = round.unwrap_or((needed + MINUTES_A_DAY - 1) / MINUTES_A_DAY * MINUTES_A_DAY);

        let mut counts = Counts::default();
        let mut series = Vec::new();
        for start in (first.div_euclid(width)..=last.div_euclid(width)).map(|index| index * width) {
            let mut slice = Counts::default();
            self.minutes.range(start..start + width).for_each(|(_, counts)| add(&mut slice, counts));
            add(&mut counts, &slice);
            series.push(Bucket { start: Timestamp::from_second(start * 60).unwrap_or(Timestamp::MIN), counts: slice });
        }
        let ran = counts.completed + counts.failed;
        Stats {
            calls: calls(&counts),
            counts,
            success_rate: (ran > 0).then(|| counts.completed as f64 / ran as f64),
            tools: self.tools.busiest_first(),
            agents: self.agents.busiest_first(),
            hosts: self.hosts.busiest_first(),
            series,
            denied_requests: self.denied_requests,
            monitored_requests: self.monitored_requests,
            bucket_seconds: width.unsigned_abs() * 60,
        }
    }
}

impl Tallies {
    fn add(&mut self, name: &str, counts: &Counts) {
        if let Some(known) = self.0.get_mut(name) {
            return add(known, counts);
        }
        if self.0.len() >= MAX_COUNTED {
            self.keep_busiest(MAX_COUNTED / 2);
        }
        add(self.0.entry(name.into()).or_default(), counts);
    }

    fn keep_busiest(&mut self, count: usize) {
        let mut other = self.0.remove(OTHER);
        let mut named = std::mem::take(self).sorted();
        named.drain(count.min(named.len())..).for_each(|tally| add(other.get_or_insert_default(), &tally.counts));
        self.0.extend(
            named.into_iter().map(|tally| (tally.name, tally.counts)).chain(other.map(|it| (OTHER.into(), it))),
        );
    }

    fn busiest_first(mut self) -> Vec<Tally> {
        self.keep_busiest(MAX_NAMES);
        self.sorted()
    }

    fn sorted(self) -> Vec<Tally> {
        let mut tallies: Vec<_> = self.0.into_iter().map(|(name, counts)| Tally { name, counts }).collect();
        tallies.sort_by(|a, b| calls(&b.counts).cmp(&calls(&a.counts)).then_with(|| a.name.cmp(&b.name)));
        tallies
    }
}

fn minute(time: Timestamp) -> i64 {
    time.as_second().div_euclid(60)
}

fn calls(counts: &Counts) -> u64 {
    counts.completed + counts.failed + counts.denied + counts.blocked + counts.withdrawn
}

fn add(sum: &mut Counts, more: &Counts) {
    sum.completed += more.completed;
    sum.failed += more.failed;
    sum.denied += more.denied;
    sum.blocked += more.blocked;
    sum.monitored += more.monitored;
    sum.withdrawn += more.withdrawn;
}
