//! `approval watch`: shows each call as it comes and, on a terminal, asks about it.

use super::{describe, details};
use crate::client::{Context, Refused, Route};
use crate::terminal::output::{self, safe_json};
use crate::terminal::prompt::Keyboard;
use anyhow::Result;
use http::StatusCode;
use std::{collections::HashSet, time::Duration};
use tokio::time::sleep;
use toolgate_api::{Approval, Approve, Reject};

const POLL: Duration = Duration::from_millis(250);
/// A call is on the screen for this long before a key counts, so that one meant for the call before it answers nothing.
const TIME_TO_LOOK: Duration = Duration::from_secs(1);

enum Answer {
    Yes,
    No { reason: Option<String> },
    Skip,
    EndOfInput,
}

pub async fn run(cx: &Context) -> Result<()> {
    let mut queue = Queue { cx, route: cx.org_route("approvals"), shown: HashSet::new(), is_away: false };
    // At the start, a daemon that is away is an error.
    cx.client.get::<Vec<Approval>>(&queue.route).await?;
    match if cx.out.json { None } else { Keyboard::open()? } {
        Some(keyboard) => ask_about_each(&mut queue, &keyboard).await,
        None => print_each(&mut queue).await,
    }
}

async fn print_each(queue: &mut Queue<'_>) -> Result<()> {
    let cx = queue.cx;
    if !cx.out.json {
        output::note(format!(
            "This is no terminal, so calls are only shown. Answer with `{} approval approve ID` or `reject ID`.",
            cx.ctl()
        ));
    }
    loop {
        for call in queue.unshown().await? {
            let text = if cx.out.json { safe_json(&serde_json::to_string(&call)?) } else { details(&call) + "\n" };
            if !output::print_while_read(&text)? {
                return Ok(());
            }
            queue.shown.insert(call.id);
        }
    }
}

async fn ask_about_each(queue: &mut Queue<'_>, keyboard: &Keyboard) -> Result<()> {
    output::note(format!("Watching for calls in org {}. Ctrl-D ends this, and leaves them waiting.", queue.cx.org()));
    loop {
        let unshown = tokio::select! {
            unshown = queue.unshown() => unshown?,
            ended = keyboard.ignore_until_end() => return ended,
        };
        let Some(call) = unshown.first() else { continue };
        queue.shown.insert(call.id.clone());
        output::print(&format!("\n{}\n", details(call)))?;
        let answer = tokio::select! {
            answer = ask(keyboard, call) => answer?,
            gone = queue.until_gone(call) => {
                gone?;
                output::print(&format!("\n{}", no_longer_waits(call)))?;
                continue;
            }
        };
        let outcome = match answer {
            Answer::Yes => queue.answer(call, "approve", &Approve::default(), "Approved").await?,
            Answer::No { reason } => queue.answer(call, "reject", &Reject { reason }, "Rejected").await?,
            Answer::Skip => "It still waits.".into(),
            Answer::EndOfInput => return output::print("\nIt still waits."),
        };
        output::print(&outcome)?;
    }
}

async fn ask(keyboard: &Keyboard, call: &Approval) -> Result<Answer> {
    sleep(TIME_TO_LOOK).await;
    // Long arguments push the rest off the screen, so the question names the call again.
    let question = format!("Approve {}? [y]es, [n]o [REASON], [s]kip: ", describe(call));
    loop {
        let Some(line) = keyboard.ask(&question).await? else { return Ok(Answer::EndOfInput) };
        let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        match (word.to_lowercase().as_str(), rest.trim()) {
            ("y" | "yes", "") => return Ok(Answer::Yes),
            ("n" | "no", reason) => return Ok(Answer::No { reason: (!reason.is_empty()).then(|| reason.into()) }),
            ("s" | "skip", "") => return Ok(Answer::Skip),
            _ => {}
        }
    }
}

fn no_longer_waits(call: &Approval) -> String {
    let why = match call.expires_at <= jiff::Timestamp::now() {
        true => "it timed out",
        false => "it was answered elsewhere, or withdrawn",
    };
    format!("{} no longer waits: {why}.", describe(call))
}

struct Queue<'a> {
    cx: &'a Context,
    route: Route,
    /// The ids of those that still wait.
    shown: HashSet<String>,
    is_away: bool,
}

impl Queue<'_> {
    /// At least one, oldest first.
    async fn unshown(&mut self) -> Result<Vec<Approval>> {
        loop {
            let mut calls = self.waiting().await?;
            calls.retain(|call| !self.shown.contains(&call.id));
            if !calls.is_empty() {
                return Ok(calls);
            }
            sleep(POLL).await;
        }
    }

    async fn until_gone(&mut self, call: &Approval) -> Result<()> {
        while self.waiting().await?.contains(call) {
            sleep(POLL).await;
        }
        Ok(())
    }

    /// A daemon that stops refuses all that waits.
    async fn waiting(&mut self) -> Result<Vec<Approval>> {
        let listed = self.cx.client.get::<Vec<Approval>>(&self.route).await;
        let was_away = std::mem::replace(&mut self.is_away, listed.is_err());
        let calls = match listed {
            Ok(calls) => calls,
            Err(error) if error.is::<Refused>() => return Err(error),
            Err(_) if was_away => Vec::new(),
            Err(_) => {
                output::note("The daemon is away; waiting for it.");
                Vec::new()
            }
        };
        self.shown = calls.iter().filter_map(|call| self.shown.take(&call.id)).collect();
        Ok(calls)
    }

    /// Returns what to tell the admin.
    async fn answer(
        &self,
        call: &Approval,
        verb: &'static str,
        how: &impl serde::Serialize,
        done: &str,
    ) -> Result<String> {
        match self.cx.client.post::<Approval>(&self.route.join(&call.id).join_fixed(verb), how).await {
            Ok(call) => Ok(format!("{done} {}.", describe(&call))),
            Err(error) => match error.downcast_ref() {
                Some(Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(no_longer_waits(call)),
                _ => Err(error),
            },
        }
    }
}
