//! `eventbus dashboard`, and who may reach it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use clap::Args;
use eventbus::__private::cli::signal;
use eventbus::Admin;
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt as _, Host};
use serde_json::json;
use subtle::ConstantTimeEq as _;
use tokio::net::TcpListener;

use crate::error::{Code, Result};
use crate::terminal::Terminal;

const SHORTEST_TOKEN: usize = 16;

#[derive(Args)]
pub struct Dashboard {
    /// The address to serve at. Any but loopback needs a token
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7878")]
    listen: SocketAddr,
    /// The password that browsers must give, with any user name
    #[arg(long, env = "EVENTBUS_DASHBOARD_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Show everything and change nothing
    #[arg(long)]
    read_only: bool,
}

impl Dashboard {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        self.check()?;
        let pages = eventbus::Dashboard::new(admin.clone()).read_only(self.read_only).router();
        let app = pages.layer(from_fn_with_state(self.token.map(Arc::from), admit));
        let failed = |error| Code::Io.because(format!("cannot serve at {}: {error}", self.listen));
        let listener = TcpListener::bind(self.listen).await;
        let listener = listener.map_err(|error| failed(error).hint("choose another --listen"))?;
        let url = format!("http://{}/", listener.local_addr().map_err(failed)?);
        terminal.outcome(&json!({ "url": url }), format!("The dashboard is at {url}"))?;
        tokio::select! {
            served = axum::serve(listener, app) => served.map_err(failed),
            signalled = signal() => signalled.map_err(failed),
        }
    }

    fn check(&self) -> Result<()> {
        let cause = match &self.token {
            Some(token) if token.chars().count() < SHORTEST_TOKEN => {
                format!("the token has fewer than {SHORTEST_TOKEN} characters")
            }
            None if !self.listen.ip().is_loopback() => {
                format!("other machines can reach {}, so it needs a token", self.listen.ip())
            }
            _ => return Ok(()),
        };
        Err(Code::Usage.because(cause).hint("set EVENTBUS_DASHBOARD_TOKEN to a long random text"))
    }
}

/// Any site can point a name of its own at loopback, and so read what is served there. A browser
/// would not give that site the token. Without one, only the Host header tells it apart.
async fn admit(State(token): State<Option<Arc<str>>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    if let Some(token) = token {
        let given = headers.typed_get::<Authorization<Basic>>();
        if !given.is_some_and(|it| it.password().as_bytes().ct_eq(token.as_bytes()).into()) {
            let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="eventbus", charset="UTF-8""#)];
            let advice = "Give the token as the password, with any user name.\n";
            return (StatusCode::UNAUTHORIZED, challenge, advice).into_response();
        }
    } else if !headers.typed_get::<Host>().is_some_and(|host| is_loopback(host.hostname())) {
        let advice = "Without a token, the dashboard answers only at localhost.\n";
        return (StatusCode::FORBIDDEN, advice).into_response();
    }
    next.run(request).await
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
