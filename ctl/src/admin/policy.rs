//! `policy`.

use super::{describe_subject, switch, warnings};
use crate::{
    client::Context,
    terminal::{
        output::{cells, fields, on_off, or_dash, table, time},
        values::word,
    },
};
use anyhow::{Context as _, Result};
use clap::ArgGroup;
use toolgate_api::{
    Action, BUILTIN_SERVER, DEFAULT_PRIORITY, EVERY_AGENT, Explanation, Mode, Policy, PolicyPatch, Question, Row,
    ToolClass,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a rule
    #[command(after_help = "Examples:
  toolgatectl policy add no-deletes --deny 'delete_*'
  toolgatectl policy add search --allow web_search --agent coder --limit 10/min
  toolgatectl policy add careful --ask 'mcp:github:*' --class destructive")]
    Add(Add),
    /// List the org's rules
    List,
    /// Show one rule
    Show { name: String },
    /// Change some of a rule's fields
    #[command(after_help = "Examples:
  toolgatectl policy set no-deletes --ask
  toolgatectl policy set search --tool 'web_*' --no-limit
  toolgatectl policy set careful --disable")]
    Set(Set),
    /// Remove a rule
    Remove { name: String },
    /// Show what would happen to a call, every rule that matches, and why the winner won
    #[command(after_help = "Examples:
  toolgatectl policy explain delete_repo --server github --agent coder
  toolgatectl policy explain yabanin:http_post")]
    Explain {
        /// A tool's name, bare or starting with mcp:, a2a: or yabanin:
        tool: String,
        /// The agent that calls [default: one with no rules of its own]
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        /// The registered server, or the host, that offers the tool
        #[arg(long, value_name = "NAME")]
        server: Option<String>,
    },
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)))]
pub struct Add {
    name: String,
    /// Allow the tools that match: a name, with an optional trailing *
    #[arg(long, group = "action", value_name = "PATTERN")]
    allow: Option<String>,
    /// Refuse the tools that match
    #[arg(long, group = "action", value_name = "PATTERN")]
    deny: Option<String>,
    /// Hold calls of the tools that match until an admin answers
    #[arg(long, group = "action", value_name = "PATTERN")]
    ask: Option<String>,
    #[command(flatten)]
    details: Details,
    /// Save the rule switched off
    #[arg(long)]
    disabled: bool,
}

#[derive(clap::Args)]
struct Details {
    /// The agent that the rule binds; '*', as for a new rule, is every agent of the org
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// From 0 to 1000, and 100 for a new rule. Of two rules that are equally specific, the lower wins
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i64>,
    /// On an allow rule: calls for each agent per sec, min, hour or day, such as 10/min
    #[arg(long, value_name = "N/UNIT")]
    limit: Option<String>,
    /// On a deny or ask rule: only tools of this class
    #[arg(long, ignore_case = true, value_parser = word(ToolClass::ALL, ToolClass::as_str))]
    class: Option<ToolClass>,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action")), group(ArgGroup::new("change").required(true).multiple(true).args([
    "allow", "deny", "ask", "tool", "agent", "priority", "limit", "class", "no_limit", "no_class", "enable", "disable",
])))]
#[command(override_usage = "toolgatectl policy set <NAME> <OPTIONS>")]
pub struct Set {
    name: String,
    /// Make it an allow rule, with a new pattern if one is given
    #[arg(long, group = "action", value_name = "PATTERN")]
    allow: Option<Option<String>>,
    /// Make it a deny rule
    #[arg(long, group = "action", value_name = "PATTERN")]
    deny: Option<Option<String>>,
    /// Make it an ask rule
    #[arg(long, group = "action", value_name = "PATTERN")]
    ask: Option<Option<String>>,
    /// Change only the pattern
    #[arg(long, group = "action", value_name = "PATTERN")]
    tool: Option<String>,
    #[command(flatten)]
    details: Details,
    /// Drop the limit
    #[arg(long, conflicts_with = "limit")]
    no_limit: bool,
    /// Drop the class
    #[arg(long, conflicts_with = "class")]
    no_class: bool,
    /// Switch the rule on
    #[arg(long, conflicts_with = "disable")]
    enable: bool,
    /// Switch the rule off, and keep it
    #[arg(long)]
    disable: bool,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let policies = cx.org_route("tool-policies");
        match self {
            Self::Add(add) => saved(cx, "Added", cx.client.post(&policies, &add.into_policy()?).await?).await,
            Self::List => cx.out.list(
                &cx.client.get::<Vec<Row<Policy>>>(&policies).await?,
                &format!(
                    "No policies in org {}, so every tool is allowed.\n\
                     Add one with `{} policy add NAME --deny PATTERN`, or see `toolgatectl preset list`.",
                    cx.org(),
                    cx.ctl()
                ),
                HEADER,
                |row| row_of(&row.value),
            ),
            Self::Show { name } => cx.out.show(&cx.client.get(&policies.join(&name)).await?, |row: &Row<Policy>| {
                let labels = ["Name", "Action", "Tool", "Agent", "Priority", "Limit", "Class", "State"];
                let times = [("Created", time(row.created_at)), ("Updated", time(row.updated_at))];
                fields(labels.into_iter().zip(row_of(&row.value)).chain(times))
            }),
            Self::Set(set) => {
                let route = policies.join(&set.name);
                saved(cx, "Changed", cx.client.patch(&route, &set.into_patch()).await?).await
            }
            Self::Remove { name } => super::remove(cx, &policies, "policy", &name).await,
            Self::Explain { tool, agent, server } => {
                let question = Question { tool, agent, server };
                let answer = cx.client.post(&cx.org_route("explain"), &question).await?;
                warnings::unknown_agent(cx, question.agent.as_deref().unwrap_or(EVERY_AGENT)).await;
                match question.server.as_deref() {
                    Some(BUILTIN_SERVER) => warnings::pattern(cx, &format!("{BUILTIN_SERVER}:{}", question.tool)).await,
                    Some(server) => warnings::pattern(cx, &format!("mcp:{server}:{}", question.tool)).await,
                    None => warnings::pattern(cx, &question.tool).await,
                }
                cx.out.show(&answer, explanation)
            }
        }
    }
}

