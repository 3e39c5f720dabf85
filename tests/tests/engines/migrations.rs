//! Creating the tables, and refusing those that this binary cannot use.

use eventbus::Admin;

use crate::fixture::*;

async fn assert_works(harness: &Harness, migrates: bool) {
    let spy = Spy::new();
    let builder = harness.builder([spy.on_ticks("spy", Config::fifo())]);
    let broker = harness.try_run_on(builder, Some(harness.database()), migrates).await.unwrap();
    broker.publish(tick(1)).idempotency_key("k").at(SystemTime::UNIX_EPOCH).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [1]);
}

#[apply(durable)]
async fn with_migrations_off_it_waits_for_the_printed_script(harness: &Harness) {
    let database = harness.database();
    let refusal = harness.try_run_on(harness.builder([]), Some(database), false).await.unwrap_err();
    assert!(matches!(refusal, Error::StoredFormat(_)), "{refusal:?}");
    assert_mentions(refusal, &["no eventbus tables", "migration_sql"]);
    let script = match database.pool.clone() {
        Pool::Sqlite(pool) => eventbus::Sqlite::new(pool).migration_sql(),
        #[cfg(feature = "postgres")]
        Pool::Postgres(pool) => eventbus::Postgres::new(pool).migration_sql(),
        #[cfg(feature = "libraries")]
        _ => unreachable!(),
    };
    // It would fail if the refused start had created anything.
    database.execute(&script).await;
    assert_works(harness, false).await;
    harness.start([]).await;
}

#[apply(durable)]
async fn a_newer_format_is_refused_unless_it_says_that_this_binary_can_use_it(harness: &Harness) {
    let (database, meta) = (harness.database(), harness.database().table("meta"));
    harness.start([]).await.stop().await.unwrap();
    let upgrade = format!("update {meta} set format = 99, oldest_compatible_format = 98");
    database.execute(&upgrade).await;
    let refusal = harness.try_run(harness.builder([])).await.unwrap_err();
    assert_mentions(refusal, &["stored format 99", "upgrade eventbus-outbox"]);
    let refusal = Admin::connect(harness.site.url.as_str()).await.unwrap_err();
    assert!(matches!(refusal, Error::StoredFormat(_)), "{refusal:?}");

    database.execute(&format!("update {meta} set oldest_compatible_format = 1")).await;
    assert_works(harness, true).await;
    assert_eq!(database.numbers(&format!("select format from {meta}")).await, [99]);
}

#[apply(durable)]
async fn the_applications_tables_are_left_alone_whatever_their_names(harness: &Harness) {
    let (database, tables) = (harness.database(), ["meta", "log", "outbox", "_sqlx_migrations"]);
    // The test role is called `eventbus`, which puts the engine's schema first on its search path.
    let tables =
        tables.map(|it| format!("{}.{it}", if database.is_sqlite() { "main" } else { "public" }));
    for table in &tables {
        let create = format!("create table {table} (n bigint); insert into {table} values (7)");
        database.execute(&create).await;
    }
    assert_works(harness, true).await;
    for table in tables {
        assert_eq!(database.numbers(&format!("select * from {table}")).await, [7]);
    }
}

#[apply(sqlite_only)]
async fn sqlite_is_put_in_wal_mode_and_keeps_the_applications_version(harness: &Harness) {
    let database = harness.database();
    database.execute("pragma user_version = 42").await;
    assert_works(harness, true).await;
    let in_wal = "select count(*) from pragma_journal_mode where journal_mode = 'wal'";
    assert_eq!(database.numbers(in_wal).await, [1]);
    assert_eq!(database.numbers("pragma user_version").await, [42]);
}

#[apply(sqlite_only)]
async fn sqlite_runs_in_memory_too(harness: &Harness) {
    let (spy, database) = (Spy::new(), Database::at("sqlite::memory:", 4));
    let ledger = Ledger::create(&database).await;
    spy.fail(3, 1);
    let builder = harness.builder([ledger.booking("booking", hasty(Config::fifo()), &spy)]);
    let broker = harness.try_run_on(builder, Some(&database), true).await.unwrap();
    for n in 0..30 {
        broker.publish(tick(n)).await.unwrap();
    }
    broker.settled().await.unwrap();
    assert_eq!(ledger.take().await, numbers(0..30));
}

#[apply(sqlite_only)]
async fn a_path_that_holds_no_database_is_a_clear_error(harness: &Harness) {
    let refusal =
        harness.builder([]).run(format!("{}/no/folder.db", harness.site.url)).await.unwrap_err();
    assert_mentions(refusal, &["no/folder.db", "its folder exists"]);
    let (path, text) =
        (harness.site.url.trim_start_matches("sqlite://"), "some text\n".repeat(100));
    std::fs::write(path, &text).unwrap();
    assert_mentions(harness.try_run(harness.builder([])).await.unwrap_err(), &["not a database"]);
    assert_eq!(std::fs::read_to_string(path).unwrap(), text);
}

#[apply(sqlite_only)]
async fn a_setting_that_keeps_the_engine_out_of_sqlite_is_named(harness: &Harness) {
    use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteLockingMode};
    let file = harness.site.url.parse::<SqliteConnectOptions>().unwrap().create_if_missing(true);
    for (options, setting) in [
        (file.clone().journal_mode(SqliteJournalMode::Delete), "`journal_mode`"),
        (file.locking_mode(SqliteLockingMode::Exclusive), "`locking_mode"),
    ] {
        let pool = sqlx::SqlitePool::connect_with(options).await.unwrap();
        assert_mentions(harness.builder([]).run(pool.clone()).await.unwrap_err(), &[setting]);
        pool.close().await;
    }
}
