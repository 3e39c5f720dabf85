//! Where each node goes. There are two columns, so a large system makes the map longer and never
//! smaller: events are on the left, each below its schedules and its cause, and beside each event
//! are those that take it.

use super::graph::{Graph, Kind};
use crate::dashboard::wrapping::parts;

pub const LINE: usize = 17;
pub const PADDING: usize = 12;
/// The names' font has a fixed width of just under this.
const CHARACTER: usize = 8;
const GAP: usize = 8;
const GROUP_GAP: usize = 22;

/// The columns for one kind of screen, as their left and right edges.
pub struct Shape {
    pub name: &'static str,
    events: (usize, usize),
    consumers: (usize, usize),
}

/// On a phone the columns overlap, so consumers go below their event.
pub const SHAPES: [Shape; 2] = [
    Shape { name: "wide", events: (70, 390), consumers: (500, 898) },
    Shape { name: "narrow", events: (26, 316), consumers: (52, 316) },
];

impl Shape {
    /// With room for the outline of a node.
    pub fn width(&self) -> usize {
        self.consumers.1 + 2
    }
}

#[derive(Clone)]
pub struct Frame {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
    /// The node's name, broken to fit.
    pub lines: Vec<String>,
}

struct Column {
    x: usize,
    width: usize,
    next_y: usize,
}

impl Column {
    fn stack(&mut self, name: &str) -> Frame {
        let lines = lines(name, (self.width - 2 * PADDING) / CHARACTER);
        let (y, height) = (self.next_y, (lines.len() + 1) * LINE + PADDING);
        self.next_y += height + GAP;
        Frame { x: self.x, y, width: self.width, height, lines }
    }
}

/// A frame for each node, in the nodes' order.
pub fn place(graph: &Graph, shape: &Shape) -> Vec<Frame> {
    let Graph { nodes, edges } = graph;
    let mut frames: Vec<Option<Frame>> = vec![None; nodes.len()];
    let [mut left, mut right] =
        [shape.events, shape.consumers].map(|(x, end)| Column { x, width: end - x, next_y: GAP });
    for event in events_in_order(graph) {
        for edge in
            edges.iter().filter(|it| it.to == event && nodes[it.from].kind == Kind::Schedule)
        {
            frames[edge.from] = Some(left.stack(&nodes[edge.from].name));
        }
        right.next_y = left.next_y;
        frames[event] = Some(left.stack(&nodes[event].name));
        if right.x < left.x + left.width {
            right.next_y = left.next_y;
        }
        for edge in edges.iter().filter(|it| it.from == event && nodes[it.to].kind != Kind::Event) {
            frames[edge.to].get_or_insert_with(|| right.stack(&nodes[edge.to].name));
        }
        left.next_y = left.next_y.max(right.next_y) + GROUP_GAP - GAP;
    }
    // What is left has no line to any event that is shown.
    right.next_y = left.next_y;
    let frames = frames.into_iter().zip(nodes);
    frames.map(|(frame, node)| frame.unwrap_or_else(|| right.stack(&node.name))).collect()
}

/// Depth first from the events that no other causes, and then from those in cycles.
fn events_in_order(Graph { nodes, edges }: &Graph) -> Vec<usize> {
    let is_event = |at: usize| nodes[at].kind == Kind::Event;
    let is_caused = |at: usize| {
        edges.iter().any(|it| it.to == at && it.from != at && nodes[it.from].kind != Kind::Schedule)
    };
    let mut pending = Vec::from_iter((0..nodes.len()).filter(|&at| is_event(at)));
    pending.sort_by_cached_key(|&at| (nodes[at].name == "*", is_caused(at)));
    pending.reverse();
    let (mut order, mut seen) = (Vec::new(), vec![false; nodes.len()]);
    while let Some(at) = pending.pop() {
        if !std::mem::replace(&mut seen[at], true) {
            order.extend(is_event(at).then_some(at));
            pending.extend(edges.iter().rev().filter(|it| it.from == at).map(|it| it.to));
        }
    }
    order
}

/// Breaks between the parts of a name, and inside one only if that fills more than a line.
fn lines(name: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<Vec<char>> = Vec::new();
    for part in parts(name) {
        for piece in Vec::from_iter(part.chars()).chunks(width) {
            match lines.last_mut().filter(|line| line.len() + piece.len() <= width) {
                Some(line) => line.extend(piece),
                None => lines.push(piece.to_vec()),
            }
        }
    }
    lines.into_iter().map(String::from_iter).collect()
}
