//! Schedules, in real time. The kit's tests have months and zones.

use std::time::UNIX_EPOCH;

use eventbus::{Health, ProblemKind, ScheduleStatus, schedule};

use crate::fixture::*;

#[schedule(every = "1s", catch_up = 1000, id = "each-second")]
fn each_second(due: eventbus::Tick) -> Tick {
    tick(due.due_at().duration_since(UNIX_EPOCH).unwrap().as_secs() as u32)
}

#[schedule(cron = "0 0 29 2 *", id = "rare")]
fn rare(_: eventbus::Tick) -> Tick {
    tick(29)
}

#[schedule(every = "1s", id = "broken")]
fn broken(_: eventbus::Tick) -> Tick {
    panic!("no calendar")
}

#[schedule(cron = "0 3 * * *", timezone = "Europe/Berln", id = "misspelt")]
fn misspelt(_: eventbus::Tick) -> Tick {
    tick(0)
}

#[schedule(cron = "0 3 31 2 *", id = "never")]
fn never(_: eventbus::Tick) -> Tick {
    tick(0)
}

async fn start(harness: &Harness, schedule: &str, spy: &Spy) -> Broker {
    let broker =
        harness.run(harness.builder([spy.on_ticks("spy", Config::fifo())]).only([schedule])).await;
    eventually("it to be stored", async || !broker.admin().schedules().await.unwrap().is_empty())
        .await;
    broker
}

async fn stored(broker: &Broker) -> ScheduleStatus {
    broker.admin().status().await.unwrap().schedules.remove(0)
}

#[apply(any_engine)]
async fn each_time_is_published_once_by_many_nodes_and_across_downtime(harness: &Harness) {
    let spy = Spy::new();
    let mut broker = start(harness, "each-second", &spy).await;
    if harness.kind != Kind::Memory {
        let others =
            [start(harness, "each-second", &spy).await, start(harness, "each-second", &spy).await];
        spy.handled.wait_for(2).await;
        for node in others.iter().chain([&broker]) {
            node.stop().await.unwrap();
        }
        let web = harness.run(harness.builder([]).only(["each-second"]).publish_only()).await;
        eventually("two missed times", async || stored(&web).await.overdue.as_secs() >= 1).await;
        broker = start(harness, "each-second", &spy).await;
    }
    spy.handled.wait_for(spy.handled.all().len() + 3).await;
    broker.admin().pause_schedule("each-second").await.unwrap();
    broker.settled().await.unwrap();
    let (seconds, last) = (sorted(spy.handled.all()), stored(&broker).await.last.unwrap());
    assert_eq!(
        seconds,
        numbers(seconds[0]..=last.duration_since(UNIX_EPOCH).unwrap().as_secs() as u32)
    );
}

#[apply(any_engine)]
async fn an_operator_can_pause_run_resume_and_delete_it(harness: &Harness) {
    let spy = Spy::new();
    let broker = start(harness, "rare", &spy).await;
    let (admin, before) = (broker.admin(), stored(&broker).await);
    assert_eq!((&*before.when, before.last), ("0 0 29 2 * UTC", None));
    admin.pause_schedule("rare").await.unwrap();
    assert_eq!(stored(&broker).await.next, None);
    assert_eq!(admin.status().await.unwrap().problems[0].summary, "The schedule rare is paused.");
    admin.run_schedule("rare").await.unwrap();
    assert_eq!(spy.handled.wait_for(1).await, [29]);
    admin.resume_schedule("rare").await.unwrap();
    let after = stored(&broker).await;
    assert_eq!((after.last.is_some(), after.next), (true, before.next));
    assert!(matches!(admin.run_schedule("rar").await, Err(Error::UnknownSchedule(_))));
    if harness.kind != Kind::Memory {
        broker.stop().await.unwrap();
        let admin = harness.publisher().await.admin();
        admin.delete_schedule("rare").await.unwrap();
        assert!(admin.schedules().await.unwrap().is_empty());
    }
}

#[apply(any_engine)]
async fn a_function_that_panics_is_failing_and_its_time_stays_due(harness: &Harness) {
    let broker = start(harness, "broken", &Spy::new()).await;
    eventually("the error", async || stored(&broker).await.error.is_some()).await;
    let status = broker.admin().status().await.unwrap();
    assert_eq!((status.problems[0].kind, status.health), (ProblemKind::Schedule, Health::Failing));
    assert_eq!(status.problems[0].schedule.as_ref(), Some(&status.schedules[0].id));
    assert_mentions(&status.problems[0].summary, &["broken", "no calendar"]);
    assert!(status.schedules[0].last.is_none() && status.schedules[0].next.unwrap() <= status.at);
}

#[apply(memory_only)]
async fn a_timetable_that_cannot_work_fails_the_start(harness: &Harness) {
    let refusal =
        harness.try_run(harness.builder([]).only(["misspelt", "never"])).await.unwrap_err();
    assert_mentions(refusal, &["\"Europe/Berln\"", "\"never\" is never due"]);
}
