//! Schedules, events, consumers and sagas, and what leads from one to another.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use crate::dashboard::pages::sagas::INTERNAL;
use crate::dashboard::words::{self, counted, number};
use eventbus::{ConsumerStatus, Health, ScheduleStatus, Status, Traffic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Schedule,
    Event,
    Consumer,
    Saga,
}

pub struct Node {
    pub kind: Kind,
    pub name: String,
    /// Its figures and its trouble, as short phrases.
    pub notes: Vec<String>,
    pub health: Health,
    pub per_second: f64,
}

/// Its ends are indices of nodes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
}

#[derive(Default)]
pub struct Graph {
    /// Each kind is in order of name, so that figures never change the layout.
    pub nodes: Vec<Node>,
    pub edges: BTreeSet<Edge>,
}

impl Graph {
    pub fn new(status: &Status, traffic: &Traffic) -> Self {
        let names = event_names(status, traffic);
        let mut graph = Self::default();
        let rate = |name: &str| traffic.per_second.get(name).copied();
        let all = traffic.per_second.iter().filter(|(name, _)| !name.starts_with(INTERNAL));
        let all: f64 = all.map(|(_, rate)| rate).sum();
        let events: BTreeMap<_, _> = names
            .iter()
            .map(|&name| {
                (
                    name,
                    graph.add(event(
                        name,
                        if name == "*" { all } else { rate(name).unwrap_or(0.0) },
                    )),
                )
            })
            .collect();

        for it in &status.schedules {
            let from = graph.add(schedule(it, status));
            graph.edges.extend(events.get(&*it.event).map(|&to| Edge { from, to }));
        }
        let mut sagas = Vec::new();
        for it in &status.consumers {
            let to = graph.add(consumer(it));
            for taken in &it.takes {
                let sources = match events.get(&**taken) {
                    Some(&from) => vec![from],
                    None => matching(taken, &names).map(|name| events[name]).collect(),
                };
                graph.edges.extend(sources.into_iter().map(|from| Edge { from, to }));
            }
            sagas.extend(it.saga.as_ref().map(|_| (format!("{INTERNAL}{}.", it.id), to)));
        }
        for (cause, effect) in &traffic.causes {
            // One saga's ID may begin with another's, and the longer one comes later.
            let saga = sagas.iter().rfind(|(prefix, _)| cause.starts_with(prefix));
            let from = saga.map(|(_, saga)| saga).or(events.get(&**cause));
            if let (Some(&from), Some(&to)) = (from, events.get(&**effect)) {
                graph.edges.insert(Edge { from, to });
            }
        }
        graph
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// The wanted nodes, and their direct neighbours.
    pub fn around(self, is_wanted: impl Fn(&Node) -> bool) -> Self {
        let mut kept =
            BTreeSet::from_iter((0..self.nodes.len()).filter(|&at| is_wanted(&self.nodes[at])));
        let edges = Vec::from_iter(
            self.edges.into_iter().filter(|it| kept.contains(&it.from) || kept.contains(&it.to)),
        );
        kept.extend(edges.iter().flat_map(|it| [it.from, it.to]));
        let (mut graph, mut moved) = (Self::default(), BTreeMap::new());
        for (at, node) in self.nodes.into_iter().enumerate().filter(|(at, _)| kept.contains(at)) {
            moved.insert(at, graph.add(node));
        }
        graph.edges =
            edges.iter().map(|it| Edge { from: moved[&it.from], to: moved[&it.to] }).collect();
        graph
    }
}

/// A pattern is a node itself only if it fits no known name, or if it is `*`, whose lines would
/// cover the map.
fn event_names<'a>(status: &'a Status, traffic: &'a Traffic) -> BTreeSet<&'a str> {
    let taken =
        status.consumers.iter().flat_map(|it| &it.takes).filter(|it| !it.starts_with(INTERNAL));
    let (patterns, exact): (Vec<_>, Vec<_>) = taken.partition(|it| is_pattern(it));
    let seen = traffic.per_second.keys().chain(traffic.causes.iter().flat_map(|(a, b)| [a, b]));
    let names = exact.into_iter().chain(seen).chain(status.schedules.iter().map(|it| &it.event));
    let mut names =
        BTreeSet::from_iter(names.map(String::as_str).filter(|it| !it.starts_with(INTERNAL)));
    let patterns = patterns.into_iter().map(String::as_str);
    let unmatched =
        Vec::from_iter(patterns.filter(|it| *it == "*" || matching(it, &names).next().is_none()));
    names.extend(unmatched);
    names
}

fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?'])
}

fn matching<'a>(pattern: &str, names: &BTreeSet<&'a str>) -> impl Iterator<Item = &'a str> {
    let pattern = WildMatch::new(pattern);
    names.iter().copied().filter(move |name| !is_pattern(name) && pattern.matches(name))
}

fn event(name: &str, per_second: f64) -> Node {
    let rate = match per_second {
        ..=0.0 => "quiet".to_owned(),
        ..0.1 => "<0.1/s".to_owned(),
        ..10.0 => format!("{per_second:.1}/s"),
        _ => format!("{}/s", number(per_second.round() as u64)),
    };
    let notes = vec![if name == "*" { "every event" } else { "event" }.to_owned(), rate];
    Node { kind: Kind::Event, name: name.to_owned(), notes, health: Health::Healthy, per_second }
}

fn schedule(it: &ScheduleStatus, status: &Status) -> Node {
    let problem = status.problems.iter().find(|problem| problem.schedule.as_ref() == Some(&it.id));
    let mut notes = vec!["schedule".to_owned(), it.when.clone()];
    notes.extend(problem.map(|_| words::schedule_state(it).to_owned()));
    let health = problem.map_or(Health::Healthy, |it| it.health);
    Node { kind: Kind::Schedule, name: it.id.clone(), notes, health, per_second: 0.0 }
}

fn consumer(it: &ConsumerStatus) -> Node {
    let notes = [
        Some(if it.saga.is_some() { "saga" } else { "consumer" }.to_owned()),
        Some(words::state(it)).filter(|state| *state != Health::Healthy.to_string()),
        it.saga.as_ref().map(|saga| format!("{} open", number(saga.open))),
        Some(format!("backlog {}", words::backlog(it))),
        (it.retries > 0).then(|| format!("{} retrying", number(it.retries))),
        (it.dead_letters > 0).then(|| counted(it.dead_letters, "dead letter")),
    ];
    let kind = if it.saga.is_some() { Kind::Saga } else { Kind::Consumer };
    let notes = notes.into_iter().flatten().collect();
    Node { kind, name: it.id.clone(), notes, health: it.health, per_second: 0.0 }
}
