//! Dead letters by cause, and one by one.

use maud::{Markup, html};

use crate::vocabulary::dead_letter::{DeadLetter, DeadLetterFilter, Rank};
use crate::vocabulary::inspection::DeadLetterGroup;
use crate::wiring::admin::words::{counted, number};
use crate::wiring::dashboard::layout::{Page, Section};
use crate::wiring::dashboard::parts::{consumer_link, empty, excerpt, pager, time, verdicts};
use crate::wiring::dashboard::visit::{Answer, PAGE, Visit};

pub async fn groups(visit: Visit) -> Answer {
    let skip: usize = visit.parsed("skip")?.unwrap_or(0);
    let mut groups =
        visit.site.admin.dead_letter_groups(&visit.dead_letters()?, skip, PAGE + 1).await?;
    let next = (groups.len() > PAGE).then(|| skip + PAGE);
    groups.truncate(PAGE);
    let body = html! {
        form.card.filters action=(visit.link("dead-letters", [])) role="search" {
            label { "Consumer" input name="consumer" value=[visit.text("consumer")]; }
            label { "Error contains" input name="error" value=[visit.text("error")]; }
            button { "Filter" }
        }
        @if groups.is_empty() { (none(&visit)) } @else { (group_table(&visit, &groups)) }
        (pager(&visit, "skip", next))
    };
    Ok(Page::new(Section::DeadLetters, "Dead letters").render(&visit, body))
}

pub(super) fn group_table(visit: &Visit, groups: &[DeadLetterGroup]) -> Markup {
    html! {
        table.card {
            thead { tr {
                th { "Error" } th { "Consumer" } th.figure { "Count" } th { "Newest" } td {}
            } }
            tbody {
                @for DeadLetterGroup { consumer, cause, count, newest, .. } in groups {
                    // A filter on the error may have left out part of the group.
                    @let group = [("consumer", consumer.as_str()), ("cause", cause)].into_iter();
                    @let choice: Vec<_> = group.chain(visit.text("error").map(|it| ("error", it))).collect();
                    tr {
                        th.text scope="row" {
                            a href=(visit.link("dead-letter-list", choice.clone())) {
                                @if cause.is_empty() { "(no text)" } @else { (cause) }
                            }
                        }
                        td data-name="Consumer" { (consumer_link(visit, consumer)) }
                        td.figure data-name="Count" { (number(*count)) }
                        td data-name="Newest" { (time(*newest)) }
                        td { (verdicts(visit, &choice, "")) }
                    }
                }
            }
        }
    }
}

pub async fn list(visit: Visit) -> Answer {
    let (admin, filter) = (&visit.site.admin, visit.dead_letters()?);
    let total = admin.count_dead_letters(&filter).await?;
    let after = visit.place("after")?;
    let after =
        after.map(|[published_micros, position, lane]| Rank { published_micros, position, lane });
    let letters =
        admin.page_of_dead_letters(&DeadLetterFilter { after, ..filter.clone() }, PAGE).await?;
    let mut next = letters.last().map(DeadLetter::rank);
    if admin.page_of_dead_letters(&DeadLetterFilter { after: next, ..filter }, 1).await?.is_empty()
    {
        next = None;
    }
    let next = next.map(|it| format!("{}_{}_{}", it.published_micros, it.position, it.lane));

    let choice: Vec<_> = visit.choice().collect();
    let beside_title = html! { @if total > 0 { .aside { (verdicts(&visit, &choice, " all")) } } };
    let body = html! {
        (described(&visit))
        @if letters.is_empty() { (none(&visit)) } @else { (letter_table(&visit, &letters)) }
        (pager(&visit, "after", next))
    };
    let title = counted(total, "dead letter");
    Ok(Page::new(Section::DeadLetters, &title).beside_title(beside_title).render(&visit, body))
}

/// What the request's choice of dead letters is.
pub(super) fn described(visit: &Visit) -> Markup {
    html! {
        dl.card.facts {
            dt { "Consumer" }
            dd { @match visit.text("consumer") { Some(id) => (consumer_link(visit, id)), None => "Any" } }
            @for (parameter, name) in [("cause", "Error"), ("error", "Error contains"), ("reference", "Reference")] {
                @if let Some(text) = visit.text(parameter) { dt { (name) } dd.text { (text) } }
            }
        }
    }
}

fn letter_table(visit: &Visit, letters: &[DeadLetter]) -> Markup {
    html! {
        table.card {
            thead { tr {
                th { "Event" } th { "Key" } th { "Published" } th.figure { "Attempts" }
                th { "Last error" }
            } }
            tbody {
                @for letter in letters {
                    tr {
                        th scope="row" {
                            a href=(visit.link("dead-letter", [("reference", &*letter.reference)])) {
                                (letter.envelope.name())
                            }
                        }
                        td data-name="Key" { (letter.envelope.key().unwrap_or("–")) }
                        td data-name="Published" { (time(letter.published_at)) }
                        td.figure data-name="Attempts" { (letter.attempts) }
                        td.text data-name="Last error" { (excerpt(&letter.last_error)) }
                    }
                }
            }
        }
    }
}

pub(super) fn none(visit: &Visit) -> Markup {
    if visit.choice().all(|(_, text)| text.is_empty()) {
        return empty("No dead letters", "An event that spends all its attempts is kept here.");
    }
    let all = html! { a href=(visit.link("dead-letters", [])) { "See all dead letters" } };
    empty("No dead letters match", all)
}
