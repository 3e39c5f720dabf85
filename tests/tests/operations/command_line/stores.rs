use eventbus::Postgres;
use eventbus_tests::support::{PostgresDatabase, Recorder, SqliteFile, server_variable};
use serde_json::json;
use sqlx::AssertSqlSafe;
use tokio::net::TcpSocket;

use super::program::Program;
use super::with_dead_letters;
use crate::shop::{recording, shop};
use crate::stores::Store;

on_each_store!(only_migrate_creates_the_tables, the_printed_sql_makes_a_store_that_works,);

const ALL_BUT_MIGRATE: [&[&str]; 7] = [
    &["status"],
    &["dead-letters", "list"],
    &["tail"],
    &["trace", "x"],
    &["pause", "x"],
    &["publish", "order.placed.v1", "{}"],
    &["dashboard", "--listen", "127.0.0.1:0"],
];

async fn execute(store: &Store, sql: &str) {
    let sql = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
    match store {
        Store::Sqlite(file) => drop(sql.execute(&file.pool().await).await.unwrap()),
        Store::Postgres(database) => drop(sql.execute(&database.pool().await).await.unwrap()),
    }
}

async fn only_migrate_creates_the_tables(store: Store) {
    execute(&store, "create table theirs (id int)").await;
    let program = Program::on(&store);
    for command in ALL_BUT_MIGRATE {
        program.run(command).await.failed(4, "has no eventbus tables");
    }
    program.run(&["status"]).await.failed(4, "eventbus migrate");
    for _again in 0..2 {
        assert_eq!(program.json(&["migrate"]).await, json!({ "up_to_date": true }));
    }
    assert_eq!(program.json(&["status"]).await["consumers"], json!([]));
    assert!(program.text(&["status"]).await.contains("No consumer is registered"));
}

async fn the_printed_sql_makes_a_store_that_works(store: Store) {
    let program = Program::on(&store);
    let sql = program.text(&["migrate", "--sql"]).await;
    assert_eq!(program.run(&["status"]).await.code, 4);
    execute(&store, &sql).await;
    program.text(&["publish", "order.placed.v1", "{}"]).await;
}

#[tokio::test]
async fn a_mistyped_sqlite_path_is_an_error_and_creates_no_file() {
    let file = SqliteFile::new();
    for url in [file.url(), file.url() + "?mode=rwc"] {
        for command in ALL_BUT_MIGRATE {
            Program(url.clone()).run(command).await.failed(4, "events.db");
        }
    }
    assert_eq!(file.path().parent().unwrap().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn reading_leaves_a_sqlite_file_as_it_was() {
    let file = SqliteFile::new();
    let (path, store) = (file.path(), Store::Sqlite(file));
    with_dead_letters(&store, &["sold out"]).await.stop().await.unwrap();
    let program = Program::on(&store);
    // The last connection to close folds the write-ahead log into the file.
    program.text(&["migrate"]).await;
    let before = std::fs::read(&path).unwrap();
    for command in [&["status"][..], &["dead-letters", "groups"], &["tail", "--no-follow"]] {
        program.text(command).await;
    }
    assert!(std::fs::read(&path).unwrap() == before);
}

#[tokio::test]
async fn the_url_option_outranks_the_environment() {
    let store = Store::sqlite();
    Program("memory:".to_owned()).text(&["--url", &store.url(), "migrate"]).await;
    Program("memory:".to_owned()).text(&["status", "--url", &store.url()]).await;
}

#[tokio::test]
async fn a_server_that_refuses_is_named_without_the_password() {
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = not_listening.local_addr().unwrap().to_string();
    let ending = Program(format!("postgres://shop:hunter2@{address}/shop")).run(&["status"]).await;
    assert!(!ending.stderr.contains("hunter2"));
    ending.failed(4, &address);
}

#[tokio::test]
async fn each_postgres_schema_is_a_store_of_its_own() {
    let database = PostgresDatabase::new().await;
    let (program, schema) = (Program(database.url()), "shop's events");
    program.text(&["migrate", "--schema", schema]).await;
    let engine = Postgres::new(database.pool().await).schema(schema).migrate(false);
    let broker = shop([recording("stock", &Recorder::new())]).run(engine).await.unwrap();
    assert_eq!(program.json(&["status", "--schema", schema]).await["consumers"][0]["id"], "stock");
    program.run(&["status"]).await.failed(4, "--schema");
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn it_works_through_pgbouncer() {
    let database = PostgresDatabase::new().await;
    let program = Program(database.url_through(&server_variable("EVENTBUS_TEST_PGBOUNCER")));
    let store = Store::Postgres(database);
    with_dead_letters(&store, &["sold out"]).await.stop().await.unwrap();
    assert_eq!(program.json(&["dead-letters", "resubmit", "--all"]).await["resubmitted"], 1);
    program.text(&["publish", "order.placed.v1", "{}"]).await;
    assert_eq!(program.consumer("stock").await["backlog"], 2);
}
