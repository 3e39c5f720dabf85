//! Telling the store this node's retention, which events it publishes, and its problems with a source.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Notify;

use super::node::Node;
use super::settings::Settings;
use crate::error::Result;
use crate::health::HealthRegistry;
use crate::scheduler::retention::ByName;
use crate::store::{PRESENCE_LASTS, Presence, Store};

/// It expires anyway, so a node that stops does not wait long to withdraw it.
const WITHDRAW_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Announcer {
    retention: Option<Duration>,
    retention_by_name: ByName,
    /// Other nodes can share the store, so they may want to know what this one publishes.
    has_peers: bool,
    published: RwLock<BTreeSet<String>>,
    grown: Notify,
    health: Arc<HealthRegistry>,
    is_announced: AtomicBool,
}

impl Announcer {
    pub(super) fn new(settings: &Settings, has_peers: bool) -> Self {
        let (published, grown, is_announced) = Default::default();
        let (retention, retention_by_name) =
            (settings.retention, settings.retention_by_name.clone());
        let health = settings.node_config.health.clone();
        Self { retention, retention_by_name, has_peers, published, grown, health, is_announced }
    }

    pub fn note_published(&self, name: &str) {
        if self.has_peers && !self.published.read().contains(name) {
            self.published.write().insert(name.to_owned());
            self.grown.notify_one();
        }
    }

    /// `None` while it has nothing to say.
    fn presence(&self) -> Option<Presence> {
        let presence = Presence {
            retention: self.retention,
            retention_by_name: self.retention_by_name.clone(),
            publishes: self.published.read().clone(),
            problems: self.health.source_problems(),
        };
        Some(presence).filter(|it| *it != Presence::default())
    }

    pub(super) async fn announce(&self, store: &dyn Store) -> Result<()> {
        let presence = self.presence();
        if self.is_announced.fetch_or(presence.is_some(), Relaxed) || presence.is_some() {
            store.announce(presence.as_ref()).await?;
            self.is_announced.store(presence.is_some(), Relaxed);
        }
        Ok(())
    }

    pub(super) async fn withdraw(&self, store: &dyn Store) {
        if self.is_announced.load(Relaxed) {
            let _ = tokio::time::timeout(WITHDRAW_TIMEOUT, store.announce(None)).await;
        }
    }
}

pub(super) async fn keep_announcing(node: Arc<Node>) {
    let mut wait = PRESENCE_LASTS / 3;
    loop {
        tokio::select! {
            () = tokio::time::sleep(wait) => {}
            () = node.announcer.grown.notified() => {}
            () = node.health().source_changed.notified() => {}
        }
        wait = match node.announcer.announce(&*node.store).await {
            Ok(()) => PRESENCE_LASTS / 3,
            // Whoever needs the store reports the outage.
            Err(error) => {
                tracing::debug!(%error, "could not announce this node");
                Duration::from_secs(2)
            }
        };
    }
}
