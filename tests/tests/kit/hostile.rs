use std::collections::BTreeSet;
use std::process::Command;

use eventbus::testing::{self, TestBroker, hostile};
use eventbus::{Batch, Config, Delivery, Memory, Registration};
use eventbus_tests::support::Recorder;
use macro_rules_attribute::apply;
use sqlx::SqliteConnection;

use crate::fixture::*;

/// Publishes the orders to a consumer that records each call, and returns the calls.
async fn calls(engine: Engine, config: Config, orders: u32) -> (TestBroker, Vec<u32>) {
    let calls = Recorder::new();
    let recorder = calls.clone();
    let spy = Registration::new("spy", config, move |placed: Delivery<Placed>| {
        recorder.record(placed.order);
        async {}
    });
    let broker = engine.start(alone(spy)).await;
    broker.publish_all((0..orders).map(placed)).await.unwrap();
    broker.settle().await;
    (broker, calls.all())
}

async fn counts_every_call(engine: Engine) {
    assert_eq!(calls(engine, Config::fifo(), 2).await.1.len(), 2, "an order was counted twice");
}

fn seed_in(failure: &str) -> u64 {
    let after = failure.rsplit_once("EVENTBUS_SEED=").expect("a seed").1;
    after.split(' ').next().unwrap().parse().unwrap()
}

#[apply(on_each_engine)]
async fn a_handler_that_is_not_idempotent_is_caught_with_a_seed_that_repeats_it(engine: Engine) {
    counts_every_call(engine).await;
    let failure = failure_in(hostile(0..20, async || counts_every_call(engine).await)).await;
    assert_mentions(&failure, &["an order was counted twice"]);
    assert_mentions(&failure, &["What happened:"]);
    let again = hostile([seed_in(&failure)], async || counts_every_call(engine).await);
    assert_eq!(failure_in(again).await, failure);
}

#[tokio::test]
#[ignore = "the next test runs it, and expects it to fail"]
async fn always_fails() {
    hostile(0..20, async || Err("no luck")).await;
}

#[test]
fn the_environment_chooses_the_seed() {
    for (seed, expected) in [("4711", "EVENTBUS_SEED=4711 repeats it"), ("x", "a whole number")] {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["--ignored", "--exact", "hostile::always_fails"]).env("EVENTBUS_SEED", seed);
        let output = test.output().unwrap();
        assert!(!output.status.success());
        assert_mentions(
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()),
            &[expected],
        );
    }
}

fn first_calls(calls: &[u32]) -> Vec<u32> {
    let mut seen = BTreeSet::new();
    calls.iter().copied().filter(|order| seen.insert(*order)).collect()
}

#[apply(on_each_engine)]
async fn it_reorders_all_that_the_ordering_allows_and_no_more(engine: Engine) {
    // Each consumer, and whether it keeps the order of all events and of each key.
    let consumers = [
        (Config::fifo(), (true, true)),
        (Config::keyed(), (false, true)),
        (Config::unordered().workers(1), (false, false)),
    ];
    for (config, promised) in consumers {
        let (mut kept, mut went_back) = ((true, true), false);
        hostile(0..4, async || {
            let (broker, calls) = calls(engine, config.clone(), 9).await;
            broker.handled::<Placed>("spy").assert_count(9);
            let first = first_calls(&calls);
            let of_key = |key| first.iter().filter(move |order| *order % 3 == key);
            kept.0 &= first.is_sorted();
            kept.1 &= (0..3).all(|key| of_key(key).is_sorted());
            went_back |= !calls.is_sorted();
        })
        .await;
        assert_eq!(kept, promised, "{config:?}");
        assert!(went_back, "a repeat should follow later events, as after a crash: {config:?}");
    }
}

#[apply(on_each_engine)]
async fn a_seed_decides_all_that_happens_in_a_cascade(engine: Engine) {
    let mut stories = Vec::new();
    hostile([0, 0, 1, 1, 4, 4], async || {
        let config = Config::keyed().batch(4);
        let batches = Registration::batched("batches", config, |batch: Batch<Placed>| async move {
            if batch.contains(&placed(1)) { Err("not 1") } else { Ok(()) }
        });
        let broker = engine.start(shop(Bank::declining(2)).subscribe(batches)).await;
        broker.publish_all((0..5).map(placed)).await.unwrap();
        broker.settle().await;
        assert_eq!(broker.parked::<Placed>("batches").assert_one().attempts(), 5);
        stories.push(broker.to_string());
    })
    .await;
    for pair in stories.chunks(2) {
        assert!(pair[0] == pair[1], "{}\n{}", pair[0], pair[1]);
    }
    assert_eq!(stories.iter().collect::<BTreeSet<_>>().len(), 3);
}

