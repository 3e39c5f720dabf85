//! The events that wait for another attempt, consumer by consumer.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use maud::{Markup, html};

use crate::dashboard::filters::Filters;
use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{empty, excerpt, no_rows, pager, table, tenant_and_key, wait};
use crate::dashboard::visit::{Answer, PAGE, Visit};
use crate::dashboard::wrapping::wrapped;
use eventbus::{Retry, RetryBookmark};

/// The last row of a page.
struct Cursor {
    consumer: String,
    bookmark: RetryBookmark,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.bookmark, self.consumer)
    }
}

impl FromStr for Cursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (bookmark, consumer) = text.split_once('.').ok_or(())?;
        Ok(Self { consumer: consumer.to_owned(), bookmark: bookmark.parse().map_err(drop)? })
    }
}

pub async fn page(visit: Visit) -> Answer {
    let (admin, status) = (&visit.site.admin, visit.status().await?);
    let (page, mut fields) = (Page::new(Section::Retries, "Retries"), Filters::new(&visit));
    let (only, filter) = (fields.consumer(&status.consumers), fields.events());
    if let Some(refusal) = fields.refusal(&page, &[]) {
        return Ok(refusal);
    }
    let cursor: Option<Cursor> = visit.parsed("after")?;
    let mut consumers: Vec<_> =
        only.map_or_else(|| status.consumers.iter().collect(), |it| vec![it]);
    consumers.retain(|it| it.backlog > 0 || it.retries > 0);
    consumers.retain(|it| cursor.as_ref().is_none_or(|cursor| it.id >= cursor.consumer));

    let mut rows = Vec::new();
    for id in consumers.iter().map(|it| it.id.as_str()) {
        let mut after = cursor.as_ref().filter(|it| it.consumer == id).map(|it| it.bookmark);
        while rows.len() <= PAGE {
            let found = admin.retries(id, &filter, after, PAGE + 1 - rows.len()).await?;
            let Some(last) = found.last() else { break };
            after = Some(last.bookmark());
            rows.extend(found.into_iter().map(|retry| (id, retry)));
        }
    }
    let has_more = rows.len() > PAGE;
    rows.truncate(PAGE);
    let last = rows.last().filter(|_| has_more);
    let next = last.map(|(id, it)| Cursor { consumer: (*id).to_owned(), bookmark: it.bookmark() });

    let none = if fields.is_blank() { "Nothing is being retried" } else { "No retries match" };
    let body = html! {
        (fields.form(&[]))
        @if rows.is_empty() {
            (no_rows(&visit, "after", empty(none, "A failed event waits here for its next attempt.")))
        } @else {
            (retry_table(&visit, rows.iter().map(|(id, it)| (*id, it)), status.at))
        }
        (pager(&visit, "after", next))
    };
    Ok(page.live().render(&visit, body))
}

/// Each retry comes with its consumer's ID.
pub(super) fn retry_table<'a>(
    visit: &Visit,
    retries: impl Iterator<Item = (&'a str, &'a Retry)>,
    now: SystemTime,
) -> Markup {
    let rows = html! {
        @for (consumer, Retry { event, attempts, errors, running, due_at, .. }) in retries {
            @let place = [("consumer", consumer), ("id", event.envelope.id().as_str())];
            tr {
                th scope="row" {
                    a href=(visit.link("retry", place)) { (wrapped(event.envelope.name())) }
                    p.quiet { (wrapped(consumer)) }
                }
                (tenant_and_key(&event.envelope))
                td.figure data-name="Attempts" { (attempts) }
                td data-name="Next attempt" { @if *running { "running" } @else { (wait(*due_at, now)) } }
                td.text data-name="Last error" {
                    @if let Some(last) = errors.last() { (excerpt(&last.error)) }
                }
            }
        }
    };
    table(&["Event and consumer", "Tenant", "Key", "#Attempts", "Next attempt", "Last error"], rows)
}
