//! One-time login links, and the sessions that they open. Both live only in memory.

use crate::state::token::{self, TokenHash};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use toolgate_api::{Admin, ConsoleLink};

const LINK_LIFE: SignedDuration = SignedDuration::from_mins(5);
const SESSION_LIFE: SignedDuration = SignedDuration::from_hours(8);
/// For links and for sessions, each.
const CAPACITY: usize = 256;

/// The rights that a link or a session carries, and what ends them.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub admin: Admin,
    /// The admin token that the rights came from. They end with it.
    pub token: Option<TokenHash>,
    /// Inherited by the links that a session makes, so that no session can prolong itself.
    pub ends_at: Timestamp,
}

impl Grant {
    pub fn new(admin: Admin, token: Option<TokenHash>, now: Timestamp) -> Self {
        Self { admin, token, ends_at: after(now, SESSION_LIFE) }
    }
}

/// A request needs both halves. A browser sends the cookie to every port of the host, so any local server may
/// learn it; the key is kept in storage that only the console's own origin can read.
pub struct SessionSecrets {
    pub cookie: String,
    pub key: String,
}

#[derive(Default)]
pub struct Logins {
    links: Mutex<Table>,
    sessions: Mutex<Table>,
}

impl Logins {
    /// A link for an admin whom the control socket identified.
    pub fn link(&self, admin: Admin, console: SocketAddr) -> ConsoleLink {
        let now = Timestamp::now();
        self.link_for(Grant::new(admin, None, now), console, now)
    }

    pub fn link_for(&self, grant: Grant, mut console: SocketAddr, now: Timestamp) -> ConsoleLink {
        let code = token::mint("tgl");
        let expires_at = after(now, LINK_LIFE).min(grant.ends_at);
        self.links.lock().insert(Entry { secret: TokenHash::of(&code), grant, expires_at }, now);
        match console.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => console.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => console.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        ConsoleLink { url: format!("http://{console}/login?code={code}"), expires_at }
    }

    /// Uses a link up.
    pub fn redeem(&self, code: &str, now: Timestamp) -> Option<Grant> {
        self.links.lock().remove(TokenHash::of(code)).filter(|link| now < link.expires_at).map(|link| link.grant)
    }

    pub fn open_session(&self, grant: Grant, now: Timestamp) -> SessionSecrets {
        let secrets = SessionSecrets { cookie: token::mint("tgc"), key: token::mint("tgk") };
        let secret = session_hash(&secrets.cookie, &secrets.key);
        self.sessions.lock().insert(Entry { secret, expires_at: grant.ends_at, grant }, now);
        secrets
    }

    pub fn session(&self, cookie: &str, key: &str, now: Timestamp) -> Option<Grant> {
        let secret = session_hash(cookie, key);
        let sessions = self.sessions.lock();
        sessions
            .0
            .iter()
            .find(|entry| entry.secret == secret && now < entry.expires_at)
            .map(|entry| entry.grant.clone())
    }

    pub fn end_session(&self, cookie: &str, key: &str) {
        self.sessions.lock().remove(session_hash(cookie, key));
    }
}

fn session_hash(cookie: &str, key: &str) -> TokenHash {
    TokenHash::of(&format!("{cookie};{key}"))
}

fn after(now: Timestamp, life: SignedDuration) -> Timestamp {
    now.checked_add(life).unwrap_or(now)
}

struct Entry {
    secret: TokenHash,
    grant: Grant,
    expires_at: Timestamp,
}

/// Oldest first.
#[derive(Default)]
struct Table(Vec<Entry>);

impl Table {
    /// When the table is full, whoever holds the most loses their oldest: a reader cannot push an admin out.
    fn insert(&mut self, entry: Entry, now: Timestamp) {
        self.0.retain(|entry| now < entry.expires_at);
        if self.0.len() >= CAPACITY {
            let mut held = HashMap::<&str, usize>::new();
            for entry in &self.0 {
                *held.entry(&entry.grant.admin.actor).or_default() += 1;
            }
            let most = held.values().max();
            if let Some(oldest) = self.0.iter().position(|entry| held.get(entry.grant.admin.actor.as_str()) == most) {
                self.0.remove(oldest);
            }
        }
        self.0.push(entry);
    }

    fn remove(&mut self, secret: TokenHash) -> Option<Entry> {
        let index = self.0.iter().position(|entry| entry.secret == secret)?;
        Some(self.0.remove(index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use toolgate_api::Permission;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    fn grant(actor: &str) -> Grant {
        Grant::new(Admin { actor: actor.into(), permission: Permission::Read, scope: None }, None, START)
    }

    fn code(logins: &Logins, grant: Grant, now: Timestamp) -> String {
        let link = logins.link_for(grant, "0.0.0.0:8878".parse().unwrap(), now);
        link.url.strip_prefix("http://127.0.0.1:8878/login?code=").unwrap().into()
    }

    #[test]
    fn a_link_works_once_and_only_in_time() {
        let logins = Logins::default();
        let (prompt, late) = (code(&logins, grant("a"), START), code(&logins, grant("a"), START));
        assert_eq!(logins.redeem(&prompt, START), Some(grant("a")));
        assert_eq!(logins.redeem(&prompt, START), None);
        assert_eq!(logins.redeem(&late, START + LINK_LIFE), None);
    }

    #[test]
    fn a_session_needs_both_halves_and_ends() {
        let logins = Logins::default();
        let SessionSecrets { cookie, key } = logins.open_session(grant("a"), START);
        let other = logins.open_session(grant("b"), START);
        assert_eq!(logins.session(&cookie, &key, START), Some(grant("a")));
        assert_eq!(logins.session(&cookie, &other.key, START), None);
        assert_eq!(logins.session(&cookie, "", START), None);
        assert_eq!(logins.session(&cookie, &key, START + SESSION_LIFE), None);
        logins.end_session(&cookie, &key);
        assert_eq!(logins.session(&cookie, &key, START), None);
    }

    #[test]
    fn a_session_cannot_prolong_itself() {
        let logins = Logins::default();
        let late = START + SESSION_LIFE - SignedDuration::from_secs(1);
        let second = logins.open_session(logins.redeem(&code(&logins, grant("a"), late), late).unwrap(), late);
        assert!(logins.session(&second.cookie, &second.key, late).is_some());
        assert_eq!(logins.session(&second.cookie, &second.key, START + SESSION_LIFE), None);
    }

    #[test]
    fn a_flood_of_sessions_evicts_only_its_own() {
        let logins = Logins::default();
        let admin = logins.open_session(grant("admin"), START);
        for _ in 0..2 * CAPACITY {
            logins.open_session(grant("reader"), START);
        }
        assert_eq!(logins.sessions.lock().0.len(), CAPACITY);
        assert!(logins.session(&admin.cookie, &admin.key, START).is_some());
    }
}
