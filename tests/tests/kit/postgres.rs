//! The kit with handlers that take a `PgConnection`.

use eventbus::testing::{self, TestBroker, hostile};
use eventbus::{Config, Delivery, Registration};
use eventbus_tests::support::{PostgresDatabase, eventually};
use sqlx::{PgConnection, PgPool};

use crate::fixture::*;

async fn ledger(url: &str) -> PgPool {
    let pool = testing::postgres(url).await.unwrap();
    sqlx::query("create table entry (number bigint)").execute(&pool).await.unwrap();
    pool
}

/// It books each order, and fails the first attempt at odd ones after its write.
async fn booking(pool: &PgPool) -> TestBroker {
    let book = Registration::transactional(
        "book",
        Config::keyed(),
        |placed: Delivery<Placed>, sql: &mut PgConnection| {
            Box::pin(async move {
                sqlx::query("insert into entry values ($1)")
                    .bind(i64::from(placed.order))
                    .execute(sql)
                    .await?;
                placed.broker().publish(Paid { order: placed.order }).await?;
                anyhow::ensure!(
                    placed.order.is_multiple_of(2) || placed.metadata().attempt() > 1,
                    "not yet"
                );
                Ok(())
            })
        },
    );
    alone(book).test(pool).await.unwrap()
}

async fn entries(pool: &PgPool) -> Vec<i64> {
    sqlx::query_scalar("select number from entry order by 1").fetch_all(pool).await.unwrap()
}

async fn books_each_order_once(orders: std::ops::Range<u32>) {
    let pool = ledger(&server_url()).await;
    let broker = booking(&pool).await;
    broker.publish_all(orders.clone().map(placed)).await.unwrap();
    broker.settle().await;
    assert_eq!(entries(&pool).await, Vec::from_iter(orders.clone().map(i64::from)));
    broker.published::<Paid>().assert_count(orders.len());
    broker.assert_nothing_parked();
}

#[tokio::test]
async fn tests_on_one_database_share_no_table_event_or_time() {
    tokio::join!(books_each_order_once(0..3), books_each_order_once(3..8));
}

#[tokio::test]
async fn a_transactional_handler_survives_the_hostile_mode() {
    hostile(0..8, async || books_each_order_once(0..6).await).await;
}

#[tokio::test]
async fn a_second_broker_on_the_pool_goes_on_where_the_first_stopped() {
    let pool = ledger(&server_url()).await;
    let first = booking(&pool).await;
    first.advance(DAY).await;
    first.publish(placed(7)).await.unwrap();
    first.advance(SECOND).await;
    first.stop().await.unwrap();
    assert_eq!(entries(&pool).await, [0; 0]);

    let second = booking(&pool).await;
    second.settle().await;
    assert_eq!(second.handled::<Placed>("book").assert_one().attempts(), 2);
    assert_eq!(second.elapsed(), 4 * SECOND, "what was left of the retry's delay");
    assert_eq!(entries(&pool).await, [7]);
}

#[tokio::test]
async fn an_idempotency_key_expires_in_virtual_time() {
    let broker = Engine::Postgres.start(eventbus::builder().publish_only()).await;
    for wait in [DAY - SECOND, SECOND, SECOND] {
        broker.publish(placed(7)).idempotency_key("once").await.unwrap();
        broker.advance(wait).await;
    }
    broker.published::<Placed>().assert_count(2);
}

#[tokio::test]
async fn no_schema_is_left_even_by_a_test_that_ends_with_its_broker_running() {
    let database = PostgresDatabase::new().await;
    let (own, url) = (database.pool().await, database.url());
    let schemas = async || -> i64 {
        let count = "select count(*) from pg_namespace where nspname like 'eventbus%'";
        sqlx::query_scalar(count).fetch_one(&own).await.unwrap()
    };
    let on_a_url = shop(Bank::default()).test(&url).await.unwrap();
    assert_eq!(schemas().await, 2);
    drop(on_a_url);
    eventually("the schemas to go", async || schemas().await == 0).await;

    let another_test = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            booking(&ledger(&url).await).await.publish(placed(1)).await.unwrap()
        })
    };
    tokio::task::spawn_blocking(another_test).await.unwrap();
    assert_eq!(schemas().await, 0);
}
