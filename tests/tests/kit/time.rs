use std::time::{Duration, SystemTime};

use eventbus::{Config, DeadLetterFilter, Delivery, Memory, OnExhausted, Registration, RetryDelay};
use macro_rules_attribute::apply;

use crate::fixture::*;

#[apply(on_each_engine)]
async fn one_wait_follows_retries_cascades_and_delays(engine: Engine) {
    let broker = engine.start(shop(Bank::declining(2))).await;
    let cause = broker.publish(placed(7)).tenant("acme").await.unwrap();
    broker.settle().await;

    let charged = broker.handled::<Placed>("charge").assert_one();
    assert_eq!((charged.attempts(), charged.last_error()), (3, Some("card declined")));
    assert_eq!(charged.elapsed(), 15 * SECOND);
    let paid = broker.published::<Paid>().assert_one();
    assert_eq!(paid.envelope().causation_id(), Some(cause.as_str()));
    let reminder = broker.published::<ReminderDue>().assert_one();
    assert_eq!((reminder.order, reminder.envelope().tenant()), (7, Some("acme")));
    assert_eq!((reminder.elapsed(), broker.elapsed()), (DAY + 15 * SECOND, DAY + 15 * SECOND));
    broker.assert_nothing_parked();
}

#[apply(on_each_engine)]
async fn the_default_retries_end_in_a_dead_letter_that_can_be_resubmitted(engine: Engine) {
    let broker = engine.start(shop(Bank::declining(5))).await;
    broker.publish(placed(7)).await.unwrap();
    broker.settle().await;
    let parked = broker.parked::<Placed>("charge").assert_one();
    assert_eq!((parked.attempts(), parked.elapsed()), (5, (5 + 10 + 20 + 40) * SECOND));
    broker.handled::<Placed>("charge").assert_none();

    broker.admin().resubmit_all(&DeadLetterFilter::all()).await.unwrap();
    broker.settle().await;
    broker.handled::<Placed>("charge").assert_eq([placed(7)]);
    broker.assert_nothing_parked();
}

#[apply(on_each_engine)]
async fn a_wait_ends_at_its_very_microsecond(engine: Engine) {
    let tick = Duration::from_micros(1);
    let broker = engine.start(shop(Bank::declining(1))).await;
    broker.publish(placed(7)).await.unwrap();
    broker.advance(5 * SECOND - tick).await;
    broker.published::<Paid>().assert_none();
    broker.advance(tick).await;
    broker.published::<Paid>().assert_one();
    broker.advance(DAY - tick).await;
    broker.published::<ReminderDue>().assert_none();
    broker.advance(tick).await;
    broker.published::<ReminderDue>().assert_one();
}

#[apply(on_each_engine)]
async fn real_time_brings_no_retry_however_short(engine: Engine) {
    let config = Config::fifo().retry_delay(RetryDelay::fixed(Duration::from_micros(1)));
    let fails = Registration::new("fails", config, |_: Delivery<Placed>| async { Err("no") });
    let broker = engine.start(alone(fails)).await;
    broker.publish(placed(7)).await.unwrap();
    broker.advance(Duration::ZERO).await;
    broker.assert_nothing_parked();
    broker.advance(Duration::from_micros(4)).await;
    broker.parked::<Placed>("fails").assert_one();
}

#[apply(on_each_engine)]
async fn a_due_time_counts_from_the_real_clock(engine: Engine) {
    let broker = engine.start(shop(Bank::default())).await;
    broker.advance(30 * DAY).await;
    broker.publish(ReminderDue { order: 1 }).at(SystemTime::now() + DAY).await.unwrap();
    broker.advance(DAY / 2).await;
    broker.published::<ReminderDue>().assert_none();
    broker.advance(DAY / 2).await;
    broker.published::<ReminderDue>().assert_one();
}

#[apply(on_each_engine)]
async fn a_cancelled_event_never_comes_and_an_idempotency_key_expires(engine: Engine) {
    let broker = engine.start(shop(Bank::default())).await;
    let delayed = broker.publish(placed(1)).delay(DAY).await.unwrap();
    assert!(broker.cancel(&delayed).await.unwrap());
    for (order, wait) in [(1, DAY - SECOND), (2, SECOND), (3, SECOND)] {
        broker.publish(ReminderDue { order }).idempotency_key("once a day").await.unwrap();
        broker.advance(wait).await;
    }
    broker.published::<Placed>().assert_none();
    broker.published::<ReminderDue>().assert_eq([1, 3].map(|order| ReminderDue { order }));
}

