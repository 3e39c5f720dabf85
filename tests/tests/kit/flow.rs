//! Flow control, in virtual time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use eventbus::testing::TestBroker;
use eventbus::{Config, Delivery, Failure, Health, ProblemKind, Registration, RetryDelay};
use macro_rules_attribute::apply;

use crate::fixture::*;

const MINUTE: Duration = Duration::from_secs(60);

fn answering(config: Config, answer: fn(&Placed) -> Result<(), Failure>) -> Registration {
    Registration::new("api", config, move |it: Delivery<Placed>| std::future::ready(answer(&it)))
}

async fn problems(broker: &TestBroker) -> Vec<(ProblemKind, Health)> {
    let status = broker.admin().status().await.unwrap();
    status.problems.iter().map(|it| (it.kind, it.health)).collect()
}

/// When each event was handled.
fn times(broker: &TestBroker) -> Vec<Duration> {
    broker.handled::<Placed>("api").iter().map(|it| it.elapsed()).collect()
}

async fn sit_out_twenty_minutes(engine: Engine, config: Config, failure: fn() -> Failure) {
    let (up, calls) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    let (is_up, count) = (up.clone(), calls.clone());
    let api = Registration::new("api", config, move |_: Delivery<Placed>| {
        count.fetch_add(1, SeqCst);
        std::future::ready(if is_up.load(SeqCst) { Ok(()) } else { Err(failure()) })
    });
    let broker = engine.start(alone(api)).await;
    for minute in 0..20 {
        broker.publish_all((minute * 60..minute * 60 + 60).map(placed)).await.unwrap();
        broker.advance(MINUTE).await;
        match minute {
            0 => assert_eq!(problems(&broker).await, []),
            5 => assert_eq!(problems(&broker).await, [(ProblemKind::Unavailable, Health::Warning)]),
            15 => {
                assert_eq!(problems(&broker).await, [(ProblemKind::Unavailable, Health::Failing)])
            }
            _ => {}
        }
    }
    assert!((30..100).contains(&calls.load(SeqCst)), "{calls:?}");
    up.store(true, SeqCst);
    broker.advance(MINUTE).await;
    assert_eq!(times(&broker).len(), 1200);
    broker.assert_nothing_parked();
    assert_eq!(problems(&broker).await, []);
}

#[apply(on_each_engine)]
async fn an_outage_that_the_handler_reports_parks_nothing_and_costs_few_calls(engine: Engine) {
    for config in [Config::fifo(), Config::keyed(), Config::unordered()] {
        sit_out_twenty_minutes(engine, config, || Failure::unavailable("503")).await;
    }
}

#[apply(on_each_engine)]
async fn failures_in_a_row_count_as_an_outage(engine: Engine) {
    sit_out_twenty_minutes(engine, Config::unordered().pause_after(20), || "503".into()).await;
}

#[apply(on_each_engine)]
async fn one_bad_event_is_no_outage(engine: Engine) {
    let api = answering(Config::unordered().pause_after(2), |it| match it.order {
        0 => Err("malformed".into()),
        _ => Ok(()),
    });
    let broker = engine.start(alone(api)).await;
    broker.publish_all((0..5).map(placed)).await.unwrap();
    broker.settle().await;
    assert_eq!(broker.parked::<Placed>("api").assert_one().attempts(), 5);
    assert_eq!(times(&broker), [Duration::ZERO; 4]);
}

#[apply(on_each_engine)]
async fn retry_for_ends_by_the_clock_and_not_by_a_count(engine: Engine) {
    let config = Config::fifo().retry_for(DAY).retry_delay(RetryDelay::fixed(50 * MINUTE));
    let broker = engine.start(alone(answering(config, |_| Err("no".into())))).await;
    broker.publish(placed(1)).await.unwrap();
    broker.settle().await;
    let parked = broker.parked::<Placed>("api").assert_one();
    assert_eq!(parked.attempts(), 30);
    assert!((DAY..DAY + 50 * MINUTE).contains(&parked.elapsed()), "{:?}", parked.elapsed());
}

#[apply(on_each_engine)]
async fn a_snooze_that_goes_on_becomes_a_problem_and_never_a_dead_letter(engine: Engine) {
    let api = answering(Config::fifo(), |_| Err(Failure::snooze(7 * MINUTE)));
    let broker = engine.start(alone(api)).await;
    broker.publish(placed(1)).await.unwrap();
    broker.advance(59 * MINUTE).await;
    assert_eq!(problems(&broker).await, []);
    broker.advance(2 * MINUTE).await;
    assert_eq!(problems(&broker).await, [(ProblemKind::Snoozed, Health::Warning)]);
    broker.assert_nothing_parked();
}

