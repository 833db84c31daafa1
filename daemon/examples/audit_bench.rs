//! Writes a million audit records to a temporary folder and times the questions asked of them.
//!
//! `cargo run --release --example audit_bench [RECORDS]`

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::time::Instant;
use toolgate_api::{AuditQuery, CallStatus, Callee, Event, Period, RecordKind, Surface};
use toolgated::audit::{Audit, Config};

fn main() -> anyhow::Result<()> {
    let records: u64 = std::env::args().nth(1).map_or(Ok(1_000_000), |text| text.parse())?;
    let dir = tempfile::tempdir()?;
    let audit = Audit::open(dir.path(), &Config::default())?;

    let start = cpu_microseconds()?;
    (0..records).for_each(|n| drop(std::hint::black_box(call(n))));
    let building = cpu_microseconds()? - start;
    let (start, began) = (cpu_microseconds()?, jiff::Timestamp::now());
    for n in 0..records {
        while audit.admit().is_err() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        audit.record(call(n));
    }
    audit.list(&AuditQuery::default())?;
    println!("{:>8.2} µs of CPU a record", (cpu_microseconds()? - start - building) as f64 / records as f64);

    let middle = began + began.duration_until(jiff::Timestamp::now()) / 2;
    let ours = AuditQuery { org: Some("default".into()), ..AuditQuery::default() };
    for (what, query) in [
        ("the newest page", ours.clone()),
        ("a page of one agent", AuditQuery { agent: Some("agent-7".into()), ..ours.clone() }),
        ("a page from the middle, by time", AuditQuery { until: Some(middle), ..ours.clone() }),
        ("a task that only the oldest records have", AuditQuery { task: Some("task-0".into()), ..ours.clone() }),
        ("a status that no record has", AuditQuery { status: Some(CallStatus::Blocked), ..ours.clone() }),
    ] {
        time(what, || audit.list(&query))?;
    }
    time("stats, the first time", || audit.stats("default", &Period::default()))?;
    time("stats again", || audit.stats("default", &Period::default()))?;
    time("stats of the newer half", || audit.stats("default", &Period { since: Some(middle), until: None }))?;
    anyhow::ensure!(time("verify", || audit.verify())?.records == records);
    println!("{:>8} MiB of memory at most", getrusage(UsageWho::RUSAGE_SELF)?.max_rss() / 1024);
    Ok(())
}

fn time<T>(what: &str, work: impl FnOnce() -> std::io::Result<T>) -> anyhow::Result<T> {
    let (start, cpu) = (Instant::now(), cpu_microseconds()?);
    let answer = work()?;
    let cpu = (cpu_microseconds()? - cpu) as f64 / 1e3;
    println!("{:>8.1} ms ({cpu:.1} of CPU): {what}", start.elapsed().as_secs_f64() * 1e3);
    Ok(answer)
}

fn cpu_microseconds() -> nix::Result<i64> {
    getrusage(UsageWho::RUSAGE_SELF).map(|usage| (usage.user_time() + usage.system_time()).num_microseconds())
}

fn call(n: u64) -> Event {
    let (tool, host) = (format!("tool_{}", n % 40), "mcp.example.com");
    Event {
        kind: RecordKind::Call,
        org: Some("default".into()),
        agent: Some(format!("agent-{}", n % 20)),
        task: Some(format!("task-{}", n / 50)),
        surface: Some(Surface::Mcp),
        tool: Some(format!("mcp:{host}:{tool}")),
        status: Some(CallStatus::Completed),
        revision: 12,
        host: Some(host.into()),
        port: Some(443),
        duration_ms: Some(n % 900),
        names: vec![tool.clone(), format!("mcp:{host}:{tool}")],
        callee: Some(Callee::Mcp { tool, host: Some(host.into()), server: None }),
        arguments_bytes: Some(1024),
        arguments_sha256: Some(format!("{n:064x}")),
        ..Event::default()
    }
}
