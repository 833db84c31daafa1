//! `agent`.

use crate::{
    client::Context,
    terminal::{
        output::{self, cells, or_dash, time},
        values,
    },
};
use anyhow::Result;
use clap::ArgGroup;
use toolgate_api::{Agent, AgentPatch, AgentToken, NewAgent};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an agent, and show its token once
    Add {
        id: String,
        /// Also know this agent by the user of its processes, with no token: a number or a name
        #[arg(long, value_name = "N", value_parser = values::uid)]
        uid: Option<u32>,
        #[command(flatten)]
        workplace: Workplace,
    },
    /// Change where an agent works
    #[command(group(ArgGroup::new("change").required(true).multiple(true).args(["workspace", "home", "no_workspace", "no_home"])))]
    Set {
        id: String,
        #[command(flatten)]
        workplace: Workplace,
        /// Forget the workspace
        #[arg(long, conflicts_with = "workspace")]
        no_workspace: bool,
        /// Forget the home
        #[arg(long, conflicts_with = "home")]
        no_home: bool,
    },
    /// List the org's agents
    List,
    /// Remove an agent, end its tokens and cut its connections
    Remove { id: String },
    /// Give an agent a new token, end all its others and cut its connections
    Rotate { id: String },
    /// Cut an agent's connections and refuse new ones
    Freeze { id: String },
    /// Undo a freeze
    Thaw { id: String },
}

#[derive(clap::Args)]
pub struct Workplace {
    /// What $WORKSPACE stands for in rules, where neither `run` nor `env` starts the agent
    #[arg(long, value_name = "DIR", value_parser = values::directory)]
    workspace: Option<String>,
    /// What ~ stands for there
    #[arg(long, value_name = "DIR", value_parser = values::directory)]
    home: Option<String>,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let agents = cx.org_route("agents");
        let verb = |id: &str, verb| agents.join(id).join_fixed(verb);
        match self {
            Self::Add { id, uid, workplace: Workplace { workspace, home } } => {
                let token: AgentToken = cx.client.post(&agents, &NewAgent { id, uid, workspace, home }).await?;
                show_token(cx, &token, &format!("Added agent {} to org {}.", token.id, token.org))
            }
            Self::Set { id, workplace: Workplace { workspace, home }, no_workspace, no_home } => {
                let change = |value: Option<String>, forget| (forget || value.is_some()).then_some(value);
                let patch = AgentPatch { workspace: change(workspace, no_workspace), home: change(home, no_home) };
                cx.out.show(&cx.client.patch(&agents.join(&id), &patch).await?, |Agent { workspace, home, .. }| {
                    let [workspace, home] = [workspace, home].map(|path| path.as_deref().unwrap_or("not set"));
                    format!("Changed agent {id}: its workspace is {workspace}, and its home is {home}.")
                })
            }
            Self::List => cx.out.list(
                &cx.client.get::<Vec<Agent>>(&agents).await?,
                &format!("No agents in org {}. Add one with `{} agent add ID`.", cx.org(), cx.ctl()),
                ["ID", "UID", "STATE", "CREATED", "WORKSPACE", "HOME"],
                |agent| {
                    let state = if agent.frozen { "FROZEN" } else { "active" };
                    let [workspace, home] = [&agent.workspace, &agent.home].map(|path| or_dash(path.as_ref()));
                    cells![agent.id, or_dash(agent.uid), state, time(agent.created_at), workspace, home]
                },
            ),
            Self::Remove { id } => super::remove(cx, &agents, "agent", &id).await,
            Self::Rotate { id } => {
                let token = cx.client.post(&verb(&id, "rotate"), &()).await?;
                show_token(cx, &token, &format!("Ended every earlier token of agent {id}."))
            }
            Self::Freeze { id } => {
                let agent: Agent = cx.client.post(&verb(&id, "freeze"), &()).await?;
                super::warnings::unstored_stops(cx).await;
                cx.out.show(&agent, |_| format!("Froze agent {id}. Undo it with `{} agent thaw {id}`.", cx.ctl()))
            }
            Self::Thaw { id } => {
                cx.out.show(&cx.client.post(&verb(&id, "thaw"), &()).await?, |_: &Agent| format!("Thawed agent {id}."))
            }
        }
    }
}

fn show_token(cx: &Context, token: &AgentToken, done: &str) -> Result<()> {
    cx.out.show(token, |AgentToken { id, token, .. }| {
        let run = format!("{} run --agent {id} -- COMMAND", cx.ctl());
        format!("{done} This token is shown only once:\n\n  {token}\n\nStart the agent with `{run}`.")
    })?;
    if let Some(notice) = &token.notice {
        output::note(format!("note: {notice}"));
    }
    Ok(())
}
