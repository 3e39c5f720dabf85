//! What a transactional handler does to its transaction and its session stays with its event.

use std::time::Duration;

use eventbus::{Config, Delivery, Isolation, Postgres, Registration, RetryDelay};
use eventbus_tests::support::{Gate, PostgresDatabase, Recorder, Server, assert_mentions};
use sqlx::{AssertSqlSafe, Executor, PgConnection, PgPool};

use crate::fixture::*;
use crate::proxy::{Breakage, Proxy};

/// Runs each task's text as SQL, and then passes the gate unless the task is number 0.
fn scripted(config: Config, attempts: &Recorder<(u32, u32)>, gate: &Gate) -> Registration {
    let shared = (attempts.clone(), gate.clone());
    let config = config.retry_delay(RetryDelay::fixed(Duration::from_millis(5)));
    Registration::transactional(
        CONSUMER,
        config,
        move |task: Delivery<Task>, transaction: &mut PgConnection| {
            let (attempts, gate) = shared.clone();
            Box::pin(async move {
                transaction.execute(sqlx::raw_sql(AssertSqlSafe(task.text.as_str()))).await?;
                attempts.record((task.number, task.metadata().attempt()));
                if task.number > 0 {
                    gate.pass().await;
                }
                Ok::<_, sqlx::Error>(())
            })
        },
    )
}

fn open() -> Gate {
    let gate = Gate::closed();
    gate.open();
    gate
}

async fn with_effects(database: &PostgresDatabase) -> PgPool {
    let pool = database.pool().await;
    execute(&pool, CREATE_EFFECT).await;
    pool
}

#[tokio::test]
async fn a_local_setting_ends_with_its_event_however_many_wait() {
    let database = PostgresDatabase::new().await;
    let pool = with_effects(&database).await;
    let broker = node(&database, scripted(Config::fifo(), &Recorder::new(), &open())).await;
    let write = "insert into effect values (coalesce(current_setting('app.actor', true), ''))";
    let as_admin = format!("set local app.actor = 'admin'; {write}");
    let tasks = (0..100).map(|n| task_to(if n % 10 == 0 { &as_admin } else { write }, n));
    broker.publish_all(tasks).await.unwrap();
    settle(&broker).await;
    assert_eq!(number(&pool, "select count(*) from effect where text = 'admin'").await, 10);
    assert_eq!(number(&pool, "select count(distinct xmin::text) from effect").await, 100);
}

#[tokio::test]
async fn an_events_writes_are_committed_while_the_next_is_running() {
    let (database, attempts) = (PostgresDatabase::new().await, Recorder::new());
    let pool = with_effects(&database).await;
    let broker = node(&database, scripted(Config::fifo(), &attempts, &Gate::closed())).await;
    broker
        .publish_all([task_to("insert into effect values (0)", 0), task_to("select", 1)])
        .await
        .unwrap();
    attempts.wait_for(2).await;
    assert_eq!(number(&pool, "select text::bigint from effect for update nowait").await, 0);
}

#[tokio::test]
async fn a_handler_may_end_under_a_role_that_cannot_touch_the_engines_tables() {
    let server = Server::create("postgres", &[]).await;
    let superuser = PgPool::connect(&server.order("url", &["postgres"]).await).await.unwrap();
    execute(&superuser, "create role tenant; grant tenant to eventbus").await;
    let database = PostgresDatabase::on(server.address()).await;
    let pool = with_effects(&database).await;
    execute(&pool, "grant insert on effect to tenant").await;
    let handler = Registration::transactional(
        CONSUMER,
        Config::fifo().attempts(1),
        |it: Delivery<Task>, transaction: &mut PgConnection| {
            Box::pin(async move {
                let script = "set local role tenant; insert into effect values (current_user)";
                transaction.execute(sqlx::raw_sql(script)).await?;
                if it.number == 0 {
                    it.broker().publish(task(1)).await?;
                }
                anyhow::Ok(())
            })
        },
    );
    let broker = node(&database, handler).await;
    broker.publish(task(0)).await.unwrap();
    settle(&broker).await;
    assert_eq!(number(&pool, "select count(*) from effect where text = 'tenant'").await, 2);
}

