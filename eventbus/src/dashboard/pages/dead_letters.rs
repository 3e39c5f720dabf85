//! Dead letters by cause, and one by one.

use maud::{Markup, html};

use crate::dashboard::choice::{Choice, KEPT};
use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{
    consumer_link, empty, excerpt, no_rows, pager, table, tenant_and_key, time, verdicts,
};
use crate::dashboard::visit::{Answer, PAGE, Visit};
use crate::dashboard::words::{counted, number};
use crate::dashboard::wrapping::wrapped;
use eventbus::{Bookmark, DeadLetter, DeadLetterFilter, DeadLetterGroup};

const FINISHED_SHOWN: usize = 3;

pub async fn groups(visit: Visit) -> Answer {
    // Read first, so that the figures below are never older than a change that shows as finished.
    let (changes, is_changing) = changes(&visit);
    let (admin, choice) = (&visit.site.admin, Choice::of(&visit).await?);
    let page = Page::new(Section::DeadLetters, "Dead letters");
    if let Some(refusal) = choice.fields.refusal(&page, &KEPT) {
        return Ok(refusal);
    }
    let skip: usize = visit.parsed("skip")?.unwrap_or(0);
    let total = admin.count_dead_letters(&choice.filter).await?;
    let mut groups = admin.dead_letter_groups(&choice.filter, skip, PAGE + 1).await?;
    let next = (groups.len() > PAGE).then(|| skip + PAGE);
    groups.truncate(PAGE);

    let parameters = choice.parameters();
    let body = html! {
        (changes)
        (choice.form())
        @if total > 0 {
            .heading {
                h2 { (counted(total, "dead letter")) @if !parameters.is_empty() { " found" } }
                a href=(visit.link("dead-letter-list", parameters.clone())) { "List one by one" }
                .aside { (verdicts(&visit, &parameters, " all")) }
            }
        }
        @if groups.is_empty() {
            (no_rows(&visit, "skip", none(&visit, &choice)))
        } @else {
            (group_table(&visit, &groups, &parameters))
        }
        (pager(&visit, "skip", next))
    };
    Ok(page.live_if(is_changing).render(&visit, body))
}

/// The changes that are running or have just finished, and whether any is running.
fn changes(visit: &Visit) -> (Markup, bool) {
    let jobs = visit.site.changes.recent();
    // The page's own notice already reports the one that led here.
    let others = jobs.iter().filter(|it| visit.text("digest") != Some(&it.digest));
    let (running, finished): (Vec<_>, Vec<_>) =
        others.map(|it| (it, it.progress())).partition(|(_, it)| it.finished_at.is_none());
    let shown = html! {
        @for (job, progress) in running.iter().chain(finished.iter().take(FINISHED_SHOWN)) {
            p.notice.change.failing[progress.error.is_some()] {
                (job.describe(progress))
                @match progress.finished_at {
                    Some(at) => span.quiet { (time(at)) },
                    None => progress value=(progress.changed) max=(job.total()) {},
                }
            }
        }
    };
    (shown, !running.is_empty())
}

/// `filters` may have left out part of each group, so its links keep them.
pub(super) fn group_table(
    visit: &Visit,
    groups: &[DeadLetterGroup],
    filters: &[(&str, &str)],
) -> Markup {
    let others = filters.iter().copied().filter(|(name, _)| !["consumer", "cause"].contains(name));
    let rows = html! {
        @for DeadLetterGroup { consumer, cause, count, newest, .. } in groups {
            @let group = [("consumer", consumer.as_str()), ("cause", cause)].into_iter();
            @let choice: Vec<_> = group.chain(others.clone()).collect();
            tr {
                th.text scope="row" {
                    a href=(visit.link("dead-letter-list", choice.clone())) {
                        @if cause.is_empty() { "(no text)" } @else { (wrapped(cause)) }
                    }
                }
                td data-name="Consumer" { (consumer_link(visit, consumer)) }
                td.figure data-name="Count" { (number(*count)) }
                td data-name="Newest" { (time(*newest)) }
                td { (verdicts(visit, &choice, "")) }
            }
        }
    };
    table(&["Error", "Consumer", "#Count", "Newest", ""], rows)
}

pub async fn list(visit: Visit) -> Answer {
    let (admin, choice) = (&visit.site.admin, Choice::of(&visit).await?);
    if let Some(refusal) =
        choice.fields.refusal(&Page::new(Section::DeadLetters, "Dead letters"), &KEPT)
    {
        return Ok(refusal);
    }
    let total = admin.count_dead_letters(&choice.filter).await?;
    let page = async |after: Option<Bookmark>, limit| {
        let filter = after.into_iter().fold(choice.filter.clone(), DeadLetterFilter::after);
        admin.page_of_dead_letters(&filter, limit).await
    };
    let letters = page(visit.parsed("after")?, PAGE).await?;
    let mut next = letters.last().map(DeadLetter::bookmark);
    if next.is_some() && page(next, 1).await?.is_empty() {
        next = None;
    }

    let beside_title =
        html! { @if total > 0 { .aside { (verdicts(&visit, &choice.parameters(), " all")) } } };
    let body = html! {
        (choice.form())
        @if letters.is_empty() {
            (no_rows(&visit, "after", none(&visit, &choice)))
        } @else {
            (letter_table(&visit, &letters))
        }
        (pager(&visit, "after", next))
    };
    let title = counted(total, "dead letter");
    Ok(Page::new(Section::DeadLetters, &title).beside_title(beside_title).render(&visit, body))
}

fn letter_table(visit: &Visit, letters: &[DeadLetter]) -> Markup {
    let rows = html! {
        @for letter in letters {
            tr {
                th scope="row" {
                    a href=(visit.link("dead-letter", [("reference", &*letter.reference)])) {
                        (wrapped(letter.envelope.name()))
                    }
                    p.quiet { (wrapped(&letter.consumer)) }
                }
                (tenant_and_key(&letter.envelope))
                td data-name="Published" { (time(letter.published_at)) }
                td.figure data-name="Attempts" { (letter.attempts) }
                td.text data-name="Last error" { (excerpt(&letter.last_error)) }
            }
        }
    };
    table(&["Event and consumer", "Tenant", "Key", "Published", "#Attempts", "Last error"], rows)
}

pub(super) fn none(visit: &Visit, choice: &Choice) -> Markup {
    if choice.parameters().is_empty() {
        return empty("No dead letters", "An event that spends all its attempts is kept here.");
    }
    let all = html! { a href=(visit.link("dead-letters", [])) { "See all dead letters" } };
    empty("No dead letters match", all)
}
