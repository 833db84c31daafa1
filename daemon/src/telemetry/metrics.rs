//! Prometheus metrics, `/healthz`, and refusals as journal entries.

use super::{logging, unread::UnreadApis};
use crate::audit::Audit;
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use toolgate_api::{Action, CallStatus, Event, RecordKind, Surface};

pub use prometheus_client::metrics::gauge::Gauge;

/// Agents choose tool names, so a metric has this many series, and then counts new ones as [`OTHER`].
const MAX_SERIES: usize = 1000;
const MAX_LABEL_BYTES: usize = 200;
const OTHER: &str = "(other)";
const REFUSALS_LOGGED_A_SECOND: u64 = 50;
const SECONDS: [f64; 12] = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];

pub struct Metrics {
    pub connections: Gauge,
    pub buffered_bytes: Gauge,
    pub pending_approvals: Gauge,
    pub dropped_spans: Counter,
    pub refused_orders: Counter,
    pub fleet_connected: Gauge,
    pub unread_apis: UnreadApis,
    registry: Registry,
    calls: Counters<3>,
    requests: Counters<3>,
    policy_denied: Counters<2>,
    guard_blocked: Counters<2>,
    condition_verdicts: Counters<4>,
    monitored: Counters<1>,
    secret_uses: Counters<3>,
    leaks: Counters<2>,
    tokens: Counters<3>,
    tool_changes: Counters<2>,
    limit_hits: Counters<1>,
    further_requests: Counters<1>,
    further_failures: Counters<1>,
    waiting_notes: Counters<1>,
    unread_answers: Counters<2>,
    call_seconds: Family<[(&'static str, &'static str); 1], Histogram>,
    request_seconds: Histogram,
    log_allowance: Mutex<Allowance>,
}

impl Metrics {
    pub fn new(audit: Audit) -> Self {
        let (mut registry, dropped_spans) = (Registry::default(), Counter::default());
        registry.register("toolgate_spans_dropped", "Spans that did not reach the collector", dropped_spans.clone());
        let (refused_orders, fleet_connected) = (Counter::default(), Gauge::default());
        registry.register(
            "toolgate_fleet_refused_orders",
            "Bundles and other orders that were refused",
            refused_orders.clone(),
        );
        registry.register(
            "toolgate_fleet_connected",
            "1 while the host is in touch with its fleet",
            fleet_connected.clone(),
        );
        registry.register_collector(Box::new(AuditMetrics(audit)));
        let mut gauge = |name: &str, help: &str| {
            let gauge = Gauge::default();
            registry.register(name, help, gauge.clone());
            gauge
        };
        let connections = gauge("toolgate_connections", "Open client connections");
        let buffered_bytes = gauge("toolgate_buffered_bytes", "Bytes of bodies held in memory");
        let pending_approvals = gauge("toolgate_pending_approvals", "Calls that wait for an admin");

        let call_seconds: Family<_, Histogram> = Family::new_with_constructor(|| Histogram::new(SECONDS));
        registry.register("toolgate_call_duration_seconds", "How long tool calls took", call_seconds.clone());
        let request_seconds = Histogram::new(SECONDS);
        registry.register("toolgate_request_duration_seconds", "How long other requests took", request_seconds.clone());

        let into = &mut registry;
        Self {
            calls: Counters::new(into, "toolgate_calls", "Tool calls", ["org_id", "surface", "status"]),
            requests: Counters::new(
                into,
                "toolgate_requests",
                "Other requests, and tunnels",
                ["org_id", "kind", "status"],
            ),
            policy_denied: Counters::new(
                into,
                "gateway_tool_policy_denied",
                "Calls denied by tool policy",
                ["org_id", "tool"],
            ),
            guard_blocked: Counters::new(
                into,
                "toolgate_guard_blocked",
                "Calls blocked by the guard",
                ["org_id", "rule"],
            ),
            condition_verdicts: Counters::new(
                into,
                "toolgate_condition_verdicts",
                "Calls and requests that a rule with a condition denied or asked about",
                ["org_id", "rule", "verdict", "unknown"],
            ),
            monitored: Counters::new(into, "toolgate_monitored", "Refusals that monitor mode waived", ["org_id"]),
            secret_uses: Counters::new(
                into,
                "toolgate_secret_uses",
                "Requests that held a secret's placeholder",
                ["org_id", "secret", "swapped"],
            ),
            leaks: Counters::new(into, "toolgate_leaks", "Calls and requests that held a key", ["org_id", "format"]),
            tokens: Counters::new(
                into,
                "toolgate_model_tokens",
                "Tokens by the vendors' counts",
                ["org_id", "model", "kind"],
            ),
            tool_changes: Counters::new(
                into,
                "toolgate_tool_changes",
                "Changed or new tools of pinned servers",
                ["org_id", "server"],
            ),
            dropped_spans,
            refused_orders,
            fleet_connected,
            limit_hits: Counters::new(into, "toolgate_limit_hits", "Refusals at a limit", ["limit"]),
            further_requests: Counters::new(
                into,
                "toolgate_model_further_requests",
                "Requests that told a model of refused calls",
                ["org_id"],
            ),
            further_failures: Counters::new(
                into,
                "toolgate_model_further_failures",
                "Further requests that failed or broke off",
                ["org_id"],
            ),
            waiting_notes: Counters::new(
                into,
                "toolgate_model_waiting_notes",
                "Answers that said that a call waits for approval",
                ["org_id"],
            ),
            unread_answers: Counters::new(
                into,
                "toolgate_unread_answers",
                "Answers with tool calls on paths that are not read",
                ["org_id", "host"],
            ),
            unread_apis: UnreadApis::default(),
            connections,
            buffered_bytes,
            pending_approvals,
            call_seconds,
            request_seconds,
            registry,
            log_allowance: Mutex::new(Allowance { since: Instant::now(), asked: 0 }),
        }
    }

