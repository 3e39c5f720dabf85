//! `eventbus dashboard`, and who may reach it.

use std::net::{IpAddr, SocketAddr};

use crate::signal::signal;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use clap::Args;
use eventbus::Admin;
use headers::{HeaderMapExt as _, Host};
use serde_json::json;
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
        let pages = eventbus::Dashboard::new(admin.clone()).read_only(self.read_only);
        let app: Router = match &self.token {
            Some(token) => pages.token(token).router(),
            None => pages.behind_own_auth().router().layer(from_fn(only_at_loopback)),
        };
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
            Some(token) if token.trim().chars().count() < SHORTEST_TOKEN => {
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
async fn only_at_loopback(request: Request, next: Next) -> Response {
    if !request.headers().typed_get::<Host>().is_some_and(|host| is_loopback(host.hostname())) {
        let advice = "Without a token, the dashboard answers only at localhost.\n";
        return (StatusCode::FORBIDDEN, advice).into_response();
    }
    next.run(request).await
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
