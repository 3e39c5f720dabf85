//! Each argument of `#[consumer]` takes effect. Time is paused, so waits are exact and free.

use std::time::Duration;

use eventbus::{Broker, Metadata, RawEvent, State, consumer, event};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::{Notes, run};

#[event(name = "job.queued.v1", key = queue)]
#[derive(Serialize, Deserialize)]
struct Job {
    queue: char,
    number: u64,
}

/// Publishes a job for each letter, numbered from 0, and waits for them.
async fn work_through(broker: &Broker, queues: &str) -> Duration {
    let began = Instant::now();
    let jobs = queues.chars().zip(0..).map(|(queue, number)| Job { queue, number });
    broker.publish_all(jobs).await.unwrap();
    broker.settled().await.unwrap();
    began.elapsed()
}

macro_rules! takes_a_minute {
    ($($function:ident($($argument:tt)*)),*) => {$(
        #[consumer($($argument)*)]
        async fn $function(_: &Job) {
            sleep(Duration::from_secs(60)).await;
        }
    )*};
}

takes_a_minute!(
    by_default(),
    in_one_queue(fifo),
    in_any_order(unordered),
    on_three_workers(unordered, workers = 3),
    on_the_most_workers(unordered, workers = 4096),
    by_key(keyed),
    by_key_on_one_worker(keyed, workers = 1)
);

#[tokio::test(start_paused = true)]
async fn the_order_and_the_workers_decide_how_many_events_run_at_once() {
    for (function, minutes) in [
        ("by_default", 9),
        ("in_one_queue", 9),
        ("in_any_order", 2),
        ("on_three_workers", 3),
        ("on_the_most_workers", 1),
        ("by_key", 5),
        ("by_key_on_one_worker", 9),
    ] {
        let (broker, _) = run(&[function]).await;
        assert_eq!(work_through(&broker, "aaaaabbbb").await.as_secs() / 60, minutes, "{function}");
        broker.stop().await.unwrap();
    }
}

macro_rules! always_fails {
    ($($function:ident($($argument:tt)*)),*) => {$(
        #[consumer($($argument)*)]
        async fn $function(_: &Job, began: State<Instant>, notes: State<Notes>) -> Result<(), &'static str> {
            notes.add(began.elapsed().as_secs());
            Err("no luck")
        }
    )*};
}

always_fails!(
    with_default_retries(),
    with_a_fixed_delay(attempts = 3, retry_delay = "1m 30s"),
    with_a_doubling_delay(attempts = 6, retry_delay = "2s .. 10s"),
    with_a_computed_delay(attempts = 3, retry_delay = self::hundreds),
    with_one_attempt(attempts = 1)
);

fn hundreds(spent: u32) -> Duration {
    Duration::from_secs(100) * spent
}

#[tokio::test(start_paused = true)]
async fn attempts_and_the_retry_delay_decide_when_a_failing_event_runs() {
    // With the percentage by which each may be later.
    for (function, seconds, jitter) in [
        ("with_default_retries", &[0, 5, 15, 35, 75][..], 20),
        ("with_a_fixed_delay", &[0, 90, 180], 0),
        ("with_a_doubling_delay", &[0, 2, 6, 14, 24, 34], 20),
        ("with_a_computed_delay", &[0, 100, 300], 0),
        ("with_one_attempt", &[0], 0),
    ] {
        let notes = Notes::default();
        let builder = eventbus::builder().only([format!("macros.{function}")]);
        let broker =
            builder.state(Instant::now()).state(notes.clone()).run(eventbus::Memory).await.unwrap();
        work_through(&broker, "a").await;
        let seen: Vec<u32> = notes.take().iter().map(|it| it.parse().unwrap()).collect();
        let fits =
            |(seen, plain): (&u32, &u32)| (*plain..=plain + plain * jitter / 100).contains(seen);
        assert!(
            seen.len() == seconds.len() && seen.iter().zip(seconds).all(fits),
            "{function}: {seen:?}"
        );
        broker.stop().await.unwrap();
    }
}

