//! Small pools, and PgBouncer.

use eventbus::{Config, Postgres, RetryDelay};
use eventbus_tests::support::{
    Gate, Logs, PostgresDatabase, Recorder, TEST_TIMEOUT, server_variable,
};
use futures_util::future::try_join_all;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Executor, PgPool};
use tokio::time::{Duration, Instant, sleep};

use crate::fixture::*;

#[tokio::test]
async fn handlers_that_use_up_a_pool_of_two_all_finish_and_starve_no_lease() {
    const TASKS: u32 = 24;
    let database = PostgresDatabase::new().await;
    let (observer, connected, gate) = (database.pool().await, Recorder::new(), Gate::closed());
    execute(&observer, CREATE_EFFECT).await;
    let pool = PgPoolOptions::new().max_connections(2).acquire_timeout(TEST_TIMEOUT);
    let pool = pool.connect_lazy_with(database.options());
    let config = Config::unordered().workers(8).attempts(1);
    let state = (pool.clone(), connected.clone(), gate.clone());
    let greedy = consumer(config.clone(), state, async |task, (pool, connected, gate)| {
        let mut connection = pool.acquire().await?;
        connected.record(task.number);
        gate.pass().await;
        Ok(connection.execute("select 1").await.map(drop)?)
    });
    let node = builder().subscribe(greedy).subscribe(writing("writer", config));
    let broker = start(node, Postgres::new(pool)).await;
    broker.publish_all((0..TASKS).map(task)).await.unwrap();

    connected.wait_for(2).await;
    let end = Instant::now() + 2 * LEASE;
    while Instant::now() < end {
        assert_eq!(
            number(&observer, "select count(*) from eventbus.node where expires_at > now()").await,
            1
        );
        sleep(LEASE / 20).await;
    }
    until(&observer, &format!("select count(*) = {TASKS} from effect")).await;
    assert_eq!(connected.all().len(), 2);

    gate.open();
    settle(&broker).await;
    assert_eq!(sorted(connected.all()), Vec::from_iter(0..TASKS));
    assert!(broker.find_exhausted(1).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_node_opens_five_connections_of_its_own_and_one_per_transactional_worker() {
    const WORKERS: usize = 3;
    let database = PostgresDatabase::new().await;
    let observer = database.pool().await;
    execute(&observer, CREATE_EFFECT).await;
    let mut node = builder().subscribe(writing("writer", Config::keyed().workers(WORKERS)));
    for id in 0..8 {
        let idle = |_: eventbus::Delivery<Task>| async {};
        node = node.subscribe(eventbus::Registration::new(
            format!("idle-{id}"),
            Config::keyed(),
            idle,
        ));
    }
    let pool = PgPool::connect_lazy_with(database.options().application_name("eventbus node"));
    let (broker, publisher) = (start(node, Postgres::new(pool)).await, publisher(&database).await);
    publisher.publish_all((0..300).map(task)).await.unwrap();
    settle(&broker).await;

    // Pools keep what they have opened, so this is the most that there ever were.
    let open = "select count(*) from pg_stat_activity
        where datname = current_database() and application_name like 'eventbus %'";
    let open = number(&observer, open).await as usize;
    assert!((3..=5 + WORKERS).contains(&open), "{open} connections");
}

/// The settings that docs/production.md gives for the PgBouncer at hand.
fn through_pgbouncer(database: &PostgresDatabase) -> (PgPool, Postgres) {
    let version = server_variable("EVENTBUS_TEST_PGBOUNCER_VERSION");
    let version: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    let prepares = version >= vec![1, 21];
    let url = database.url_through(&server_variable("EVENTBUS_TEST_PGBOUNCER"));
    let options: PgConnectOptions = url.parse().unwrap();
    let options = if prepares { options } else { options.statement_cache_capacity(0) };
    let pool = PgPool::connect_lazy_with(options);
    (pool.clone(), Postgres::new(pool).notify(false).prepared_statements(prepares))
}

#[tokio::test]
async fn two_nodes_work_behind_pgbouncer_in_transaction_mode() {
    const TASKS: u32 = 200;
    let logs = Logs::capture();
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let direct = database.pool().await;
    execute(&direct, CREATE_EFFECT).await;
    let start_node = async |name: &'static str| {
        let config = Config::keyed().attempts(2).retry_delay(RetryDelay::fixed(Duration::ZERO));
        let fussy = consumer(config, seen.clone(), move |task, seen| async move {
            anyhow::ensure!(task.text != "fail", "on purpose");
            seen.record((name, task.number));
            Ok(())
        });
        let (pool, engine) = through_pgbouncer(&database);
        // The four server connections are shared by all, and a lease must not wait long for one.
        let node = builder().lease(TEST_TIMEOUT).retention(Duration::ZERO).subscribe(fussy);
        (pool, start(node.subscribe(writing("writer", Config::keyed().attempts(1))), engine).await)
    };
    // Both migrate the empty database at once.
    let nodes = <[_; 2]>::from(tokio::join!(start_node("first"), start_node("second")));
    await_shares(&direct, &[32, 32]).await;

    let publish = async |number: u32| {
        let (pool, broker) = &nodes[number as usize % 2];
        match number % 5 {
            0 => drop(broker.publish(task(number)).await?),
            1 => drop(broker.publish(task(number)).idempotency_key(number.to_string()).await?),
            _ => {
                let mut transaction = pool.begin().await?;
                sqlx::query("select $1").bind(1).execute(&mut *transaction).await?;
                broker.publish_in(&mut transaction, task(number)).await?;
                transaction.commit().await?;
            }
        }
        anyhow::Ok(())
    };
    try_join_all((0..TASKS).map(publish)).await.unwrap();
    let (first, second) = (&nodes[0].1, &nodes[1].1);
    let delayed = first.publish(task(0)).delay(ENDLESS).await.unwrap();
    assert!(second.cancel(&delayed).await.unwrap());
    first.publish(task_to("fail", TASKS)).await.unwrap();
    settle(first).await;
    first.health().await.unwrap();
    first.stop().await.unwrap();
    let parked = second.find_exhausted(9).await.unwrap();
    assert_eq!(parked.iter().map(|it| it.attempts).collect::<Vec<_>>(), [2]);
    assert!(second.resubmit(&parked[0].reference).await.unwrap());
    settle(second).await;
    until(&direct, "select count(*) = 0 from eventbus.log").await;

    let (names, numbers): (Vec<_>, Vec<_>) = seen.all().into_iter().unzip();
    assert!(names.contains(&"first") && names.contains(&"second"));
    assert_eq!(sorted(numbers), Vec::from_iter(0..TASKS));
    assert_eq!(effects(&direct).await, Vec::from_iter(0..=TASKS));
    // Retrying would hide a statement that reaches the wrong server connection now and then.
    assert_eq!(logs.containing("error returned from database"), [""; 0]);
}
