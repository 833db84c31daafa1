//! `guard`.

use crate::{
    client::{Context, Refused, Route, read_json},
    files::{guard_yaml, read_guard},
    terminal::{
        output::{self, cells, count, fields, table},
        values::{self, word},
    },
};
use anyhow::{Context as _, Result, bail, ensure};
use clap::ArgGroup;
use http::{HeaderMap, Method, StatusCode, header};
use serde_json::{Value, json};
use std::{num::NonZeroUsize, path::PathBuf};
use toolgate_api::{GuardConfig, GuardRule, GuardTest, GuardTestResult, Surface};

/// Each lost race means that another editor saved, so this many can edit at once.
const SAVE_ATTEMPTS: usize = 100;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the rules in their order. The first that matches a call blocks it
    List,
    /// Add a rule
    #[command(mut_arg("pattern", |arg| arg.required(true)))]
    Add {
        id: String,
        #[command(flatten)]
        fields: Fields,
        /// Its place in the order, from 1 [default: last]
        #[arg(long, value_name = "N")]
        position: Option<NonZeroUsize>,
        /// Save the rule switched off
        #[arg(long)]
        disabled: bool,
    },
    /// Change some of a rule's fields
    #[command(mut_group("Fields", |group| group.required(true)))]
    Set {
        id: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Give a rule another place in the order
    Move {
        id: String,
        /// From 1
        position: NonZeroUsize,
    },
    /// Remove a rule
    Remove { id: String },
    /// Switch on one rule or, with no ID, the guard
    Enable { id: Option<String> },
    /// Switch off one rule or, with no ID, the whole guard
    Disable { id: Option<String> },
    /// Show whether a call would be blocked. Nothing runs, and nothing is saved
    #[command(after_help = r#"Examples:
  toolgatectl guard test fetch --arguments '{"url": "https://agency.gov/"}'
  toolgatectl guard test fetch --arguments '{"url": "https://agency.gov/"}' --file draft.yaml
  toolgatectl guard test --pattern 'rm\s+-rf' --arguments '{"command": "rm -rf /"}'"#)]
    Test(Test),
    /// Replace the guard with a YAML tool_guard section, alone or inside a larger file
    Import {
        /// - is standard input
        file: PathBuf,
    },
    /// Write the guard to standard output as YAML
    Export,
}

#[derive(clap::Args)]
pub struct Fields {
    /// An RE2 expression. A group (?P<match>...) chooses the text that the reminder quotes
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pattern: Option<String>,
    /// A name for people; a new rule takes its id
    #[arg(long)]
    name: Option<String>,
    /// The reminder that the agent gets, with {match}, {tool} and {rule}; empty for the default
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// Where the rule applies, separated by commas; a new rule covers all
    #[arg(long, alias = "surface", value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = word(Surface::ALL, Surface::as_str))]
    surfaces: Option<Vec<Surface>>,
}

