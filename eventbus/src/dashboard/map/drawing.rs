//! The graph as SVG. The content security policy forbids inline styles, so all looks are classes.

use maud::{Markup, html};

use super::graph::{Edge, Graph, Kind, Node};
use super::placement::{Frame, LINE, PADDING, SHAPES, Shape, place};
use crate::dashboard::visit::Visit;
use eventbus::Health;

/// No character of a note is wider than this, on average.
const NOTE_CHARACTER: f64 = 6.6;
/// How far from a node's middle an arc leaves and arrives, so that the two can be told apart.
const ARC_OFFSET: usize = 7;

/// The style sheet shows the shape that fits the screen.
pub fn draw(visit: &Visit, graph: &Graph) -> Markup {
    html! { @for shape in &SHAPES { (draw_in(shape, visit, graph)) } }
}

fn draw_in(shape: &Shape, visit: &Visit, graph: &Graph) -> Markup {
    let (frames, arrow) = (place(graph, shape), format!("{}-arrow", shape.name));
    let height = frames.iter().map(|it| it.y + it.height).max().unwrap_or(0) + PADDING;
    // The keyboard then goes from top to bottom.
    let mut order = Vec::from_iter(0..frames.len());
    order.sort_by_key(|&at| (frames[at].y, frames[at].x));
    html! {
        svg class=(shape.name) viewBox=(format!("0 0 {} {height}", shape.width()))
            role="group" aria-label="Map of the system" {
            defs {
                marker id=(arrow) viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8"
                    markerUnits="userSpaceOnUse" orient="auto" { path d="M0 0L8 4L0 8Z" {} }
            }
            @for at in order {
                // A line is grouped with its end, so that pointing at a node shows what leads to it.
                g {
                    @for edge in graph.edges.iter().filter(|it| it.to == at) { (line(graph, &frames, *edge, &arrow)) }
                    (node(visit, &graph.nodes[at], &frames[at]))
                }
            }
        }
    }
}

fn line(graph: &Graph, frames: &[Frame], Edge { from, to }: Edge, arrow: &str) -> Markup {
    let (source, target, start, end) =
        (&graph.nodes[from], &graph.nodes[to], &frames[from], &frames[to]);
    let (y1, y2) = (start.y + start.height / 2, end.y + end.height / 2);
    let across = |x1: usize, x2: usize, y1: usize, y2: usize| {
        format!("M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}", middle = x1.midpoint(x2))
    };
    let path = if start.x + start.width < end.x {
        across(start.x + start.width, end.x, y1, y2)
    } else if start.x > end.x + end.width {
        across(start.x, end.x + end.width, y1 + PADDING, y2 + PADDING)
    } else {
        // A longer arc swings further out, so that arcs nest and do not coincide.
        let (x1, x2, y1, y2) = (start.x, end.x, y1 + ARC_OFFSET, y2 - ARC_OFFSET);
        let out = x1.min(x2).saturating_sub(30 + y1.abs_diff(y2) / 10);
        format!("M{x1} {y1}C{out} {y1} {out} {y2} {x2} {y2}")
    };
    let is_cause = target.kind == Kind::Event && source.kind != Kind::Schedule;
    let rate = if is_cause { target.per_second } else { source.per_second };
    let width = 1.0 + (1.0 + rate).log10().min(3.0);
    html! {
        path class={ "edge" @if is_cause { " cause" } @if rate > 0.0 { " busy" } (tone(target)) }
            d=(path) stroke-width=(format!("{width:.1}")) marker-end={ "url(#" (arrow) ")" } {}
    }
}

fn tone(node: &Node) -> String {
    if node.health == Health::Healthy { String::new() } else { format!(" trouble {}", node.health) }
}

fn node(visit: &Visit, node: &Node, frame: &Frame) -> Markup {
    let name = &*node.name;
    let (class, link, corner) = match node.kind {
        Kind::Schedule => ("schedule", visit.link("overview", []) + "#schedules", 2),
        Kind::Event => ("event", visit.link("events", [("name", name)]), 16),
        Kind::Consumer => ("consumer", visit.link("consumer", [("id", name)]), 6),
        Kind::Saga => ("saga", visit.link("saga", [("id", name)]), 6),
    };
    let (x, notes) = (frame.x + PADDING, node.notes.join(" · "));
    let baseline = |line: usize| frame.y + (line + 1) * LINE + 2;
    // Notes are squeezed and not broken, since figures must not change a node's height.
    let room = frame.width - 2 * PADDING;
    let fits = |text: &str| text.chars().count() as f64 * NOTE_CHARACTER <= room as f64;
    // The first note is the node's kind, which its outline shows too.
    let shown = node.notes[usize::from(!fits(&notes))..].join(" · ");
    let squeezed = (!fits(&shown)).then_some(room);
    html! {
        a class={ "node " (class) (tone(node)) } href=(link) {
            title { (name) ": " (notes) }
            rect x=(frame.x) y=(frame.y) width=(frame.width) height=(frame.height) rx=(corner) {}
            @for (at, line) in frame.lines.iter().enumerate() { text.name x=(x) y=(baseline(at)) { (line) } }
            text.note x=(x) y=(baseline(frame.lines.len())) textLength=[squeezed]
                lengthAdjust="spacingAndGlyphs" { (shown) }
        }
    }
}
