use super::*;
use bytesize::ByteSize;
use proptest::prelude::*;
use serde_json::json;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant, SystemTime};
use tempfile::TempDir;
use toolgate_api::{CallStatus, RecordKind};

fn small_files() -> Config {
    Config { file_size: ByteSize::kib(4), ..Config::default() }
}

fn call(n: u64) -> Event {
    Event {
        kind: RecordKind::Call,
        org: Some(if n % 10 == 9 { "other" } else { "acme" }.into()),
        agent: Some(format!("agent{}", n % 3)),
        task: Some(format!("task \"{}\"", n % 7)),
        tool: Some(format!("mcp:git:tool{}", n % 12)),
        names: vec![format!("tool{}", n % 12)],
        status: Some(CallStatus::ALL[n as usize % 4]),
        // Some lines are longer than a probe.
        reason: n.is_multiple_of(17).then(|| "x".repeat(2000)),
        ..Event::default()
    }
}

fn trail_of(records: u64, config: &Config) -> (TempDir, Audit) {
    let dir = tempfile::tempdir().unwrap();
    let audit = Audit::open(dir.path(), config).unwrap();
    (1..=records).for_each(|n| audit.record(call(n)));
    assert!(audit.verify().unwrap().ok);
    (dir, audit)
}

fn files(dir: &TempDir) -> Vec<(u64, PathBuf)> {
    segment::list(dir.path()).unwrap().into_iter().map(|seq| (seq, segment::path(dir.path(), seq))).collect()
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<String>)) {
    let mut lines = fs::read_to_string(path).unwrap().split_inclusive('\n').map(String::from).collect();
    change(&mut lines);
    fs::write(path, lines.concat()).unwrap();
}

fn everything(audit: &Audit) -> Vec<Record> {
    audit.list(&AuditQuery { after: Some(0), limit: Some(10_000), ..Default::default() }).unwrap()
}

#[track_caller]
fn assert_names(audit: &Audit, seq: u64, word: &str) {
    let found = audit.verify().unwrap();
    assert!(!found.ok && found.bad_seq == Some(seq) && found.problem.as_ref().unwrap().contains(word), "{found:?}");
}

#[test]
fn format_1_is_read_verified_and_continued() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("anchor"), include_str!("format-1/anchor")).unwrap();
    fs::write(segment::path(dir.path(), 41), include_str!("format-1/00000000000000000041.jsonl")).unwrap();
    let audit = Audit::open(dir.path(), &Config::default()).unwrap();
    audit.record(call(1));
    let found = audit.verify().unwrap();
    assert_eq!((found.ok, found.first_seq, found.head_seq, found.records), (true, Some(41), Some(45), 5));
    let kinds: Vec<_> = everything(&audit).iter().map(|record| record.event.kind.as_str()).collect();
    assert_eq!(kinds, ["change", "call", "request", "gap", "call"]);
}