    /// Counts a call, request or tunnel, and sends it to the journal if it was refused.
    pub fn observe(&self, event: &Event, duration: Duration) {
        let Some(status) = event.status else { return };
        let org = event.org.as_deref().unwrap_or_default();
        if event.kind == RecordKind::Call {
            let surface = event.surface.map_or("", Surface::as_str);
            self.calls.count([label(org), surface.into(), status.as_str().into()]);
            self.call_seconds.get_or_create(&[("surface", surface)]).observe(duration.as_secs_f64());
        } else {
            self.requests.count([label(org), event.kind.as_str().into(), status.as_str().into()]);
        }
        if event.kind == RecordKind::Request {
            self.request_seconds.observe(duration.as_secs_f64());
        }
        if let Some((model, usage)) = event.model.as_ref().zip(event.usage) {
            for (kind, count) in
                [("input", usage.input_tokens), ("cached", usage.cached_tokens), ("output", usage.output_tokens)]
            {
                self.tokens.add([label(org), label(model), kind.into()], count);
            }
        }
        if event.monitored {
            self.monitored.count([label(org)]);
        }
        for (names, swapped) in [(&event.secrets, "true"), (&event.placeholders, "false")] {
            names.iter().for_each(|name| self.secret_uses.count([label(org), label(name), swapped.into()]));
        }
        event.leak.iter().for_each(|format| self.leaks.count([label(org), label(format)]));
        match status {
            CallStatus::Completed | CallStatus::Failed => return,
            CallStatus::Blocked => {
                self.guard_blocked.count([label(org), label(event.rule.as_deref().unwrap_or_default())])
            }
            CallStatus::Denied if is_tool_policy_denial(event) => {
                let tool = event.names.first().or(event.tool.as_ref());
                self.policy_denied.count([label(org), label(tool.map_or("", String::as_str))]);
            }
            CallStatus::Denied => {}
        }
        self.log_refusal(event, status);
    }

    pub fn condition_verdict(&self, event: &Event, rule: &str, by_unknown: bool) {
        let (org, verdict) = (event.org.as_deref().unwrap_or_default(), event.verdict.map_or("", Action::as_str));
        let unknown = if by_unknown { "true" } else { "false" };
        self.condition_verdicts.count([label(org), label(rule), verdict.into(), unknown.into()]);
    }

    pub fn unread_answer(&self, org: &str, host: String, path: String) {
        self.unread_answers.count([label(org), label(&host)]);
        self.unread_apis.note(org, host, path);
    }

    pub fn count_tool_change(&self, org: &str, server: &str) {
        self.tool_changes.count([label(org), label(server)]);
    }

    pub fn limit_hit(&self, limit: &'static str) {
        self.limit_hits.count([limit.into()]);
    }

