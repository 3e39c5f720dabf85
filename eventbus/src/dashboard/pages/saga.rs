//! One saga's instances, oldest first.

use std::time::SystemTime;

use maud::{Markup, html};

use super::saga_instance::{phase, place};
use crate::dashboard::filters::Filters;
use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{empty, excerpt, no_rows, pager, state, table, time, wait};
use crate::dashboard::visit::{Answer, PAGE, PageError, Visit};
use crate::dashboard::words;
use crate::dashboard::wrapping::wrapped;
use eventbus::{Error, SagaFilter, SagaInstance, SagaPhase};

const PHASES: [(&str, &str); 5] = [
    ("", "Any"),
    ("open", "Open"),
    ("waiting", "Waiting for a start"),
    ("completed", "Completed"),
    ("ended", "Ended by an operator"),
];

struct Wanted<'a> {
    phase: Option<SagaPhase>,
    started_before: Option<SystemTime>,
    tenant: Option<&'a str>,
    key: Option<&'a str>,
    state: Option<&'a str>,
    has_ignored: bool,
}

impl<'a> Wanted<'a> {
    fn read(fields: &mut Filters<'a>) -> Self {
        let phases = [SagaPhase::Open, SagaPhase::Waiting, SagaPhase::Completed, SagaPhase::Ended];
        let phase = fields.one_of("phase", "Phase", &PHASES);
        Self {
            phase: phases.into_iter().find(|it| phase == Some(&it.to_string())),
            started_before: fields.until("before", "Started before"),
            tenant: fields.text("tenant", "Tenant", "").next(),
            key: fields.text("key", "Key", "").next(),
            state: fields.text("state", "State contains", "\"paid\":false").next(),
            has_ignored: fields
                .one_of(
                    "ignored",
                    "Ignored events",
                    &[("", "Any number"), ("some", "At least one")],
                )
                .is_some(),
        }
    }

    fn filter(&self) -> SagaFilter {
        let filter = self.phase.into_iter().fold(SagaFilter::all(), SagaFilter::phase);
        let filter = self.started_before.into_iter().fold(filter, SagaFilter::started_before);
        let filter = self.tenant.into_iter().fold(filter, SagaFilter::tenant);
        let filter = self.state.map(as_stored).into_iter().fold(filter, SagaFilter::containing);
        if self.has_ignored { filter.has_ignored() } else { filter }
    }

    /// The same as [`Self::filter`], for an instance that was looked up by its key.
    fn accepts(&self, it: &SagaInstance) -> bool {
        self.phase.is_none_or(|phase| it.phase == phase)
            && self.started_before.is_none_or(|time| it.started_at < time)
            && self.tenant.is_none_or(|tenant| it.tenant.as_deref() == Some(tenant))
            && self
                .state
                .is_none_or(|text| it.json.as_ref().is_some_and(|it| it.contains(&as_stored(text))))
            && (!self.has_ignored || it.ignored > 0)
    }
}

/// An instance's page indents its state, and a line that is pasted from there must match.
fn as_stored(text: &str) -> String {
    text.trim_end_matches('…').replace("\": ", "\":")
}

pub async fn page(visit: Visit) -> Answer {
    let (admin, id, status) = (&visit.site.admin, visit.required("id")?, visit.status().await?);
    let saga =
        status.consumers.iter().find(|it| it.id == id).and_then(|it| Some((it, it.saga.as_ref()?)));
    let (consumer, counts) = saga.ok_or_else(|| PageError::not_found("There is no such saga."))?;
    let page = Page::new(Section::Sagas, id).beside_title(html! {
        (state(consumer))
        a.aside href=(visit.link("consumer", [("id", id)])) { "Backlog and dead letters" }
    });
    let mut fields = Filters::new(&visit);
    let (wanted, skip) = (Wanted::read(&mut fields), visit.parsed("skip")?.unwrap_or(0));
    let mut found = match wanted.key {
        None => admin.saga_instances(id, &wanted.filter(), skip, PAGE + 1).await?,
        Some(key) => match admin.saga_instance(id, key, wanted.tenant).await {
            Err(Error::Refused(_)) => {
                fields.reject("tenant", "Several tenants have this key. Name one.".to_owned());
                Vec::new()
            }
            found => found?.into_iter().filter(|it| wanted.accepts(it)).skip(skip).collect(),
        },
    };
    if let Some(refusal) = fields.refusal(&page, &["id"]) {
        return Ok(refusal);
    }
    let next = (found.len() > PAGE).then(|| skip + PAGE);
    found.truncate(PAGE);
    let none = if fields.is_blank() { "No instances yet" } else { "No instances match" };
    let body = html! {
        p.quiet { "It has " (words::instances(counts)) "." }
        (fields.form(&["id"]))
        @if found.is_empty() {
            (no_rows(&visit, "skip", empty(none, "An instance is kept for 30 days after its end.")))
        } @else {
            (instance_table(&visit, id, &found, status.at))
        }
        (pager(&visit, "skip", next))
    };
    Ok(page.render(&visit, body))
}

fn instance_table(visit: &Visit, saga: &str, found: &[SagaInstance], now: SystemTime) -> Markup {
    let rows = html! {
        @for it in found {
            tr {
                th scope="row" {
                    a href=(visit.link("saga-instance", place(saga, it))) {
                        @if it.key.is_empty() { "(empty)" } @else { (wrapped(&it.key)) }
                    }
                }
                td data-name="Tenant" { (wrapped(it.tenant.as_deref().unwrap_or("–"))) }
                td data-name="Phase" { (phase(it)) }
                td data-name="Started" { (time(it.started_at)) }
                td data-name="Next timer" {
                    @match it.timers.iter().min_by_key(|timer| timer.due_at) {
                        Some(timer) => { (wrapped(&timer.name)) " " span.whole { (wait(timer.due_at, now)) } }
                        None => "–",
                    }
                }
                td.text data-name="State" { (excerpt(it.json.as_deref().unwrap_or("–"))) }
            }
        }
    };
    table(&["Key", "Tenant", "Phase", "Started", "Next timer", "State"], rows)
}