#[apply(on_each_engine)]
async fn settled_waits_for_retries_but_not_for_delayed_events(engine: Engine) {
    let broker = engine.start(shop(Bank::declining(1))).await;
    broker.publish(placed(7)).await.unwrap();
    broker.settled().await.unwrap();
    broker.handled::<Paid>("remind").assert_one();
    broker.published::<ReminderDue>().assert_none();
    assert_eq!(broker.elapsed(), 5 * SECOND);
}

#[apply(on_each_engine)]
async fn paused_consumers_and_held_keys_do_not_hold_up_a_wait(engine: Engine) {
    let config = Config::keyed().on_exhausted(OnExhausted::Hold);
    let picky = Registration::new("picky", config, |placed: Delivery<Placed>| async move {
        if placed.order == 0 { Err("not this one") } else { Ok(()) }
    });
    let broker = engine.start(shop(Bank::default()).subscribe(picky)).await;
    broker.admin().pause("charge").await.unwrap();
    broker.publish_all([0, 1, 3].map(placed)).await.unwrap();
    broker.settle().await;
    broker.handled::<Placed>("picky").assert_eq([placed(1)]);
    broker.handled::<Placed>("charge").assert_none();

    broker.admin().resume("charge").await.unwrap();
    broker.settle().await;
    broker.handled::<Placed>("charge").assert_count(3);
}

fn echo(delay: Duration) -> Registration {
    Registration::new("echo", Config::fifo(), move |due: Delivery<ReminderDue>| async move {
        due.broker().publish(ReminderDue { order: due.order + 1 }).delay(delay).await.map(drop)
    })
}

#[apply(on_each_engine)]
async fn an_event_that_schedules_itself_runs_for_as_long_as_the_clock_is_advanced(engine: Engine) {
    let broker = engine.start(alone(echo(DAY))).await;
    broker.publish(ReminderDue { order: 0 }).await.unwrap();
    broker.advance(10 * DAY).await;
    broker.handled::<ReminderDue>("echo").assert_count(11);
    broker.health().await.unwrap();
}

#[tokio::test]
async fn a_wait_without_end_fails_and_says_why() {
    for (delay, cause) in [(DAY, "use `advance`"), (Duration::ZERO, "to each other for ever")] {
        let broker = alone(echo(delay)).test(Memory).await.unwrap();
        broker.publish(ReminderDue { order: 0 }).await.unwrap();
        let failure = failure_in(broker.settle()).await;
        assert_mentions(&failure, &[cause]);
        assert_mentions(&failure, &["more lines"]);
    }
}

fn hanging(config: Config) -> Registration {
    Registration::new("hangs", config, |_: Delivery<Placed>| std::future::pending::<()>())
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_hangs_is_named() {
    let broker = alone(hanging(Config::fifo())).test(Memory).await.unwrap();
    broker.publish(placed(7)).await.unwrap();
    let failure = failure_in(broker.settle()).await;
    assert_mentions(&failure, &["nothing has happened for 1m: hangs is still handling #1"]);
    assert_mentions(&failure, &["published #1 order.placed.v1"]);
}

#[tokio::test(start_paused = true)]
async fn with_tokios_clock_paused_timeouts_are_virtual_too() {
    let config = Config::fifo().attempts(2).timeout(90 * SECOND);
    let broker = alone(hanging(config)).test(Memory).await.unwrap();
    broker.publish(placed(7)).await.unwrap();
    broker.settle().await;
    let parked = broker.parked::<Placed>("hangs").assert_one();
    assert_eq!(parked.last_error(), Some("the handler timed out after 90s"));
}

#[apply(on_each_engine)]
async fn a_version_that_no_handler_reads_is_parked_after_five_minutes(engine: Engine) {
    let config = Config::fifo().pattern("order.placed.v0");
    let behind = Registration::new("behind", config, async |_: Delivery<eventbus::RawEvent>| {});
    let broker = engine.start(eventbus::builder().only([""; 0]).subscribe(behind)).await;
    broker.publish(placed(7)).await.unwrap();
    broker.settle().await;
    let parked = broker.parked::<eventbus::RawEvent>("behind").assert_one();
    assert_eq!((parked.attempts(), parked.elapsed()), (0, 300 * SECOND));
}
