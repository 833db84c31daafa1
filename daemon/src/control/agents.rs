//! Agents.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{AgentId, Body},
    peer,
    reply::{Result, created, no_content, off_runtime, ok},
    tokens,
};
use crate::state::{Error, Records, token::TokenHash};
use jiff::Timestamp;
use toolgate_api::{ANONYMOUS_AGENT, Agent, AgentPatch, AgentToken, EVERY_AGENT, NewAgent, NewAgentToken, OwnToken};
use toolgate_policy::check_name;

const ANONYMOUS_ENDED: &str = "This is the first agent, so callers with no credentials are refused from now on, \
    even if it is removed. To serve them as the agent \"anonymous\", set [proxy] anonymous = \"allow\".";

pub async fn list(caller: OrgReader) -> Result {
    off_runtime(move || ok(caller.org.records.agents.values().collect::<Vec<_>>())).await
}

pub async fn show(caller: OrgReader, AgentId(id): AgentId) -> Result {
    ok(caller.org.records.agents.find(&id)?)
}

pub async fn add(caller: OrgWriter, Body(NewAgent { id, uid, workspace, home }): Body<NewAgent>) -> Result {
    if [ANONYMOUS_AGENT, EVERY_AGENT].contains(&id.as_str()) {
        return Err(Error::Invalid(format!("id: {id:?} has a meaning of its own in rules. Choose another id")));
    }
    check_name("id", &id)?;
    let (workspace, home) = (tokens::directory("workspace", workspace)?, tokens::directory("home", home)?);
    if let Some(uid) = uid {
        // First, so that the errors below tell nobody about users or other orgs.
        caller.require_global("binding a uid")?;
        check_uid(uid).await?;
    }

    let was_open = caller.daemon.serves_anonymous();
    let agent =
        Agent { id, org: caller.name.clone(), uid, frozen: false, workspace, home, created_at: Timestamp::now() };
    let added = caller.daemon.state.change(caller.admin.clone(), "agent.add", move |records| {
        let org = records.orgs.edit(&agent.org)?;
        let agent = org.agents.add(&agent.id.clone(), agent)?;
        let token = tokens::mint(org, &agent.id, None, NewAgentToken::default())?;
        check_uid_is_free(records, &agent)?;
        records.agent_was_added = true;
        Ok(token)
    });
    let (token, _) = added.await?;
    let notice = (was_open && !caller.daemon.serves_anonymous()).then(|| ANONYMOUS_ENDED.into());
    created(AgentToken { notice, ..token })
}

pub async fn update(caller: OrgWriter, AgentId(id): AgentId, Body(patch): Body<AgentPatch>) -> Result {
    let changed = caller.change("agent.set", move |org| {
        let agent = org.agents.edit(&id)?;
        agent.workspace = tokens::directory("workspace", patch.workspace.unwrap_or(agent.workspace.clone()))?;
        agent.home = tokens::directory("home", patch.home.unwrap_or(agent.home.clone()))?;
        Ok(agent.clone())
    });
    ok(changed.await?.0)
}

async fn check_uid(uid: u32) -> Result<()> {
    if uid == u32::MAX {
        return Err(Error::Invalid(format!("uid: {uid} stands for no user")));
    }
    if peer::is_administrator(uid).await? {
        let text = format!("uid: {uid} is an administrator of Toolgate. Give the agent a user of its own");
        return Err(Error::Invalid(text));
    }
    Ok(())
}

fn check_uid_is_free(records: &Records, agent: &Agent) -> Result<()> {
    let Some(uid) = agent.uid else { return Ok(()) };
    let mut agents = records.orgs.values().flat_map(|org| org.agents.values());
    match agents.find(|other| other.uid == agent.uid && ***other != *agent) {
        Some(other) => {
            Err(Error::Conflict(format!("uid: {uid} is already the agent {:?} in {:?}", other.id, other.org)))
        }
        None => Ok(()),
    }
}

/// Rules that name the agent stay, so that they hold again if its id is reused.
pub async fn remove(caller: OrgWriter, AgentId(id): AgentId) -> Result {
    let removed = caller.change("agent.remove", move |org| {
        org.tokens.retain(|token| token.agent != id);
        org.agents.remove(&id)
    });
    removed.await?;
    no_content()
}

pub async fn rotate(caller: OrgWriter, AgentId(id): AgentId) -> Result {
    caller.daemon.gate.end_standing_approvals(&caller.name, |it| it.agent == id);
    let rotated = caller.change("agent.rotate", move |org| {
        org.tokens.retain(|token| token.agent != id);
        tokens::mint(org, &id, None, NewAgentToken::default())
    });
    ok(rotated.await?.0)
}

/// Giving the same token again changes nothing.
pub async fn set_token(caller: OrgWriter, AgentId(id): AgentId, Body(OwnToken { token }): Body<OwnToken>) -> Result {
    let is_plain = token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if !is_plain || !(32..=256).contains(&token.len()) {
        return Err(Error::Invalid(
            "token: must be 32 to 256 letters or digits, as `openssl rand -hex 32` prints".into(),
        ));
    }
    let (hash, name) = (TokenHash::of(&token), caller.name.clone());
    let set = caller.daemon.state.change(caller.admin.clone(), "agent.rotate", move |records| {
        let tokens = records.orgs.iter().flat_map(|(org, it)| it.tokens.values().map(move |token| (org, token)));
        let holder =
            tokens.into_iter().find(|(_, token)| token.hash == hash).map(|(org, it)| org == name && it.agent == id);
        if holder == Some(false) || records.admin_tokens.values().any(|token| token.hash == hash) {
            return Err(Error::Conflict("token: is in use. Make another".into()));
        }
        let org = records.orgs.edit(&name)?;
        if holder.is_none() {
            org.tokens.retain(|token| token.agent != id);
            let minted = tokens::mint(org, &id, None, NewAgentToken::default())?;
            org.tokens.edit(&minted.token_id)?.hash = hash;
        }
        org.agents.find(&id).cloned()
    });
    ok(set.await?.0)
}

pub async fn freeze(caller: OrgWriter, AgentId(id): AgentId) -> Result {
    let frozen = Agent { frozen: true, ..Agent::clone(caller.org.records.agents.find(&id)?) };
    caller.daemon.gate.end_standing_approvals(&caller.name, |it| it.agent == id);
    caller.stop("agent.freeze", move |org| org.agents.edit(&id).map(|agent| agent.frozen = true)).await?;
    ok(frozen)
}

pub async fn thaw(caller: OrgWriter, AgentId(id): AgentId) -> Result {
    let changed = caller.change("agent.thaw", move |org| {
        let agent = org.agents.edit(&id)?;
        agent.frozen = false;
        Ok(agent.clone())
    });
    ok(changed.await?.0)
}
