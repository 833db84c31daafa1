//! Which API a path belongs to, and how each API words an error.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    Interactions,
    Converse,
    Ollama,
    Realtime,
    /// Cohere's second Chat API.
    Cohere,
    /// Mistral's Conversations. Its other APIs are Chat.
    Mistral,
    /// Vercel's AI Gateway, which speaks the AI SDK's own format.
    Vercel,
    /// OpenAI's Live sessions. Their frames are not judged.
    Live,
}

impl Api {
    /// Goes by the end of the path, as the most lenient server would read it.
    pub fn of_path(path: &str) -> Option<Self> {
        toolgate_spelling::with_segments(path, Self::of_segments)
    }

    fn of_segments(segments: &[&str]) -> Option<Self> {
        // A Bedrock model id may be an ARN, which has slashes of its own.
        let bedrock = segments.contains(&"model");
        let method = segments.last()?.rsplit([':', '.']).next()?;
        Some(match (segments, method) {
            ([.., "chat" | "agents", "completions"], _) => Self::Chat,
            ([.., "v2", "chat"], _) => Self::Cohere,
            ([.., "ai", "language-model"], _) => Self::Vercel,
            ([.., "v1" | "anthropic", "messages"], _) | (_, "rawpredict" | "streamrawpredict") => Self::Anthropic,
            ([.., "invoke" | "invoke-with-response-stream"], _) if bedrock => Self::Anthropic,
            ([.., "converse" | "converse-stream"], _) if bedrock => Self::Converse,
            (_, "generatecontent" | "streamgeneratecontent") => Self::Gemini,
            (_, "bidigeneratecontent" | "bidigeneratecontentconstrained") => Self::Gemini,
            ([.., "api", "chat"], _) => Self::Ollama,
            ([.., "responses"], _) => Self::Responses,
            ([.., "interactions"], _) => Self::Interactions,
            ([.., "realtime"] | [.., "realtime", "calls" | "client_secrets" | "sessions"], _) => Self::Realtime,
            ([.., "realtime", "calls", _, "accept"], _) => Self::Realtime,
            ([.., "v1", "live", "sessions"] | [.., "v1", "live", "sessions", _, "attach" | "fork"], _) => Self::Live,
            ([.., "chat", "completions", _] | [.., "chat", "completions", _, "messages"], _) => Self::Chat,
            ([.., "responses", _] | [.., "responses", _, "cancel" | "input_items"], _) => Self::Responses,
            // OpenAI has the first two as well, and answers them with no items.
            ([.., "v1", "conversations"] | [.., "v1", "conversations", _], _) => Self::Mistral,
            ([.., "v1", "conversations", _, "restart" | "history"], _) => Self::Mistral,
            ([.., "conversations", _, "items"] | [.., "conversations", _, "items", _], _) => Self::Responses,
            ([.., "interactions", _] | [.., "interactions", _, "cancel"], _) => Self::Interactions,
            _ => return None,
        })
    }

    /// Whether a WebSocket's frames are judged. If not, its upgrade must be refused.
    pub fn judges_websocket(self) -> bool {
        // The last three have no WebSocket, but other services have one at such paths.
        matches!(self, Self::Responses | Self::Realtime | Self::Cohere | Self::Mistral | Self::Vercel)
    }

    /// A JSON error whose message this API's SDKs show.
    pub fn error_body(self, status: u16, kind: &str, message: &str) -> Vec<u8> {
        self.error_value(status, kind, message).to_string().into_bytes()
    }

