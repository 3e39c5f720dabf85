//! The HTTP side.

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use eventbus::Broker;
use sqlx::PgPool;
use tokio::net::TcpListener;

#[derive(Clone)]
struct App {
    pool: PgPool,
    broker: Broker,
}

type Reply = Result<String, (StatusCode, &'static str)>;

pub async fn serve(address: &str, pool: PgPool, broker: Broker) -> anyhow::Result<()> {
    let routes = Router::new()
        .route("/orders/{id}", get(show))
        .route("/orders/{id}/payment", post(pay))
        .route("/ready", get(ready))
        .with_state(App { pool, broker: broker.clone() });
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    // Requests in flight may still publish, so the broker stops after the server.
    axum::serve(listener, routes).with_graceful_shutdown(told_to_stop()?).await?;
    Ok(broker.stop().await?)
}

async fn pay(State(app): State<App>, Path(id): Path<i64>) -> Reply {
    if crate::orders::pay(&app.pool, &app.broker, id).await.map_err(unavailable)? {
        Ok("paid\n".to_owned())
    } else {
        Err((StatusCode::CONFLICT, "no unpaid order has this ID\n"))
    }
}

async fn show(State(app): State<App>, Path(id): Path<i64>) -> Reply {
    let find =
        "select paid, number from shop_order left join shop_invoice on order_id = id where id = $1";
    let order = sqlx::query_as::<_, (bool, Option<i64>)>(find).bind(id).fetch_optional(&app.pool);
    match order.await.map_err(unavailable)? {
        Some((_, Some(invoice))) => Ok(format!("paid, invoice {invoice}\n")),
        Some((true, None)) => Ok("paid, no invoice yet\n".to_owned()),
        Some((false, None)) => Ok("unpaid\n".to_owned()),
        None => Err((StatusCode::NOT_FOUND, "no order has this ID\n")),
    }
}

async fn ready(State(app): State<App>) -> Reply {
    app.broker.health().await.map_err(unavailable)?;
    Ok("ready\n".to_owned())
}

fn unavailable(error: impl std::fmt::Display) -> (StatusCode, &'static str) {
    eprintln!("{error:#}");
    (StatusCode::SERVICE_UNAVAILABLE, "try again later\n")
}

/// Ctrl-C, or the SIGTERM that a supervisor sends.
#[cfg(unix)]
fn told_to_stop() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    })
}

#[cfg(not(unix))]
fn told_to_stop() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
