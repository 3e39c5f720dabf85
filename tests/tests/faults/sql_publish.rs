//! The function through which programs in other languages publish.

use std::time::{Duration, SystemTime};

use eventbus::{Broker, Config, Envelope};
use eventbus_tests::support::{PostgresDatabase, Recorder, output_of};
use sqlx::AssertSqlSafe;

use crate::fixture::*;

async fn listening(database: &PostgresDatabase) -> (Broker, Recorder<(u32, Envelope)>) {
    let seen = Recorder::new();
    let listener = consumer(Config::fifo(), seen.clone(), async |task, seen| {
        seen.record((task.number, Envelope::clone(task.metadata())));
        Ok(())
    });
    (node(database, listener).await, seen)
}

fn call(number: u32, options: &str) -> String {
    let payload = serde_json::to_string(&task(number)).unwrap();
    format!("select eventbus.publish('task.set.v1', '{payload}'{options});")
}

async fn psql(database: &PostgresDatabase, statements: &str) -> String {
    let mut psql = postgres_program("psql");
    output_of(psql.args(["-XqAt", "--command", statements, &database.url()])).await
}

#[tokio::test]
async fn psql_publishes_with_its_transaction_and_the_whole_envelope_arrives() {
    let database = PostgresDatabase::new().await;
    let (broker, seen) = listening(&database).await;
    let options = ", key => 'k', tenant => 'ac''me', correlation_id => 'order-7', causation_id => 'request-1',
        occurred_at => '1970-01-01 01:00:01.000002+01', tracestate => 'shop=1',
        headers => jsonb_build_object('actor', 'Zoë'),
        traceparent => '00-0123456789abcdef0123456789abcdef-0123456789abcdef-01'";
    psql(&database, &format!("begin; {} rollback", call(0, ""))).await;
    let ids = [psql(&database, &call(1, "")).await, psql(&database, &call(2, options)).await];
    settle(&broker).await;

    let [(1, bare), (2, full)] = &seen.all()[..] else { panic!("{:?}", seen.all()) };
    assert_eq!([bare.id().as_str(), full.id().as_str()], ids);
    assert_eq!((ids[0].len(), &ids[0][14..15]), (36, "7"), "it is a version 7 UUID");
    assert_eq!((bare.key(), bare.tenant(), bare.correlation_id()), (None, None, ids[0].as_str()));
    assert_eq!((full.key(), full.tenant()), (Some("k"), Some("ac'me")));
    assert_eq!((full.correlation_id(), full.causation_id()), ("order-7", Some("request-1")));
    assert_eq!((full.traceparent().map(str::len), full.tracestate()), (Some(55), Some("shop=1")));
    assert_eq!((bare.headers().count(), full.header("actor")), (0, Some("Zoë")));
    assert_eq!(full.occurred_at(), SystemTime::UNIX_EPOCH + Duration::from_micros(1_000_002));
}

#[tokio::test]
async fn it_shares_idempotency_keys_and_delays_with_rust() {
    let database = PostgresDatabase::new().await;
    let (broker, seen) = listening(&database).await;
    let from_rust = broker.publish(task(1)).tenant("café").idempotency_key("ключ").await.unwrap();
    let repeat = psql(&database, &call(0, ", tenant => 'café', idempotency_key => 'ключ'")).await;
    assert_eq!(repeat, from_rust.as_str());
    let from_sql = psql(&database, &call(2, ", idempotency_key => 'ключ'")).await;
    assert_eq!(broker.publish(task(0)).idempotency_key("ключ").await.unwrap().as_str(), from_sql);

    let later = psql(&database, &call(0, ", due_at => now() + '1 hour'")).await;
    settle(&broker).await;
    assert_eq!(seen.all().iter().map(|it| it.0).collect::<Vec<_>>(), [1, 2]);
    assert!(broker.cancel(&later.into()).await.unwrap());

    let reminder =
        || broker.publish(task(0)).idempotency_key("reminder").delay(Duration::from_secs(60));
    let first = reminder().await.unwrap();
    for answer in ["t", "f"] {
        assert_eq!(psql(&database, &format!("select eventbus.cancel('{first}')")).await, answer);
    }
    assert_ne!(reminder().await.unwrap(), first);
}

#[tokio::test]
async fn it_refuses_what_no_consumer_could_read_and_says_why() {
    let database = PostgresDatabase::new().await;
    let (pool, _migrated) = (database.pool().await, publisher(&database).await);
    for (arguments, reason) in [
        ("'task.set', '{}'", "end in a version"),
        ("'task set.v1', '{}'", "end in a version"),
        ("E'task.set.v1\\n', '{}'", "end in a version"),
        ("null, '{}'", "end in a version"),
        ("'task.set.v1', '{number: 1}'", "json"),
        ("'task.set.v1', null", "must be JSON"),
        ("'task.set.v1', repeat(' ', 8388608) || '1'", "over the limit"),
        ("'task.set.v1', '{}', tenant => repeat('x', 1025)", "over the limit"),
        ("'task.set.v1', '{}', idempotency_key => ''", "key is empty"),
        ("'task.set.v1', '{}', idempotency_key => 'k', idempotency_window => '0'", "than zero"),
        ("'task.set.v1', '{}', idempotency_key => 'k', idempotency_window => null", "than zero"),
        ("'task.set.v1', '{}', headers => '[]'", "must be a JSON object"),
        ("'task.set.v1', '{}', headers => '{\"a b\": \"c\"}'", "without spaces"),
        ("'task.set.v1', '{}', headers => '{\"CE_id\": \"c\"}'", "reserved"),
        ("'task.set.v1', '{}', headers => '{\"actor\": 7}'", "is not text"),
        (
            "'task.set.v1', '{}', headers => jsonb_build_object('a', repeat('x', 16384))",
            "over the limit",
        ),
        ("'task.set.v1', '{}', occurred_at => 'infinity'", "years 1 to 9999"),
        ("'task.set.v1', '{}', due_at => '-infinity'", "years 1 to 9999"),
    ] {
        let call = sqlx::raw_sql(AssertSqlSafe(format!("select eventbus.publish({arguments})")));
        let error = call.execute(&pool).await.expect_err(arguments).to_string();
        assert!(error.contains(reason), "{arguments}: {error}");
    }
    assert_eq!(number(&pool, "select count(*) from eventbus.outbox").await, 0);
}
