//! The seeded fault test: three publishers and three workers, each a process, run a bank while
//! faults hit them and their database. Then the checker judges what they left behind.
//!
//! The seed fixes the faults, their victims and the shape of each transaction. Timing is the
//! machine's, so two rounds with one seed are alike but not the same.

mod checker;
mod cluster;
mod history;
#[cfg(feature = "kafka")]
mod kafka;
mod operator;

use std::collections::BTreeMap;
use std::fs;
use std::mem::discriminant;
use std::time::{Duration, Instant};

use eventbus_tests::bank::{Fault, Note, Release, Role, Site, is_announced};
use eventbus_tests::support::TEST_TIMEOUT;
use fastrand::Rng;
use sqlx::PgPool;
use tokio::sync::watch;

use self::checker::Verdict;
use self::cluster::Cluster;
use self::history::{History, Tail};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_short_round_of_faults_breaks_no_guarantee() {
    play(Cluster::new(seeded(), None).await, Size { events: 5_000, faults: 12 }).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes half an hour on an idle machine"]
async fn a_long_round_of_faults_breaks_no_guarantee() {
    play(Cluster::new(seeded(), None).await, Size { events: 1_000_000, faults: 204 }).await;
}

/// Three nodes of each role start, and the round kills two, so each library has its turn.
#[cfg(feature = "libraries")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_round_of_faults_through_other_libraries_breaks_no_guarantee() {
    use eventbus_tests::libraries::Library::*;
    let mut cluster = Cluster::new(seeded(), None).await;
    cluster.libraries = [
        vec![Deadpool, DieselAsync, SeaOrm, Sqlx08, Diesel],
        vec![TokioPostgres, DieselAsync, SeaOrm, Sqlx08, DieselAsyncOnBb8],
    ];
    play(cluster, Size { events: 5_000, faults: 12 }).await;
}

#[cfg(feature = "kafka")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_round_of_faults_on_kafka_breaks_no_guarantee() {
    let kafka = eventbus_tests::support::Server::create("kafka", &[]).await;
    play(Cluster::new(seeded(), Some(kafka)).await, Size { events: 5_000, faults: 18 }).await;
}

#[cfg(feature = "kafka")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes several minutes on an idle machine"]
async fn a_long_round_on_three_brokers_breaks_no_guarantee() {
    let kafka = eventbus_tests::support::Server::create("kafka-cluster", &[]).await;
    play(Cluster::new(seeded(), Some(kafka)).await, Size { events: 20_000, faults: 20 }).await;
}

