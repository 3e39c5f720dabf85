//! The changes. Each ends in a redirect, so that reloading a page repeats none.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Redirect;

use super::changes::Verb;
use super::choice::Choice;
use super::pages::{delayed_event, saga_instance};
use super::visit::{Answer, PageError, Visit};
use super::{Site, times};
use eventbus::DeadLetterChange;

/// A change that takes longer goes on, and the page of dead letters shows its progress.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn pause(visit: Visit) -> Answer<Redirect> {
    let id = visit.required("id")?;
    visit.site.admin.pause(id).await?;
    Ok(Redirect::to(&visit.link("consumer", [("id", id)])))
}

pub(super) async fn resume(visit: Visit) -> Answer<Redirect> {
    let id = visit.required("id")?;
    visit.site.admin.resume(id).await?;
    Ok(Redirect::to(&visit.link("consumer", [("id", id)])))
}

pub(super) async fn schedule(visit: Visit) -> Answer<Redirect> {
    let (admin, id) = (&visit.site.admin, visit.required("id")?);
    match visit.required("do")? {
        "pause" => admin.pause_schedule(id).await?,
        "resume" => admin.resume_schedule(id).await?,
        "run" => admin.run_schedule(id).await?,
        _ => return Err(PageError::not_found("A schedule can be paused, resumed or run.")),
    }
    Ok(Redirect::to(&visit.link("overview", [])))
}

/// It leads to the same page if the dead letter is already gone, as after a double click.
pub(super) async fn resubmit_one(visit: Visit) -> Answer<Redirect> {
    let place = [("consumer", visit.required("consumer")?), ("id", visit.required("event")?)];
    visit.site.admin.resubmit(visit.required("reference")?).await?;
    Ok(Redirect::to(&visit.link("retry", place)))
}

pub(super) async fn resubmit(visit: Visit) -> Answer<Redirect> {
    change(&visit, DeadLetterChange::Resubmit).await
}

pub(super) async fn discard(visit: Visit) -> Answer<Redirect> {
    change(&visit, DeadLetterChange::Discard).await
}

/// Changes the very dead letters that the question counted, or else asks again.
async fn change(visit: &Visit, change: DeadLetterChange) -> Answer<Redirect> {
    let (Site { admin, changes, .. }, verb) = (&*visit.site, Verb::of(change));
    let digest = visit.text("digest").unwrap_or_default();
    let mut job = match (changes.job(change, digest), changes.recall(digest)) {
        (Some(job), _) => job,
        (None, Some(selection)) => changes.start(admin, change, selection),
        // Another process asked the question, or this one did long ago.
        (None, None) => {
            let choice = Choice::of(visit).await?;
            choice.fields.check()?;
            let selection = admin.select_dead_letters(&choice.filter).await?;
            if selection.digest() == digest {
                changes.start(admin, change, selection)
            } else if let Some(job) = changes.job(change, digest) {
                // The first click of two has started it meanwhile.
                job
            } else {
                let again = choice.parameters().into_iter().chain([("done", "nothing")]);
                return Ok(Redirect::to(&visit.link(verb.path, again)));
            }
        }
    };
    let Some(count) = job.count_within(ANSWER_TIMEOUT).await else {
        return Ok(Redirect::to(&visit.link("dead-letters", [])));
    };
    // The address has the figures, since another process may serve it.
    let (count, total) = (count.to_string(), job.total().to_string());
    let report = [("done", verb.path), ("digest", digest), ("of", &total), ("count", &count)];
    Ok(Redirect::to(&visit.link("dead-letters", report)))
}

pub(super) async fn cancel(visit: Visit) -> Answer<Redirect> {
    let cancelled = match delayed_event::find(&visit).await? {
        Some(event) => visit.site.admin.cancel(event.envelope.id()).await?,
        None => false,
    };
    let done = if cancelled { "cancel" } else { "not-delayed" };
    Ok(Redirect::to(&visit.link("delayed", [("done", done)])))
}

pub(super) async fn end(visit: Visit) -> Answer<Redirect> {
    let (saga, instance) = saga_instance::find(&visit).await?;
    // The key may have a later instance by now, which the question did not show.
    if visit.required("started")? != times::exact(instance.started_at) {
        let why = "This key has a new instance since the question was asked. Nothing was changed.";
        return Err(PageError::new(StatusCode::CONFLICT, why));
    }
    visit.site.admin.end_saga_instance(saga, &instance.key, instance.tenant.as_deref()).await?;
    Ok(Redirect::to(&visit.link("saga-instance", saga_instance::place(saga, &instance))))
}