    pub fn count_further_request(&self, org: &str) {
        self.further_requests.count([label(org)]);
    }

    pub fn count_further_failure(&self, org: &str) {
        self.further_failures.count([label(org)]);
    }

    pub fn count_waiting_note(&self, org: &str) {
        self.waiting_notes.count([label(org)]);
    }

    /// The reason stays out: the guard's may quote the arguments.
    fn log_refusal(&self, event: &Event, status: CallStatus) {
        let Some(suppressed) = self.log_allowance.lock().take(Instant::now()) else { return };
        if suppressed > 0 {
            log::warn!(suppressed; "{suppressed} refusals were left out of this log; the audit trail has them");
        }
        let fields = [&event.org, &event.agent, &event.task, &event.tool, &event.host, &event.rule];
        let [org, agent, task, tool, host, rule] =
            fields.map(|field| label(field.as_deref().unwrap_or_default()).escape_debug().to_string());
        let (kind, status, surface) = (event.kind.as_str(), status.as_str(), event.surface.map_or("", Surface::as_str));
        let target = if tool.is_empty() { &host } else { &tool };
        log::warn!(
            kind, status, surface, org = org.as_str(), agent = agent.as_str(), task = task.as_str(),
            tool = tool.as_str(), host = host.as_str(), rule = rule.as_str(), revision = event.revision;
            "{status} a {kind} of {org}/{agent} to {target}"
        );
    }

    fn render(&self) -> Result<String, fmt::Error> {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).map(|()| page)
    }
}

/// Not a denial by the address check, which has no verdict, nor one of a plain request by a host rule.
fn is_tool_policy_denial(event: &Event) -> bool {
    let by_rule = event.over_limit || matches!(event.verdict, Some(Action::Deny | Action::Ask));
    event.kind == RecordKind::Call && by_rule && !event.monitored
}

