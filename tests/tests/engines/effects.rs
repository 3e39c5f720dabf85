//! Handlers whose writes commit with their acknowledgement.

use eventbus::{Metadata, Seek, State, consumer};

use crate::fixture::*;

/// Once paused, a consumer meets all that was published meanwhile at once.
async fn publish_as_a_backlog(broker: &Broker, id: &str, events: Vec<Tick>) {
    broker.admin().pause(id).await.unwrap();
    broker.publish_all(events).await.unwrap();
    broker.admin().resume(id).await.unwrap();
    broker.settled().await.unwrap();
}

#[apply(handlers)]
async fn each_event_is_booked_once_and_a_failed_attempt_leaves_nothing(harness: &Harness) {
    let ledger = Ledger::create(harness.database()).await;
    for (id, config) in orderings() {
        let spy = Spy::failing([7]);
        (0..90).step_by(13).for_each(|n| spy.fail(n, 2));
        let broker = harness.start([ledger.booking(id, hasty(config).attempts(3), &spy)]).await;
        publish_as_a_backlog(&broker, id, (0..90).map(|n| keyed(n % 4, n)).collect()).await;
        broker.stop().await.unwrap();

        let booked = ledger.take().await;
        assert_eq!(sorted(booked.clone()), numbers((0..90).filter(|n| *n != 7)), "{id}");
        assert_eq!((spy.attempts_at(7), spy.attempts_at(8)), (vec![1, 2, 3], vec![1]), "{id}");
        let key_is_sorted = |key| booked.iter().filter(|n| *n % 4 == key).is_sorted();
        assert!(id == "unordered" || (0..4).all(key_is_sorted), "{id}: {booked:?}");
        assert!(id != "fifo" || booked.is_sorted(), "{booked:?}");
    }
}

/// Books 30 events, of which `spoil` is run for number 11, and returns that one's last error.
async fn with_one_spoiler(
    harness: &Harness,
    config: Config,
    spoil: impl for<'c> Fn(Sql<'c>) -> BoxFuture<'c, Result<(), SqlError>>
    + Copy
    + Send
    + Sync
    + 'static,
) -> String {
    let ledger = Ledger::create(harness.database()).await;
    let config = hasty(config).attempts(2);
    let booking = harness.database().transactional("booking", config, move |tick, mut sql| {
        Box::pin(async move {
            Ledger::book(&mut sql, tick.n).await?;
            assert!(tick.n == 11 || tick.metadata().attempt() == 1, "an innocent attempt is spent");
            if tick.n == 11 {
                spoil(sql).await?;
            }
            Ok(())
        })
    });
    let broker = harness.start([booking]).await;
    publish_as_a_backlog(&broker, "booking", ticks(0..30)).await;
    assert_eq!(parked(&broker).await, [11]);
    assert_eq!(sorted(ledger.take().await), numbers((0..30).filter(|n| *n != 11)));
    let letter = broker.find_exhausted(1).await.unwrap().remove(0);
    assert_eq!(letter.attempts, 2);
    letter.last_error
}

async fn with_a_deferred_violation(harness: &Harness, config: Config) {
    const TABLES: &str = "create table parent (id bigint primary key);
        create table child (parent bigint references parent (id) deferrable initially deferred)";
    harness.database().execute(TABLES).await;
    let error = with_one_spoiler(harness, config, |mut sql| {
        Box::pin(async move { sql.execute("insert into child values (1)").await })
    });
    assert_mentions(error.await.to_lowercase(), &["foreign key"]);
}

#[apply(handlers)]
async fn a_deferred_constraint_fails_only_its_own_event_in_a_queue(harness: &Harness) {
    with_a_deferred_violation(harness, Config::fifo()).await;
}

#[apply(handlers)]
async fn a_deferred_constraint_fails_only_its_own_event_among_workers(harness: &Harness) {
    with_a_deferred_violation(harness, Config::keyed()).await;
}

