//! `policy explain`.

use super::{conditions, warnings};
use crate::client::Context;
use crate::terminal::{
    output::{cells, fields, or_dash, table},
    values,
};
use anyhow::Result;
use serde_json::Value;
use toolgate_api::{Explanation, PartVerdict, Policy, Question};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  toolgatectl policy explain delete_repo --server github --agent coder
  toolgatectl policy explain yabanin:http_post
  toolgatectl policy explain Bash --arguments '{"command": "make && git push -f"}' --cwd /src/app --home /home/dev"#)]
pub struct Args {
    /// A tool's name, bare or starting with mcp:, a2a: or yabanin:
    tool: String,
    /// The agent that calls [default: one with no rules of its own]
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// The registered server, or the host, that offers the tool
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// The call's arguments. A patch or a script is a JSON string [default: judge it by its names alone]
    #[arg(long, value_name = "JSON", value_parser = values::json)]
    arguments: Option<Value>,
    /// The agent's directory, which is its workspace too [default: the agent's workspace]
    #[arg(long, value_name = "DIR", value_parser = values::directory)]
    cwd: Option<String>,
    /// What ~ stands for [default: the agent's home]
    #[arg(long, value_name = "DIR", value_parser = values::directory)]
    home: Option<String>,
    /// Suppose that the run has this label. Repeat it for several
    #[arg(long, value_name = "LABEL")]
    after: Vec<String>,
}

impl Args {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let Self { tool, agent, server, arguments, cwd, home, after } = self;
        let question = Question { tool, agent, server, arguments, cwd, home, after, draft: None };
        let answer: Explanation = cx.client.post(&cx.org_route("explain"), &question).await?;
        warnings::show(&answer.warnings);
        if question.server.is_none() {
            warnings::builtin_tools(&question.tool);
        }
        cx.out.show(&answer, describe)
    }
}

fn describe(answer: &Explanation) -> String {
    let Explanation { action, rule, reason, names, matches, outcome, outcome_reason, parts, disabled, .. } = answer;
    let summary = fields(
        [
            ("Verdict", action.to_string()),
            ("Rule", or_dash(rule.as_ref())),
            ("Why", reason.clone()),
            ("Seen as", names.join(", ")),
            ("Outcome", outcome_reason.as_ref().map_or(outcome.to_string(), |reason| format!("{outcome}: {reason}"))),
        ]
        .into_iter()
        .chain((!answer.marks.is_empty()).then(|| ("Marks", answer.marks.join(", ")))),
    );
    let part_rows = parts.iter().map(|PartVerdict { name, text, action, rule, unknown }| {
        cells![text, name, action, or_dash(rule.as_ref()) + if unknown.is_some() { " (by an unknown)" } else { "" }]
    });
    let row = |Policy { name, action, tool, subject, priority, when, .. }: &Policy, outcome: &str| {
        cells![name, action, tool, subject, priority, outcome, conditions::brief(conditions::of_policy(when))]
    };
    let matching = matches.iter().map(|found| row(&found.policy, found.lost_because.as_deref().unwrap_or("wins")));
    let rules: Vec<_> = matching.chain(disabled.iter().map(|off| row(off, "would match, but is disabled"))).collect();
    let sections = [
        Some(summary),
        (!parts.is_empty()).then(|| table(["PART", "SEEN AS", "VERDICT", "RULE"], part_rows)),
        (!rules.is_empty()).then(|| table(["RULE", "ACTION", "TOOL", "AGENT", "PRIORITY", "OUTCOME", "WHEN"], rules)),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