impl Fields {
    fn write_to(&self, rule: &mut GuardRule) {
        let texts =
            [(&self.pattern, &mut rule.pattern), (&self.name, &mut rule.name), (&self.message, &mut rule.message)];
        for (new, text) in texts {
            new.iter().for_each(|new| text.clone_from(new));
        }
        rule.surfaces = self.surfaces.clone().or(rule.surfaces.take());
    }
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("call").required(true).multiple(true)))]
pub struct Test {
    /// The tool's name
    #[arg(group = "call")]
    tool: Option<String>,
    /// The call's arguments
    #[arg(long, group = "call", value_name = "JSON", value_parser = values::json)]
    arguments: Option<Value>,
    /// The way that the call comes [default: mcp]
    #[arg(long, ignore_case = true, value_parser = word(Surface::ALL, Surface::as_str))]
    surface: Option<Surface>,
    /// Test this draft, in place of the active rules
    #[arg(long)]
    file: Option<PathBuf>,
    /// Test only this rule, even if it or the guard is switched off
    #[arg(long, value_name = "ID")]
    rule: Option<String>,
    /// Test only this unsaved pattern
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, conflicts_with_all = ["file", "rule"])]
    pattern: Option<String>,
    /// The reminder for --pattern
    #[arg(long, value_name = "TEXT", requires = "pattern")]
    message: Option<String>,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        // Someone who writes --org means that org, and must not change the guard of all of them.
        let only_reads = matches!(self, Self::List | Self::Test(_) | Self::Export);
        ensure!(
            only_reads || cx.chosen_org.is_none(),
            "there is one guard for every org: leave --org out to change it"
        );
        match self {
            Self::List => {
                let guard = active(cx).await?;
                cx.out.show(&guard.rules, |_| listing(&guard))
            }
            Self::Add { id, fields, position, disabled } => {
                let mut rule = GuardRule { enabled: !disabled, ..blank_rule(&id) };
                fields.write_to(&mut rule);
                edit(cx, &format!("Added guard rule {id}."), |guard| {
                    let is_new = index_of(guard, &id).is_err();
                    ensure!(is_new, "guard rule {id} exists; change it with `toolgatectl guard set {id}`");
                    insert(guard, rule.clone(), position)
                })
                .await
            }
            Self::Set { id, fields } => {
                let change = |guard: &mut _| rule_mut(guard, &id).map(|rule| fields.write_to(rule));
                edit(cx, &format!("Changed guard rule {id}."), change).await
            }
            Self::Move { id, position } => {
                let change = |guard: &mut _| take(guard, &id).and_then(|rule| insert(guard, rule, Some(position)));
                edit(cx, &format!("Moved guard rule {id} to position {position}."), change).await
            }
            Self::Remove { id } => {
                edit(cx, &format!("Removed guard rule {id}."), |guard| take(guard, &id).map(drop)).await
            }
            Self::Enable { id } => switch(cx, id, true).await,
            Self::Disable { id } => switch(cx, id, false).await,
            Self::Test(test) => test.run(cx).await,
            Self::Import { file } => {
                let saved: GuardConfig = cx.client.put(&route(), &read_guard(&file)?).await?;
                report(cx, &saved, &format!("Imported the guard, with {}.", count(saved.rules.len(), "rule")))
            }
            Self::Export => {
                let guard = active(cx).await?;
                let yaml = guard_yaml(&guard)?;
                cx.out.show(&guard, |_| yaml)
            }
        }
    }
}

fn route() -> Route {
    Route::api("tool-guard")
}

async fn active(cx: &Context) -> Result<GuardConfig> {
    cx.client.get(&route()).await
}

/// Reads, changes and saves the guard. If someone else saved in between, the change is made again on top of theirs.
async fn edit(cx: &Context, done: &str, change: impl Fn(&mut GuardConfig) -> Result<()>) -> Result<()> {
    for _ in 0..SAVE_ATTEMPTS {
        let current = cx.client.send(Method::GET, &route(), HeaderMap::new(), &()).await?;
        let version = current.headers().get(header::ETAG).context("the daemon sent the guard with no ETag")?;
        let unchanged = HeaderMap::from_iter([(header::IF_MATCH, version.clone())]);
        let mut guard = read_json(current).await?;
        change(&mut guard)?;
        match cx.client.send(Method::PUT, &route(), unchanged, &guard).await {
            Ok(saved) => return report(cx, &read_json(saved).await?, done),
            Err(error) if error.downcast_ref().is_some_and(|no: &Refused| no.status == StatusCode::CONFLICT) => {}
            Err(error) => return Err(error),
        }
    }
    bail!("others keep changing the guard, so this change was not saved; try again")
}

fn report(cx: &Context, saved: &GuardConfig, done: &str) -> Result<()> {
    cx.out.show(saved, |_| done.into())?;
    if !saved.enabled {
        output::note(format!("warning: {GUARD_IS_OFF}"));
    }
    Ok(())
}

const GUARD_IS_OFF: &str = "the guard is OFF for every org, and blocks nothing until `toolgatectl guard enable`";