#[apply(handlers)]
async fn a_statement_that_fails_undoes_only_its_own_event(harness: &Harness) {
    let error = with_one_spoiler(harness, Config::fifo(), |mut sql| {
        Box::pin(async move { sql.execute("insert into nowhere values (1)").await })
    });
    assert_mentions(error.await, &["nowhere"]);
}

#[apply(handlers)]
async fn a_panic_undoes_only_its_own_event(harness: &Harness) {
    let error = with_one_spoiler(harness, Config::fifo(), |_| Box::pin(async { panic!("oh no") }));
    assert_mentions(error.await, &["panicked: oh no"]);
}

#[apply(handlers)]
async fn a_handler_that_rolls_back_by_itself_fails_only_its_own_event(harness: &Harness) {
    let error = with_one_spoiler(harness, Config::fifo(), |mut sql| {
        Box::pin(async move { sql.execute("rollback").await })
    });
    assert_mentions(error.await, &["transaction"]);
}

#[apply(handlers)]
async fn a_worker_that_rolls_back_by_itself_is_not_taken_to_have_succeeded(harness: &Harness) {
    let error = with_one_spoiler(harness, Config::keyed(), |mut sql| {
        Box::pin(async move { sql.execute("rollback").await })
    });
    assert_mentions(error.await, &["transaction"]);
}

#[cfg(feature = "postgres")]
#[apply(postgres_handlers)]
async fn an_error_that_the_handler_swallows_still_fails_its_event(harness: &Harness) {
    let error = with_one_spoiler(harness, Config::keyed(), |mut sql| {
        Box::pin(async move { sql.execute("select 1 / 0").await.or(Ok(())) })
    });
    assert_mentions(error.await, &["transaction is aborted"]);
}

#[apply(cancellable)]
async fn a_timeout_in_the_middle_of_a_query_frees_its_locks(harness: &Harness) {
    const ENDLESS: &str = "with recursive up (n) as (select 1 union all select n from up) \
        select count(*) from up";
    let sleep = if harness.database().is_sqlite() { ENDLESS } else { "select pg_sleep(3600)" };
    let config = Config::fifo().timeout(Duration::from_secs(3));
    let error = with_one_spoiler(harness, config, move |mut sql| {
        Box::pin(async move { sql.execute(sleep).await })
    });
    assert_mentions(error.await, &["timed out"]);
}

#[apply(handlers)]
async fn a_resubmitted_event_is_booked_and_a_replay_books_again(harness: &Harness) {
    let (ledger, spy) = (Ledger::create(harness.database()).await, Spy::failing([1]));
    let broker = harness.start([ledger.booking("booking", Config::fifo().attempts(1), &spy)]).await;
    publish_as_a_backlog(&broker, "booking", ticks(0..3)).await;
    spy.mend(1);
    broker.resubmit(&broker.find_exhausted(1).await.unwrap()[0].reference).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(ledger.take().await, [0, 2, 1]);
    broker.admin().seek("booking", Seek::Earliest).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(ledger.take().await, [0, 1, 2]);
}

#[apply(handlers)]
async fn a_filter_is_asked_once_about_each_event_and_what_it_rejects_is_not_booked(
    harness: &Harness,
) {
    let ledger = Ledger::create(harness.database()).await;
    for (id, config) in orderings() {
        let asked = Recorder::new();
        let ask = asked.clone();
        let config = config.filter(move |tick: &Tick| {
            ask.record(tick.n);
            tick.n.is_multiple_of(5)
        });
        let broker = harness.start([ledger.booking(id, config, &Spy::new())]).await;
        broker.publish(keyed(0, 1)).await.unwrap();
        broker.settled().await.unwrap();
        publish_as_a_backlog(&broker, id, vec![keyed(0, 2), keyed(0, 5), keyed(0, 6)]).await;
        broker.stop().await.unwrap();
        assert_eq!((ledger.take().await, sorted(asked.all())), (vec![5], vec![1, 2, 5, 6]), "{id}");
    }
}

