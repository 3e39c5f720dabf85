//! Schedules, in virtual time.

use std::time::{Duration, UNIX_EPOCH};

use eventbus::{Tick, schedule};
use macro_rules_attribute::apply;

use crate::fixture::*;

/// Its order is the minute of the day, in UTC.
#[schedule(cron = "15 3 * * *", timezone = "Asia/Kolkata")]
fn nightly(tick: Tick) -> Placed {
    placed((tick.due_at().duration_since(UNIX_EPOCH).unwrap().as_secs() / 60 % (24 * 60)) as u32)
}

#[schedule(every = "2h")]
fn often(_: Tick) -> Paid {
    Paid { order: 0 }
}

#[apply(on_each_engine)]
async fn a_month_has_a_run_each_night_in_its_zone(engine: Engine) {
    let broker = engine.start(shop(Bank::default()).only(["kit.nightly"])).await;
    broker.advance(30 * DAY).await;
    let runs = broker.handled::<Placed>("charge");
    let times = Vec::from_iter(runs.iter().map(|it| it.elapsed()));
    runs.assert_eq((0..30).map(|_| placed(21 * 60 + 45)));
    assert!(times.windows(2).all(|it| it[1] - it[0] == DAY), "{times:?}");
}

#[apply(on_each_engine)]
async fn settling_publishes_the_times_that_it_passes_and_waits_for_none(engine: Engine) {
    let broker = engine.start(eventbus::builder().only(["kit.often"])).await;
    broker.settle().await;
    assert_eq!(broker.elapsed(), Duration::ZERO);
    broker.publish(ReminderDue { order: 1 }).delay(DAY).await.unwrap();
    broker.settle().await;
    assert_eq!((broker.elapsed(), broker.published::<Paid>().iter().count()), (DAY, 12));
}
