//! `policy`.

use super::{conditions, describe_subject, explain, switch, warnings};
use crate::{
    client::Context,
    terminal::{
        output::{cells, fields, on_off, or_dash, time},
        values::word,
    },
};
use anyhow::{Context as _, Result};
use clap::ArgGroup;
use toolgate_api::{Action, Conditions, DEFAULT_PRIORITY, EVERY_AGENT, Policy, PolicyPatch, Row, Saved, ToolClass};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a rule
    #[command(after_help = "Examples:
  toolgatectl policy add no-deletes --deny 'delete_*'
  toolgatectl policy add search --allow web_search --agent coder --limit 10/min
  toolgatectl policy add careful --ask 'mcp:github:*' --class destructive
  toolgatectl policy add no-force --deny local:shell --command 'git push --force' --command 'git push -f'
  toolgatectl policy add stay-in --deny local:write --path '/**' --path '!$WORKSPACE/**'
  toolgatectl policy add big --ask 'mcp:bank:pay' --where 'amount > 100'
  toolgatectl policy add read-web --watch local:fetch --marks web
  toolgatectl policy add then-ask --ask local:shell --command 'git push' --after web")]
    Add(Add),
    /// List the org's rules
    List,
    /// Show one rule
    Show { name: String },
    /// Change some of a rule's fields
    #[command(after_help = "Examples:
  toolgatectl policy set no-deletes --ask
  toolgatectl policy set search --tool 'web_*' --no-limit
  toolgatectl policy set careful --disable
  toolgatectl policy set big --where 'amount > 500'

--command, --path, --where and --after each replace that list, and keep the others.")]
    Set(Set),
    /// Remove a rule
    Remove { name: String },
    /// Show what would happen to a call: each part's verdict, every rule that matches, and why the winner won
    Explain(explain::Args),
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
    /// Decide nothing, and only give the run the label in --marks
    #[arg(long, group = "action", value_name = "PATTERN", requires = "marks")]
    watch: Option<String>,
    #[command(flatten)]
    details: Details,
    /// Save the rule switched off
    #[arg(long)]
    disabled: bool,
    #[command(flatten)]
    when: conditions::Flags,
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
    /// On a watch, allow or ask rule: a matching call that passes gives its run this label
    #[arg(long, value_name = "LABEL")]
    marks: Vec<String>,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action")), group(ArgGroup::new("change").required(true).multiple(true).args([
    "allow", "deny", "ask", "tool", "agent", "priority", "limit", "class", "no_limit", "no_class", "enable", "disable",
    "command", "path", "where", "no_conditions", "after", "watch", "marks", "no_marks",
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
    /// Make it a watch rule
    #[arg(long, group = "action", value_name = "PATTERN")]
    watch: Option<Option<String>>,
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
    /// Drop the labels that it gives
    #[arg(long, conflicts_with = "marks")]
    no_marks: bool,
    /// Switch the rule on
    #[arg(long, conflicts_with = "disable")]
    enable: bool,
    /// Switch the rule off, and keep it
    #[arg(long)]
    disable: bool,
    /// Drop the conditions, but for any that are given with this
    #[arg(long)]
    no_conditions: bool,
    #[command(flatten)]
    when: conditions::Flags,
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
                let when = conditions::of_policy(&row.value.when).into_iter();
                let when = when.map(|(label, text)| ("When", format!("{label} {text}")));
                fields(labels.into_iter().zip(row_of(&row.value)).chain(when).chain(times))
            }),
            Self::Set(set) => {
                let route = policies.join(&set.name);
                let stored: Row<Policy> = cx.client.get(&route).await?;
                saved(cx, "Changed", cx.client.patch(&route, &set.into_patch(stored.value.when)).await?).await
            }
            Self::Remove { name } => super::remove(cx, &policies, "policy", &name).await,
            Self::Explain(args) => args.run(cx).await,
        }
    }
}

impl Add {
    fn into_policy(self) -> Result<Policy> {
        let (action, tool) =
            chosen(self.allow, self.deny, self.ask, self.watch).context("give --allow, --deny or --ask")?;
        let Details { agent, priority, limit, class, marks } = self.details;
        Ok(Policy {
            name: self.name,
            subject: agent.unwrap_or(EVERY_AGENT.into()),
            tool,
            action,
            priority: priority.unwrap_or(DEFAULT_PRIORITY),
            enabled: !self.disabled,
            limit,
            class,
            when: self.when.into(),
            marks,
        })
    }
}

impl Set {
    fn into_patch(self, stored: Conditions) -> PolicyPatch {
        let (given, kept) =
            (Conditions::from(self.when), if self.no_conditions { Conditions::default() } else { stored });
        let changes = self.no_conditions || !given.is_empty();
        let list = |given: Vec<String>, kept| if given.is_empty() { kept } else { given };
        let when = Conditions {
            command: list(given.command, kept.command),
            path: list(given.path, kept.path),
            arguments: list(given.arguments, kept.arguments),
            after: list(given.after, kept.after),
        };
        let (action, tool) = chosen(self.allow, self.deny, self.ask, self.watch).unzip();
        let Details { agent, priority, limit, class, marks } = self.details;
        PolicyPatch {
            subject: agent,
            tool: tool.flatten().or(self.tool),
            action,
            priority,
            enabled: switch(self.enable, self.disable),
            limit: (self.no_limit || limit.is_some()).then_some(limit),
            class: (self.no_class || class.is_some()).then_some(class),
            when: changes.then_some(Some(when)),
            marks: (self.no_marks || !marks.is_empty()).then_some(marks),
        }
    }
}

fn chosen<T>(allow: Option<T>, deny: Option<T>, ask: Option<T>, watch: Option<T>) -> Option<(Action, T)> {
    let flags = [(Action::Allow, allow), (Action::Deny, deny), (Action::Ask, ask), (Action::Watch, watch)];
    flags.into_iter().find_map(|(action, value)| Some((action, value?)))
}

async fn saved(cx: &Context, verb: &str, row: Saved<Policy>) -> Result<()> {
    cx.out.show(&row, |row| format!("{verb} policy {}: {}.", row.value.name, describe(&row.value)))?;
    warnings::show(&row.warnings);
    warnings::builtin_tools(&row.value.tool);
    warnings::monitor_mode(cx).await;
    Ok(())
}

pub(super) fn describe(policy: &Policy) -> String {
    let parts = [
        Some(format!("{} {} for {}", policy.action, policy.tool, describe_subject(&policy.subject))),
        conditions::whole(conditions::of_policy(&policy.when)),
        (!policy.marks.is_empty()).then(|| format!("marks {}", policy.marks.join(", "))),
        policy.class.map(|class| format!("class {class}")),
        policy.limit.as_ref().map(|limit| format!("limit {limit}")),
        (policy.priority != DEFAULT_PRIORITY).then(|| format!("priority {}", policy.priority)),
        (!policy.enabled).then(|| "switched off".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub(super) const HEADER: [&str; 9] = ["NAME", "ACTION", "TOOL", "AGENT", "PRIORITY", "LIMIT", "CLASS", "STATE", "WHEN"];

pub(super) fn row_of(policy: &Policy) -> [String; 9] {
    let Policy { name, subject, tool, action, priority, enabled, limit, class, when, marks } = policy;
    let action = if marks.is_empty() { action.to_string() } else { format!("{action}, marks {}", marks.join(" ")) };
    let (state, when) = (on_off(*enabled), conditions::brief(conditions::of_policy(when)));
    cells![name, action, tool, subject, priority, or_dash(limit.as_ref()), or_dash(*class), state, when]
}