/// Pays each order once, by one of two rules.
async fn pays_once(engine: Engine, marks_first: bool) {
    let marked = Recorder::new();
    let pay = Registration::new("pay", Config::fifo(), move |placed: Delivery<Placed>| {
        let (marked, broker, order) = (marked.clone(), placed.broker(), placed.order);
        async move {
            if !marks_first {
                broker.publish(Paid { order }).idempotency_key(order.to_string()).await?;
            } else if !marked.all().contains(&order) {
                marked.record(order);
                broker.publish(Paid { order }).await?;
            }
            anyhow::Ok(())
        }
    });
    let broker = engine.start(alone(pay)).await;
    broker.publish_all([1, 2, 3].map(placed)).await.unwrap();
    broker.settle().await;
    broker.published::<Paid>().assert_count(3);
    assert!(broker.handled::<Placed>("pay").iter().all(|handled| handled.attempts() == 1));
}

#[apply(on_each_engine)]
async fn an_interruption_catches_a_handler_that_marks_an_event_before_acting(engine: Engine) {
    let failure = failure_in(hostile(0..50, async || pays_once(engine, true).await)).await;
    assert_mentions(&failure, &["expected 3 `Paid` published"]);
    assert_mentions(&failure, &["at its wait 1"]);
}

#[apply(on_each_engine)]
async fn an_idempotent_handler_passes(engine: Engine) {
    hostile(0..12, async || pays_once(engine, false).await).await;
}

#[tokio::test]
async fn a_handler_that_refuses_a_repeat_is_caught() {
    let failure = failure_in(hostile(0..20, async || {
        let seen = Recorder::new();
        let insert = Registration::new("insert", Config::fifo(), move |_: Delivery<Placed>| {
            seen.record(());
            std::future::ready(if seen.all().len() > 1 { Err("duplicate key") } else { Ok(()) })
        });
        let broker = alone(insert).test(Memory).await.unwrap();
        broker.publish(placed(7)).await.unwrap();
        broker.settle().await;
    }));
    assert_mentions(failure.await, &["insert handled #1, and parked it when it came again"]);
}

#[tokio::test]
async fn a_transactional_handler_writes_once_though_it_runs_more_often() {
    let calls = Recorder::new();
    hostile(0..12, async || {
        let pool = testing::sqlite().await?;
        sqlx::raw_sql("create table sale (number integer)").execute(&pool).await?;
        let calls = calls.clone();
        let book = Registration::transactional(
            "book",
            Config::keyed(),
            move |placed: Delivery<Placed>, connection: &mut SqliteConnection| {
                calls.record(());
                Box::pin(async move {
                    let insert = sqlx::query("insert into sale values ($1)").bind(placed.order);
                    insert.execute(connection).await?;
                    placed.broker().publish(Paid { order: placed.order }).await?;
                    anyhow::Ok(())
                })
            },
        );
        let broker = alone(book).test(&pool).await?;
        broker.publish_all((0..4).map(placed)).await?;
        broker.settle().await;
        let sales = sqlx::query_scalar::<_, u32>("select number from sale order by 1");
        assert_eq!(sales.fetch_all(&pool).await?, [0, 1, 2, 3]);
        broker.published::<Paid>().assert_count(4);
        broker.handled::<Placed>("book").assert_count(4);
        anyhow::Ok(())
    })
    .await;
    assert!(calls.all().len() > 12 * 4);
}

#[tokio::test]
async fn a_run_in_which_no_handler_ran_proves_nothing() {
    let never_settles = hostile(0..2, async || {
        let broker = shop(Bank::default()).test(Memory).await?;
        broker.publish(placed(7)).await.map(drop)
    });
    assert_mentions(failure_in(never_settles).await, &["no handler ran"]);
}