#[test]
fn the_chain_spans_private_files_and_restarts() {
    let (dir, audit) = trail_of(100, &small_files());
    let second = Audit::open(dir.path(), &small_files()).err().unwrap();
    assert!(second.to_string().contains("already running"), "{second}");
    audit.record(call(101));
    drop(audit);
    let audit = Audit::open(dir.path(), &small_files()).unwrap();
    audit.record(call(102));
    assert_eq!(audit.verify().unwrap().records, 102);
    assert!(everything(&audit).into_iter().map(|record| record.event).eq((1..=102).map(call)));
    assert!(files(&dir).len() > 5);
    for file in fs::read_dir(dir.path()).unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn verify_names_the_first_changed_or_missing_record() {
    type Tamper = fn(&mut Vec<String>);
    let edits: [(Tamper, &str); 5] = [
        (|lines| lines[1] = lines[1].replace("agent", "Agent"), "changed"),
        (|lines| lines[1] = "{}\n".into(), "changed"),
        (|lines| drop(lines.remove(1)), "missing"),
        (|lines| lines.swap(1, 2), "missing"),
        (|lines| lines.insert(1, lines[0].clone()), "not in its place"),
    ];
    for (tamper, word) in edits {
        let (dir, audit) = trail_of(60, &small_files());
        let (first_seq, path) = &files(&dir)[2];
        edit(path, tamper);
        assert_names(&audit, first_seq + 1, word);
    }
    for index in [0, 2] {
        let (dir, audit) = trail_of(60, &small_files());
        let (first_seq, path) = &files(&dir)[index];
        fs::remove_file(path).unwrap();
        assert_names(&audit, *first_seq, "missing");
    }
}

#[test]
fn a_cut_tail_is_noticed_and_stays_noticed() {
    let (dir, audit) = trail_of(5, &Config::default());
    edit(&files(&dir)[0].1, |lines| lines.truncate(3));
    assert_names(&audit, 4, "missing");
    audit.record(call(6));
    drop(audit);
    let audit = Audit::open(dir.path(), &Config::default()).unwrap();
    assert_names(&audit, 4, "missing");
    assert_eq!(everything(&audit).last().unwrap().seq, 6);
}

#[test]
fn a_torn_line_is_repaired_and_recorded() {
    let (dir, audit) = trail_of(3, &Config::default());
    drop(audit);
    edit(&files(&dir)[0].1, |lines| lines[2].truncate(40));
    let audit = Audit::open(dir.path(), &Config::default()).unwrap();
    assert!(audit.verify().unwrap().ok);
    let last = everything(&audit).pop().unwrap();
    assert_eq!((last.seq, last.event.kind, last.event.lost), (3, RecordKind::Gap, Some(1)));
}

#[test]
fn retention_by_size_is_told_from_deletion() {
    let config = Config { max_size: ByteSize::kib(32), ..small_files() };
    let (dir, audit) = trail_of(500, &config);
    let kept = files(&dir);
    let size: u64 = kept.iter().map(|(_, path)| fs::metadata(path).unwrap().len()).sum();
    assert!((20_000..36_000).contains(&size), "{size}");
    assert_eq!(audit.verify().unwrap().first_seq, Some(kept[0].0));
    fs::remove_file(&kept[0].1).unwrap();
    assert_names(&audit, kept[0].0, "missing");
}

#[test]
fn retention_by_age_removes_only_old_files() {
    let (dir, audit) = trail_of(60, &small_files());
    let before = files(&dir);
    for (_, path) in &before[..2] {
        fs::File::open(path).unwrap().set_modified(SystemTime::now() - 91 * crate::config::audit::DAY).unwrap();
    }
    audit.reconfigure(&small_files());
    assert!(audit.verify().unwrap().ok);
    assert_eq!(files(&dir), before[2..]);
}

/// Makes writes fail: the newest file is replaced by a copy, and a folder takes the name of the next.
fn obstruct(dir: &TempDir, next_seq: u64) -> PathBuf {
    let (newest, copy) = (files(dir).pop().unwrap().1, dir.path().join("copy"));
    fs::copy(&newest, &copy).unwrap();
    fs::rename(copy, newest).unwrap();
    let obstacle = segment::path(dir.path(), next_seq);
    fs::create_dir(&obstacle).unwrap();
    obstacle
}

#[test]
fn a_failing_disk_refuses_until_it_recovers_by_itself() {
    let (dir, audit) = trail_of(2, &Config::default());
    let obstacle = obstruct(&dir, 3);
    audit.record(call(3));
    audit.catch_up().unwrap();
    assert!(audit.admit().unwrap_err().to_string().contains("on_full"));
    fs::remove_dir(obstacle).unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while audit.admit().is_err() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!((audit.verify().unwrap().records, audit.error()), (3, None));
}

#[test]
fn every_record_is_written_or_counted_in_a_gap() {
    let config = Config { on_full: OnFull::Continue, queue_size: ByteSize::kib(16), ..Config::default() };
    for restarts in [false, true] {
        let (dir, mut audit) = trail_of(2, &config);
        let obstacle = obstruct(&dir, 3);
        (3..=500).for_each(|n| audit.record(call(n)));
        audit.catch_up().unwrap();
        assert!(audit.admit().is_ok() && audit.error().is_some());
        if restarts {
            drop(audit);
            fs::remove_dir(obstacle).unwrap();
            audit = Audit::open(dir.path(), &config).unwrap();
        } else {
            fs::remove_dir(obstacle).unwrap();
        }
        let records = everything(&audit);
        assert_eq!(records.iter().map(|record| record.event.lost.unwrap_or(1)).sum::<u64>(), 500);
        assert_eq!(records.last().unwrap().event.kind, RecordKind::Gap);
        assert!(audit.verify().unwrap().ok);
    }
}

#[test]
fn a_half_full_queue_refuses_and_still_takes_records() {
    let queue = Queue::new(&Config { queue_size: ByteSize::kib(8), ..Config::default() });
    while !queue.refuses() {
        queue.push(&call(1), Priority::Ran);
    }
    queue.push(&call(1), Priority::Ran);
    assert_eq!(queue.totals().lost, 0);
    queue.take(&mut Default::default());
    assert!(!queue.refuses());
}

#[test]
fn long_text_is_cut_and_arguments_need_the_setting() {
    let (_dir, audit) = trail_of(0, &Config::default());
    let with = |arguments| Event { arguments: Some(arguments), tool: Some("é".repeat(50_000)), ..call(1) };
    audit.record(with(json!({"a": 1})));
    audit.reconfigure(&Config { arguments: true, ..Config::default() });
    audit.record(with(json!({"a": "b".repeat(300_000)})));
    audit.record(with((0..200).fold(json!(1), |inner, _| json!([inner]))));
    let records = audit.list(&AuditQuery::default()).unwrap();
    assert_eq!(records.iter().map(|record| record.event.arguments.is_some()).collect::<Vec<_>>(), [false, true, false]);
    assert!(records[0].event.tool.as_ref().unwrap().len() < 600);
}

/// A record every ten minutes up to now, with the clock set back once.
fn timed_trail() -> (TempDir, Audit) {
    let dir = tempfile::tempdir().unwrap();
    let mut batch = queue::Batch::default();
    let now = jiff::Timestamp::now().as_millisecond();
    for n in 1..=200 {
        let start = batch.json.len();
        serde_json::to_writer(&mut batch.json, &call(n)).unwrap();
        let age = if n < 120 { 200 - n } else { 220 - n } as i64;
        batch.entries.push_back(queue::Entry { millisecond: now - age * 600_000, json: start..batch.json.len() });
    }
    trail::Trail::open(dir.path()).unwrap().0.append(&mut batch, &small_files()).unwrap();
    let audit = Audit::open(dir.path(), &small_files()).unwrap();
    (dir, audit)
}

#[test]
fn searches_agree_with_a_plain_filter() {
    use proptest::option::weighted;
    let (_dir, audit) = timed_trail();
    let all = everything(&audit);
    let word = |pattern: &'static str| weighted(0.25, pattern);
    let time = || weighted(0.4, proptest::sample::select(all.iter().map(|record| record.time).collect::<Vec<_>>()));
    let seq = || weighted(0.3, 0..210u64);
    let words = (word("acme|other"), word("agent[0-3]"), word("task \"[0-6]\""), word("(mcp:git:)?tool1?[01]?\\*?"));
    let cases =
        (words, weighted(0.2, proptest::sample::select(CallStatus::ALL)), time(), time(), seq(), seq(), 0..40usize);
    let check = |((org, agent, task, tool), status, since, until, before, after, limit)| {
        let limit = Some(limit);
        let query =
            AuditQuery { org, agent, task, tool, status, since, until, before, after, limit, ..Default::default() };
        let in_period =
            |record: &&Record| since.is_none_or(|t| record.time >= t) && until.is_none_or(|t| record.time <= t);
        let in_range = |record: &&Record| before.is_none_or(|n| record.seq < n) && after.is_none_or(|n| record.seq > n);
        let matching = all.iter().filter(in_period).filter(in_range).filter(|record| query.matches(&record.event));
        let mut expected: Vec<_> = matching.cloned().collect();
        if after.is_none() {
            expected.reverse();
        }
        expected.truncate(query.limit.unwrap());
        assert_eq!(audit.list(&query).unwrap(), expected);

        let period = Period { since, until };
        let ours =
            all.iter().filter(in_period).filter(|record| record.event.org.as_deref() == Some("acme")).count() as u64;
        let mut scanned = 0;
        let mut count = |item: Scanned| {
            scanned += u64::from(matches!(item, Scanned::Event(_)));
            ControlFlow::Continue(())
        };
        audit.scan("acme", &period, &mut count).unwrap();
        let stats = audit.stats("acme", &period).unwrap();
        assert_eq!((scanned, stats.calls), (ours, ours));
        assert!(stats.series.len() <= 62);
        Ok(())
    };
    let config =
        ProptestConfig { cases: 100, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() };
    proptest::test_runner::TestRunner::new(config).run(&cases, check).unwrap();
}

#[test]
fn stats_keep_refusals_out_of_the_success_rate_and_bound_their_names() {
    let (_dir, audit) = trail_of(8, &Config::default());
    audit.record(Event { kind: RecordKind::Request, ..call(1) });
    let stats = audit.stats("acme", &Period::default()).unwrap();
    assert_eq!((stats.calls, stats.counts.denied, stats.counts.blocked, stats.success_rate), (8, 2, 2, Some(0.5)));
    assert_eq!(stats.agents.iter().map(|tally| &tally.name).collect::<Vec<_>>(), ["agent1", "agent2", "agent0"]);

    (0..1500).for_each(|n| audit.record(Event { tool: Some(format!("t{n}")), ..call(4) }));
    let stats = audit.stats("acme", &Period::default()).unwrap();
    assert_eq!((stats.calls, stats.tools.len(), stats.tools[0].name.as_str()), (1508, 1001, "(other)"));
}

#[test]
fn the_busiest_tool_is_named_however_many_came_before_it() {
    let (_dir, audit) = trail_of(0, &Config::default());
    let named = |tool: String| Event { tool: Some(tool), ..call(0) };
    (0..9000).for_each(|n| audit.record(named(format!("once{n}"))));
    (0..500).for_each(|_| audit.record(named("busy".into())));
    let tools = audit.stats("acme", &Period::default()).unwrap().tools;
    let top = tools.iter().take(2).map(|tally| (&*tally.name, tally.counts.completed));
    assert_eq!((top.collect(), tools.len()), (vec![("(other)", 8001), ("busy", 500)], 1001));
}

#[test]
fn a_gap_that_waits_to_be_written_counts_as_the_records_it_stands_for() {
    let queue = Queue::new(&Config { queue_size: ByteSize::kib(8), ..Config::default() });
    (1..=200).for_each(|n| queue.push(&call(n), Priority::Ran));
    let mut batch = super::queue::Batch::default();
    queue.take(&mut batch);
    assert!(batch.entries.len() < 100);
    assert_eq!(batch.unwritten(), 200);
}
