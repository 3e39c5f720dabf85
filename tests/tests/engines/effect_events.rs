//! Events that a transactional handler publishes, which commit with it.

use crate::fixture::*;

type Script = for<'c> fn(Delivery<Tick>, Sql<'c>) -> BoxFuture<'c, Result<(), Failure>>;

/// Has `script` handle the ticks, on a pool of two, and returns the echoes that come of it.
async fn echoes_of(rig: &Rig, config: Config, events: Vec<Tick>, script: Script) -> Vec<u32> {
    let (spy, database) = (Spy::new(), Database::at(&rig.site.url, 2));
    let builder = rig.builder([
        database.transactional("script", hasty(config), script),
        spy.on_echoes("echoes", Config::fifo()),
    ]);
    let broker = rig.try_run_on(builder, Some(&database), true).await.unwrap();
    broker.publish_all(events).await.unwrap();
    broker.settled().await.unwrap();
    let errors = broker.find_exhausted(1).await.unwrap().pop().map(|letter| letter.last_error);
    assert_eq!(errors, None);
    spy.calls()
}

fn both_ways(tick: Delivery<Tick>, mut sql: Sql<'_>) -> BoxFuture<'_, Result<(), Failure>> {
    Box::pin(async move {
        let (broker, first) = (tick.broker(), tick.n * 3);
        broker.publish(Echo::of(first)).await?;
        sql.publish(&broker, Echo::of(first + 1)).await?;
        broker.publish(Echo::of(first + 2)).await?;
        let fails = tick.n.is_multiple_of(3) && tick.metadata().attempt() == 1;
        if fails { Err("after publishing".into()) } else { Ok(()) }
    })
}

#[apply(durable)]
async fn both_ways_to_publish_commit_with_the_handler_and_keep_their_order(rig: &Rig) {
    assert_eq!(echoes_of(rig, Config::fifo(), ticks(0..20), both_ways).await, numbers(0..60));
}

#[apply(durable)]
async fn eight_workers_that_publish_do_not_deadlock_on_a_pool_of_two(rig: &Rig) {
    let echoes = echoes_of(rig, Config::unordered(), ticks(0..40), both_ways).await;
    assert_eq!(sorted(echoes), numbers(0..120));
}

#[apply(durable)]
async fn a_handlers_savepoint_undoes_only_what_was_published_on_its_connection(rig: &Rig) {
    let echoes = echoes_of(rig, Config::fifo(), ticks([0]), |tick, mut sql| {
        Box::pin(async move {
            tick.broker().publish(Echo::of(1)).await?;
            sql.execute("savepoint own").await?;
            sql.publish(&tick.broker(), Echo::of(2)).await?;
            sql.execute("rollback to savepoint own").await?;
            sql.publish(&tick.broker(), Echo::of(3)).await?;
            Ok(())
        })
    });
    assert_eq!(echoes.await, [1, 3]);
}

#[apply(durable)]
async fn an_idempotency_key_holds_across_both_ways_and_a_failure_frees_it(rig: &Rig) {
    let echoes = echoes_of(rig, Config::fifo(), ticks(0..6), |tick, mut sql| {
        Box::pin(async move {
            let (broker, key) = (tick.broker(), (tick.n / 2).to_string());
            let first = broker.publish(Echo::of(tick.n)).idempotency_key(&key).await?;
            assert_eq!(sql.publish(&broker, Echo::of(98)).idempotency_key(&key).await?, first);
            assert_eq!(broker.publish(Echo::of(99)).idempotency_key(&key).await?, first);
            if tick.metadata().attempt() == 1 && tick.n == 2 { Err("once".into()) } else { Ok(()) }
        })
    });
    assert_eq!(echoes.await, [0, 2, 4]);
}

#[apply(durable)]
async fn a_key_that_the_handlers_savepoint_gave_up_is_free_again(rig: &Rig) {
    let echoes = echoes_of(rig, Config::fifo(), ticks([0]), |tick, mut sql| {
        Box::pin(async move {
            sql.execute("savepoint own").await?;
            sql.publish(&tick.broker(), Echo::of(1)).idempotency_key("k").await?;
            sql.execute("rollback to savepoint own").await?;
            tick.broker().publish(Echo::of(2)).idempotency_key("k").await?;
            Ok(())
        })
    });
    assert_eq!(echoes.await, [2]);
}

#[apply(durable)]
async fn a_key_taken_on_the_connection_drops_a_repeat_and_nothing_else(rig: &Rig) {
    let echoes = echoes_of(rig, Config::fifo(), ticks([0]), |tick, mut sql| {
        Box::pin(async move {
            let broker = tick.broker();
            let first = sql.publish(&broker, Echo::of(1)).idempotency_key("k").await?;
            broker.publish(Echo::of(2)).await?;
            assert_eq!(broker.publish(Echo::of(98)).idempotency_key("k").await?, first);
            sql.execute("savepoint own").await?;
            sql.publish(&broker, Echo::of(99)).await?;
            Ok(sql.execute("rollback to savepoint own").await?)
        })
    });
    assert_eq!(echoes.await, [1, 2]);
}

#[apply(durable)]
async fn a_handler_can_cancel_what_it_has_just_delayed(rig: &Rig) {
    let echoes = echoes_of(rig, Config::fifo(), ticks([0]), |tick, mut sql| {
        Box::pin(async move {
            let (broker, past) = (tick.broker(), SystemTime::UNIX_EPOCH);
            let id = broker.publish(Echo::of(1)).at(past).await?;
            broker.publish(Echo::of(2)).at(past).await?;
            assert_mentions(broker.cancel(&id).await.unwrap_err(), &["cancel_in"]);
            assert!(sql.cancel(&broker, &id).await?);
            Ok(())
        })
    });
    assert_eq!(echoes.await, [2]);
}

#[apply(durable)]
async fn a_broker_that_outlives_its_handler_publishes_on_its_own(rig: &Rig) {
    let (spy, kept) = (Spy::new(), Recorder::new());
    let keeper = kept.clone();
    let keeping = rig.database().transactional("keeping", Config::fifo(), move |tick, _| {
        keeper.record(tick.broker());
        Box::pin(async { Ok(()) })
    });
    let broker = rig.start([keeping, spy.on_echoes("echoes", Config::fifo())]).await;
    broker.publish(tick(0)).await.unwrap();
    broker.settled().await.unwrap();
    kept.all()[0].publish(Echo::of(1)).await.unwrap();
    assert_eq!(spy.handled.wait_for(1).await, [1]);
}

#[apply(sqlite_only)]
async fn a_command_that_would_wait_for_its_own_handlers_write_lock_is_refused(rig: &Rig) {
    let config = Config::fifo().attempts(1);
    let pausing = rig.database().transactional("pausing", config, |tick, _| {
        Box::pin(async move { Ok(tick.broker().admin().pause("pausing").await?) })
    });
    let broker = rig.start([pausing]).await;
    broker.publish(tick(0)).await.unwrap();
    within("the handler to give up", broker.settled()).await.unwrap();
    assert_mentions(&broker.find_exhausted(1).await.unwrap()[0].last_error, &["write lock"]);
}
