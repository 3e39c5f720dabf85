//! The catalogue as a Mermaid flowchart.

use super::catalogue::Catalogue;

impl Catalogue {
    /// A Mermaid flowchart of which consumer takes which event. A dotted arrow is an upcast. A saga has
    /// double sides, a timer is round, and a schedule leans.
    pub fn mermaid(&self) -> String {
        let node = |name: &str| self.events.iter().position(|probe| probe.name == name);
        let (mut nodes, mut arrows) = (Vec::new(), Vec::new());
        for (event, probe) in self.events.iter().enumerate() {
            nodes.push(format!("event{event}([{}])", label(probe.name)));
            if let Some(older) = probe.versions().nth(1).and_then(|older| node(older.name)) {
                arrows.push(format!("event{older} -. upcast .-> event{event}"));
            }
        }
        for (at, consumer) in self.consumers.iter().enumerate() {
            let broadcast = if consumer.config.broadcast { ", broadcast" } else { "" };
            let arrow = format!("-- {}{broadcast} --> consumer{at}", consumer.config.ordering);
            nodes.push(match consumer.saga {
                Some(_) => format!("consumer{at}[[{}]]", label(&consumer.id)),
                None => format!("consumer{at}[{}]", label(&consumer.id)),
            });
            // Older versions reach a typed consumer along the dotted arrows.
            let taken = self.taken_by(consumer).filter(|probe| consumer.takes_as_it_is(probe));
            for (event, name) in taken.filter_map(|probe| Some((node(probe.name)?, probe.name))) {
                arrows.push(match &consumer.saga {
                    Some(saga) if saga.starts.contains(&name) => {
                        format!("event{event} == starts ==> consumer{at}")
                    }
                    Some(_) => format!("event{event} --> consumer{at}"),
                    None => format!("event{event} {arrow}"),
                });
            }
            for (nth, timer) in consumer.saga.iter().flat_map(|it| &it.timers).enumerate() {
                arrows.push(format!("timer{at}_{nth}(({})) --> consumer{at}", label(timer)));
            }
            if let Some(pattern) = self.unmatched_pattern(consumer) {
                arrows.push(format!("pattern{at}([{}]) {arrow}", label(pattern)));
            }
        }
        for (at, (id, when, event)) in self.schedules.iter().enumerate() {
            let arrow = |event| {
                format!("schedule{at}[/{}/] -- {} --> event{event}", label(id), label(when))
            };
            arrows.extend(node(event).map(arrow));
        }
        let lines = nodes.into_iter().chain(arrows).map(|line| format!("    {line}\n"));
        format!("flowchart LR\n{}", lines.collect::<String>())
    }
}

/// Labels may hold HTML and Markdown, so anything unusual becomes an entity.
fn label(text: &str) -> String {
    let is_plain = |it: char| it.is_alphanumeric() || "._-".contains(it);
    let escaped =
        text.chars().map(|it| if is_plain(it) { it.into() } else { format!("#{};", it as u32) });
    format!("\"{}\"", escaped.collect::<String>())
}