#[apply(sql)]
async fn acknowledgements_do_not_pile_up(harness: &Harness) {
    let (ledger, spy) = (Ledger::create(harness.database()).await, Spy::new());
    spy.fail(3, 1);
    let broker = harness.start([ledger.booking("booking", hasty(Config::keyed()), &spy)]).await;
    publish_as_a_backlog(&broker, "booking", ticks(0..20)).await;
    assert_eq!(ledger.take().await.len(), 20);
    assert_eq!(harness.database().count("acknowledgement").await, 0);
}

async fn book_batch(
    ticks: &[Tick],
    about: &[Metadata],
    spy: &Spy,
    mut sql: Sql<'_>,
) -> Result<(), Failure> {
    for (tick, about) in ticks.iter().zip(about) {
        Ledger::book(&mut sql, tick.n).await?;
        spy.clone().handle(tick.n, about.attempt()).await?;
    }
    Ok(())
}

#[consumer(id = "batch-on-sqlite", batch = 8, attempts = 2, retry_delay = "1ms")]
async fn batch_on_sqlite(
    ticks: &[Tick],
    about: &[Metadata],
    spy: State<Spy>,
    connection: &mut sqlx::SqliteConnection,
) -> Result<(), Failure> {
    book_batch(ticks, about, &spy, Sql::Sqlite(connection)).await
}

#[cfg(feature = "postgres")]
#[consumer(id = "batch-on-postgres", batch = 8, attempts = 2, retry_delay = "1ms")]
async fn batch_on_postgres(
    ticks: &[Tick],
    about: &[Metadata],
    spy: State<Spy>,
    connection: &mut sqlx::PgConnection,
) -> Result<(), Failure> {
    book_batch(ticks, about, &spy, Sql::Postgres(connection)).await
}

#[apply(durable)]
async fn a_batch_is_booked_whole_or_not_at_all(harness: &Harness) {
    let (ledger, spy) = (Ledger::create(harness.database()).await, Spy::failing([13]));
    let id = if harness.database().is_sqlite() { "batch-on-sqlite" } else { "batch-on-postgres" };
    let broker = harness.run(harness.builder([]).only([id]).state(spy)).await;
    publish_as_a_backlog(&broker, id, ticks(0..30)).await;
    assert_eq!(ledger.take().await, numbers((0..30).filter(|n| *n != 13)));
    assert_eq!(parked(&broker).await, [13]);
}

#[apply(memory_only)]
async fn memory_refuses_a_handler_that_takes_a_connection(harness: &Harness) {
    let builder = harness.builder([]).only(["batch-on-sqlite"]).state(Spy::new());
    let refusal = harness.try_run(builder).await.unwrap_err();
    assert_mentions(refusal, &["batch-on-sqlite", "SQLite connection", "memory engine cannot"]);
}

#[cfg(feature = "postgres")]
#[apply(durable)]
async fn a_handler_that_takes_another_databases_connection_is_refused(harness: &Harness) {
    let id = if harness.database().is_sqlite() { "batch-on-postgres" } else { "batch-on-sqlite" };
    let refusal =
        harness.try_run(harness.builder([]).only([id]).state(Spy::new())).await.unwrap_err();
    assert_mentions(refusal, &[id, "SQLite", "PostgreSQL", "cannot commit"]);
}

#[eventbus::consumer(id = "isolated", isolation = serializable)]
async fn isolated(_: &Tick, _: &mut sqlx::SqliteConnection) {}

#[apply(sqlite_only)]
async fn isolation_needs_a_handler_that_takes_a_connection(harness: &Harness) {
    harness.run(harness.builder([]).only(["isolated"])).await;
    let plain =
        Spy::new().on_ticks("plain", Config::fifo().isolation(eventbus::Isolation::Serializable));
    assert_mentions(
        harness.try_run(harness.builder([plain])).await.unwrap_err(),
        &["`isolation` needs"],
    );
}
