//! Publishing in the caller's transaction.

use crate::fixture::*;

#[apply(publishers)]
async fn an_event_is_delivered_if_and_only_if_its_transaction_commits(harness: &Harness) {
    let (spy, database) = (Spy::new(), harness.database());
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    database.execute("create table orders (n bigint)").await;
    for n in 0..6 {
        let mut transaction = database.begin().await;
        transaction.sql().execute(&format!("insert into orders values ({n})")).await.unwrap();
        transaction.sql().publish(&broker, tick(n)).await.unwrap();
        match n % 3 {
            0 => transaction.commit().await,
            1 => transaction.roll_back().await,
            _ => drop(transaction),
        }
    }
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 3]);
    assert_eq!(database.numbers("select n from orders order by n").await, [0, 3]);
}

#[apply(publishers)]
async fn the_events_of_a_transaction_arrive_after_its_commit_and_in_order(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    broker.settled().await.unwrap();
    let mut transaction = harness.database().begin().await;
    transaction.sql().publish(&broker, tick(0)).await.unwrap();
    transaction.sql().publish_all(&broker, ticks(1..2500)).await.unwrap();
    transaction.sql().publish(&broker, tick(2500)).idempotency_key("last").await.unwrap();
    broker.settled().await.unwrap();
    assert!(spy.calls().is_empty());
    transaction.commit().await;
    assert!(spy.handled.wait_for(2501).await == numbers(0..=2500));
}

#[apply(publishers)]
async fn a_savepoint_takes_its_events_with_it(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    let mut transaction = harness.database().begin().await;
    let mut sql = transaction.sql();
    for (n, ending) in [(1, "release"), (2, "rollback to"), (3, "release")] {
        sql.execute("savepoint step").await.unwrap();
        sql.publish(&broker, tick(n)).await.unwrap();
        sql.execute(&format!("{ending} savepoint step")).await.unwrap();
    }
    transaction.commit().await;
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [1, 3]);
}

#[apply(publishers)]
async fn publishing_in_a_transaction_needs_no_second_connection(harness: &Harness) {
    let (spy, database) = (Spy::new(), harness.database_of(1));
    let builder = harness.builder([spy.on_ticks("spy", Config::fifo())]);
    let broker = harness.try_run_on(builder, Some(&database), true).await.unwrap();
    let mut transaction = database.begin().await;
    let mut sql = transaction.sql();
    sql.publish(&broker, tick(1)).await.unwrap();
    sql.publish(&broker, tick(2)).idempotency_key("once").await.unwrap();
    sql.publish(&broker, tick(3)).idempotency_key("once").await.unwrap();
    let delayed = sql.publish(&broker, tick(4)).delay(FOREVER).await.unwrap();
    assert!(sql.cancel(&broker, &delayed).await.unwrap());
    transaction.commit().await;
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [1, 2]);
}

#[apply(memory_only)]
async fn memory_refuses_to_publish_in_a_transaction(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    let mut transaction = Database::at("sqlite::memory:", 1).begin().await;
    let refusal = transaction.sql().publish(&broker, tick(1)).await.unwrap_err();
    assert_mentions(refusal, &["memory engine", "call `publish` after committing"]);
    transaction.commit().await;
    broker.settled().await.unwrap();
    assert!(spy.calls().is_empty());
}

#[cfg(feature = "postgres")]
#[apply(postgres_only)]
async fn a_transaction_of_another_kind_of_database_is_refused(harness: &Harness) {
    let broker = harness.start([]).await;
    let mut transaction = Database::at("sqlite::memory:", 1).begin().await;
    let refusal = transaction.sql().publish(&broker, tick(1)).await.unwrap_err();
    assert_mentions(refusal, &["SQLite connection", "runs on PostgreSQL"]);
}

#[apply(publishers)]
async fn every_field_arrives_as_it_was_published_alone_or_in_a_batch(harness: &Harness) {
    const AWKWARD: [&str; 6] = ["", "NULL", r#"\"{a,b}\\"#, "$1 ?2 'x'", " \n\t", "🦀"];
    let (seen, year) = (Recorder::new(), Duration::from_secs(365 * 24 * 60 * 60));
    let noted = seen.clone();
    let noting = Registration::new("noting", Config::fifo(), move |tick: Delivery<Tick>| {
        let about = tick.metadata();
        let texts =
            [about.key(), about.tenant(), about.header("note")].map(|it| it.map(str::to_owned));
        noted.record((tick.key.clone(), texts, about.occurred_at()));
        std::future::ready(())
    });
    let broker = harness.start([noting]).await;
    let (mut transaction, mut expected) = (harness.database().begin().await, Vec::new());
    let late = SystemTime::UNIX_EPOCH + Duration::from_micros(86_399_999_999);
    for (text, time) in
        AWKWARD.into_iter().zip([late - 1900 * year, late, late + 7000 * year].repeat(2))
    {
        for count in [1, 2] {
            let mut sql = transaction.sql();
            let events = sql.publish_all(&broker, vec![keyed(text, 0); count]);
            events.tenant(text).header("note", text).occurred_at(time).await.unwrap();
            expected.extend(vec![
                (text.to_owned(), [text; 3].map(|it| Some(it.to_owned())), time);
                count
            ]);
        }
    }
    transaction
        .sql()
        .publish(&broker, tick(1))
        .delay(900 * year)
        .idempotency_key("far")
        .await
        .unwrap();
    transaction.sql().publish_all(&broker, ticks(2..4)).at(late + 7000 * year).await.unwrap();
    transaction.commit().await;
    broker.settled().await.unwrap();
    assert_eq!(seen.all(), expected);
    assert_eq!(broker.admin().status().await.unwrap().delayed, 3);
}

#[apply(publishers)]
async fn a_transaction_on_the_wrong_database_is_refused_and_writes_nothing(harness: &Harness) {
    let broker = harness.start([]).await;
    let (site, _owner) = harness.kind.provide().await;
    let other = Database::through(harness.library, &site.url, 2);
    let refuses = async |call: usize, id: &eventbus::EventId| {
        let mut transaction = other.begin().await;
        let mut sql = transaction.sql();
        let refusal = match call {
            0 => sql.publish(&broker, tick(1)).await.unwrap_err(),
            1 => sql.publish_all(&broker, ticks(0..2)).await.unwrap_err(),
            2 => sql.publish(&broker, tick(1)).idempotency_key("taken").await.unwrap_err(),
            _ => sql.cancel(&broker, id).await.unwrap_err(),
        };
        assert!(!refusal.is_retryable());
        assert_mentions(refusal, &["another database than the broker's"]);
        transaction.commit().await;
    };
    for call in 0..4 {
        refuses(call, &"none".into()).await;
    }
    let its_own = harness.builder([]).run(&site.url).await.unwrap();
    let id = its_own.publish(tick(1)).idempotency_key("taken").delay(FOREVER).await.unwrap();
    for call in 0..4 {
        refuses(call, &id).await;
    }
    its_own.settled().await.unwrap();
    its_own.stop().await.unwrap();
    assert_eq!((other.count("log").await, other.count("delayed").await), (0, 1));
}

#[apply(sqlite_only)]
async fn a_copy_of_the_file_is_another_database(harness: &Harness) {
    let (broker, url) = (harness.start([]).await, format!("{}-copy", harness.site.url));
    harness.database().execute(&format!("vacuum into '{}'", &url["sqlite://".len()..])).await;
    let mut transaction = Database::at(&url, 1).begin().await;
    let refusal = transaction.sql().publish(&broker, tick(1)).await.unwrap_err();
    assert_mentions(refusal, &["another bus, or a copy"]);
}
