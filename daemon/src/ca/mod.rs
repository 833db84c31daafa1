//! The certificate authority that signs for intercepted hosts: the daemon's own, or the operator's.

mod certificate;
mod external;
mod files;
mod signer;
#[cfg(test)]
mod tests;

use crate::config::Ca as Config;
use anyhow::{Context, Result, bail};
use arc_swap::ArcSwap;
use files::{Draft, Files, Next, Stored};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::{ServerConfig, pki_types::CertificateDer};
use signer::Signer;
use std::path::Path;
use std::{sync::Arc, time::Duration};
use toolgate_api::CaInfo;
use toolgate_policy::Host;

impl Config {
    /// Whether the operator's CA, if there is one, could be used.
    pub fn check(&self) -> Result<()> {
        self.signer(Timestamp::now()).map(drop)
    }

    fn signer(&self, now: Timestamp) -> Result<Option<Signer>> {
        match (&self.cert_file, &self.key_file) {
            (Some(certificates), Some(key)) => external::load(certificates, key, now).map(Some),
            (None, None) => Ok(None),
            _ => bail!("[ca] needs both cert_file and key_file, or neither"),
        }
    }
}

pub struct Authority {
    files: Files,
    system_roots: Vec<CertificateDer<'static>>,
    external: bool,
    current: ArcSwap<Current>,
    /// Held through a change, so that files and `current` change in the same order.
    stored: Mutex<Option<Stored>>,
}

struct Current {
    signing: Signer,
    next: Option<(Signer, Timestamp)>,
    /// The fingerprint of every CA that this daemon made.
    own: Vec<String>,
}

impl Current {
    fn of(stored: &Stored) -> Result<Self> {
        let next = stored.next.as_ref().map(|next| next.ca.signer().map(|signer| (signer, next.signs_at)));
        Ok(Self { signing: stored.signing.signer()?, next: next.transpose()?, own: stored.made.clone() })
    }

    fn is_own(&self, certificate: &CertificateDer<'_>) -> bool {
        self.own.contains(&certificate::fingerprint(certificate))
    }
}

impl Authority {
    /// Blocks. The first start makes the CA.
    pub fn open(state_dir: &Path, config: &Config, system_roots: &[CertificateDer<'static>]) -> Result<Self> {
        let (files, now) = (Files::in_dir(state_dir), Timestamp::now());
        let (operators, mut stored) = (config.signer(now)?, files.load()?);
        let external = operators.is_some();
        let current = match (operators, &stored) {
            (Some(signing), _) => {
                Current { signing, next: None, own: stored.take().map(|stored| stored.made).unwrap_or_default() }
            }
            (None, Some(stored)) => Current::of(stored).with_context(|| files.damaged())?,
            (None, None) => {
                let first = stored.insert(Stored::first(now)?);
                files.draft_keys(first)?.commit()?;
                log::info!("made a new CA, in {}", files.ca_file.display());
                Current::of(first)?
            }
        };
        let (current, stored) = (ArcSwap::from_pointee(current), Mutex::new(stored));
        let authority = Self { files, system_roots: system_roots.to_vec(), external, current, stored };
        authority.draft_public(&authority.current.load())?.into_iter().try_for_each(Draft::commit)?;
        authority.maintain(now)?;
        Ok(authority)
    }

    /// What to answer a handshake for `host` with.
    pub fn server_config(&self, host: &Host, now: Timestamp) -> Result<Arc<ServerConfig>> {
        let current = self.current.load();
        match &current.next {
            Some((next, signs_at)) if *signs_at <= now => next.server_config(host, now),
            _ => current.signing.server_config(host, now),
        }
    }

    pub fn info(&self) -> CaInfo {
        self.info_of(&self.current.load())
    }

    fn info_of(&self, current: &Current) -> CaInfo {
        CaInfo {
            signing: current.signing.info.clone(),
            next: current.next.as_ref().map(|(next, _)| next.info.clone()),
            next_signs_at: current.next.as_ref().map(|(_, signs_at)| *signs_at),
            external: self.external,
            ca_file: self.files.ca_file.display().to_string(),
            bundle_file: self.files.bundle_file.display().to_string(),
        }
    }

    /// Blocks. The new CA is published at once and signs after `overlap`. It replaces one that was still waiting.
    /// Nothing changes unless `record` succeeds.
    pub fn rotate(
        &self,
        overlap: Duration,
        now: Timestamp,
        record: impl FnOnce(&CaInfo) -> Result<()>,
    ) -> Result<CaInfo> {
        if self.external {
            bail!("the CA comes from the config's [ca] section: replace its files and restart the daemon");
        }
        self.change(record, |stored| {
            stored.end_overlap(now);
            let expiry = stored.signing.signer()?.info.not_after;
            let signs_at = now.checked_add(overlap).map_or(expiry, |end| end.min(expiry));
            stored.next = Some(Next { ca: stored.make(now)?, signs_at });
            stored.end_overlap(now);
            Ok(())
        })?;
        Ok(self.info())
    }

    /// Blocks. Once an overlap is over, destroys the old key and takes its certificate out of the bundle.
    pub fn maintain(&self, now: Timestamp) -> Result<()> {
        if self.current.load().next.as_ref().is_none_or(|(_, signs_at)| now < *signs_at) {
            return Ok(());
        }
        let unrecorded = |_: &CaInfo| Ok(());
        self.change(unrecorded, |stored| {
            stored.end_overlap(now);
            Ok(())
        })
    }

    /// Whether this daemon made that CA, now or before a rotation.
    pub fn is_own(&self, certificate: &CertificateDer<'_>) -> bool {
        self.current.load().is_own(certificate)
    }

    /// The keys' file is the truth, and takes its place first. After a crash, the next start publishes from it.
    fn change(
        &self,
        record: impl FnOnce(&CaInfo) -> Result<()>,
        edit: impl FnOnce(&mut Stored) -> Result<()>,
    ) -> Result<()> {
        let mut stored = self.stored.lock();
        let mut changed = stored.clone().context("the daemon has no CA of its own")?;
        edit(&mut changed)?;
        let current = Current::of(&changed)?;
        let (keys, public) = (self.files.draft_keys(&changed)?, self.draft_public(&current)?);
        record(&self.info_of(&current))?;
        keys.commit()?;
        *stored = Some(changed);
        self.current.store(Arc::new(current));
        public
            .into_iter()
            .try_for_each(Draft::commit)
            .context("the CA has changed, but agents cannot see it until the daemon restarts")
    }

    fn draft_public(&self, current: &Current) -> Result<Vec<Draft>> {
        let signers = [&current.signing].into_iter().chain(current.next.iter().map(|(next, _)| next));
        let ours: Vec<_> = signers.flat_map(|signer| &signer.chain).collect();
        // A retired CA may linger in the system's store.
        let others = self.system_roots.iter().filter(|root| !current.is_own(root) && !ours.contains(root));
        self.files.draft_public(&certificate::pem(ours.iter().copied()), &certificate::pem(others))
    }
}
