//! Code that the builder was given, and that runs when events are published.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::schedules::OwnSchedule;
use crate::error::{BoxError, Result};
use crate::event::envelope::Envelope;
use crate::event::record::{Publication, PublishedIds};
use crate::runtime::node::Node;

pub(super) type OnPublish = Box<dyn Fn(&mut Envelope) -> Result<(), BoxError> + Send + Sync>;

/// The work of storing a publication. It yields the IDs of an earlier one with the same key.
pub(crate) type Storing<'a> = BoxFuture<'a, Result<Option<PublishedIds>>>;

/// It is kept among the node's states, where every `Broker` of the node finds it.
#[derive(Default)]
pub(crate) struct Hooks {
    pub(super) schedules: Vec<OwnSchedule>,
    pub(super) on_publish: Vec<OnPublish>,
    pub test: Option<Arc<dyn TestHooks>>,
}

impl Hooks {
    pub(super) fn of(node: &Node) -> &Self {
        static NONE: Hooks = Hooks { schedules: Vec::new(), on_publish: Vec::new(), test: None };
        node.settings.states.exactly().map_or(&NONE, |hooks| &**hooks)
    }
}

/// What the test kit changes about a `Broker`. For the rest it is a layer and an observer.
#[async_trait]
pub(crate) trait TestHooks: Send + Sync {
    fn sealed(&self, publication: &mut Publication);

    fn storing<'a>(&'a self, storing: Storing<'a>) -> Storing<'a>;

    /// Stands in for `settled`, whose retries would never fall due.
    async fn settled(&self, node: &Arc<Node>) -> Result<()>;
}
