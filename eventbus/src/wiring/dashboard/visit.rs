//! One request: its parameters, links from it, and how it fails.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use axum::Extension;
use axum::extract::{FromRequestParts, OriginalUri};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use maud::html;

use super::Site;
use super::layout::{Page, Section};
use crate::vocabulary::dead_letter::DeadLetterFilter;
use crate::vocabulary::error::Error;
use crate::wiring::admin::{Status, times};

pub(super) type Answer<T = Response> = Result<T, Trouble>;

/// How many rows a page lists.
pub(super) const PAGE: usize = 50;

/// The parameters that choose dead letters.
const CHOOSING: [&str; 5] = ["consumer", "cause", "error", "until", "reference"];

pub(super) struct Visit {
    pub site: Arc<Site>,
    /// What goes in front of a page's name to make a link.
    root: String,
    page: String,
    parameters: BTreeMap<String, String>,
}

impl FromRequestParts<Arc<Site>> for Visit {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Infallible> {
        let whole = parts.extensions.get::<OriginalUri>().map_or(&parts.uri, |it| &it.0).path();
        let page = parts.uri.path().trim_start_matches('/').to_owned();
        // At `/admin/events`, a browser resolves links against `/admin/`.
        let root = match whole.rsplit_once('/') {
            Some((_, last)) if page.is_empty() && !last.is_empty() => format!("./{last}/"),
            _ => "./".to_owned(),
        };
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self { site: site.clone(), root, page, parameters: query.into_owned().collect() })
    }
}

impl Visit {
    pub fn link<'a>(
        &self,
        page: &str,
        parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs(parameters).finish();
        format!("{}{page}{}{query}", self.root, if query.is_empty() { "" } else { "?" })
    }

    /// This page with one parameter changed, or dropped.
    pub fn turned(&self, name: &str, value: Option<&str>) -> String {
        let kept = self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = kept.filter(|(it, _)| ![name, "done", "count"].contains(it));
        self.link(&self.page, kept.chain(value.map(|value| (name, value))))
    }

    /// A form sends its blank fields too, so they count as missing.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn required(&self, name: &str) -> Answer<&str> {
        self.text(name).ok_or_else(|| Trouble::malformed(name))
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Answer<Option<T>> {
        self.text(name).map(|text| text.parse().map_err(|_| Trouble::malformed(name))).transpose()
    }

    /// A place in a list, as numbers with `_` between them.
    pub fn place<const N: usize>(&self, name: &str) -> Answer<Option<[i64; N]>> {
        let parse = |text: &str| {
            let numbers: Option<Vec<_>> = text.split('_').map(|it| it.parse().ok()).collect();
            numbers.and_then(|it| it.try_into().ok()).ok_or_else(|| Trouble::malformed(name))
        };
        self.text(name).map(parse).transpose()
    }

    pub fn time(&self, name: &str) -> Answer<Option<SystemTime>> {
        let wrong = |fix| Trouble::new(StatusCode::BAD_REQUEST, format!("For “{name}”, {fix}."));
        self.text(name).map(|text| times::parse(text).map_err(wrong)).transpose()
    }

    /// The parameters of this request that choose dead letters, to pass on.
    pub fn choice(&self) -> impl Iterator<Item = (&str, &str)> {
        CHOOSING.into_iter().filter_map(|name| Some((name, self.parameters.get(name)?.as_str())))
    }

    pub fn dead_letters(&self) -> Answer<DeadLetterFilter> {
        // An empty error has an empty cause, and a blank reference must not choose everything.
        let exact = |name| self.parameters.get(name).cloned();
        Ok(DeadLetterFilter {
            consumer: self.text("consumer").map(str::to_owned),
            error: self.text("error").map(str::to_owned),
            cause: exact("cause"),
            reference: exact("reference"),
            until: self.time("until")?,
            ..DeadLetterFilter::all()
        })
    }

    pub async fn status(&self) -> Answer<Status> {
        let status = self.site.admin.status().await?;
        self.site.history.note(&status);
        Ok(status)
    }
}

/// Why a request failed. The guard turns it into a page.
#[derive(Clone)]
pub(super) struct Trouble {
    status: StatusCode,
    why: String,
}

impl Trouble {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, why: why.into() }
    }

    pub fn not_found(why: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, why)
    }

    fn malformed(name: &str) -> Self {
        let why = format!("The address has no usable “{name}”. Follow a link from the overview.");
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    pub fn page(self, visit: &Visit) -> Response {
        let title = self.status.canonical_reason().unwrap_or("Error");
        let body = html! {
            .empty role="alert" {
                p { (self.why) }
                a.button href=(visit.link("overview", [])) { "Go to the overview" }
            }
        };
        (self.status, Page::new(Section::None, title).render(visit, body)).into_response()
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::UnknownConsumer(_) => StatusCode::NOT_FOUND,
            Error::Refused(_) => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
    }
}