#[consumer(attempts = 1, timeout = "1500ms")]
async fn impatient(job: &Job, notes: State<Notes>) {
    sleep(Duration::from_millis(1490 + 20 * job.number)).await;
    notes.add(job.number);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_outlasts_the_timeout_is_cancelled_and_fails() {
    let (broker, notes) = run(&["impatient"]).await;
    work_through(&broker, "aa").await;
    assert_eq!(notes.take(), ["0"]);
    let [parked] = &broker.find_exhausted(10).await.unwrap()[..] else {
        panic!("not one dead letter")
    };
    assert_eq!(parked.event::<Job>().unwrap().number, 1);
}

fn is_urgent(job: &Job) -> bool {
    job.queue == '!'
}

#[consumer(filter = is_urgent)]
async fn urgent_only(job: &Job, notes: State<Notes>) {
    notes.add(job.number);
}

#[tokio::test]
async fn a_filter_skips_the_events_that_it_rejects() {
    let (broker, notes) = run(&["urgent_only"]).await;
    work_through(&broker, "a!b!").await;
    assert_eq!(notes.take(), ["1", "3"]);
}

#[consumer(pattern = "job.*")]
async fn audit_jobs(event: &RawEvent, notes: State<Notes>) {
    notes.add(format!("{} {}", event.envelope().name(), event.json()));
}

#[event(name = "jobless.noticed.v1")]
#[derive(Serialize, Deserialize)]
struct Jobless;

#[tokio::test]
async fn a_pattern_picks_raw_events_by_name() {
    let (broker, notes) = run(&["audit_jobs"]).await;
    broker.publish(Jobless).await.unwrap();
    work_through(&broker, "a").await;
    assert_eq!(notes.take(), [r#"job.queued.v1 {"queue":"a","number":0}"#]);
}

#[consumer(batch = 3)]
async fn in_threes(jobs: &[Job], metadata: &[Metadata], notes: State<Notes>) {
    let queues: String = jobs.iter().map(|job| job.queue).collect();
    let keys: String = metadata.iter().filter_map(|each| each.key()).collect();
    notes.add(format!("{queues}/{keys}"));
}

#[tokio::test]
async fn a_batch_is_as_large_as_it_may_be_and_does_not_wait_to_fill() {
    let (broker, notes) = run(&["in_threes"]).await;
    work_through(&broker, "abcdefg").await;
    assert_eq!(notes.take(), ["abc/abc", "def/def", "g/g"]);
}

fn fail_on_the_first(job: &Job, notes: &Notes) -> Result<(), &'static str> {
    notes.add(job.number);
    if job.number == 0 { Err("no luck") } else { Ok(()) }
}

#[consumer(keyed, attempts = 1, on_exhausted = hold)]
async fn holding(job: &Job, notes: State<Notes>) -> Result<(), &'static str> {
    fail_on_the_first(job, &notes)
}

#[consumer(keyed, attempts = 1, on_exhausted = carry_on)]
async fn carrying_on(job: &Job, notes: State<Notes>) -> Result<(), &'static str> {
    fail_on_the_first(job, &notes)
}

#[tokio::test]
async fn a_dead_letter_holds_its_key_only_with_hold() {
    for (function, ran) in [("holding", "0 2"), ("carrying_on", "0 1 2")] {
        let (broker, notes) = run(&[function]).await;
        work_through(&broker, "aab").await;
        assert_eq!(notes.take_sorted().join(" "), ran, "{function}");
    }
}

#[consumer(id = "macros.chosen id", attempts = 1)]
async fn with_a_chosen_id(_: &Job) -> Result<(), &'static str> {
    Err("no luck")
}

#[tokio::test]
async fn a_chosen_id_replaces_the_default() {
    let (broker, _) = run(&["chosen id"]).await;
    work_through(&broker, "a").await;
    assert_eq!(broker.find_exhausted(1).await.unwrap()[0].consumer, "macros.chosen id");
}

/// The arguments that only show when a store outlives a broker, or has two.
mod on_a_shared_store {
    use eventbus_tests::support::SqliteFile;

    use super::*;

    macro_rules! notes_its_name {
        ($($function:ident($($argument:tt)*)),*) => {$(
            #[consumer($($argument)*)]
            async fn $function(job: &Job, notes: State<Notes>) {
                notes.add(format!("{} {}", stringify!($function), job.queue));
            }
        )*};
    }

    notes_its_name!(
        before(),
        after(renamed_from = "macros.before"),
        from_the_earliest(start = earliest),
        from_the_latest(start = latest),
        on_every_node(broadcast)
    );

    async fn node(file: &SqliteFile, notes: &Notes, functions: &[&str]) -> Broker {
        let ids = functions.iter().map(|function| format!("macros.{function}"));
        eventbus::builder().only(ids).state(notes.clone()).run(file.url()).await.unwrap()
    }

    #[tokio::test]
    async fn start_and_renamed_from_decide_where_a_new_id_begins() {
        let (file, notes) = (SqliteFile::new(), Notes::default());
        let broker = node(&file, &notes, &["before"]).await;
        work_through(&broker, "a").await;
        broker.stop().await.unwrap();
        let broker = node(&file, &notes, &[]).await;
        work_through(&broker, "b").await;
        broker.stop().await.unwrap();
        assert_eq!(notes.take(), ["before a"]);

        let broker = node(&file, &notes, &["after", "from_the_earliest", "from_the_latest"]).await;
        broker.settled().await.unwrap();
        assert_eq!(notes.take_sorted(), ["after b", "from_the_earliest a", "from_the_earliest b"]);
    }

    #[tokio::test]
    async fn a_broadcast_consumer_runs_on_every_node() {
        let (file, notes) = (SqliteFile::new(), Notes::default());
        let one = node(&file, &notes, &["before", "on_every_node"]).await;
        let other = node(&file, &notes, &["before", "on_every_node"]).await;
        work_through(&one, "a").await;
        other.settled().await.unwrap();
        assert_eq!(notes.take_sorted(), ["before a", "on_every_node a", "on_every_node a"]);
    }
}

#[consumer(pattern = "job.queued.v0", ignores = "job.queued.v1")]
async fn ignoring_one(_: &RawEvent) {}

#[consumer(pattern = "job.*", ignores = ["job.done.*", "job.queued.*"])]
async fn ignoring_several(_: &RawEvent, notes: State<Notes>) {
    notes.add("called");
}

#[tokio::test(start_paused = true)]
async fn ignores_takes_a_pattern_or_a_list() {
    let (broker, notes) = run(&["ignoring_one", "ignoring_several"]).await;
    work_through(&broker, "a").await;
    assert_eq!((notes.take(), broker.admin().status().await.unwrap().problems.len()), (vec![], 0));
}