impl Add {
    fn into_policy(self) -> Result<Policy> {
        let (action, tool) = chosen(self.allow, self.deny, self.ask).context("give --allow, --deny or --ask")?;
        let Details { agent, priority, limit, class } = self.details;
        Ok(Policy {
            name: self.name,
            subject: agent.unwrap_or(EVERY_AGENT.into()),
            tool,
            action,
            priority: priority.unwrap_or(DEFAULT_PRIORITY),
            enabled: !self.disabled,
            limit,
            class,
        })
    }
}

impl Set {
    fn into_patch(self) -> PolicyPatch {
        let (action, tool) = chosen(self.allow, self.deny, self.ask).unzip();
        let Details { agent, priority, limit, class } = self.details;
        PolicyPatch {
            subject: agent,
            tool: tool.flatten().or(self.tool),
            action,
            priority,
            enabled: switch(self.enable, self.disable),
            limit: (self.no_limit || limit.is_some()).then_some(limit),
            class: (self.no_class || class.is_some()).then_some(class),
        }
    }
}

fn chosen<T>(allow: Option<T>, deny: Option<T>, ask: Option<T>) -> Option<(Action, T)> {
    let flags = [(Action::Allow, allow), (Action::Deny, deny), (Action::Ask, ask)];
    flags.into_iter().find_map(|(action, value)| Some((action, value?)))
}

async fn saved(cx: &Context, verb: &str, row: Row<Policy>) -> Result<()> {
    cx.out.show(&row, |row| format!("{verb} policy {}: {}.", row.value.name, describe(&row.value)))?;
    warnings::unknown_agent(cx, &row.value.subject).await;
    warnings::pattern(cx, &row.value.tool).await;
    warnings::monitor_mode(cx).await;
    Ok(())
}

pub(super) fn describe(policy: &Policy) -> String {
    let parts = [
        Some(format!("{} {} for {}", policy.action, policy.tool, describe_subject(&policy.subject))),
        policy.class.map(|class| format!("class {class}")),
        policy.limit.as_ref().map(|limit| format!("limit {limit}")),
        (policy.priority != DEFAULT_PRIORITY).then(|| format!("priority {}", policy.priority)),
        (!policy.enabled).then(|| "switched off".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub(super) const HEADER: [&str; 8] = ["NAME", "ACTION", "TOOL", "AGENT", "PRIORITY", "LIMIT", "CLASS", "STATE"];

pub(super) fn row_of(policy: &Policy) -> [String; 8] {
    let Policy { name, subject, tool, action, priority, enabled, limit, class } = policy;
    let state = on_off(*enabled);
    cells![name, action, tool, subject, priority, or_dash(limit.as_ref()), or_dash(*class), state]
}

fn explanation(answer: &Explanation) -> String {
    let mut lines = vec![
        ("Verdict", answer.action.to_string()),
        ("Rule", or_dash(answer.rule.as_ref())),
        ("Why", answer.reason.clone()),
        ("Seen as", answer.names.join(", ")),
    ];
    if answer.mode == Mode::Monitor && answer.action != Action::Allow {
        lines.push(("Mode", "monitor: the call would be recorded, and would run".into()));
    }
    if answer.matches.is_empty() {
        return fields(lines);
    }
    let matches = answer.matches.iter().map(|found| {
        let outcome = found.lost_because.as_deref().unwrap_or("wins");
        let Policy { name, action, tool, subject, priority, .. } = &found.policy;
        cells![name, action, tool, subject, priority, outcome]
    });
    format!("{}\n\n{}", fields(lines), table(["RULE", "ACTION", "TOOL", "AGENT", "PRIORITY", "OUTCOME"], matches))
}