    pub fn error_value(self, status: u16, kind: &str, message: &str) -> Value {
        match self {
            Self::Chat | Self::Responses | Self::Realtime | Self::Live => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": kind}})
            }
            // Bedrock's clients read the outer message.
            Self::Anthropic => {
                json!({"type": "error", "error": {"type": kind, "message": message}, "message": message})
            }
            Self::Gemini => json!({"error": {"code": status, "message": message, "status": rpc_status(status)}}),
            Self::Interactions => json!({"error": {"code": kind, "message": message}}),
            Self::Converse => json!({"__type": kind, "message": message}),
            Self::Ollama => json!({"error": message}),
            Self::Cohere => json!({"message": message}),
            Self::Mistral => {
                json!({"message": message, "error": Self::Chat.error_value(status, kind, message)["error"]})
            }
            Self::Vercel => Self::Chat.error_value(status, kind, message),
        }
    }

    /// The event that ends a stream in an error, and its name.
    pub(super) fn error_event(self, message: &str) -> (Option<&'static str>, Value) {
        const KIND: &str = "upstream";
        let mut event = self.error_value(502, KIND, message);
        match self {
            // The SDKs raise on `error`; other clients read the fields beside it.
            Self::Responses | Self::Realtime | Self::Live => {
                event = json!({"type": "error", "code": KIND, "message": message, "param": null,
                    "sequence_number": 0, "status": 502, "error": event["error"]});
            }
            Self::Interactions => event["event_type"] = "error".into(),
            Self::Anthropic => {}
            Self::Cohere => {
                let delta = json!({"finish_reason": "ERROR", "error": message});
                return (Some("message-end"), json!({"type": "message-end", "delta": delta}));
            }
            Self::Mistral => {
                const NAME: &str = "conversation.response.error";
                return (Some(NAME), json!({"type": NAME, "message": message, "code": 502}));
            }
            Self::Vercel => return (None, json!({"type": "error", "error": event["error"]})),
            Self::Chat | Self::Gemini | Self::Converse | Self::Ollama => return (None, event),
        }
        (Some("error"), event)
    }
}

fn rpc_status(status: u16) -> &'static str {
    match status {
        401 | 407 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        429 => "RESOURCE_EXHAUSTED",
        400..500 => "INVALID_ARGUMENT",
        504 => "DEADLINE_EXCEEDED",
        _ => "UNAVAILABLE",
    }
}

#[cfg(test)]
mod tests {
    use super::Api::{self, *};

    #[test]
    fn a_path_is_known_by_its_end_however_it_is_written() {
        for (path, api) in [
            ("/openai/deployments/gpt/chat/completions?api-version=1", Some(Chat)),
            ("//V1/Chat//%63ompletions;x=1/", Some(Chat)),
            ("/v1/chat/x/../completions/.", Some(Chat)),
            ("/v1/chat%2Fcompletions", Some(Chat)),
            ("/v1/chat/completions/chatcmpl-1", Some(Chat)),
            ("/backend-api/codex/responses", Some(Responses)),
            ("/v1/responses/resp_1/input_items", Some(Responses)),
            ("/v1/conversations/conv_1/items/fc_1", Some(Responses)),
            ("/v1/messages?beta=true", Some(Anthropic)),
            ("/v1/projects/p/publishers/anthropic/models/claude@1:streamRawPredict", Some(Anthropic)),
            ("/model/arn%3Aaws%3Aprofile%2Fclaude-v1%3A0/invoke-with-response-stream", Some(Anthropic)),
            ("/model/nova/converse-stream", Some(Converse)),
            ("/v1internal:streamGenerateContent?alt=sse", Some(Gemini)),
            ("/v1beta/models/gemini-3.0%3AgenerateContent", Some(Gemini)),
            ("/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent", Some(Gemini)),
            ("/v1beta/interactions/1", Some(Interactions)),
            ("/api/chat", Some(Ollama)),
            ("/v1/agents/completions", Some(Chat)),
            ("/v1/conversations", Some(Mistral)),
            ("/v1/conversations/conv_1/restart", Some(Mistral)),
            ("/v2/chat", Some(Cohere)),
            ("/v3/ai/language-model", Some(Vercel)),
            ("/v1/realtime?model=m", Some(Realtime)),
            ("/v1/live/sessions", Some(Live)),
            ("/api/mcp/invoke", None),
            ("/mcp/messages/", None),
            ("/v1/models?next=/v1/messages", None),
            ("/", None),
        ] {
            assert_eq!(Api::of_path(path), api, "{path}");
        }
    }
}