#[apply(on_each_engine)]
async fn a_rate_spreads_the_starts_and_a_wait_for_it_is_no_problem_for_an_hour(engine: Engine) {
    let broker = engine.start(alone(answering(Config::fifo().rate("1/m"), |_| Ok(())))).await;
    broker.publish_all((0..70).map(placed)).await.unwrap();
    broker.advance(30 * MINUTE).await;
    assert!(broker.admin().status().await.unwrap().consumers[0].flow.limited);
    assert_eq!(problems(&broker).await, []);
    broker.advance(31 * MINUTE).await;
    assert_eq!(problems(&broker).await, [(ProblemKind::Behind, Health::Warning)]);
    broker.settled().await.unwrap();
    broker.handled::<Placed>("api").assert_eq((0..70).map(placed));
    assert_eq!(
        Vec::from_iter(times(&broker).iter().map(|it| it.as_secs())),
        Vec::from_iter((0..70).map(|n| 60 * n))
    );
}

#[apply(on_each_engine)]
async fn each_tenant_has_its_own_rate(engine: Engine) {
    let api = answering(Config::unordered().rate_per_tenant("1/m"), |_| Ok(()));
    let broker = engine.start(alone(api)).await;
    for tenant in ["a", "b"] {
        broker.publish_all((0..3).map(placed)).tenant(tenant).await.unwrap();
    }
    broker.settle().await;
    assert_eq!(
        Vec::from_iter(times(&broker).iter().map(|it| it.as_secs())),
        [0, 0, 60, 60, 120, 120]
    );
}

#[apply(on_each_engine)]
async fn debouncing_waits_for_a_lull_but_not_for_ever(engine: Engine) {
    for (events, most, expected) in [
        (3, None, &[(2, 22)][..]),
        (20, None, &[(16, 100), (19, 124)]),
        (6, Some(20 * SECOND), &[(3, 20), (5, 40)]),
    ] {
        let broker = engine.start(alone(answering(Config::fifo(), |_| Ok(())))).await;
        for order in 0..events {
            let publish = broker.publish(placed(order)).debounce("cart", 10 * SECOND);
            match most {
                Some(most) => publish.debounce_at_most(most).await.unwrap(),
                None => publish.await.unwrap(),
            };
            broker.advance(6 * SECOND).await;
        }
        broker.settle().await;
        let handled = broker.handled::<Placed>("api");
        assert_eq!(
            Vec::from_iter(handled.iter().map(|it| (it.order, it.elapsed().as_secs()))),
            expected
        );
    }
}

#[apply(on_each_engine)]
async fn an_event_that_keeps_snoozing_does_not_keep_an_outage_going(engine: Engine) {
    let up = Arc::new(AtomicBool::new(false));
    let is_up = up.clone();
    let api = Registration::new("api", Config::unordered(), move |it: Delivery<Placed>| {
        std::future::ready(match it.order {
            0 => Err(Failure::snooze(SECOND / 2)),
            _ if is_up.load(SeqCst) => Ok(()),
            _ => Err(Failure::unavailable("503")),
        })
    });
    let broker = engine.start(alone(api)).await;
    broker.publish_all((0..5).map(placed)).await.unwrap();
    broker.advance(5 * SECOND).await;
    up.store(true, SeqCst);
    broker.advance(20 * SECOND).await;
    assert_eq!(times(&broker).len(), 4);
}

#[apply(on_each_engine)]
async fn a_paused_tenant_explains_its_own_backlog_and_no_other(engine: Engine) {
    let config = Config::unordered().retry_delay(RetryDelay::fixed(DAY));
    let broker = engine.start(alone(answering(config, |_| Err("no".into())))).await;
    broker.admin().pause_tenant("api", "a").await.unwrap();
    let paused = (ProblemKind::Paused, Health::Warning);
    for (tenant, expected) in
        [("a", &[paused][..]), ("b", &[(ProblemKind::Behind, Health::Failing), paused])]
    {
        broker.publish(placed(1)).tenant(tenant).await.unwrap();
        broker.advance(11 * MINUTE).await;
        assert_eq!(problems(&broker).await, expected);
    }
}
