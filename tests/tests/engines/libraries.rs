//! What only libraries other than the engine's own can get wrong.

use std::sync::{Arc, Mutex};

use diesel_async::{AnsiTransactionManager, AsyncPgConnection, TransactionManager as _};
use eventbus::{Isolation, consumer};
use sea_orm::{DatabaseTransaction, TransactionTrait as _};

use crate::fixture::*;

#[consumer(id = "on-tokio-postgres")]
async fn on_tokio_postgres(
    tick: &Tick,
    tx: &tokio_postgres::Transaction<'_>,
) -> Result<(), SqlError> {
    Ledger::book(&mut Sql::TokioPostgres(tx), tick.n).await
}

#[consumer(id = "on-diesel", batch = 10)]
async fn on_diesel(ticks: &[Tick], connection: &mut AsyncPgConnection) -> Result<(), SqlError> {
    Ledger::book(&mut Sql::DieselAsync(connection), ticks[0].n + 10).await
}

#[consumer(id = "on-sea-orm", isolation = serializable)]
async fn on_sea_orm(tick: &Tick, tx: &DatabaseTransaction) -> Result<(), SqlError> {
    Ledger::book(&mut Sql::SeaOrm(tx), tick.n + 20).await
}

#[apply(postgres_only)]
async fn each_handler_takes_its_librarys_transaction_from_its_own_pool(harness: &Harness) {
    let ledger = Ledger::create(harness.database()).await;
    let builder = || harness.builder([]).only(["on-tokio-postgres", "on-diesel", "on-sea-orm"]);
    let refusal = harness.try_run(builder()).await.unwrap_err();
    let types = ["`tokio_postgres::Transaction`", "AsyncPgConnection", "DatabaseTransaction"];
    assert_mentions(refusal, &[&types[..], &["`.connections(…)`"]].concat());

    let lend = |builder, library| Pool::new(library, &harness.site.url, 1).lend(builder);
    let twice = [Library::DieselAsync, Library::DieselAsyncOnBb8].into_iter().fold(builder(), lend);
    assert_mentions(harness.try_run(twice).await.unwrap_err(), &["another pool", "keep one"]);

    let all = [Library::TokioPostgres, Library::DieselAsync, Library::SeaOrm];
    let broker = harness.run(all.into_iter().fold(builder(), lend)).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(sorted(ledger.take().await), [1, 11, 21]);
}

#[apply(memory_only)]
async fn memory_refuses_a_handler_of_any_library(harness: &Harness) {
    let refusal = harness.try_run(harness.builder([]).only(["on-sea-orm"])).await.unwrap_err();
    assert_mentions(refusal, &["DatabaseTransaction", "memory engine cannot"]);
}

#[apply(sql)]
async fn a_pool_on_another_database_is_refused_at_the_start(harness: &Harness) {
    for kind in [Kind::Sqlite, Kind::Postgres] {
        let (site, _owner) = kind.provide().await;
        let builder = Pool::new(Library::SeaOrm, &site.url, 1).lend(harness.builder([]));
        let refusal = harness.try_run(builder).await.unwrap_err();
        assert!(matches!(refusal, Error::Setup { .. }));
        assert_mentions(refusal, &["`.connections(…)`", "the broker's own database"]);
    }
}

#[apply(postgres_handlers)]
async fn a_conflict_of_serializable_transactions_spends_no_attempt(harness: &Harness) {
    let database = harness.database();
    database.execute("create table total (n bigint); insert into total values (0)").await;
    let config = Config::unordered().workers(3).attempts(1).isolation(Isolation::Serializable);
    let adding = database.transactional("adding", config, |_, mut sql| {
        Box::pin(async move {
            // Below repeatable read, this would lose additions.
            let add = "update total set n = (select n + 1 from total, pg_sleep(0.01))";
            Ok(sql.execute(add).await?)
        })
    });
    let broker = harness.start([adding]).await;
    broker.publish_all(ticks(0..12)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(database.numbers("select n from total").await, [12]);
}

#[apply(postgres_handlers)]
async fn a_handler_whose_lane_has_changed_hands_commits_nothing(harness: &Harness) {
    let (ledger, spy) = (Ledger::create(harness.database()).await, Spy::new());
    let gate = spy.block(None);
    let broker = harness.start([ledger.booking("booking", Config::fifo(), &spy)]).await;
    broker.publish(tick(1)).await.unwrap();
    spy.begun.wait_for(1).await;
    harness.database().execute("update eventbus.lane set token = token + 1, holder = null").await;
    gate.open();
    broker.settled().await.unwrap();
    assert!(spy.calls().len() > 1, "the first call has counted");
    assert_eq!(ledger.take().await, [1]);
}

#[apply(sql)]
async fn a_nested_transaction_of_sea_orm_keeps_the_order_and_cannot_swallow_the_commit(
    harness: &Harness,
) {
    let database = Database::through(Library::SeaOrm, &harness.site.url, 2);
    let (ledger, spy, kept) =
        (Ledger::create(&database).await, Spy::new(), Arc::new(Mutex::new(None)));
    let keeper = kept.clone();
    let nesting = database.transactional("nesting", Config::fifo(), move |tick, mut sql| {
        let keeper = keeper.clone();
        Box::pin(async move {
            let (Sql::SeaOrm(outer), broker) = (&sql, tick.broker()) else { unreachable!() };
            let mut nested = outer.begin().await?;
            broker.publish(Echo::of(1)).await?;
            broker.publish_in(&mut nested, Echo::of(2)).await?;
            *keeper.lock().unwrap() = Some(nested);
            Ok(Ledger::book(&mut sql, tick.n).await?)
        })
    });
    let builder = harness.builder([nesting, spy.on_echoes("echoes", Config::fifo())]);
    let broker = harness.try_run_on(builder, Some(&database), true).await.unwrap();
    broker.publish(tick(7)).await.unwrap();
    broker.settled().await.unwrap();
    kept.lock().unwrap().take();
    assert_eq!((ledger.take().await, spy.calls()), (vec![7], vec![1, 2]));
}

#[apply(postgres_only)]
async fn an_unfinished_nested_transaction_of_diesel_fails_the_attempt(harness: &Harness) {
    let database = Database::through(Library::DieselAsync, &harness.site.url, 2);
    let nesting = database.transactional("nesting", Config::fifo().attempts(1), |_, sql| {
        let Sql::DieselAsync(connection) = sql else { unreachable!() };
        Box::pin(async move { Ok(AnsiTransactionManager::begin_transaction(connection).await?) })
    });
    let broker =
        harness.try_run_on(harness.builder([nesting]), Some(&database), true).await.unwrap();
    broker.publish(tick(7)).await.unwrap();
    broker.settled().await.unwrap();
    assert_mentions(&broker.find_exhausted(1).await.unwrap()[0].last_error, &["unfinished"]);
}

#[test]
fn the_manual_shows_the_adapters_that_are_tested() {
    let manual = include_str!("../../../docs/database-libraries.md");
    for adapter in [
        include_str!("../../../examples/libraries/adapters/sqlx08.rs"),
        include_str!("../../../examples/libraries/adapters/rusqlite.rs"),
    ] {
        assert!(manual.contains(&adapter[adapter.find("use eventbus").unwrap()..]));
    }
}
