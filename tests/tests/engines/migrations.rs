//! Creating the tables, and refusing those that this binary cannot use.

use eventbus::Admin;

use crate::fixture::*;

async fn assert_works(rig: &Rig, migrates: bool) {
    let spy = Spy::new();
    let builder = rig.builder([spy.on_ticks("spy", Config::fifo())]);
    let broker = rig.try_run_on(builder, Some(rig.database()), migrates).await.unwrap();
    broker.publish(tick(1)).idempotency_key("k").at(SystemTime::UNIX_EPOCH).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [1]);
}

#[apply(durable)]
async fn with_migrations_off_it_waits_for_the_printed_script(rig: &Rig) {
    let database = rig.database();
    let refusal = rig.try_run_on(rig.builder([]), Some(database), false).await.unwrap_err();
    assert!(matches!(refusal, Error::StoredFormat(_)), "{refusal:?}");
    assert_mentions(refusal, &["no eventbus tables", "migration_sql"]);
    let script = match database.clone() {
        Database::Sqlite(pool) => eventbus::Sqlite::new(pool).migration_sql(),
        #[cfg(feature = "postgres")]
        Database::Postgres(pool) => eventbus::Postgres::new(pool).migration_sql(),
    };
    // It would fail if the refused start had created anything.
    database.execute(&script).await;
    assert_works(rig, false).await;
    rig.start([]).await;
}

#[apply(durable)]
async fn a_newer_format_is_refused_unless_it_says_that_this_binary_can_use_it(rig: &Rig) {
    let (database, meta) = (rig.database(), rig.database().table("meta"));
    rig.start([]).await.stop().await.unwrap();
    let upgrade = format!("update {meta} set format = 99, oldest_compatible_format = 98");
    database.execute(&upgrade).await;
    let refusal = rig.try_run(rig.builder([])).await.unwrap_err();
    assert_mentions(refusal, &["stored format 99", "upgrade eventbus-outbox"]);
    let refusal = Admin::connect(rig.site.url.as_str()).await.unwrap_err();
    assert!(matches!(refusal, Error::StoredFormat(_)), "{refusal:?}");

    database.execute(&format!("update {meta} set oldest_compatible_format = 1")).await;
    assert_works(rig, true).await;
    assert_eq!(database.numbers(&format!("select format from {meta}")).await, [99]);
}

#[apply(durable)]
async fn the_applications_tables_are_left_alone_whatever_their_names(rig: &Rig) {
    let (database, tables) = (rig.database(), ["meta", "log", "outbox", "_sqlx_migrations"]);
    // The test role is called `eventbus`, which puts the engine's schema first on its search path.
    let tables =
        tables.map(|it| format!("{}.{it}", if database.is_sqlite() { "main" } else { "public" }));
    for table in &tables {
        let create = format!("create table {table} (n bigint); insert into {table} values (7)");
        database.execute(&create).await;
    }
    assert_works(rig, true).await;
    for table in tables {
        assert_eq!(database.numbers(&format!("select * from {table}")).await, [7]);
    }
}

#[apply(sqlite_only)]
async fn sqlite_is_put_in_wal_mode_and_keeps_the_applications_version(rig: &Rig) {
    let database = rig.database();
    database.execute("pragma user_version = 42").await;
    assert_works(rig, true).await;
    let in_wal = "select count(*) from pragma_journal_mode where journal_mode = 'wal'";
    assert_eq!(database.numbers(in_wal).await, [1]);
    assert_eq!(database.numbers("pragma user_version").await, [42]);
}

#[apply(sqlite_only)]
async fn sqlite_runs_in_memory_too(rig: &Rig) {
    let (spy, database) = (Spy::new(), Database::at("sqlite::memory:", 4));
    let ledger = Ledger::create(&database).await;
    spy.fail(3, 1);
    let builder = rig.builder([ledger.booking("booking", hasty(Config::fifo()), &spy)]);
    let broker = rig.try_run_on(builder, Some(&database), true).await.unwrap();
    for n in 0..30 {
        broker.publish(tick(n)).await.unwrap();
    }
    broker.settled().await.unwrap();
    assert_eq!(ledger.take().await, numbers(0..30));
}

#[apply(sqlite_only)]
async fn a_path_that_holds_no_database_is_a_clear_error(rig: &Rig) {
    let refusal = rig.builder([]).run(format!("{}/no/folder.db", rig.site.url)).await.unwrap_err();
    assert_mentions(refusal, &["no/folder.db", "its folder exists"]);
    let (path, text) = (rig.site.url.trim_start_matches("sqlite://"), "some text\n".repeat(100));
    std::fs::write(path, &text).unwrap();
    assert_mentions(rig.try_run(rig.builder([])).await.unwrap_err(), &["not a database"]);
    assert_eq!(std::fs::read_to_string(path).unwrap(), text);
}
