//! Which agent is calling: by its token, the uid of its process, or the socket that it came in on.

mod peer_uid;

pub use peer_uid::peer_uid;

use crate::error::{Ground, Refusal};
use crate::state::{Identity, Snapshot, token::TokenHash};
use crate::{config::Anonymous, http::addresses::own_addresses, limits::Share};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderValue};
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use toolgate_api::{ANONYMOUS_AGENT, Agent, DEFAULT_ORG, TASK_HEADER};

const MAX_TASK_CHARS: usize = 256;

pub static ANONYMOUS: LazyLock<Arc<Agent>> = LazyLock::new(|| {
    let (id, org) = (ANONYMOUS_AGENT.into(), DEFAULT_ORG.into());
    Arc::new(Agent {
        id,
        org,
        uid: None,
        frozen: false,
        workspace: None,
        home: None,
        created_at: jiff::Timestamp::UNIX_EPOCH,
    })
});

/// An identified agent, and the task that it says it works on.
#[derive(Clone, Debug)]
pub struct Caller {
    pub agent: Arc<Agent>,
    /// `None` for the agent's standing run.
    pub run: Option<Arc<str>>,
    pub task: Option<Arc<str>>,
    /// The `traceparent` that its request came with.
    pub trace: Option<Arc<str>>,
    pub share: Arc<Share>,
}

impl Caller {
    pub fn run_id(&self) -> String {
        self.run.as_deref().map_or_else(|| toolgate_api::standing_run(&self.agent.id), Into::into)
    }

    pub fn traced_by(self, headers: &HeaderMap) -> Self {
        const LENGTH: usize = 55;
        let trace = headers.get("traceparent").and_then(|value| value.to_str().ok()?.get(..LENGTH));
        Self { trace: trace.map(Into::into), ..self }
    }

    pub fn key(&self) -> AgentKey {
        AgentKey(self.agent.clone())
    }
}

/// An agent as a map key. Ids are unique only within an org, and a removed agent's may be given again.
#[derive(Clone, Debug)]
pub struct AgentKey(Arc<Agent>);

impl AgentKey {
    pub fn of(agent: &Arc<Agent>) -> Self {
        Self(agent.clone())
    }

    pub fn org(&self) -> &str {
        &self.0.org
    }

    pub fn exists_in(&self, snapshot: &Snapshot) -> bool {
        self.0.id == ANONYMOUS_AGENT
            || snapshot.agent(&self.0.org, &self.0.id).is_some_and(|now| *self == Self(now.clone()))
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn parts(&self) -> (&str, &str, jiff::Timestamp) {
        (&self.0.org, &self.0.id, self.0.created_at)
    }
}

impl PartialEq for AgentKey {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for AgentKey {}

impl std::hash::Hash for AgentKey {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.parts().hash(state);
    }
}

/// What the kernel says of a connection's other end.
#[derive(Clone, Debug, PartialEq)]
pub enum Peer {
    /// On another host, or not looked up because no agent has a uid.
    Unknown,
    User(u32),
    /// On this host, but it closed its socket before the lookup, or the lookup failed.
    Untraceable,
    /// It came in on a listener that only this agent can reach.
    Agent {
        org: String,
        id: String,
    },
}

/// The token in a `Basic` or `Bearer` header. One that cannot be read is a wrong token, never a missing one.
pub fn token_in(header: &HeaderValue) -> TokenHash {
    let (scheme, value) = header.to_str().unwrap_or_default().trim().split_once(' ').unwrap_or_default();
    if !scheme.eq_ignore_ascii_case("basic") {
        return TokenHash::of(value.trim());
    }
    let pair = BASE64_STANDARD.decode(value.trim()).unwrap_or_default();
    let pair = String::from_utf8_lossy(&pair);
    // `http://TOKEN@host` puts the token where the user goes.
    TokenHash::of(pair.rsplit(':').find(|part| !part.is_empty()).unwrap_or_default())
}

/// Takes the task's name out of the headers, so that it is not forwarded.
pub fn take_task(headers: &mut HeaderMap) -> Option<Arc<str>> {
    let task = headers.remove(TASK_HEADER)?;
    Some(String::from_utf8_lossy(task.as_bytes()).chars().take(MAX_TASK_CHARS).collect::<String>().into())
}

/// Whether a connection from this address was made on this host. If that cannot be told, it was.
pub fn is_local(ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    ip.is_loopback() || own_addresses().ok().is_none_or(|own| own.contains(&ip))
}

pub fn serves_anonymous(setting: Anonymous, snapshot: &Snapshot) -> bool {
    setting == Anonymous::Allow || (setting == Anonymous::Auto && !snapshot.agent_was_added)
}

/// A frozen agent is still identified; the gate refuses it.
pub fn identify(
    snapshot: &Snapshot,
    anonymous: Anonymous,
    peer: &Peer,
    token: Option<&TokenHash>,
) -> Result<Identity, Refusal> {
    let refuse = |message: &str| Refusal::new(Ground::Identity, message);
    let bound = match peer {
        Peer::Unknown => None,
        Peer::User(uid) => snapshot.agent_by_uid(*uid),
        Peer::Untraceable => return Err(refuse("Toolgate cannot tell which user owns this connection")),
        Peer::Agent { org, id } => {
            Some(snapshot.agent(org, id).ok_or_else(|| refuse("this socket's agent does not exist in Toolgate"))?)
        }
    };
    let Some(token) = token else {
        let anonymous = || serves_anonymous(anonymous, snapshot).then(|| ANONYMOUS.clone());
        return bound.cloned().or_else(anonymous).map(|agent| Identity { agent, run: None }).ok_or_else(|| {
            refuse("Toolgate needs an agent's token: an admin gets one with `toolgatectl env --agent ID`")
        });
    };
    let found @ Identity { agent, .. } = snapshot.agent_by_token(token).ok_or_else(|| {
        refuse("Toolgate knows no such token, or it has ended: an admin gets one with `toolgatectl env --agent ID`")
    })?;
    if bound.is_some_and(|bound| (&bound.org, &bound.id) != (&agent.org, &agent.id)) {
        return Err(refuse("this token is not one of the agent that this user is bound to"));
    }
    Ok(found.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_found_wherever_clients_put_it() {
        let basic = |pair: &str| format!("basic {}", BASE64_STANDARD.encode(pair));
        for header in [basic("bot:secret"), basic(":secret"), basic("secret:"), "Bearer  secret".into()] {
            assert_eq!(token_in(&header.parse().unwrap()), TokenHash::of("secret"), "{header}");
        }
    }
}
