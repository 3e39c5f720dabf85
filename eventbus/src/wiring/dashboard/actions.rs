//! The changes. Each ends in a redirect, so that reloading a page repeats none.

use axum::response::Redirect;

use super::visit::{Answer, Visit};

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

pub(super) async fn resubmit(visit: Visit) -> Answer<Redirect> {
    let count = visit.site.admin.resubmit_all(&visit.dead_letters()?).await?;
    Ok(report(&visit, "resubmitted", count))
}

pub(super) async fn discard(visit: Visit) -> Answer<Redirect> {
    let (admin, filter) = (&visit.site.admin, visit.dead_letters()?);
    // More may have been parked while the question waited for its answer.
    if admin.count_dead_letters(&filter).await? > visit.parsed("agreed")?.unwrap_or(0) {
        return Ok(Redirect::to(&visit.link("discard", visit.choice())));
    }
    Ok(report(&visit, "discarded", admin.discard_all(&filter).await?))
}

fn report(visit: &Visit, done: &str, count: u64) -> Redirect {
    Redirect::to(&visit.link("dead-letters", [("done", done), ("count", &count.to_string())]))
}
