//! `tool`.

use super::warnings;
use crate::client::Context;
use crate::terminal::{output::cells, values::word};
use anyhow::Result;
use toolgate_api::{LocalKind, Row, Saved, ToolMapping};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give a tool one of the four local: names. The common agents' own tools have theirs already
    Add {
        /// The tool's own name, or mcp:SERVER:TOOL
        name: String,
        /// What its calls do
        #[arg(long, ignore_case = true, value_parser = word(LocalKind::ALL, LocalKind::as_str))]
        kind: LocalKind,
        /// The argument that holds the command, the path or the address, as a dotted path
        #[arg(long)]
        field: String,
    },
    /// List the tools that were added
    List,
    /// Remove a mapping
    Remove { name: String },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let tools = cx.org_route("tools");
        match self {
            Self::Add { name, kind, field } => {
                let saved: Saved<ToolMapping> = cx.client.post(&tools, &ToolMapping { name, kind, field }).await?;
                cx.out.show(&saved, |Saved { value, .. }| format!("Added tool {}: {}.", value.name, describe(value)))?;
                warnings::show(&saved.warnings);
                Ok(())
            }
            Self::List => cx.out.list(
                &cx.client.get::<Vec<Row<ToolMapping>>>(&tools).await?,
                &format!(
                    "No tools were added in org {}. Those of Claude Code, Codex, Gemini CLI and opencode are built in.\n\
                     Add another with `{} tool add NAME --kind KIND --field FIELD`.",
                    cx.org(),
                    cx.ctl()
                ),
                ["NAME", "KIND", "FIELD"],
                |Row { value: tool, .. }| cells![tool.name, tool.kind, tool.field],
            ),
            Self::Remove { name } => super::remove(cx, &tools, "tool", &name).await,
        }
    }
}

pub(super) fn describe(tool: &ToolMapping) -> String {
    format!("{}, by its argument {}", tool.kind.name(), tool.field)
}
