//! A form of filters. Reading a parameter adds its field, so the form and the query cannot differ.

use std::time::{Duration, SystemTime};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use super::layout::Page;
use super::times;
use super::visit::{Answer, PageError, Visit};
use eventbus::{ConsumerStatus, EventFilter};

pub(super) struct Filters<'a> {
    visit: &'a Visit,
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    name: &'static str,
    label: &'static str,
    value: Option<&'a str>,
    input: Input,
    mistake: Option<String>,
}

enum Input {
    Text {
        example: &'static str,
    },
    Suggested(Vec<String>),
    /// Each option's value and label.
    OneOf(&'static [(&'static str, &'static str)]),
}

impl<'a> Filters<'a> {
    pub fn new(visit: &'a Visit) -> Self {
        Self { visit, fields: Vec::new() }
    }

    /// Pasted text often has spaces around it.
    fn add(&mut self, name: &'static str, label: &'static str, input: Input) -> Option<&'a str> {
        let value = self.visit.text(name).map(str::trim).filter(|text| !text.is_empty());
        self.fields.push(Field { name, label, value, input, mistake: None });
        value
    }

    pub fn text(
        &mut self,
        name: &'static str,
        label: &'static str,
        example: &'static str,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        self.add(name, label, Input::Text { example }).into_iter()
    }

    /// The latest moment that the text can mean. Times are shown to the second, and one that is
    /// pasted must find its own event.
    pub fn until(&mut self, name: &'static str, label: &'static str) -> Option<SystemTime> {
        let time = self.since(name, label)?;
        let is_whole =
            time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|it| it.subsec_nanos() == 0);
        Some(if is_whole { time + Duration::from_micros(999_999) } else { time })
    }

    pub fn since(&mut self, name: &'static str, label: &'static str) -> Option<SystemTime> {
        let text = self.add(name, label, Input::Text { example: "90m, or a time" })?;
        times::parse(text).map_err(|fix| self.reject(name, format!("Please {fix}."))).ok()
    }

    pub fn one_of(
        &mut self,
        name: &'static str,
        label: &'static str,
        options: &'static [(&'static str, &'static str)],
    ) -> Option<&'a str> {
        let text = self.add(name, label, Input::OneOf(options))?;
        if options.iter().all(|(value, _)| *value != text) {
            self.reject(name, format!("“{text}” is not one of the choices."));
        }
        Some(text)
    }

    pub fn consumer<'c>(&mut self, all: &'c [ConsumerStatus]) -> Option<&'c ConsumerStatus> {
        let ids = all.iter().map(|it| it.id.clone()).collect();
        let text = self.add("consumer", "Consumer", Input::Suggested(ids))?;
        let exact = all.iter().find(|it| Some(&*it.id) == self.visit.text("consumer"));
        let exact = exact.or_else(|| all.iter().find(|it| it.id == text));
        let found = exact.or_else(|| all.iter().find(|it| it.id.eq_ignore_ascii_case(text)));
        if found.is_none() {
            self.reject("consumer", format!("There is no consumer “{text}”."));
        }
        found
    }

    /// The fields that every list of events has.
    pub fn events(&mut self) -> EventFilter {
        let filter =
            self.text("name", "Name", "order.*").fold(EventFilter::all(), EventFilter::name);
        let filter = self.text("text", "Payload contains", "").fold(filter, EventFilter::search);
        let filter = self.text("tenant", "Tenant", "").fold(filter, EventFilter::tenant);
        let filter = self.text("key", "Key", "").fold(filter, EventFilter::key);
        self.text("id", "Event ID", "").fold(filter, EventFilter::id)
    }

    pub fn reject(&mut self, name: &str, mistake: String) {
        if let Some(field) = self.fields.iter_mut().find(|it| it.name == name) {
            field.mistake = Some(mistake);
        }
    }

    /// The name, label and value of each field that is filled in.
    pub fn given(&self) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
        self.fields.iter().filter_map(|it| Some((it.name, it.label, it.value?)))
    }

    pub fn is_blank(&self) -> bool {
        self.given().next().is_none()
    }

    /// For a request that shows no form.
    pub fn check(&self) -> Answer<()> {
        match self.fields.iter().find_map(|it| Some((it.label, it.mistake.as_ref()?))) {
            Some((label, mistake)) => {
                Err(PageError::new(StatusCode::BAD_REQUEST, format!("{label}: {mistake}")))
            }
            None => Ok(()),
        }
    }

    /// The page with only the form, if a field has a mistake.
    pub fn refusal(&self, page: &Page, kept: &[&str]) -> Option<Response> {
        self.check().err()?;
        Some((StatusCode::BAD_REQUEST, page.render(self.visit, self.form(kept))).into_response())
    }

    /// `kept` names the parameters that have no field, and that a new search keeps.
    pub fn form(&self, kept: &[&str]) -> Markup {
        let kept = Vec::from_iter(kept.iter().filter_map(|it| Some((*it, self.visit.exact(it)?))));
        html! {
            form.card.filters action=(self.visit.here([])) role="search" {
                @for (name, value) in &kept { input type="hidden" name=(name) value=(value); }
                @for field in &self.fields { (field.render()) }
                .submit {
                    button { "Filter" }
                    @if !self.is_blank() { a href=(self.visit.here(kept)) { "Clear" } }
                }
            }
        }
    }
}

impl Field<'_> {
    fn render(&self) -> Markup {
        let Self { name, label, value, input, mistake } = self;
        let invalid = mistake.as_ref().map(|_| "true");
        let note = mistake.as_ref().map(|_| format!("{name}-mistake"));
        html! {
            .field {
                label {
                    (label)
                    @match input {
                        Input::Text { example } => {
                            input name=(name) value=[value] placeholder=(example)
                                aria-invalid=[invalid] aria-describedby=[&note];
                        }
                        Input::Suggested(_) => {
                            input name=(name) value=[value] list={ (name) "-list" }
                                aria-invalid=[invalid] aria-describedby=[&note];
                        }
                        Input::OneOf(options) => {
                            select name=(name) aria-invalid=[invalid] aria-describedby=[&note] {
                                @for (option, label) in *options {
                                    option value=(option) selected[*value == Some(*option)] { (label) }
                                }
                            }
                        }
                    }
                }
                @if let Input::Suggested(all) = input {
                    datalist id={ (name) "-list" } { @for it in all { option value=(it) {} } }
                }
                @if let Some(mistake) = mistake { p.mistake id=[&note] role="alert" { (mistake) } }
            }
        }
    }
}
