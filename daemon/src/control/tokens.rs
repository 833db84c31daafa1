//! Agents' tokens: minting, leases, and removing those that have ended.

use super::Control;
use super::access::OrgWriter;
use super::extract::{AgentId, Body, Name};
use super::reply::{Result, created, no_content, off_runtime};
use crate::state::{
    Error, OrgRecords, TokenRecord, the_daemon,
    token::{self, TokenHash},
};
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use std::{
    collections::HashSet,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};
use toolgate_api::{AgentToken, NewAgentToken};
use toolgate_policy::check_directory;

const DAY: u64 = 24 * 60 * 60;
const DEFAULT_TTL: u64 = 30 * DAY;
const MAX_TTL: u64 = 3660 * DAY;

pub fn mint(
    org: &mut OrgRecords,
    agent: &str,
    expires_at: Option<Timestamp>,
    new: NewAgentToken,
) -> Result<AgentToken> {
    let (workspace, home) = (directory("workspace", new.workspace)?, directory("home", new.home)?);
    let agent = org.agents.find(agent)?;
    let (token, token_id) = (token::mint("tga"), token::random_id());
    let (hash, created_at) = (TokenHash::of(&token), Timestamp::now());
    let record =
        TokenRecord { agent: agent.id.clone(), hash, created_at, expires_at, lease: new.lease, workspace, home };
    let run = record.is_run().then(|| token_id.clone());
    org.tokens.add(&token_id, record)?;
    Ok(AgentToken { id: agent.id.clone(), org: agent.org.clone(), token, token_id, run, expires_at, notice: None })
}

pub fn directory(field: &str, path: Option<String>) -> Result<Option<String>> {
    Ok(path.map(|path| check_directory(field, &path)).transpose()?)
}

pub async fn add(caller: OrgWriter, AgentId(agent): AgentId, Body(new): Body<NewAgentToken>) -> Result {
    // A lease lasts as long as its command, unless it is given a ttl too.
    let ttl = new.ttl_seconds.or((!new.lease).then_some(DEFAULT_TTL));
    if ttl.is_some_and(|ttl| !(1..=MAX_TTL).contains(&ttl)) {
        return Err(Error::Invalid(format!("ttl_seconds: must be from 1 to {MAX_TTL} (ten years)")));
    }
    let expires_at = ttl.map(|ttl| Timestamp::now() + Duration::from_secs(ttl));
    created(caller.change("agent_token.add", move |org| mint(org, &agent, expires_at, new)).await?.0)
}

pub async fn remove(caller: OrgWriter, AgentId(agent): AgentId, Name(id): Name) -> Result {
    let removed = caller.stop("agent_token.remove", move |org| {
        find(org, &agent, &id)?;
        org.tokens.remove(&id).map(drop)
    });
    removed.await?;
    no_content()
}

fn find<'a>(org: &'a OrgRecords, agent: &str, id: &str) -> Result<&'a Arc<TokenRecord>> {
    let token = org.tokens.get(id).filter(|token| token.agent == agent);
    token.ok_or_else(|| Error::NotFound(format!("the agent {agent:?} has no token {id:?}")))
}

/// The answer's body is empty, and stays open until the token is gone or the daemon stops.
pub async fn hold(caller: OrgWriter, AgentId(agent): AgentId, Name(id): Name) -> Result {
    let token = find(&caller.org.records, &agent, &id)?;
    if !token.lease {
        return Err(Error::Conflict(format!("the token {id:?} is not a lease. Mint one with \"lease\": true")));
    }
    // The other half of a user's connections is for acting on them.
    let limit = caller.daemon.resources.admin_descriptors / 2;
    if caller.daemon.state.leases.holders() >= limit {
        caller.daemon.gate.metrics.limit_hit("leases");
        return Err(Error::Unavailable(format!(
            "{limit} commands already run under `toolgatectl run`. End some, or raise the daemon's LimitNOFILE"
        )));
    }
    let held = Holder::new(caller.daemon.clone(), token.hash).wait();
    let body = stream::once(held).filter_map(async |()| None::<Result<Vec<u8>, Infallible>>);
    Ok(axum::body::Body::from_stream(body).into_response())
}

/// Dropped with the answer's body, when the client leaves.
struct Holder {
    daemon: Arc<Control>,
    token: TokenHash,
}

impl Holder {
    fn new(daemon: Arc<Control>, token: TokenHash) -> Self {
        daemon.state.leases.hold(token);
        Self { daemon, token }
    }

    async fn wait(self) {
        let state = &self.daemon.state;
        let mut changes = state.changes();
        let gone = async {
            while state.snapshot().agent_by_token(&self.token).is_some() && changes.changed().await.is_ok() {}
        };
        self.daemon.stopping.run_until_cancelled(gone).await;
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // The command outlives a restart, and holds its token again afterwards.
        if !self.daemon.stopping.is_cancelled() && self.daemon.state.leases.release(self.token, Instant::now()) {
            let daemon = self.daemon.clone();
            tokio::spawn(async move { sweep(&daemon).await });
        }
    }
}

/// Removes expired tokens and ended leases, which also cuts their connections.
pub async fn sweep(daemon: &Arc<Control>) {
    let searched = daemon.clone();
    for (org, hashes) in off_runtime(move || Ok(ended_by_org(&searched))).await.unwrap_or_default() {
        let removed = daemon.state.stop(the_daemon(), "agent_token.expire", move |records| {
            records.orgs.edit(&org).map(|org| org.tokens.retain(|token| !hashes.contains(&token.hash)))
        });
        // It fails only if the org has gone, and its tokens with it.
        let _ = removed.await;
    }
}

fn ended_by_org(daemon: &Control) -> Vec<(String, HashSet<TokenHash>)> {
    let (snapshot, now) = (daemon.state.snapshot(), Timestamp::now());
    let orgs = &snapshot.records.orgs;
    let leased = orgs.values().flat_map(|org| org.tokens.values()).filter(|token| token.lease);
    let unheld: HashSet<_> =
        daemon.state.leases.ended(leased.map(|token| token.hash), Instant::now()).into_iter().collect();
    let has_ended =
        |token: &TokenRecord| token.expires_at.is_some_and(|end| end <= now) || unheld.contains(&token.hash);
    let ended = orgs.iter().filter_map(|(name, org)| {
        let hashes: HashSet<_> = org.tokens.values().filter(|token| has_ended(token)).map(|token| token.hash).collect();
        (!hashes.is_empty()).then(|| (name.to_owned(), hashes))
    });
    ended.collect()
}
