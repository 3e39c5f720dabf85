//! Snoozes, outages, limits and tenants, in real time. The kit's tests have what needs a clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use eventbus::{FlowStatus, ProblemKind};

use crate::fixture::*;

async fn flow_of(broker: &Broker, id: &str) -> FlowStatus {
    status_of(broker, id).await.flow
}

async fn publish_for(broker: &Broker, tenant: &str, numbers: std::ops::Range<u32>) {
    broker.publish_all(ticks(numbers)).tenant(tenant).await.unwrap();
}

#[apply(any_engine)]
async fn a_snooze_spends_no_attempt_and_keeps_its_keys_order(harness: &Harness) {
    let (spy, ready) = (Spy::new(), Arc::new(AtomicBool::new(false)));
    let (seen, is_ready) = (spy.clone(), ready.clone());
    let patient =
        Registration::new("patient", Config::keyed().attempts(1), move |tick: Delivery<Tick>| {
            let (seen, waits) = (seen.clone(), tick.n == 0 && !is_ready.load(SeqCst));
            async move {
                match waits {
                    true => Err(Failure::snooze(Duration::from_millis(20))),
                    false => seen.handle(tick.n, tick.metadata().attempt()).await,
                }
            }
        });
    let broker = harness.start([patient]).await;
    broker.publish_all([keyed("a", 0), keyed("a", 1), keyed("b", 2)]).await.unwrap();
    assert_eq!(spy.handled.wait_for(1).await, [2]);
    eventually("the snooze to show", async || flow_of(&broker, "patient").await.snoozed == 1).await;
    assert_eq!(status_of(&broker, "patient").await.retries, 0);
    ready.store(true, SeqCst);
    broker.settled().await.unwrap();
    assert_eq!(spy.begun.all(), [(2, 1), (0, 1), (1, 1)]);
    assert_eq!(flow_of(&broker, "patient").await.snoozed, 0);
}

/// It is unavailable until the flag is set.
fn dependent(up: &Arc<AtomicBool>, spy: &Spy) -> Registration {
    let (up, spy) = (up.clone(), spy.clone());
    Registration::new("dependent", Config::keyed().attempts(1), move |tick: Delivery<Tick>| {
        let (spy, is_up) = (spy.clone(), up.load(SeqCst));
        async move {
            match is_up {
                true => spy.handle(tick.n, tick.metadata().attempt()).await,
                false => Err(Failure::unavailable("the bank says 503")),
            }
        }
    })
}

#[apply(any_engine)]
async fn an_outage_shows_spends_no_attempt_and_outlasts_a_restart(harness: &Harness) {
    let (spy, up) = (Spy::new(), Arc::new(AtomicBool::new(false)));
    let mut broker = harness.start([dependent(&up, &spy)]).await;
    broker.publish_all((0..40).map(|n| keyed(n % 10, n))).await.unwrap();
    eventually("the outage", async || flow_of(&broker, "dependent").await.unavailable.is_some())
        .await;
    let outage = flow_of(&broker, "dependent").await.unavailable.unwrap();
    assert_eq!(outage.last_error, "the bank says 503");
    if harness.kind != Kind::Memory {
        broker.stop().await.unwrap();
        broker = harness.start([dependent(&up, &spy)]).await;
        assert_eq!(flow_of(&broker, "dependent").await.unavailable.unwrap().since, outage.since);
    }
    up.store(true, SeqCst);
    broker.settled().await.unwrap();
    assert_eq!(sorted(spy.begun.all()), Vec::from_iter((0..40).map(|n| (n, 1))));
    assert!((0..10).all(|key| spy.calls().into_iter().filter(|n| n % 10 == key).is_sorted()));
    eventually("its end", async || flow_of(&broker, "dependent").await.unavailable.is_none()).await;
}

