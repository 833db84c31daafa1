//! A proof, without parsing, that some bytes hold nothing that a dialect would act on.
//!
//! Each list has a piece of every key or type name that makes its dialect hold, change or remember a message. A
//! piece of a key has no `i`, `k` or `s`, since `same_key` knows spellings of those outside ASCII.

use memchr::memmem;

use super::Api;

pub type Words = &'static [&'static str];

pub fn of(api: Api) -> Words {
    match api {
        Api::Chat => &["toolcall", "oncall"],
        Api::Ollama => &["toolcall"],
        Api::Gemini => &["oncall"],
        Api::Anthropic => {
            &["tooluse", "alj", "inputjson", "blockstart", "blockstop", "messagestart", "toolcall", "oncall"]
        }
        Api::Converse => &["toolu"],
        Api::Interactions => &["functioncall", "argumentsdelta", "interaction.", "step.start"],
        Api::Cohere => &["toolcall", "tool-call", "content-start"],
        Api::Mistral => &["function.call", "toolcall", "response.started"],
        Api::Vercel => &["tool-"],
        Api::Responses | Api::Realtime | Api::Live => {
            &["call\"", "callarguments", "callinput", "callcommand", "approvalrequest", "response.created"]
        }
    }
}

/// Whether one of `words` is in `bytes`, or could be once escapes are decoded. Letter case and underscores do not
/// count, and neither do NULs, which pad UTF-16 and UTF-32.
pub fn mentions(bytes: &[u8], words: Words) -> bool {
    const WINDOW: usize = 1024;
    const OVERLAP: usize = 32;
    let mut window = [0; WINDOW + OVERLAP];
    let mut length = 0_usize;
    for piece in bytes.chunks(WINDOW) {
        let kept = length.min(OVERLAP);
        window.copy_within(length - kept..length, 0);
        length = kept;
        for &byte in piece {
            window[length] = byte.to_ascii_lowercase();
            length += usize::from(byte != b'_' && byte != 0);
        }
        let text = &window[..length];
        if words.iter().any(|word| memmem::find(text, word.as_bytes()).is_some()) || escapes_a_letter(text) {
            return true;
        }
    }
    false
}

fn escapes_a_letter(text: &[u8]) -> bool {
    let escapes = memchr::memchr_iter(b'\\', text).filter_map(|at| text.get(at + 1..at + 6));
    escapes.into_iter().any(|escape| matches!(escape, [b'u', b'0', b'0', b'4'..=b'7', _] | b"u002d" | b"u002e"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_with_its_letters_from_outside_ascii() {
        let chat = [Api::Chat, Api::Anthropic].map(|api| [(api, "tool_calls"), (api, "function_call")]);
        let others = [
            (Api::Ollama, "tool_calls"),
            (Api::Gemini, "functionCall"),
            (Api::Anthropic, "partial_json"),
            (Api::Converse, "toolUse"),
        ];
        for (api, key) in chat.into_iter().flatten().chain(others) {
            for (i, s) in [("\u{131}", "\u{17f}"), (r"\u0130", r"\u017f")] {
                assert!(mentions(key.replace('i', i).replace('s', s).as_bytes(), of(api)), "{key} in {api:?}");
            }
        }
    }

    #[test]
    fn a_word_is_found_in_any_dress_at_any_offset() {
        for word in ["tool_calls", "ToolCalls", r"tool_c\u0061lls", "t\0o\0o\0l\0_\0c\0a\0l\0l\0"] {
            for offset in 1000..1060 {
                assert!(mentions((" ".repeat(offset) + word).as_bytes(), of(Api::Chat)), "{word} at {offset}");
            }
        }
        assert!(!mentions(br#"{"content":"a tool can \u003ccall\u003e caf\u00e9\n"}"#, of(Api::Chat)));
    }
}
