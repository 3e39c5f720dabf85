//! Where the tables live, and who may touch them.

use std::time::Duration;

use eventbus::{Config, Error, Postgres};
use eventbus_tests::support::{PostgresDatabase, Recorder, Server, assert_mentions, output_of};
use sqlx::PgPool;

use crate::fixture::*;

#[tokio::test]
async fn buses_with_odd_schema_names_share_a_database_and_nothing_else() {
    let longest = "ü".repeat(31) + "x";
    let names = [
        "eventbus",
        "EventBus",
        "select",
        "7 days",
        r#"a"; drop table effect; --"#,
        r"it's $$ \ %s $1 /*",
        "eventbus.{schema}{given}{channel}",
        "événements 🚌\n",
        &longest,
    ];
    let database = PostgresDatabase::new().await;
    let pool = database.pool().await;
    execute(&pool, CREATE_EFFECT).await;

    let mut buses = Vec::new();
    for name in names {
        let seen = Recorder::new();
        let node = builder().subscribe(recording(Config::fifo(), &seen));
        let node = node.subscribe(writing("writer", Config::fifo()));
        buses.push((start(node, Postgres::new(pool.clone()).schema(name)).await, seen));
    }
    for (number, ((broker, _), name)) in (0..).zip(buses.iter().zip(names)) {
        broker.publish(task(number)).idempotency_key("the same").await.unwrap();
        let call = format!(
            r#"select "{}".publish('task.set.v1', $1, due_at => now())"#,
            name.replace('"', "\"\"")
        );
        let payload = serde_json::to_string(&task(number + 100)).unwrap();
        sqlx::query(sqlx::AssertSqlSafe(call)).bind(payload).execute(&pool).await.unwrap();
    }
    for (number, (broker, seen)) in (0..).zip(&buses) {
        settle(broker).await;
        assert_eq!(seen.all(), [number, number + 100]);
        broker.stop().await.unwrap();
    }
    assert_eq!(effects(&pool).await.len(), 2 * names.len());

    let schemas = "select distinct schemaname::text from pg_tables where tableowner = current_user and tablename <> 'effect'";
    let mut schemas: Vec<String> = sqlx::query_scalar(schemas).fetch_all(&pool).await.unwrap();
    let mut names = names.to_vec();
    schemas.sort();
    names.sort_unstable();
    assert_eq!(schemas, names);
}

#[tokio::test]
async fn a_schema_name_that_postgresql_would_cut_or_refuse_is_a_setup_error() {
    let database = PostgresDatabase::new().await;
    let pool = database.pool().await;
    for name in ["", "nul\0", &"x".repeat(64), &"ü".repeat(32), "pg_events"] {
        let also_wrong = builder().lease(Duration::ZERO);
        let error = also_wrong.run(Postgres::new(pool.clone()).schema(name)).await.err();
        let has_both = matches!(&error, Some(Error::Setup { problems, .. }) if problems.len() == 2);
        assert!(has_both, "{name:?} gives {error:?}");
    }
}

/// The grants that docs/production.md gives, so that the page cannot go wrong unnoticed.
fn documented_grants() -> String {
    let page = include_str!("../../../docs/production.md");
    let is_grant = |line: &&str| line.starts_with("grant ") || line.starts_with("alter default ");
    let grants: Vec<_> = page.lines().filter(is_grant).collect();
    assert!(!grants.is_empty());
    grants.join("\n")
}

async fn connect_as(server: &Server, role: &str) -> PgPool {
    PgPool::connect(&server.order("url", &[role]).await).await.unwrap()
}

#[tokio::test]
async fn roles_with_only_the_documented_grants_can_migrate_run_and_publish() {
    let server = Server::create("postgres", &[]).await;
    let superuser = connect_as(&server, "postgres").await;
    let roles =
        "create role schema_owner login; create role worker login; create role billing login;
        create schema eventbus authorization schema_owner;
        create table effect (text text); grant all on effect to worker";
    execute(&superuser, roles).await;

    // It owns its schema, and may create no other.
    let owner = connect_as(&server, "schema_owner").await;
    execute(&owner, "alter default privileges revoke execute on functions from public").await;
    start(builder().publish_only(), Postgres::new(owner.clone())).await.stop().await.unwrap();
    execute(&owner, &documented_grants()).await;

    let node = builder().retention(Duration::ZERO).subscribe(writing(CONSUMER, Config::keyed()));
    let broker =
        start(node, Postgres::new(connect_as(&server, "worker").await).migrate(false)).await;
    broker.publish(task(1)).idempotency_key("one").await.unwrap();
    let billing = connect_as(&server, "billing").await;
    for (number, options) in [(2, ""), (3, ", due_at => now(), idempotency_key => 'three'")] {
        let payload = serde_json::to_string(&task(number)).unwrap();
        execute(&billing, &format!("select eventbus.publish('task.set.v1', '{payload}'{options})"))
            .await;
    }
    settle(&broker).await;
    assert_eq!(effects(&superuser).await, [1, 2, 3]);
    until(&superuser, "select count(*) = 0 from eventbus.log").await;
    assert!(sqlx::query("select from eventbus.log").execute(&billing).await.is_err());
    assert_eq!(
        number(&superuser, "select count(*) from pg_extension where extname <> 'plpgsql'").await,
        0
    );
}

#[tokio::test]
async fn a_migration_grants_the_new_tables_to_those_who_have_the_old() {
    let server = Server::create("postgres", &[]).await;
    let (superuser, url) =
        (connect_as(&server, "postgres").await, server.order("url", &["postgres"]).await);
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/stores/format-1.sql");
    output_of(postgres_program("psql").args(["--no-psqlrc", "--dbname", &url, "--file", sample]))
        .await;
    let grants = "create role worker login; grant usage on schema eventbus to worker;
        grant select, insert, update, delete on all tables in schema eventbus to worker";
    execute(&superuser, grants).await;
    eventbus::Admin::migrate(superuser).await.unwrap().close().await;

    let (seen, engine) = (Recorder::new(), Postgres::new(connect_as(&server, "worker").await));
    let broker =
        start(builder().retention(LEASE).subscribe(recording(Config::fifo(), &seen)), engine).await;
    broker.publish(task(1)).await.unwrap();
    assert_eq!(seen.wait_for(1).await, [1]);
    broker.admin().status().await.unwrap();
}

#[tokio::test]
async fn a_role_without_privileges_is_told_the_cause_and_the_fix() {
    let server = Server::create("postgres", &[]).await;
    let superuser = connect_as(&server, "postgres").await;
    execute(&superuser, "create role stranger login").await;
    let assert_denied = async |what: &str| {
        let error = builder().run(connect_as(&server, "stranger").await).await.unwrap_err();
        assert!(matches!(error, Error::Setup { .. }), "{error:?}");
        let cause = format!("permission denied for {what}");
        assert_mentions(error, &[&cause, "`eventbus migrate` and grant"]);
    };

    assert_denied("database").await;
    start(builder().publish_only(), Postgres::new(superuser.clone())).await.stop().await.unwrap();
    assert_denied("schema").await;
    execute(&superuser, "grant usage on schema eventbus to stranger").await;
    assert_denied("table").await;
}
