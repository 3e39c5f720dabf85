//! An axum service that publishes, and a worker that consumes, as two processes on PostgreSQL.
//!
//! ```sh
//! export DATABASE_URL=postgres://localhost/shop
//! cargo run --example shop -- web 127.0.0.1:3000
//! cargo run --example shop -- worker              # in other terminals, as many as you like
//!
//! curl -X POST 127.0.0.1:3000/orders/1/payment
//! curl 127.0.0.1:3000/orders/1
//! ```

mod orders;
mod web;

use anyhow::{Context, bail};
use sqlx::PgPool;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let url = std::env::var("DATABASE_URL").context("set DATABASE_URL to a PostgreSQL database")?;
    let pool = PgPool::connect(&url).await.context("cannot reach the database in DATABASE_URL")?;
    sqlx::raw_sql(include_str!("schema.sql")).execute(&pool).await?;

    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [role, address] if role == "web" => {
            // It registers the consumers without running them, so their events wait for a worker.
            let broker = eventbus::builder().publish_only().run(pool.clone()).await?;
            web::serve(address, pool, broker).await
        }
        [role] if role == "worker" => Ok(eventbus::run(pool).await?.until_signal().await?),
        _ => bail!("the arguments are `web ADDRESS` or `worker`"),
    }
}