#[apply(any_engine)]
async fn a_rate_holds_for_its_group_and_all_nodes_and_an_operator_can_change_it(harness: &Harness) {
    let spy = Spy::new();
    let limited = |id| spy.on_ticks(id, Config::unordered().rate("1/d").rate_group("api"));
    let broker = harness.start([limited("a"), limited("b")]).await;
    if harness.kind != Kind::Memory {
        harness.start([limited("a"), limited("b")]).await;
    }
    broker.publish_all(ticks(0..30)).await.unwrap();
    spy.handled.wait_for(1).await;
    eventually("the limit to show", async || flow_of(&broker, "b").await.limited).await;
    assert_eq!(spy.calls().len(), 1);
    assert!(broker.admin().status().await.unwrap().problems.is_empty());

    assert_mentions(broker.admin().set_rate("a", Some("fast")).await.unwrap_err(), &["\"10/s\""]);
    broker.admin().set_rate("a", Some("1000 / s")).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls().len(), 60);
    let flow = flow_of(&broker, "b").await;
    assert_eq!(
        (flow.rate.as_deref(), flow.rate_overridden, flow.limited),
        (Some("1000/s"), true, false)
    );
    let newcomer = Config::unordered().rate("1/d").rate_group("api");
    broker.subscribe(Spy::new().on_ticks("c", newcomer)).await.unwrap();
    assert_eq!(flow_of(&broker, "c").await.rate.unwrap(), "1000/s");
    broker.admin().set_rate("b", None).await.unwrap();
    assert_eq!(flow_of(&broker, "a").await.rate.unwrap(), "1/d");
}

#[apply(any_engine)]
async fn a_tenant_at_its_rate_holds_up_no_other_however_long_its_backlog(harness: &Harness) {
    let spy = Spy::new();
    let broker =
        harness.start([spy.on_ticks("spy", Config::unordered().rate_per_tenant("1/d"))]).await;
    publish_for(&broker, "importer", 0..4500).await;
    publish_for(&broker, "small", 5000..5002).await;
    spy.handled.wait_for(2).await;
    eventually("the limit to show", async || flow_of(&broker, "spy").await.limited).await;
    assert_eq!(sorted(spy.calls().into_iter().map(|n| n / 5000).collect()), [0, 1]);
    broker.admin().set_rate_per_tenant("spy", Some("1000000/s")).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(sorted(spy.calls()), numbers((0..4500).chain(5000..5002)));
}

#[apply(any_engine)]
async fn a_concurrency_holds_over_all_nodes_for_the_consumer_and_for_each_tenant(
    harness: &Harness,
) {
    let (all, of_tenant) = (Spy::new(), [Spy::new(), Spy::new()]);
    let limited = || {
        let (all, of_tenant) = (all.clone(), of_tenant.clone());
        let config = Config::keyed().concurrency(3).concurrency_per_tenant(2);
        Registration::new("limited", config, move |tick: Delivery<Tick>| {
            let (all, own) = (all.clone(), of_tenant[tick.n as usize / 100].clone());
            async move { tokio::try_join!(all.handle(tick.n, 1), own.handle(tick.n, 1)).map(drop) }
        })
    };
    let gates = [&all, &of_tenant[0], &of_tenant[1]].map(|it| it.block(None));
    let broker = harness.start([limited()]).await;
    if harness.kind != Kind::Memory {
        harness.start([limited()]).await;
    }
    publish_for(&broker, "a", 0..60).await;
    publish_for(&broker, "b", 100..160).await;
    all.begun.wait_for(2).await;
    eventually("the limit to show", async || flow_of(&broker, "limited").await.limited).await;
    gates.iter().for_each(Gate::open);
    broker.settled().await.unwrap();
    assert_eq!(all.calls().len(), 120);
    assert!(all.most_running() <= 3 && of_tenant.iter().all(|it| it.most_running() <= 2));
}

#[apply(durable)]
async fn a_dead_nodes_slots_come_back_with_its_lease(harness: &Harness) {
    let spy = Spy::new();
    let limited =
        || [spy.on_ticks("spy", Config::unordered().concurrency(1).concurrency_per_tenant(1))];
    if harness.role.is_some() {
        spy.block(None);
        harness.run(harness.builder(limited()).lease(Duration::from_secs(2))).await;
        spy.begun.wait_for(1).await;
        std::process::abort();
    }
    harness.drain(limited()).await;
    harness.publisher().await.publish_all(ticks(0..5)).await.unwrap();
    assert_eq!(harness.spawn("victim").wait().await.code(), None);
    harness.drain(limited()).await;
    #[cfg_attr(not(feature = "kafka"), allow(unused_mut))]
    let mut handled = sorted(spy.handled.all());
    #[cfg(feature = "kafka")]
    if harness.kind == Kind::Kafka {
        // The victim was the forwarder too, so the topic may have copies.
        handled.dedup();
    }
    assert_eq!(handled, numbers(0..5));
}

