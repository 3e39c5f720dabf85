//! The administration layer as web pages. They are rendered on the server, where every stored text
//! is escaped, and work without their one script, which only keeps them fresh.

mod access;
mod actions;
mod changes;
mod choice;
mod filters;
mod guard;
mod history;
mod layout;
mod map;
mod outage;
mod pages;
mod parts;
mod plot;
mod routes;
mod times;
mod visit;
mod words;
mod wrapping;

use std::sync::Arc;

use axum::Router;
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;

use self::access::Access;
use self::changes::Changes;
use self::history::History;
use eventbus::Admin;

/// Web pages that show a store's consumers, dead letters, sagas and events, and steer them.
///
/// They show payloads and delete events, so there is a [`router`](Self::router) only once you have
/// said who may see them: with [`token`](Self::token), [`authorize`](Self::authorize) or
/// [`behind_own_auth`](Self::behind_own_auth). Each returns a `Dashboard<true>`.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), eventbus::Error> {
/// # let broker = eventbus::run(eventbus::Memory).await?;
/// # let secret = "a long random text";
/// let dashboard = eventbus::Dashboard::new(broker.admin()).token(secret);
/// let app: axum::Router = axum::Router::new().nest_service("/admin/events", dashboard.router());
/// # broker.stop().await }
/// ```
///
/// Without a guard, it does not compile:
///
/// ```compile_fail,E0277
/// fn pages(admin: eventbus::Admin) -> axum::Router {
///     eventbus::Dashboard::new(admin).router()
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dashboard<const GUARDED: bool = false> {
    admin: Admin,
    read_only: bool,
    access: Access,
}

/// A bound in place of a missing method, so that the compiler's error names the fix.
#[diagnostic::on_unimplemented(
    message = "this dashboard has no guard, so anyone could read payloads and discard events",
    label = "call `.token(secret)`, `.authorize(check)` or `.behind_own_auth()` before this"
)]
pub trait Guarded {}

impl Guarded for Dashboard<true> {}

/// What all requests to one router share.
struct Site {
    admin: Admin,
    read_only: bool,
    history: History,
    changes: Changes,
}

impl Dashboard {
    /// On [`Broker::admin`](crate::Broker::admin), or on [`Admin::connect`].
    pub fn new(admin: Admin) -> Self {
        Self { admin, read_only: false, access: Access::Token("".into()) }
    }

    /// Admits requests that give this secret as a Basic password, with any user name, or as a
    /// Bearer token. It travels unencrypted, so serve it over HTTPS. A blank secret admits nobody.
    pub fn token(self, secret: impl Into<String>) -> Dashboard<true> {
        self.guarded(Access::Token(secret.into().into()))
    }

    /// Admits the requests that `check` accepts, and answers the others with 403. It sees the
    /// method, the headers, and the extensions that your own layers have added.
    pub fn authorize(
        self,
        check: impl Fn(&Parts) -> bool + Send + Sync + 'static,
    ) -> Dashboard<true> {
        self.guarded(Access::Check(Arc::new(check)))
    }

    /// Admits every request, because a layer or a proxy of yours has already checked it.
    pub fn behind_own_auth(self) -> Dashboard<true> {
        self.guarded(Access::Anyone)
    }

    fn guarded(self, access: Access) -> Dashboard<true> {
        Dashboard { admin: self.admin, read_only: self.read_only, access }
    }
}

impl<const GUARDED: bool> Dashboard<GUARDED> {
    /// Whether to hide the buttons and refuse every change. The default is `false`.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// A router for axum 0.8, once there is a guard. Its links are relative, so it works under any
    /// prefix. It answers every path below that prefix.
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> Router<S>
    where
        Self: Guarded,
    {
        let Self { admin, read_only, access } = self;
        let (history, changes) = Default::default();
        let site = Arc::new(Site { admin, read_only, history, changes });
        history::keep_sampling(&site);
        routes::all()
            .layer(from_fn_with_state(site.clone(), outage::watch))
            .layer(from_fn_with_state(site.clone(), guard::guard))
            .layer(from_fn_with_state(access, access::admit))
            .with_state(site)
    }
}
