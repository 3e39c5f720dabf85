//! Which dead letters a request is about.

use maud::{Markup, html};

use super::filters::Filters;
use super::visit::{Answer, Visit};
use super::wrapping::wrapped;
use eventbus::DeadLetterFilter;

/// The parameters that only links set, and their labels.
const LINKED: [(&str, &str); 2] = [("cause", "Error"), ("reference", "Reference")];
pub(super) const KEPT: [&str; 2] = [LINKED[0].0, LINKED[1].0];

pub(super) struct Choice<'a> {
    visit: &'a Visit,
    pub fields: Filters<'a>,
    /// It lacks each field that has a mistake, so check `fields` first.
    pub filter: DeadLetterFilter,
}

impl<'a> Choice<'a> {
    pub async fn of(visit: &'a Visit) -> Answer<Self> {
        let (status, mut fields) = (visit.status().await?, Filters::new(visit));
        let consumer = fields.consumer(&status.consumers).map(|it| &it.id);
        let filter = consumer.into_iter().fold(DeadLetterFilter::all(), DeadLetterFilter::consumer);
        let filter =
            fields.text("error", "Error contains", "").fold(filter, DeadLetterFilter::search);
        let filter = fields.text("tenant", "Tenant", "").fold(filter, DeadLetterFilter::tenant);
        let filter = fields.text("key", "Key", "").fold(filter, DeadLetterFilter::key);
        let since = fields.since("since", "Published since");
        let filter = since.into_iter().fold(filter, DeadLetterFilter::since);
        let until = fields.until("until", "Published until");
        let filter = until.into_iter().fold(filter, DeadLetterFilter::until);
        // An empty error has an empty cause, and a blank reference must not choose everything.
        let filter = visit.exact("cause").into_iter().fold(filter, DeadLetterFilter::cause);
        let filter = visit.exact("reference").into_iter().fold(filter, DeadLetterFilter::reference);
        Ok(Self { visit, fields, filter })
    }

    fn linked(&self) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
        LINKED.into_iter().filter_map(|(name, label)| Some((name, label, self.visit.exact(name)?)))
    }

    /// To pass on in a link.
    pub fn parameters(&self) -> Vec<(&'a str, &'a str)> {
        self.fields.given().chain(self.linked()).map(|(name, _, value)| (name, value)).collect()
    }

    /// The whole choice, for a page without the form.
    pub fn described(&self) -> Markup {
        if self.parameters().is_empty() {
            return html! { dl.card.facts { dt { "Consumer" } dd { "Every consumer" } } };
        }
        facts(self.fields.given().chain(self.linked()))
    }

    /// The form, and the part of the choice that has no field in it.
    pub fn form(&self) -> Markup {
        html! {
            (self.fields.form(&KEPT))
            @if self.linked().next().is_some() { (facts(self.linked())) }
        }
    }
}

fn facts<'a>(given: impl Iterator<Item = (&'a str, &'a str, &'a str)>) -> Markup {
    html! {
        dl.card.facts { @for (_, label, value) in given { dt { (label) } dd.text { (wrapped(value)) } } }
    }
}
