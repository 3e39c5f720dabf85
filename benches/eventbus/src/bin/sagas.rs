//! A saga's step against a keyed transactional handler that updates one row.
//!
//! Each drains the same backlog in turn, with default workers. Its events are spread evenly over
//! the open instances, or over as many rows. Instances past the first are copies made in SQL.

use std::time::Instant;

use anyhow::{Result, ensure};
use eventbus::{Admin, consumer, event, saga};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};

const EVENTS: i64 = 20_000;
const ROUNDS: i64 = 3;

#[event(name = "bench.opened.v1", key = key)]
#[derive(Serialize, Deserialize)]
struct Opened {
    key: i64,
}

#[event(name = "bench.counted.v1", key = key)]
#[derive(Serialize, Deserialize)]
struct Counted {
    key: i64,
}

#[derive(Serialize, Deserialize)]
struct Tally {
    count: i64,
}

#[saga(id = "saga")]
impl Tally {
    #[start]
    fn opened(_: &Opened) -> Self {
        Self { count: 0 }
    }

    #[on]
    fn counted(&mut self, _: &Counted) {
        self.count += 1;
    }
}

#[consumer(id = "handler", keyed)]
async fn count(event: &Counted, tx: &mut PgConnection) -> sqlx::Result<()> {
    let update = sqlx::query("update tally set count = count + 1 where key = $1");
    update.bind(event.key).execute(tx).await.map(drop)
}

async fn grow(pool: &PgPool, from: i64, to: i64) -> Result<()> {
    let instances = "
        insert into eventbus.saga_instance
        select (json_populate_record(first, json_build_object('key', n, 'key_hash', hash, 'state', '{\"count\":0}'))).*
        from eventbus.saga_instance first, generate_series($1, $2 - 1) n,
            left(encode(sha256(n::text::bytea), 'hex'), 32) hash
        where first.key = '0'";
    sqlx::query(instances).bind(from.max(1)).bind(to).execute(pool).await?;
    let rows = "insert into tally select generate_series($1, $2 - 1), 0";
    sqlx::query(rows).bind(from).bind(to).execute(pool).await?;
    sqlx::raw_sql("vacuum analyze").execute(pool).await?;
    Ok(())
}

/// Events a second.
async fn drain(url: &str, id: &str) -> Result<f64> {
    let began = Instant::now();
    let worker = eventbus::builder().only([id]).run(url).await?;
    worker.settled().await?;
    let rate = EVENTS as f64 / began.elapsed().as_secs_f64();
    worker.stop().await?;
    Ok(rate)
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = &*std::env::args().nth(1).unwrap_or_default();
    let pool = PgPool::connect(url).await?;
    sqlx::raw_sql("create table tally (key bigint primary key, count bigint)")
        .execute(&pool)
        .await?;
    let publisher = eventbus::builder().publish_only().run(url).await?;
    publisher.publish(Opened { key: 0 }).await?;
    drain(url, "saga").await?;

    let mut published = 0;
    for (from, open) in [(0, 1_000), (1_000, 1_000_000)] {
        grow(&pool, from, open).await?;
        for _ in 0..ROUNDS {
            let keys = (published..published + EVENTS).map(|n| n * 7_919 % open);
            publisher.publish_all(keys.map(|key| Counted { key })).await?;
            published += EVENTS;
            let (handler, saga) = (drain(url, "handler").await?, drain(url, "saga").await?);
            println!(
                "{open} open: handler {handler:.0}/s, saga {saga:.0}/s, {:.2}",
                saga / handler
            );
        }
    }
    let totals = "select (select sum(count) from tally)::bigint,
        (select sum((state::json ->> 'count')::bigint) from eventbus.saga_instance)::bigint";
    let totals: (i64, i64) = sqlx::query_as(totals).fetch_one(&pool).await?;
    let status = Admin::connect(&pool).await?.status().await?;
    ensure!(
        totals == (published, published),
        "of {published} events, {totals:?} counted: {status:?}"
    );
    Ok(publisher.stop().await?)
}
