//! What the agent is told when the guard blocks its call.

use std::borrow::Cow;
use toolgate_api::{GuardMatch, GuardRule};

const DEFAULT: &str = "The call to {tool} was blocked by the guard rule '{rule}' and did not run: it holds \"{match}\". \
                       Do not try it again in another form.";
/// The agent chose the tool's name and the matched text, and a template may repeat them.
const MAX_QUOTED: usize = 512;

pub fn render(rule: &GuardRule, tool: &str, matched: &str) -> GuardMatch {
    let name = if rule.name.is_empty() { &rule.id } else { &rule.name };
    let (tool, matched) = (shortened(tool), shortened(matched));
    let placeholders = [("{match}", &*matched), ("{tool}", &*tool), ("{rule}", name)];

    // One pass, so that a placeholder in the agent's text stays text.
    let mut message = String::new();
    let mut rest = if rule.message.trim().is_empty() { DEFAULT } else { &rule.message };
    while let Some(brace) = rest.find('{') {
        let (before, from) = rest.split_at(brace);
        let (placeholder, value) =
            placeholders.into_iter().find(|(word, _)| from.starts_with(word)).unwrap_or(("{", "{"));
        message.extend([before, value]);
        rest = &from[placeholder.len()..];
    }
    message.push_str(rest);
    GuardMatch { rule_id: rule.id.clone(), rule_name: name.clone(), matched_text: matched.into_owned(), message }
}

fn shortened(text: &str) -> Cow<'_, str> {
    match text.floor_char_boundary(MAX_QUOTED) {
        end if end < text.len() => format!("{}…", &text[..end]).into(),
        _ => text.into(),
    }
}