/// With no fault to explain one, any repeat is a violation.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn rolling_deploys_under_load_repeat_nothing() {
    play(Cluster::new(seeded(), None).await, Size { events: 3_000, faults: 0 }).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn deploys_rollbacks_and_commands_break_no_guarantee_and_status_tells_the_truth() {
    operator::play(Cluster::new(seeded(), None).await, 1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes several minutes"]
async fn a_long_round_of_deploys_and_commands_breaks_no_guarantee() {
    operator::play(Cluster::new(seeded(), None).await, 10).await;
}

/// Rounds that shared the machine would cost each other leases, which no fault explains.
static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

fn seeded() -> Rng {
    let seed =
        std::env::var("EVENTBUS_TEST_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    println!("EVENTBUS_TEST_SEED={seed}");
    Rng::with_seed(seed)
}

/// The least that a round has.
#[derive(Clone, Copy)]
struct Size {
    events: usize,
    faults: usize,
}

#[derive(Clone, Copy)]
enum Step {
    Fault(Fault),
    Deploy,
}

async fn play(mut cluster: Cluster, size: Size) {
    let _turn = TURN.lock().await;
    let began = Instant::now();
    let steps = plan(&mut cluster, size.faults);
    let site = cluster.site.clone();
    let mut tail = Tail::of(&site.journal());
    cluster.start_nodes().await;

    let stride = size.events.div_ceil(steps.len());
    let committed = watch::Sender::new(0);
    let take_steps = async {
        let mut committed = committed.subscribe();
        let mut due = 0;
        for step in steps {
            // Each step waits for fresh commits, so that it meets a system that is at work.
            due = (due + stride).max(*committed.borrow() + 1);
            committed.wait_for(|committed| *committed >= due).await.unwrap();
            match step {
                Step::Fault(fault) => cluster.inflict(fault).await,
                Step::Deploy => cluster.replace_one(Role::Worker, Release::First).await,
            }
        }
    };
    tokio::select! {
        () = take_steps => {}
        () = pace(&site, &mut tail, &committed, stride.min(2000)) => println!("the round is stuck"),
    }
    #[cfg(feature = "kafka")]
    if site.kafka.is_some() {
        kafka::audit_lag(&cluster, &mut tail).await;
    }
    cluster.stop_nodes(Role::Publisher).await;
    conclude(cluster, tail, size, began).await;
}

async fn conclude(mut cluster: Cluster, mut tail: Tail, size: Size, began: Instant) {
    let (site, pool) = (cluster.site.clone(), cluster.pool.clone());
    drain(&pool, &mut tail).await;
    cluster.await_health().await;
    cluster.stop_nodes(Role::Worker).await;

    tail.catch_up();
    let torn = tail.torn;
    let history = History::load(tail.lines, &pool, site.kafka.is_some()).await.unwrap();
    let verdict = checker::check(&history);
    if !verdict.violations.is_empty() {
        println!("the journal is kept as {}", cluster.keep_journal().display());
    }
    judge(&history, verdict, size, torn, began);
}

/// Shuffled hands of one fault of each kind, and a deploy.
fn plan(cluster: &mut Cluster, faults: usize) -> Vec<Step> {
    if faults == 0 {
        return vec![Step::Deploy; 4];
    }
    let kinds = cluster.possible_faults();
    let hands = faults.div_ceil(kinds.len());
    let hand: Vec<_> = kinds.into_iter().map(Step::Fault).chain([Step::Deploy]).collect();
    let mut steps = hand.repeat(hands);
    steps.chunks_mut(hand.len()).for_each(|hand| cluster.rng.shuffle(hand));
    steps
}

/// Lets publishers run no more than `lead` events ahead of the slowest observer, so that both
/// sides are at work from the first fault to the last. It returns if nothing moves any more.
async fn pace(site: &Site, tail: &mut Tail, committed: &watch::Sender<usize>, lead: usize) {
    let mut watchdog = Watchdog::new();
    while watchdog.sees_progress(tail.committed + tail.handled()).await {
        tail.catch_up();
        committed.send_replace(tail.committed);
        match (tail.committed < tail.handled() + lead, site.green_light().exists()) {
            (true, false) => fs::write(site.green_light(), "").unwrap(),
            (false, true) => fs::remove_file(site.green_light()).unwrap(),
            _ => {}
        }
    }
}

/// Waits until the workers have done all that was committed, or nothing moves any more.
async fn drain(pool: &PgPool, tail: &mut Tail) {
    let count =
        async |query| sqlx::query_scalar::<_, i64>(query).fetch_one(pool).await.unwrap() as usize;
    let orders = count("select count(*) from placed_order").await;
    let transfers = count("select count(*) from placed_order where cents <> 0").await;
    let serials = sqlx::query_scalar("select serial from placed_order where cents <> 0");
    let announced =
        serials.fetch_all(pool).await.unwrap().into_iter().filter(|it| is_announced(*it));
    let (announced, mut watchdog) = (announced.count(), Watchdog::new());
    loop {
        tail.catch_up();
        let bookings = count("select count(*) from booking").await;
        let ended = count("select count(*) from outcome where outcome !~ 'Late'").await;
        let heard = count("select count(*) from outcome where outcome !~ 'Compensated'").await;
        let is_booked = tail.handled() >= orders && bookings >= 2 * transfers;
        let is_done = is_booked && ended >= transfers && heard >= announced;
        if is_done || !watchdog.sees_progress(tail.handled() + bookings + ended + heard).await {
            return;
        }
    }
}

struct Watchdog {
    progress: usize,
    since: Instant,
}

impl Watchdog {
    fn new() -> Self {
        Self { progress: 0, since: Instant::now() }
    }

    /// Waits a moment, and says whether `progress` has grown lately.
    async fn sees_progress(&mut self, progress: usize) -> bool {
        if progress > self.progress {
            *self = Self { progress, since: Instant::now() };
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
        self.since.elapsed() < TEST_TIMEOUT
    }
}

fn judge(history: &History, verdict: Verdict, size: Size, torn_lines: usize, began: Instant) {
    let (mut rolled_back, mut faults) = (0, BTreeMap::<_, usize>::new());
    for line in &history.journal {
        match line.note {
            Note::RolledBack(events) => rolled_back += events,
            Note::FaultBegins(fault, _) => *faults.entry(fault).or_default() += 1,
            _ => {}
        }
    }
    let (events, fault_count) = (history.orders.len(), faults.values().sum::<usize>());
    let transfers = history.orders.iter().filter(|order| order.cents != 0).count();
    let Verdict { violations, repeats } = verdict;
    println!("{events} events committed, {rolled_back} rolled back, in {:.0?}", began.elapsed());
    println!("{transfers} transfers, {} bookings", history.bookings.len());
    let mut outcomes = BTreeMap::<_, usize>::new();
    history.outcomes.iter().for_each(|it| *outcomes.entry(it.1).or_default() += 1);
    println!("their sagas: {outcomes:?}");
    println!("{fault_count} faults: {faults:?}");
    println!("{} repeats explained: {repeats:?}", repeats.values().sum::<usize>());
    println!("{} violations", violations.len());
    for alike in violations.chunk_by(|one, next| discriminant(one) == discriminant(next)) {
        println!("{} of them, from {:?} to {:?}", alike.len(), alike[0], alike[alike.len() - 1]);
    }

    assert!(violations.is_empty(), "guarantees were broken");
    assert!(events >= size.events && fault_count >= size.faults, "the round was cut short");
    assert!(rolled_back > 0 && transfers > 0, "the publishers left something out");
    let kills =
        [Fault::KillWorker, Fault::KillPublisher].map(|kill| faults.get(&kill).unwrap_or(&0));
    assert!(torn_lines <= kills.into_iter().sum(), "the journal has {torn_lines} unreadable lines");
}
