//! The counts of tokens that a vendor puts in its answers, and the model that a request asks.

use super::Api;
use super::call::Path;
use crate::json::tree::Node;
use memchr::memmem::Finder;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counted {
    /// Cached ones included.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Counted {
    /// Streams repeat their counts so far, or give each in its own event.
    pub(super) fn at_least(self, other: Self) -> Self {
        Self {
            input: self.input.max(other.input),
            cached: self.cached.max(other.cached),
            output: self.output.max(other.output),
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            cached: self.cached.saturating_add(other.cached),
            output: self.output.saturating_add(other.output),
        }
    }
}

/// Where an event may have its counts, and the dotted fields there whose sum is each of ours.
struct Fields {
    at: &'static [Path],
    input: &'static str,
    cached: &'static str,
    output: &'static str,
}

fn fields(api: Api) -> Fields {
    let (at, input, cached, output): (&[Path], _, _, _) = match api {
        Api::Chat | Api::Mistral => (
            &[&["usage"], &["x_groq", "usage"]],
            "prompt_tokens",
            "prompt_tokens_details.cached_tokens",
            "completion_tokens",
        ),
        Api::Responses | Api::Realtime | Api::Live => (
            &[&["usage"], &["response", "usage"]],
            "input_tokens",
            "input_tokens_details.cached_tokens input_token_details.cached_tokens",
            "output_tokens",
        ),
        Api::Anthropic => (
            &[&["usage"], &["message", "usage"]],
            "input_tokens cache_read_input_tokens cache_creation_input_tokens",
            "cache_read_input_tokens",
            "output_tokens",
        ),
        Api::Gemini => (
            &[&["usageMetadata"], &["response", "usageMetadata"]],
            "promptTokenCount toolUsePromptTokenCount",
            "cachedContentTokenCount",
            "candidatesTokenCount responseTokenCount thoughtsTokenCount",
        ),
        Api::Interactions => (
            &[&["usage"], &["interaction", "usage"]],
            "total_input_tokens total_tool_use_tokens",
            "total_cached_tokens",
            "total_output_tokens total_thought_tokens",
        ),
        Api::Converse => (
            &[&["usage"]],
            "inputTokens cacheReadInputTokens cacheWriteInputTokens",
            "cacheReadInputTokens",
            "outputTokens",
        ),
        Api::Ollama => (&[&[]], "prompt_eval_count", "", "eval_count"),
        Api::Cohere => {
            (&[&["usage"], &["delta", "usage"]], "tokens.input_tokens", "cached_tokens", "tokens.output_tokens")
        }
        // Up to its version 2 the counts are numbers, and then objects.
        Api::Vercel => (
            &[&["usage"]],
            "inputTokens inputTokens.total",
            "cachedInputTokens inputTokens.cacheRead",
            "outputTokens outputTokens.total",
        ),
    };
    Fields { at, input, cached, output }
}

/// Passes over nearly every event, also those with `"usage":null`.
pub(super) fn may_count(api: Api, event: &[u8]) -> bool {
    static USAGE: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"usage"));
    static EVAL: LazyLock<Finder> = LazyLock::new(|| Finder::new("eval_count\""));
    if api == Api::Ollama {
        return EVAL.find(event).is_some();
    }
    USAGE.find_iter(event).any(|at| !event[at..].starts_with(b"\"usage\":null"))
}

/// With whether it is a Chat event that says nothing else.
pub(super) fn read(api: Api, event: &[u8]) -> Option<(Counted, bool)> {
    let (mut event, Fields { at, input, cached, output }) = (Node::parse(event).ok()?, fields(api));
    // On a WebSocket, each event with counts is taken for a whole answer.
    let kind = event.string_at(&["type"]).ok().flatten().unwrap_or_default();
    if ["response.created", "response.queued", "response.in_progress"].contains(&kind.as_str()) {
        return None;
    }
    let counted = at.iter().find_map(|path| {
        let usage = event.at(path).ok()??;
        let mut sum = |fields: &str| {
            let number =
                |field: &str| usage.at(&field.split('.').collect::<Vec<_>>()).ok()??.json().parse::<u64>().ok();
            fields.split_whitespace().filter_map(number).reduce(u64::saturating_add)
        };
        let (input, output) = (sum(input), sum(output));
        input.or(output)?;
        Some(Counted { input: input.unwrap_or(0), cached: sum(cached).unwrap_or(0), output: output.unwrap_or(0) })
    })?;
    Some((counted, event.items_at(&["choices"]).is_ok_and(|choices| choices.is_none_or(|it| it.is_empty()))))
}

/// Whether a POST to this path of a model's API makes the model answer.
pub fn generates(path: &str) -> bool {
    toolgate_spelling::with_segments(path, |segments| {
        !matches!(
            segments,
            [.., "cancel" | "items" | "client_secrets" | "sessions" | "accept"] | [.., "completions", _]
        )
    })
}

/// Gemini, Vertex, Bedrock and Azure name the model in the path, and Realtime in the query.
pub fn model_in_url(path: &str, query: Option<&str>) -> Option<String> {
    let after = |word: &str| path.split_once(word).map(|(_, rest)| rest);
    let google = after("/models/").and_then(|rest| Some(rest.rsplit_once(':')?.0));
    let bedrock = || Some(after("/model/")?.rsplit_once('/')?.0);
    let azure = || after("/deployments/")?.split('/').next();
    let queried = || query?.split('&').find_map(|pair| pair.strip_prefix("model="));
    let name = google.or_else(bedrock).or_else(azure).or_else(queried)?;
    Some(percent_encoding::percent_decode_str(name).decode_utf8_lossy().into())
}

/// A streamed Chat request that does not ask for its counts, made to.
pub fn ask_for_counts(request: &[u8]) -> Option<Vec<u8>> {
    let mut body = Node::parse(request.strip_prefix(crate::sse::BOM).unwrap_or(request)).ok()?;
    let mut is_true = |path: &[&str]| body.at(path).is_ok_and(|found| found.is_some_and(|it| it.json() == "true"));
    if !is_true(&["stream"]) || is_true(&["stream_options", "include_usage"]) {
        return None;
    }
    match body.at(&["stream_options"]).ok()? {
        Some(options) if options.json().starts_with('{') => {
            options.set("include_usage", serde_json::json!(true)).ok()?
        }
        _ => body.set("stream_options", serde_json::json!({"include_usage": true})).ok()?,
    }
    Some(body.to_string().into_bytes())
}
