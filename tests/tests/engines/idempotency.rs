//! `idempotency_key`.

use futures_util::future::join_all;

use crate::fixture::*;

async fn watched(harness: &Harness) -> (Broker, Spy) {
    let spy = Spy::new();
    let consumers =
        [spy.on_ticks("ticks", Config::fifo()), spy.on_echoes("echoes", Config::fifo())];
    (harness.start(consumers).await, spy)
}

#[apply(any_engine)]
async fn a_repeat_is_dropped_and_yields_the_first_ids(harness: &Harness) {
    let (broker, spy) = watched(harness).await;
    let one = broker.publish(tick(0)).idempotency_key("one").await.unwrap();
    let many = broker.publish_all(ticks(1..4)).idempotency_key("many").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(broker.publish(tick(7)).idempotency_key("one").await.unwrap(), one);
    assert_eq!(broker.publish_all(ticks(7..10)).idempotency_key("many").await.unwrap(), many);
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 2, 3]);
}

#[apply(any_engine)]
async fn a_key_counts_within_one_event_name_and_tenant(harness: &Harness) {
    let (broker, spy) = watched(harness).await;
    for _ in 0..2 {
        broker.publish(tick(0)).idempotency_key("k").await.unwrap();
        broker.publish(Echo::of(1)).idempotency_key("k").await.unwrap();
        let scopes = [("", "k"), ("a", "k"), ("a", "K"), ("a\nb", "c"), ("a", "b\nc")];
        for (n, (tenant, key)) in (2..).zip(scopes) {
            broker.publish(tick(n)).tenant(tenant).idempotency_key(key).await.unwrap();
        }
    }
    broker.settled().await.unwrap();
    assert_eq!(sorted(spy.calls()), numbers(0..7));
}

#[apply(any_engine)]
async fn of_concurrent_calls_with_one_key_one_is_stored(harness: &Harness) {
    let (broker, spy) = watched(harness).await;
    let ids = join_all((0..8).map(|n| broker.publish(tick(n)).idempotency_key("k"))).await;
    let ids: Vec<_> = ids.into_iter().map(Result::unwrap).collect();
    broker.settled().await.unwrap();
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    assert_eq!(spy.calls().len(), 1);
}

#[apply(any_engine)]
async fn a_key_is_free_again_after_its_window(harness: &Harness) {
    let spy = Spy::new();
    let builder = harness.builder([spy.on_ticks("spy", Config::fifo())]);
    let broker = harness.run(builder.idempotency_window(Duration::from_millis(100))).await;
    let first = broker.publish(tick(1)).idempotency_key("k").await.unwrap();
    let is_new = async || broker.publish(tick(2)).idempotency_key("k").await.unwrap() != first;
    eventually("the key to expire", is_new).await;
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [1, 2]);
}

#[apply(any_engine)]
async fn a_key_that_expires_during_a_publish_never_yields_the_id_of_a_dropped_event(
    harness: &Harness,
) {
    let spy = Spy::new();
    let builder = harness.builder([spy.on_ticks("spy", Config::fifo())]);
    let broker = harness.run(builder.idempotency_window(Duration::from_millis(2))).await;
    let mut ids = std::collections::BTreeSet::new();
    for n in 0..500 {
        ids.insert(broker.publish(tick(n)).idempotency_key("k").await.unwrap());
    }
    broker.settled().await.unwrap();
    assert_eq!(spy.calls().len(), ids.len());
}

#[apply(any_engine)]
async fn a_delayed_event_holds_its_key(harness: &Harness) {
    let (broker, spy) = watched(harness).await;
    let first = broker.publish(tick(1)).idempotency_key("k").delay(FOREVER).await.unwrap();
    assert_eq!(broker.publish(tick(2)).idempotency_key("k").await.unwrap(), first);
    broker.settled().await.unwrap();
    assert!(spy.calls().is_empty());
}

#[apply(handlers)]
async fn a_rival_transaction_loses_to_a_commit_and_wins_after_a_rollback(harness: &Harness) {
    let ((broker, spy), database) = (watched(harness).await, harness.database());
    database.execute("create table orders (n bigint)").await;
    for (n, commits) in [(10, true), (20, false)] {
        let (mut first, key) = (database.begin().await, n.to_string());
        let first_id = first.sql().publish(&broker, tick(n)).idempotency_key(&key).await.unwrap();
        let rival = async {
            let mut rival = database.begin().await;
            let id = rival.sql().publish(&broker, tick(n + 1)).idempotency_key(&key).await.unwrap();
            rival.sql().execute(&format!("insert into orders values ({n})")).await.unwrap();
            rival.commit().await;
            id
        };
        let end_first = async {
            const WAITING: &str = "select count(*) from pg_stat_activity \
                where datname = current_database() and wait_event = 'transactionid'";
            let waits = async || database.is_sqlite() || database.numbers(WAITING).await == [1];
            eventually("the rival to wait", waits).await;
            if commits { first.commit().await } else { first.roll_back().await }
        };
        assert_eq!(tokio::join!(rival, end_first).0 == first_id, commits);
    }
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [10, 21]);
    assert_eq!(database.numbers("select n from orders order by n").await, [10, 20]);
}

#[cfg(feature = "postgres")]
#[apply(postgres_publishers)]
async fn a_duplicate_does_not_abort_a_transaction_whose_snapshot_is_older(harness: &Harness) {
    let (broker, spy) = watched(harness).await;
    for (n, level) in [(10, "repeatable read"), (20, "serializable")] {
        let mut transaction = harness.database().begin().await;
        let mut sql = transaction.sql();
        sql.execute(&format!("set transaction isolation level {level}; select 1")).await.unwrap();
        let first = broker.publish(tick(n)).idempotency_key(level).await.unwrap();
        assert_eq!(sql.publish(&broker, tick(0)).idempotency_key(level).await.unwrap(), first);
        sql.publish(&broker, tick(n + 1)).await.unwrap();
        transaction.commit().await;
    }
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [10, 11, 20, 21]);
}

#[apply(any_engine)]
async fn cancelling_a_delayed_event_frees_its_key(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    let first = broker.publish(tick(0)).delay(FOREVER).idempotency_key("k").await.unwrap();
    assert!(broker.cancel(&first).await.unwrap());
    let second = broker.publish(tick(1)).delay(Duration::from_millis(1)).idempotency_key("k").await;
    assert_ne!(second.unwrap(), first);
    assert_eq!(spy.handled.wait_for(1).await, [1]);
}

#[apply(any_engine)]
async fn a_key_lasts_while_its_event_is_pending(harness: &Harness) {
    let broker =
        harness.run(harness.builder([]).idempotency_window(Duration::from_millis(1))).await;
    let schedule =
        async || broker.publish(tick(0)).delay(FOREVER).idempotency_key("k").await.unwrap();
    let first = schedule().await;
    let fleeting = async || broker.publish(tick(1)).idempotency_key("other").await.unwrap();
    let before = fleeting().await;
    eventually("the window to pass", async || fleeting().await != before).await;
    assert_eq!(schedule().await, first);
    assert_eq!(broker.admin().status().await.unwrap().delayed, 1);
}
