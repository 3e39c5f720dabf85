//! A small service that builds with the last release and with today's. See `run`.

use std::env::var;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use eventbus::{Admin, Config, Delivery, Engine, Kafka, Registration, RetryDelay, event};
use sqlx::{AssertSqlSafe, Executor};

#[event(name = "order.placed.v1", key = customer)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Placed {
    id: i64,
    customer: i64,
}

/// The Kafka engine, if the environment has a prefix for its topics.
fn kafka(store: impl Engine) -> Option<Kafka> {
    let (brokers, prefix) = (var("EVENTBUS_TEST_KAFKA").ok()?, var("TOPIC_PREFIX").ok()?);
    Some(Kafka::new(&brokers, store).topic_prefix(prefix).partitions(3))
}

macro_rules! service {
    ($name:ident, $pool:ty, $connection:ty, $begin:literal) => {
        async fn $name(url: &str, command: &str) -> Result<()> {
            let pool = <$pool>::connect(url).await?;
            let count = async |what: &str| {
                let query = AssertSqlSafe(format!("select count(*) from {what}"));
                sqlx::query_scalar::<_, i64>(query).fetch_one(&pool).await
            };
            let config = Config::keyed().retry_delay(RetryDelay::fixed(Duration::from_millis(20)));
            let book = Registration::transactional(
                "book",
                config,
                |order: Delivery<Placed>, sql: &mut $connection| {
                    Box::pin(async move {
                        sqlx::query("insert into booking values ($1)")
                            .bind(order.id)
                            .execute(sql)
                            .await?;
                        ensure!(
                            order.id % 17 > 0 || order.metadata().attempt() > 1,
                            "not at first"
                        );
                        Ok(())
                    })
                },
            );
            let builder = eventbus::builder().lease(Duration::from_secs(3)).subscribe(book);
            let run = async |builder: eventbus::Builder| match kafka(pool.clone()) {
                Some(kafka) => builder.run(kafka).await,
                None => builder.run(pool.clone()).await,
            };
            match command {
                "prepare" => {
                    let tables =
                        "create table placed (id bigint); create table booking (id bigint)";
                    pool.execute(sqlx::raw_sql(tables)).await?;
                    run(builder).await?.stop().await?;
                }
                "worker" => run(builder).await?.until_signal().await?,
                "web" => {
                    let broker = run(builder.publish_only()).await?;
                    let mut terminate =
                        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
                    let mut id = i64::from(std::process::id()) << 32;
                    while tokio::time::timeout(Duration::from_millis(5), terminate.recv())
                        .await
                        .is_err()
                    {
                        id += 1;
                        let mut transaction = pool.begin_with($begin).await?;
                        sqlx::query("insert into placed values ($1)")
                            .bind(id)
                            .execute(&mut *transaction)
                            .await?;
                        let publish =
                            broker.publish_in(&mut transaction, Placed { id, customer: id % 50 });
                        match id % 3 {
                            0 => publish.await?,
                            1 => publish.idempotency_key(id.to_string()).await?,
                            _ => publish.at(std::time::UNIX_EPOCH).await?,
                        };
                        transaction.commit().await?;
                    }
                    broker.stop().await?;
                }
                // Waits for 200 more bookings, once anything is published.
                "progress" => {
                    let goal = count("booking").await? + 200;
                    for second in 0.. {
                        tokio::time::sleep(Duration::from_secs(1)).await;
                        if count("placed").await? == 0 || count("booking").await? >= goal {
                            break;
                        }
                        ensure!(second < 60, "the workers are stuck");
                    }
                }
                "check" => {
                    let report = match kafka(url) {
                        Some(kafka) => builder.check_deploy(kafka).await?,
                        None => builder.check_deploy(url).await?,
                    };
                    ensure!(report.is_safe(), "{report}");
                    println!("{report}");
                }
                "status" => {
                    let status = Admin::connect(url).await?.status().await?;
                    println!("{}, with {} workers", status.health, status.nodes);
                }
                "verify" => {
                    let broker = run(builder).await?;
                    broker.settled().await?;
                    let status = broker.admin().status().await?;
                    let (placed, booked) = (count("placed").await?, count("booking").await?);
                    let missing = count("placed where id not in (select id from booking)").await?;
                    ensure!(
                        (booked, missing) == (placed, 0),
                        "{placed} placed, {booked} booked, {missing} missing"
                    );
                    ensure!(
                        status.problems.is_empty() && status.consumers[0].backlog == 0,
                        "{status:?}"
                    );
                    println!("each of {placed} orders is booked once");
                    broker.stop().await?;
                }
                _ => bail!("{command:?} is no command"),
            }
            Ok(())
        }
    };
}

service!(on_sqlite, sqlx::SqlitePool, sqlx::SqliteConnection, "begin immediate");
service!(on_postgres, sqlx::PgPool, sqlx::PgConnection, "begin");

#[tokio::main]
async fn main() -> Result<()> {
    let [_, url, command] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("it takes a URL and a command")
    };
    if url.starts_with("sqlite") {
        on_sqlite(url, command).await
    } else {
        on_postgres(url, command).await
    }
}