pub fn router(metrics: Arc<Metrics>, audit: Audit) -> axum::Router {
    let scrape = async move || match metrics.render() {
        Ok(page) => {
            ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    };
    let health = async move || match (audit.admit(), audit.error()) {
        (Err(refusal), _) => (StatusCode::SERVICE_UNAVAILABLE, format!("{refusal}\n")),
        (Ok(()), Some(trouble)) => (StatusCode::OK, format!("degraded: {trouble}\n")),
        (Ok(()), None) => (StatusCode::OK, "ok\n".into()),
    };
    axum::Router::new().route("/metrics", get(scrape)).route("/healthz", get(health))
}

type Label = Cow<'static, str>;

/// The encoder escapes quotes, backslashes and newlines. Other control characters would reach a terminal.
fn label(text: &str) -> Label {
    text[..text.floor_char_boundary(MAX_LABEL_BYTES)].replace(char::is_control, "\u{fffd}").into()
}

/// A family of counters with a bounded number of series.
struct Counters<const N: usize> {
    keys: [&'static str; N],
    family: Family<[(&'static str, Label); N], Counter>,
    series: AtomicUsize,
}

impl<const N: usize> Counters<N> {
    fn new(registry: &mut Registry, name: &str, help: &str, keys: [&'static str; N]) -> Self {
        let family = Family::default();
        registry.register(name, help, family.clone());
        Self { keys, family, series: AtomicUsize::new(0) }
    }

    fn count(&self, values: [Label; N]) {
        self.add(values, 1);
    }

    fn add(&self, values: [Label; N], count: u64) {
        let mut keys = self.keys.into_iter();
        let mut labels = values.map(|value| (keys.next().unwrap_or_default(), value));
        if self.family.get(&labels).map(|counter| counter.inc_by(count)).is_some() {
            return;
        }
        // The first label, the org, is given up last: one agent's flood of names should not hide whose it is.
        let kept = match self.series.load(Relaxed) / MAX_SERIES {
            0 => N,
            1 => 1,
            _ => 0,
        };
        labels.iter_mut().skip(kept).for_each(|(_, value)| *value = OTHER.into());
        if self.family.get_or_create(&labels).inc_by(count) == 0 {
            self.series.fetch_add(1, Relaxed);
        }
    }
}

/// Keeps an agent that retries in a loop from flooding the journal.
struct Allowance {
    since: Instant,
    asked: u64,
}

impl Allowance {
    /// None if this entry is to be left out; otherwise how many were left out just before it.
    fn take(&mut self, now: Instant) -> Option<u64> {
        let mut suppressed = 0;
        if now.duration_since(self.since) >= Duration::from_secs(1) {
            suppressed = self.asked.saturating_sub(REFUSALS_LOGGED_A_SECOND);
            *self = Self { since: now, asked: 0 };
        }
        self.asked += 1;
        (self.asked <= REFUSALS_LOGGED_A_SECOND).then_some(suppressed)
    }
}

/// Reads the trail's and the log's own counts at each scrape.
struct AuditMetrics(Audit);

impl fmt::Debug for AuditMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.totals().fmt(f)
    }
}

impl Collector for AuditMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let totals = self.0.totals();
        let writable = i64::from(self.0.error().is_none());
        let metrics: [(&str, &str, &dyn EncodeMetric); 5] = [
            ("toolgate_log_dropped", "Log lines that found no room.", &ConstCounter::new(logging::dropped())),
            ("toolgate_audit_records", "Records taken for the trail.", &ConstCounter::new(totals.accepted)),
            ("toolgate_audit_lost", "Records that did not fit in the queue.", &ConstCounter::new(totals.lost)),
            (
                "toolgate_audit_queued_bytes",
                "Bytes that wait for the disk.",
                &ConstGauge::new(totals.queued_bytes as i64),
            ),
            ("toolgate_audit_writable", "1 while records reach the disk.", &ConstGauge::new(writable)),
        ];
        metrics.into_iter().try_for_each(|(name, help, metric)| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page_after(events: impl IntoIterator<Item = Event>) -> String {
        let dir = tempfile::tempdir().unwrap();
        let metrics = Metrics::new(Audit::open(dir.path(), &Default::default()).unwrap());
        events.into_iter().for_each(|event| metrics.observe(&event, Duration::from_millis(3)));
        metrics.render().unwrap()
    }

    fn denied(tool: &str) -> Event {
        Event {
            kind: RecordKind::Call,
            org: Some("acme".into()),
            surface: Some(Surface::Mcp),
            status: Some(CallStatus::Denied),
            verdict: Some(Action::Deny),
            names: vec![tool.into(), format!("mcp:git:{tool}")],
            ..Event::default()
        }
    }

    #[test]
    fn only_tool_policy_counts_as_a_policy_denial() {
        let page = page_after([
            denied("rm"),
            Event { verdict: Some(Action::Ask), ..denied("rm") },
            Event { verdict: None, ..denied("rm") },
            Event { kind: RecordKind::Request, ..denied("rm") },
            Event { status: Some(CallStatus::Blocked), rule: Some("gov".into()), ..denied("rm") },
            Event { status: Some(CallStatus::Completed), monitored: true, ..denied("rm") },
        ]);
        for line in [
            r#"gateway_tool_policy_denied_total{org_id="acme",tool="rm"} 2"#,
            r#"toolgate_calls_total{org_id="acme",surface="mcp",status="denied"} 3"#,
            r#"toolgate_requests_total{org_id="acme",kind="request",status="denied"} 1"#,
            r#"toolgate_guard_blocked_total{org_id="acme",rule="gov"} 1"#,
            r#"toolgate_monitored_total{org_id="acme"} 1"#,
        ] {
            assert!(page.lines().any(|found| found == line), "no {line} in {page}");
        }
    }

    #[test]
    fn labels_are_escaped_and_bounded() {
        let odd = [denied("a\"} 9\n\x1b\\"), denied(&"é".repeat(5000))];
        let page = page_after(odd.into_iter().chain((0..3000).map(|n| denied(&format!("tool{n}")))));
        assert!(page.contains("tool=\"a\\\"} 9\u{fffd}\u{fffd}\\\\\"} 1"));
        assert!(page.contains(r#"{org_id="acme",tool="(other)"} 2002"#));
        assert_eq!(page.lines().filter(|line| line.starts_with("gateway_")).count(), MAX_SERIES + 1);
        assert!(page.lines().all(|line| line.len() < 300));
    }

    #[test]
    fn refusals_left_out_of_the_log_are_counted() {
        let start = Instant::now();
        let mut allowance = Allowance { since: start, asked: 0 };
        assert_eq!((0..80).filter_map(|_| allowance.take(start)).count(), 50);
        assert_eq!(allowance.take(start + Duration::from_secs(1)), Some(30));
    }
}
