//! Keeping this node alive in the store, and noticing that others are not.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::time::Instant;

use super::node::Node;

/// What the node knows of its lease without asking. The store's clock decides, so this errs early:
/// a lease is counted from before it was asked for.
pub(super) struct LeaseClock {
    /// `None` on an engine that no other node can share.
    length: Option<Duration>,
    epoch: Instant,
    /// In microseconds since `epoch`, as is `recovered_at`.
    valid_until: AtomicU64,
    /// When a renewal last succeeded after being held up; 0 if none has been.
    recovered_at: AtomicU64,
    lapses: AtomicU64,
}

fn micros(span: Duration) -> u64 {
    span.as_micros().try_into().unwrap_or(u64::MAX)
}

impl LeaseClock {
    pub fn new(length: Option<Duration>) -> Self {
        Self {
            length,
            epoch: Instant::now(),
            valid_until: length.map_or(0, micros).into(),
            recovered_at: 0.into(),
            lapses: 0.into(),
        }
    }

    fn now(&self) -> u64 {
        micros(self.epoch.elapsed())
    }

    pub fn is_valid(&self) -> bool {
        self.length.is_none() || self.now() < self.valid_until.load(SeqCst)
    }

    /// How often the lease has been renewed too late. Lanes may have changed hands each time.
    pub fn lapses(&self) -> u64 {
        self.lapses.load(SeqCst)
    }

    /// Takes note of a renewal that was asked for at `asked`, and says whether it came too late.
    fn renewed(&self, asked: u64, length: u64) -> bool {
        let (now, until) = (self.now(), self.valid_until.load(SeqCst));
        if now + length / 3 >= until {
            self.recovered_at.store(now, SeqCst);
        }
        self.lapses.fetch_add((now >= until).into(), SeqCst);
        self.valid_until.store(asked.saturating_add(length), SeqCst);
        now >= until
    }

    /// Whatever held up this node's renewals held up the others' too, so they get time to renew.
    fn may_judge_others(&self, length: u64) -> bool {
        let (now, recovered_at) = (self.now(), self.recovered_at.load(SeqCst));
        let on_time = now + length / 3 < self.valid_until.load(SeqCst);
        on_time && (recovered_at == 0 || now >= recovered_at + length / 2)
    }
}

pub(super) async fn renew(node: Arc<Node>) {
    let length = node.settings.node_config.lease;
    loop {
        let left = node.lease.valid_until.load(SeqCst).saturating_sub(node.lease.now());
        tokio::time::sleep(Duration::from_micros(left).saturating_sub(length * 2 / 3)).await;
        let renewal = || async {
            let asked = node.lease.now();
            node.store.renew(node.shutdown.is_stopping()).await.map(|()| asked)
        };
        let asked = node.health().retry_forever("heartbeat", renewal).await;
        if node.lease.renewed(asked, micros(length)) {
            node.poller.ask_for_snapshot();
        }
    }
}

pub(super) async fn reap(node: Arc<Node>) {
    let length = node.settings.node_config.lease;
    loop {
        node.poller.nodes_expired.notified().await;
        let reaping = || async {
            while !node.lease.may_judge_others(micros(length)) {
                tokio::time::sleep(length / 10).await;
            }
            node.sources.main().refresh().await;
            node.store.reap_expired_nodes().await
        };
        node.health().retry_forever("reaper", reaping).await;
        tokio::time::sleep(length / 10).await;
    }
}