async fn switch(cx: &Context, id: Option<String>, on: bool) -> Result<()> {
    let what = id.as_ref().map_or("the guard".into(), |id| format!("guard rule {id}"));
    edit(cx, &format!("Switched {} {what}.", output::on_off(on)), |guard| {
        match &id {
            Some(id) => rule_mut(guard, id)?.enabled = on,
            None => guard.enabled = on,
        }
        Ok(())
    })
    .await
}

fn blank_rule(id: &str) -> GuardRule {
    let (pattern, message) = Default::default();
    GuardRule { id: id.into(), name: id.into(), enabled: true, pattern, message, surfaces: None }
}

fn index_of(guard: &GuardConfig, id: &str) -> Result<usize> {
    let index = guard.rules.iter().position(|rule| rule.id == id);
    index.with_context(|| format!("no guard rule {id}; see `toolgatectl guard list`"))
}

fn rule_mut<'a>(guard: &'a mut GuardConfig, id: &str) -> Result<&'a mut GuardRule> {
    index_of(guard, id).map(|index| &mut guard.rules[index])
}

fn take(guard: &mut GuardConfig, id: &str) -> Result<GuardRule> {
    index_of(guard, id).map(|index| guard.rules.remove(index))
}

fn insert(guard: &mut GuardConfig, rule: GuardRule, position: Option<NonZeroUsize>) -> Result<()> {
    let last = guard.rules.len() + 1;
    let position = position.map_or(last, NonZeroUsize::get);
    ensure!(position <= last, "there is no position {position}: the last is {last}");
    guard.rules.insert(position - 1, rule);
    Ok(())
}

fn listing(guard: &GuardConfig) -> String {
    let state = if guard.enabled { "The guard is on.".into() } else { format!("Warning: {GUARD_IS_OFF}.") };
    if guard.rules.is_empty() {
        return format!("{state} It has no rules; add one with `toolgatectl guard add ID --pattern REGEX`.");
    }
    let rows = guard.rules.iter().zip(1..).map(|(rule, position)| {
        let surfaces = match rule.surfaces.as_ref().filter(|some| Surface::ALL.iter().any(|one| !some.contains(one))) {
            Some(some) => some.iter().map(|surface| surface.as_str()).collect::<Vec<_>>().join(","),
            None => "all".into(),
        };
        cells![position, rule.id, rule.name, output::on_off(rule.enabled), surfaces, rule.pattern]
    });
    format!("{state}\n\n{}", table(["#", "ID", "NAME", "STATE", "SURFACES", "PATTERN"], rows))
}

impl Test {
    async fn run(self, cx: &Context) -> Result<()> {
        let config = self.rules_to_test(cx).await?;
        let is_off = !config.enabled;
        let call = GuardTest {
            config: Some(config),
            tool_name: self.tool.unwrap_or_default(),
            arguments: self.arguments.unwrap_or(json!({})),
            surface: self.surface,
        };
        let result = cx.client.post(&route().join_fixed("test"), &call).await?;
        cx.out.show(&result, |result: &GuardTestResult| match &result.found {
            Some(found) => fields([
                ("Blocked by", found.rule_id.clone()),
                ("Matched", found.matched_text.clone()),
                ("Reminder", found.message.clone()),
            ]),
            None if is_off => "Not blocked: the guard is switched off.".into(),
            None => "Not blocked.".into(),
        })
    }

    async fn rules_to_test(&self, cx: &Context) -> Result<GuardConfig> {
        let alone = |rule| GuardConfig { enabled: true, rules: vec![GuardRule { enabled: true, ..rule }] };
        if let Some(pattern) = self.pattern.clone() {
            let message = self.message.clone().unwrap_or_default();
            return Ok(alone(GuardRule { pattern, message, ..blank_rule("unsaved") }));
        }
        let mut guard = match &self.file {
            Some(file) => read_guard(file)?,
            None => active(cx).await?,
        };
        match &self.rule {
            Some(id) => take(&mut guard, id).map(alone),
            None => Ok(guard),
        }
    }
}
