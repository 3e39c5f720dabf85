//! One instance of a saga, and the question before it is ended.

use axum::http::StatusCode;
use maud::{Markup, html};

use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{action, ask, payload, table, time};
use crate::dashboard::times;
use crate::dashboard::visit::{Answer, PageError, Visit};
use crate::dashboard::words::counted;
use crate::dashboard::wrapping::wrapped;
use eventbus::{SagaInstance, SagaPhase};

/// The saga's ID and the instance that the address names.
pub async fn find(visit: &Visit) -> Answer<(&str, SagaInstance)> {
    let (saga, key) = (visit.required("id")?, visit.exact("key").unwrap_or_default());
    let found = visit.site.admin.saga_instance(saga, key, visit.exact("tenant")).await?;
    let why = "The saga has no such instance. One is kept for 30 days after its end.";
    Ok((saga, found.ok_or_else(|| PageError::not_found(why))?))
}

/// The parameters that [`find`] reads.
pub fn place<'a>(saga: &'a str, it: &'a SagaInstance) -> impl Iterator<Item = (&'a str, &'a str)> {
    [("id", saga), ("key", &it.key)]
        .into_iter()
        .chain(it.tenant.as_deref().map(|it| ("tenant", it)))
}

pub(super) fn phase(it: &SagaInstance) -> Markup {
    let tone = match it.phase {
        SagaPhase::Open => "active",
        SagaPhase::Completed => "healthy",
        _ => "warning",
    };
    html! { span class={ "state " (tone) } { (it.phase.to_string()) } }
}

pub async fn page(visit: Visit) -> Answer {
    let (saga, it) = find(&visit).await?;
    let beside_title = html! {
        (phase(&it))
        @if it.phase == SagaPhase::Open { .aside { (ask(&visit, ("end", "End"), place(saga, &it))) } }
    };
    let timers = html! {
        @for timer in &it.timers {
            tr { th scope="row" { (wrapped(&timer.name)) } td data-name="Due" { (time(timer.due_at)) } }
        }
    };
    let steps = html! {
        @for step in it.history.iter().rev() {
            tr {
                th scope="row" {
                    @if step.event_id.is_empty() { "An operator" } @else {
                        a href=(visit.link("events", [("id", &*step.event_id)])) { (wrapped(&step.cause)) }
                    }
                }
                td data-name="Effect" { (step.effect.to_string()) }
                td data-name="At" { (time(step.at)) }
            }
        }
    };
    let body = html! {
        (described(&visit, saga, &it))
        h2 { "State" }
        @if it.json.is_some() { (payload(it.json.clone())) } @else { p.quiet { "It has none before its start." } }
        h2 { "Timers" }
        @if it.timers.is_empty() { p.quiet { "None is set." } } @else { (table(&["Timer", "Due"], timers)) }
        h2 { "History, latest first" }
        (table(&["Cause", "Effect", "At"], steps))
    };
    Ok(Page::new(Section::Sagas, "Saga instance")
        .live()
        .beside_title(beside_title)
        .render(&visit, body))
}

pub async fn question(visit: Visit) -> Answer {
    let (saga, it) = find(&visit).await?;
    if it.phase != SagaPhase::Open {
        let why = format!("Only an open instance can be ended, and this one is {}.", it.phase);
        return Err(PageError::new(StatusCode::CONFLICT, why));
    }
    let started = times::exact(it.started_at);
    let body = html! {
        (described(&visit, saga, &it))
        p {
            "This ends the instance for good, and cancels " (counted(it.timers.len() as u64, "timer"))
            ". No step runs, so nothing is compensated."
        }
        .actions.confirm.danger {
            (action(&visit, ("end", "End the instance"), place(saga, &it).chain([("started", &*started)])))
            a.button href=(visit.link("saga-instance", place(saga, &it))) { "Go back" }
        }
    };
    Ok(Page::new(Section::Sagas, "End this instance?").render(&visit, body))
}

fn described(visit: &Visit, saga: &str, it: &SagaInstance) -> Markup {
    html! {
        dl.card.facts {
            dt { "Saga" } dd { a href=(visit.link("saga", [("id", saga)])) { (wrapped(saga)) } }
            dt { "Key" } dd { (wrapped(&it.key)) }
            @if let Some(tenant) = &it.tenant { dt { "Tenant" } dd { (wrapped(tenant)) } }
            dt { "Started" } dd { (time(it.started_at)) }
            dt { "Last changed" } dd { (time(it.updated_at)) }
            @if it.ignored > 0 { dt { "Ignored" } dd { (counted(it.ignored, "event")) } }
            dt { "Correlation ID" }
            dd { a href=(visit.link("trace", [("id", &*it.correlation_id)])) { code { (it.correlation_id) } } }
        }
    }
}
