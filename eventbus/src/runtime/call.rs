//! What one call of a handler can draw its parameters from.

use std::sync::Arc;

use super::node::Node;
#[cfg(sql)]
use super::pending::Pending;
use super::publishing::Publisher;
#[cfg(sql)]
use crate::engine::sql::connection::Connection;
use crate::vocabulary::envelope::Lineage;
use crate::vocabulary::error::DecodeError;
use crate::vocabulary::failure::Failure;
use crate::vocabulary::message::Message;
use crate::vocabulary::metadata::Metadata;
use crate::vocabulary::record::Record;

/// One call of a handler.
pub struct Call<'a> {
    pub(crate) node: &'a Arc<Node>,
    /// Never empty, and of one event unless the consumer takes batches.
    pub(crate) deliveries: &'a [Metadata],
    pub(crate) batched: bool,
    #[cfg_attr(not(sql), expect(dead_code))]
    pub(crate) scope: Scope<'a>,
}

/// The transaction that a call runs in, if any.
#[derive(Default)]
pub(crate) struct Scope<'a> {
    /// Taken by the parameter that asks for it.
    #[cfg(sql)]
    pub connection: Option<Connection<'a>>,
    #[cfg(sql)]
    pub pending: Option<&'a Arc<Pending>>,
    #[cfg(not(sql))]
    lifetime: std::marker::PhantomData<&'a ()>,
}

impl<'a> Call<'a> {
    /// The event, shared with the node's other consumers. One that does not decode is parked.
    pub fn event<M: Message>(&self) -> Result<Arc<M>, Failure> {
        self.metadata().record.shared().map_err(Failure::permanent)
    }

    /// The events of a batch.
    pub(crate) fn events<M>(
        &self,
        restore: fn(&Record) -> Result<M, DecodeError>,
    ) -> Result<Vec<M>, Failure> {
        let restore = |delivery: &Metadata| restore(&delivery.record);
        self.deliveries.iter().map(restore).collect::<Result<_, _>>().map_err(Failure::permanent)
    }

    pub(crate) fn metadata(&self) -> &'a Metadata {
        &self.deliveries[0]
    }

    /// Which events share a batch is chance, so a batch hands down only its depth.
    pub(crate) fn publisher(&self) -> Publisher {
        let lineage = if self.batched {
            Lineage { depth: depth_below(self.deliveries), ..Lineage::default() }
        } else {
            self.metadata().bequest()
        };
        Publisher {
            node: self.node.clone(),
            lineage,
            #[cfg(sql)]
            pending: self.scope.pending.cloned(),
        }
    }
}

/// The depth of the events that handling these causes.
pub(super) fn depth_below(deliveries: &[Metadata]) -> u32 {
    deliveries.iter().map(|it| it.lineage.depth).max().unwrap_or(0).saturating_add(1)
}