#[apply(any_engine)]
async fn a_fair_consumer_reaches_a_new_tenant_behind_any_backlog(harness: &Harness) {
    for (id, config) in [("keyed", Config::keyed()), ("unordered", Config::unordered())] {
        let (spy, hurry, slow_calls) = (Spy::new(), Gate::closed(), Arc::new(AtomicUsize::new(0)));
        let (seen, gate, calls) = (spy.clone(), hurry.clone(), slow_calls.clone());
        let fair = Registration::new(id, config.fair().workers(2), move |tick: Delivery<Tick>| {
            let (seen, gate) = (seen.clone(), gate.clone());
            calls.fetch_add(usize::from(!gate.is_open()), SeqCst);
            async move {
                let _ = tokio::time::timeout(Duration::from_millis(100), gate.pass()).await;
                seen.handle(tick.n, 1).await
            }
        });
        let broker = harness.start([fair]).await;
        broker.publish_all((0..4500).map(|n| keyed(n % 50, n))).tenant("importer").await.unwrap();
        publish_for(&broker, "small", 9000..9001).await;
        spy.handled.wait_until("the small tenant", |all| all.contains(&9000)).await;
        hurry.open();
        broker.settled().await.unwrap();
        broker.stop().await.unwrap();
        assert!(slow_calls.load(SeqCst) < 1500, "{id}");
        assert_eq!(sorted(spy.calls()), numbers((0..4500).chain([9000])), "{id}");
        let is_sorted =
            |key| spy.calls().into_iter().filter(|n| n % 50 == key && *n < 9000).is_sorted();
        assert!(id == "unordered" || (0..50).all(is_sorted));
    }
}

#[apply(any_engine)]
async fn one_tenant_can_be_paused_and_keeps_its_order(harness: &Harness) {
    let spy = Spy::new();
    let consumers =
        || [spy.on_ticks("spy", Config::keyed()), Spy::new().on_ticks("queue", Config::fifo())];
    let mut broker = harness.start(consumers()).await;
    assert_mentions(
        broker.admin().pause_tenant("queue", "a").await.unwrap_err(),
        &["`fifo`", "`keyed`"],
    );
    broker.admin().pause_tenant("spy", "a").await.unwrap();
    broker.publish_all((0..20).map(|n| keyed("of a", n))).tenant("a").await.unwrap();
    publish_for(&broker, "b", 20..23).await;
    broker.settled().await.unwrap();
    if harness.kind != Kind::Memory {
        broker.stop().await.unwrap();
        broker = harness.start(consumers()).await;
        broker.settled().await.unwrap();
    }
    assert_eq!(sorted(spy.calls()), [20, 21, 22]);
    let status = status_of(&broker, "spy").await;
    assert_eq!((status.backlog, status.flow.paused_tenants), (20, vec!["a".to_owned()]));
    assert_eq!(broker.admin().status().await.unwrap().problems[0].kind, ProblemKind::Paused);

    broker.admin().resume_tenant("spy", "a").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls()[3..], numbers(0..20));
}

#[apply(memory_only)]
async fn contradictory_limits_are_refused_at_the_start(harness: &Harness) {
    let (spy, keyed) = (Spy::new(), Config::keyed);
    let consumers = [
        spy.on_ticks("a", Config::fifo().fair()),
        spy.on_ticks("b", keyed().rate("ten")),
        spy.on_ticks("c", keyed().rate("1/s").rate_group("api")),
        spy.on_ticks("d", keyed().rate("2/s").rate_group("api")),
        spy.on_ticks("e", keyed().key(|echo: &Echo, _| echo.n)),
    ];
    let refusal = harness.try_run(harness.builder(consumers)).await.unwrap_err();
    assert_mentions(
        refusal,
        &["need `keyed` or `unordered`", "a rate is", "different rates", "its `key` takes"],
    );
}
