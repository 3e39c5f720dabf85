//! The map: what the graph is, where each node goes, and how it is drawn.

mod drawing;
mod graph;
mod placement;

pub(super) use self::drawing::draw;
pub(super) use self::graph::Graph;
