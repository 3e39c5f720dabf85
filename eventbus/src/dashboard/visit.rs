//! One request: its parameters, links from it, and how it fails.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::str::FromStr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{FromRequestParts, OriginalUri};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use maud::html;

use super::Site;
use super::layout::{Page, Section};
use eventbus::{Error, Status};

pub(super) type Answer<T = Response> = Result<T, PageError>;

/// How many rows a page lists.
pub(super) const PAGE: usize = 50;

/// The parameters that report a change. Links to other pages of a list drop them.
const REPORTING: [&str; 4] = ["done", "count", "of", "digest"];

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
        let page = parts.uri.path().strip_prefix('/').unwrap_or_default().to_owned();
        // At `/admin/events`, a browser resolves links against `/admin/`.
        let root = match whole.rsplit_once('/') {
            Some((_, last)) if page.is_empty() && !last.is_empty() => format!("./{last}/"),
            // Only an unknown path is deeper than one segment.
            _ => format!("./{}", "../".repeat(page.matches('/').count())),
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

    /// This page with other parameters.
    pub fn here<'a>(&self, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        self.link(&self.page, parameters)
    }

    /// This page with one parameter changed, or dropped.
    pub fn turned(&self, name: &str, value: Option<&str>) -> String {
        let kept = self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = kept.filter(|(it, _)| *it != name && !REPORTING.contains(it));
        self.link(&self.page, kept.chain(value.map(|value| (name, value))))
    }

    /// The parameter as it is, even if it is empty.
    pub fn exact(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// A form sends its blank fields too, so they count as missing.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.exact(name).filter(|text| !text.is_empty())
    }

    pub fn required(&self, name: &str) -> Answer<&str> {
        self.text(name).ok_or_else(|| PageError::malformed(name))
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Answer<Option<T>> {
        self.text(name).map(|text| text.parse().map_err(|_| PageError::malformed(name))).transpose()
    }

    pub async fn status(&self) -> Answer<Status> {
        let status = self.site.admin.status().await?;
        self.site.history.note(&status);
        Ok(status)
    }
}

/// Why a request failed. The guard turns it into a page.
#[derive(Clone)]
pub(super) struct PageError {
    status: StatusCode,
    why: String,
}

impl PageError {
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

    /// A page that was only read may be loaded again, so it recovers from an outage by itself.
    pub fn page(self, visit: &Visit, is_read: bool) -> Response {
        let recovers = is_read && self.status == StatusCode::SERVICE_UNAVAILABLE;
        let page = Page::new(Section::None, self.status.canonical_reason().unwrap_or("Error"));
        let body = html! {
            #error.card.empty role="alert" {
                p #cause { (self.why) }
                @if recovers {
                    p { "This page loads by itself once the store is back." }
                } @else {
                    a.button href=(visit.link("overview", [])) { "Go to the overview" }
                }
            }
        };
        (self.status, page.live_if(recovers).render(visit, body)).into_response()
    }
}

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::UnknownConsumer(_) | Error::UnknownSchedule(_) => StatusCode::NOT_FOUND,
            Error::Refused(_) => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
    }
}
