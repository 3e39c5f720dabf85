//! What a node is started with.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::consumer::{Consumer, Observer};
use super::node::Node;
use crate::consumer::definition::Definition;
use crate::consumer::layer::AnyLayer;
use crate::consumer::parameters::{States, Transaction};
use crate::scheduler::retention::ByName;
use crate::store::NodeConfig;
use crate::store::transactions::Lender;

pub(crate) struct Settings {
    pub node_config: NodeConfig,
    pub role: Role,
    /// Only if it was set.
    pub retention: Option<Duration>,
    pub retention_by_name: ByName,
    pub unreadable_wait: Duration,
    pub slow_handler: Duration,
    pub idempotency_window: Duration,
    pub stop_timeout: Duration,
    /// The IDs of the binary's consumers, whether or not this node runs them.
    pub linked: Vec<String>,
    pub inherited_headers: Vec<String>,
    pub states: States,
    /// The pools that were passed to `Builder::connections`.
    pub lenders: Vec<Box<dyn Lender>>,
    /// Outermost first.
    pub layers: Vec<Arc<dyn AnyLayer>>,
    pub observers: Vec<Arc<dyn Observer>>,
    /// The task that each of a consumer's workers runs.
    pub worker: fn(Arc<Node>, Arc<Consumer>) -> BoxFuture<'static, ()>,
}

impl Settings {
    pub fn lender_of(&self, wanted: Transaction) -> Option<&dyn Lender> {
        self.lenders.iter().map(|it| &**it).find(|it| it.lends() == wanted.type_id)
    }
}

/// Which of its consumers a node runs. It registers all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Worker,
    BroadcastOnly,
    PublishOnly,
}

impl Role {
    pub fn runs(self, consumer: &Definition) -> bool {
        self == Self::Worker || self == Self::BroadcastOnly && consumer.config.broadcast
    }

    /// Whether the node follows the store, and keeps a lease.
    pub fn polls(self) -> bool {
        self != Self::PublishOnly
    }
}
