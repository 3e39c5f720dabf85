//! Events that a transactional handler publishes, which commit with it.

use std::sync::LazyLock;

use tokio::sync::Barrier;

use crate::fixture::*;

type Script = for<'c> fn(Delivery<Tick>, Sql<'c>) -> BoxFuture<'c, Result<(), Failure>>;

/// Has `script` handle the ticks, on a pool of two, and returns the echoes that come of it.
async fn echoes_of(
    harness: &Harness,
    config: Config,
    events: Vec<Tick>,
    script: Script,
) -> Vec<u32> {
    let (spy, database) = (Spy::new(), harness.database_of(2));
    let builder = harness.builder([
        database.transactional("script", hasty(config), script),
        spy.on_echoes("echoes", Config::fifo()),
    ]);
    let broker = harness.try_run_on(builder, Some(&database), true).await.unwrap();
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

#[apply(handlers)]
async fn both_ways_to_publish_commit_with_the_handler_and_keep_their_order(harness: &Harness) {
    assert_eq!(echoes_of(harness, Config::fifo(), ticks(0..20), both_ways).await, numbers(0..60));
}

#[apply(handlers)]
async fn eight_workers_that_publish_do_not_deadlock_on_a_pool_of_two(harness: &Harness) {
    let echoes = echoes_of(harness, Config::unordered(), ticks(0..40), both_ways).await;
    assert_eq!(sorted(echoes), numbers(0..120));
}

#[apply(handlers)]
async fn a_handlers_savepoint_undoes_only_what_was_published_on_its_connection(harness: &Harness) {
    let echoes = echoes_of(harness, Config::fifo(), ticks([0]), |tick, mut sql| {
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

#[apply(handlers)]
async fn an_idempotency_key_holds_across_both_ways_and_a_failure_frees_it(harness: &Harness) {
    let echoes = echoes_of(harness, Config::fifo(), ticks(0..6), |tick, mut sql| {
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

#[apply(handlers)]
async fn a_key_that_the_handlers_savepoint_gave_up_is_free_again(harness: &Harness) {
    let echoes = echoes_of(harness, Config::fifo(), ticks([0]), |tick, mut sql| {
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

#[apply(handlers)]
async fn a_key_taken_on_the_connection_drops_a_repeat_and_nothing_else(harness: &Harness) {
    let echoes = echoes_of(harness, Config::fifo(), ticks([0]), |tick, mut sql| {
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

#[apply(handlers)]
async fn a_handler_can_cancel_what_it_has_just_delayed(harness: &Harness) {
    let echoes = echoes_of(harness, Config::fifo(), ticks([0]), |tick, mut sql| {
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

#[apply(handlers)]
async fn a_cancel_holds_for_the_last_event_too_unless_a_savepoint_undoes_it(harness: &Harness) {
    let echoes = echoes_of(harness, Config::fifo(), ticks(0..2), |tick, mut sql| {
        Box::pin(async move {
            let broker = tick.broker();
            let id = broker.publish(Echo::of(tick.n)).at(SystemTime::UNIX_EPOCH).await?;
            sql.execute("savepoint doubt").await?;
            assert!(sql.cancel(&broker, &id).await?);
            if tick.n == 1 {
                sql.execute("rollback to savepoint doubt").await?;
            }
            Ok(())
        })
    });
    assert_eq!(echoes.await, [1]);
}

#[apply(handlers)]
async fn a_handler_can_cancel_an_event_and_use_its_key_again(harness: &Harness) {
    let echoes = echoes_of(harness, Config::fifo(), ticks(0..2), |tick, mut sql| {
        Box::pin(async move {
            let broker = tick.broker();
            let remind = |n, key| broker.publish(Echo::of(n)).idempotency_key(key);
            let far = Duration::from_secs(3600);
            let committed = remind(0, "committed").delay(far).await?;
            if tick.n == 1 {
                let buffered = remind(0, "buffered").delay(far).await?;
                for (old, n, key) in [(committed, 1, "committed"), (buffered, 2, "buffered")] {
                    assert!(sql.cancel(&broker, &old).await?);
                    assert_ne!(remind(n, key).await?, old);
                }
            }
            Ok(())
        })
    });
    assert_eq!(echoes.await, [1, 2]);
}

#[apply(handlers)]
async fn a_broker_that_outlives_a_failed_attempt_publishes_nothing(harness: &Harness) {
    let kept = Recorder::new();
    let (keeper, config) = (kept.clone(), Config::fifo().attempts(1));
    let failing = harness.database().transactional("failing", config, move |tick, _| {
        keeper.record(tick.broker());
        Box::pin(async { Err("rolled back".into()) })
    });
    let broker = harness.start([failing]).await;
    broker.publish(tick(0)).await.unwrap();
    broker.settled().await.unwrap();
    assert_mentions(kept.all()[0].publish(Echo::of(1)).await.unwrap_err(), &["has failed"]);
}

#[apply(any_engine)]
async fn a_kept_broker_inherits_from_the_handler_that_uses_it(harness: &Harness) {
    let (kept, tenants) = (std::sync::Arc::new(std::sync::OnceLock::new()), Recorder::new());
    let keeping = Registration::new("keeping", Config::fifo(), move |tick: Delivery<Tick>| {
        let broker = kept.get_or_init(|| tick.broker()).clone();
        async move { broker.publish(Echo::of(tick.n)).await.map(drop) }
    });
    let noted = tenants.clone();
    let noting = Registration::new("noting", Config::fifo(), move |echo: Delivery<Echo>| {
        noted.record(echo.metadata().tenant().unwrap().to_owned());
        std::future::ready(())
    });
    let broker = harness.start([keeping, noting]).await;
    for tenant in ["acme", "globex"] {
        broker.publish(tick(0)).tenant(tenant).await.unwrap();
    }
    assert_eq!(tenants.wait_for(2).await, ["acme", "globex"]);
}

#[apply(postgres_handlers)]
async fn a_deadlock_spends_no_attempt(harness: &Harness) {
    static BOTH_HOLD_ONE: LazyLock<Barrier> = LazyLock::new(|| Barrier::new(2));
    static CALLS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    let echoes = echoes_of(harness, Config::unordered(), ticks(0..2), |tick, mut sql| {
        Box::pin(async move {
            sql.execute(&format!("select pg_advisory_xact_lock({})", tick.n)).await?;
            if CALLS.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 2 {
                BOTH_HOLD_ONE.wait().await;
            }
            sql.execute(&format!("select pg_advisory_xact_lock({})", 1 - tick.n)).await?;
            Ok(tick.broker().publish(Echo::of(tick.metadata().attempt())).await.map(drop)?)
        })
    });
    assert_eq!(echoes.await, [1, 1]);
}

#[apply(handlers)]
async fn a_broker_that_outlives_its_handler_publishes_on_its_own(harness: &Harness) {
    let (spy, kept) = (Spy::new(), Recorder::new());
    let keeper = kept.clone();
    let keeping = harness.database().transactional("keeping", Config::fifo(), move |tick, _| {
        keeper.record(tick.broker());
        Box::pin(async { Ok(()) })
    });
    let broker = harness.start([keeping, spy.on_echoes("echoes", Config::fifo())]).await;
    broker.publish(tick(0)).await.unwrap();
    broker.settled().await.unwrap();
    kept.all()[0].publish(Echo::of(1)).await.unwrap();
    assert_eq!(spy.handled.wait_for(1).await, [1]);
}

#[apply(sqlite_only)]
async fn a_command_that_would_wait_for_its_own_handlers_write_lock_is_refused(harness: &Harness) {
    let config = Config::fifo().attempts(1);
    let pausing = harness.database().transactional("pausing", config, |tick, _| {
        Box::pin(async move { Ok(tick.broker().admin().pause("pausing").await?) })
    });
    let broker = harness.start([pausing]).await;
    broker.publish(tick(0)).await.unwrap();
    within("the handler to give up", broker.settled()).await.unwrap();
    assert_mentions(&broker.find_exhausted(1).await.unwrap()[0].last_error, &["write lock"]);
}

#[apply(handlers)]
async fn a_service_that_holds_the_root_broker_publishes_as_the_handler_would(harness: &Harness) {
    let (root, tenants) =
        (std::sync::Arc::new(std::sync::OnceLock::<Broker>::new()), Recorder::new());
    let (service, recorder) = (root.clone(), tenants.clone());
    let publishing =
        harness.database().transactional("script", hasty(Config::fifo()), move |tick, _| {
            let broker = service.get().unwrap().clone();
            Box::pin(async move {
                let attempt = tick.metadata().attempt();
                broker.publish(Echo::of(attempt)).await?;
                if attempt == 1 { Err("after publishing".into()) } else { Ok(()) }
            })
        });
    let noting = Registration::new("echoes", Config::fifo(), move |echo: Delivery<Echo>| {
        recorder.record((echo.n, echo.metadata().tenant().map(str::to_owned)));
        async {}
    });
    let broker = harness.start([publishing, noting]).await;
    root.get_or_init(|| broker.clone()).publish(tick(0)).tenant("acme").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(tenants.all(), [(2, Some("acme".to_owned()))]);
}
