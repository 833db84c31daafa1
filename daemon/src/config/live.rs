//! The config in force. A reload replaces it.

use super::Config;
use arc_swap::ArcSwap;
use std::sync::Arc;
use tokio::sync::watch;

#[derive(Clone)]
pub struct LiveConfig(Arc<(ArcSwap<Config>, watch::Sender<()>)>);

impl LiveConfig {
    pub fn new(config: Config) -> Self {
        Self(Arc::new((ArcSwap::from_pointee(config), watch::Sender::new(()))))
    }

    pub fn get(&self) -> Arc<Config> {
        self.0.0.load_full()
    }

    pub fn replace(&self, config: Config) {
        self.0.0.store(Arc::new(config));
        self.0.1.send_replace(());
    }

    pub fn reloads(&self) -> watch::Receiver<()> {
        self.0.1.subscribe()
    }
}