#[tokio::test]
async fn serializable_handlers_that_conflict_run_again_with_no_attempt_spent() {
    let (database, attempts) = (PostgresDatabase::new().await, Recorder::new());
    let pool = with_effects(&database).await;
    let config = Config::unordered().workers(2).attempts(1).isolation(Isolation::Serializable);
    let gate = Gate::closed();
    let broker = node(&database, scripted(config, &attempts, &gate)).await;
    broker
        .publish_all([1, 2].map(|n| task_to("insert into effect select count(*) from effect", n)))
        .await
        .unwrap();
    attempts.wait_for(2).await;
    gate.open();
    settle(&broker).await;
    assert_eq!(effects(&pool).await, [0, 1]);
    assert!(attempts.all().len() > 2 && attempts.all().iter().all(|(_, attempt)| *attempt == 1));
}

#[tokio::test]
async fn a_handler_that_outlasts_the_servers_timeout_is_parked_and_told_why() {
    let (database, attempts) = (PostgresDatabase::new().await, Recorder::new());
    let (recorder, pool) = (attempts.clone(), database.pool().await);
    let watcher = pool.clone();
    let config =
        Config::fifo().attempts(3).retry_delay(RetryDelay::fixed(Duration::from_millis(5)));
    let idle = Registration::transactional(
        CONSUMER,
        config,
        move |task: Delivery<Task>, transaction: &mut PgConnection| {
            let (attempts, pool) = (recorder.clone(), watcher.clone());
            Box::pin(async move {
                attempts.record(task.metadata().attempt());
                let pid: i32 =
                    sqlx::query_scalar("select pg_backend_pid()").fetch_one(transaction).await?;
                let alive = format!("select count(*) from pg_stat_activity where pid = {pid}");
                while number(&pool, &alive).await > 0 {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                anyhow::Ok(())
            })
        },
    );
    let setting = "set idle_in_transaction_session_timeout = '1s'";
    execute(&pool, &format!("alter database {} {setting}", database.name())).await;
    let broker = node(&database, idle).await;
    broker.publish(task(0)).await.unwrap();
    settle(&broker).await;
    assert_eq!(attempts.all(), [1, 2, 3]);
    let letter = broker.find_exhausted(1).await.unwrap().remove(0);
    assert_mentions(letter.last_error, &["idle_in_transaction_session_timeout"]);
}

#[tokio::test]
async fn a_connection_that_goes_silent_at_the_commit_is_replaced() {
    let (database, attempts, gate) =
        (PostgresDatabase::new().await, Recorder::new(), Gate::closed());
    let (pool, proxy) = (with_effects(&database).await, Proxy::to(database.options()).await);
    let engine = Postgres::new(PgPool::connect_lazy_with(proxy.options()));
    let broker =
        start(builder().subscribe(scripted(Config::fifo(), &attempts, &gate)), engine).await;
    broker.publish(task_to("insert into effect values (1)", 1)).await.unwrap();
    attempts.wait_for(1).await;
    proxy.break_those_that_got("INSERT 0 1", Breakage::Stall);
    gate.open();
    settle(&broker).await;
    assert_eq!((effects(&pool).await, attempts.all().len()), (vec![1], 2));
}

#[tokio::test]
async fn a_key_that_a_rival_is_about_to_commit_gives_the_rivals_id() {
    let (database, ids) = (PostgresDatabase::new().await, Recorder::new());
    let pool = with_effects(&database).await;
    let recorder = ids.clone();
    let handler = Registration::transactional(
        CONSUMER,
        Config::fifo().attempts(1),
        move |it: Delivery<Task>, transaction: &mut PgConnection| {
            let ids = recorder.clone();
            Box::pin(async move {
                if it.number == 0 {
                    let id = it.broker().publish(task(2)).idempotency_key("k").await?;
                    sqlx::query("insert into effect values ($1)")
                        .bind(id.as_str())
                        .execute(transaction)
                        .await?;
                    ids.record(id);
                }
                anyhow::Ok(())
            })
        },
    );
    let broker = node(&database, handler).await;
    let mut rival = pool.begin().await.unwrap();
    let first = broker.publish_in(&mut rival, task(1)).idempotency_key("k").await.unwrap();
    broker.publish(task(0)).await.unwrap();
    ids.wait_for(1).await;
    rival.commit().await.unwrap();
    settle(&broker).await;
    let stored: Vec<String> =
        sqlx::query_scalar("select text from effect").fetch_all(&pool).await.unwrap();
    assert_eq!(stored, [first.as_str()]);
}
