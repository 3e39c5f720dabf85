//! What the gauges need of a node, so that they ask the store nothing while it is idle.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::runtime::node::Node;
use crate::vocabulary::record::Position;

/// The log's head and the store's revision, as the node last knew them.
#[derive(Default, PartialEq)]
pub(crate) struct Marks(Position, i64);

impl Node {
    /// Runs a task until the node stops, if a recorder is installed.
    pub fn while_metered<Task: Future<Output = ()> + Send>(
        self: &Arc<Self>,
        name: &'static str,
        task: impl Fn(Arc<Self>) -> Task + Send + 'static,
    ) {
        if self.telemetry.meters.is_some() {
            self.supervise(&self.shutdown.chores, name, task);
        }
    }

    /// Whether the store may have changed since `marks`, which it brings up to date. A node in
    /// trouble cannot rule that out.
    pub fn has_moved(&self, marks: &mut Marks) -> bool {
        let now = Marks(*self.watch.head.borrow(), self.watch.revision.load(SeqCst));
        let stirred = self.telemetry.meters.as_ref().is_some_and(|meters| meters.was_stirred());
        std::mem::replace(marks, now) != *marks || stirred || self.troubles.worst().is_some()
    }
}
