//! OpenTelemetry: a trace for each run, and a span for each call and each request to a model, by the GenAI conventions.

use crate::telemetry::metrics::Metrics;
use crate::{config::LiveConfig, egress::Egress, gate::Finished, state::token};
use anyhow::{Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use http::{HeaderMap, header};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value::Value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status, span, status};
use prost::Message;
use std::time::{Duration, UNIX_EPOCH};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use toolgate_api::{CallStatus, Event, Surface};

const BATCH: usize = 1024;
const GATHER: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(4);

pub async fn send(mut finished: mpsc::Receiver<Finished>, egress: &Egress, config: &LiveConfig, metrics: &Metrics) {
    let (mut batch, mut was_failing) = (Vec::new(), false);
    while let count @ 1.. = finished.recv_many(&mut batch, BATCH).await {
        let spans = batch.drain(..).map(span_of).collect();
        let failure = timeout(DEADLINE, post(egress, config, spans)).await.map_err(Into::into).flatten().err();
        if let Some(cause) = &failure {
            metrics.dropped_spans.inc_by(count as u64);
            if !was_failing {
                log::warn!("spans are not reaching [otel] endpoint: {cause}");
            }
        }
        was_failing = failure.is_some();
        if finished.len() < BATCH {
            sleep(GATHER).await;
        }
    }
}

async fn post(egress: &Egress, config: &LiveConfig, spans: Vec<Span>) -> Result<()> {
    let Some(mut url) = config.get().otel.endpoint.clone() else { return Ok(()) };
    url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/').trim_end_matches("/v1/traces")));
    let (name, version) = ("toolgate".to_owned(), env!("CARGO_PKG_VERSION").into());
    let attributes = attribute("service.name", text(Some(&name))).into_iter().collect();
    let scope = Some(InstrumentationScope { name, version, ..Default::default() });
    let resource_spans = vec![ResourceSpans {
        resource: Some(Resource { attributes, ..Default::default() }),
        scope_spans: vec![ScopeSpans { scope, spans, ..Default::default() }],
        ..Default::default()
    }];
    let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, "application/x-protobuf".parse()?)]);
    let content = ExportTraceServiceRequest { resource_spans }.encode_to_vec();
    let status = egress.routes().post_for_operator(&url, headers, content).await?;
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}

fn span_of(Finished { event, ended, duration, trace }: Finished) -> Span {
    let Event { org, agent, run, task, tool, model, usage, rule, host, .. } = &event;
    let (operation, kind) = match model {
        Some(_) => ("chat", span::SpanKind::Client),
        None => ("execute_tool", span::SpanKind::Internal),
    };
    let number = |count: Option<u64>| count.map(|count| Value::IntValue(count.try_into().unwrap_or(i64::MAX)));
    let failed = event.status.filter(|status| *status != CallStatus::Completed);
    let attributes = [
        ("gen_ai.operation.name", text(Some(operation))),
        ("gen_ai.agent.name", text(agent.as_ref())),
        ("gen_ai.conversation.id", text(run.as_ref())),
        ("gen_ai.tool.name", text(tool.as_ref())),
        ("gen_ai.request.model", text(model.as_ref())),
        ("gen_ai.usage.input_tokens", number(usage.map(|it| it.input_tokens))),
        ("gen_ai.usage.cache_read.input_tokens", number(usage.map(|it| it.cached_tokens))),
        ("gen_ai.usage.output_tokens", number(usage.map(|it| it.output_tokens))),
        ("server.address", text(host.as_ref())),
        ("server.port", number(event.port.map(Into::into))),
        ("error.type", text(failed.map(CallStatus::as_str))),
        ("toolgate.org", text(org.as_ref())),
        ("toolgate.run", text(run.as_ref())),
        ("toolgate.task", text(task.as_ref())),
        ("toolgate.surface", text(event.surface.map(Surface::as_str))),
        ("toolgate.status", text(event.status.map(CallStatus::as_str))),
        ("toolgate.rule", text(rule.as_ref())),
    ];
    let nanoseconds = |since: Duration| since.as_nanos().try_into().unwrap_or(u64::MAX);
    let ended = ended.duration_since(UNIX_EPOCH).unwrap_or_default();
    let whose = [org, run].map(|it| it.as_deref().unwrap_or_default()).join("\n");
    Span {
        trace_id: digest(&SHA256, whose.as_bytes()).as_ref()[..16].into(),
        span_id: [token::random_number(), token::random_number()].map(u32::to_be_bytes).concat(),
        name: format!("{operation} {}", model.as_deref().or(tool.as_deref()).unwrap_or_default()),
        kind: kind.into(),
        start_time_unix_nano: nanoseconds(ended.saturating_sub(duration)),
        end_time_unix_nano: nanoseconds(ended),
        attributes: attributes.into_iter().filter_map(|(key, value)| attribute(key, value)).collect(),
        links: trace.as_deref().and_then(link).into_iter().collect(),
        status: failed.map(|it| Status { code: status::StatusCode::Error.into(), message: it.as_str().into() }),
        ..Default::default()
    }
}

/// A link, not a parent: an agent's word does not choose where its calls are filed.
fn link(traceparent: &str) -> Option<span::Link> {
    let mut ids = traceparent.split('-').skip(1).map(hex::decode);
    let mut id =
        |length| ids.next()?.ok().filter(|id: &Vec<u8>| id.len() == length && id.iter().any(|byte| *byte != 0));
    Some(span::Link { trace_id: id(16)?, span_id: id(8)?, ..Default::default() })
}

fn text(text: Option<impl AsRef<str>>) -> Option<Value> {
    text.map(|text| Value::StringValue(text.as_ref().into()))
}

fn attribute(key: &str, value: Option<Value>) -> Option<KeyValue> {
    value.map(|value| KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() })
}
