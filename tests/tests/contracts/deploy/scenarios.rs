use std::time::Duration;

use eventbus::{
    Builder, Config, Delivery, Error, Failure, RawEvent, Registration, RetryDelay, Start, State,
    consumer, event,
};
use eventbus_tests::support::{Recorder, eventually, within};
use serde::{Deserialize, Serialize};

use super::{Store, binary, taking};

const HOUR: Duration = Duration::from_secs(60 * 60);

#[event(name = "account.paid.v1", key = account)]
#[derive(Clone, Serialize, Deserialize)]
struct PaidV1 {
    account: u32,
    cents: i64,
}

#[event(name = "account.paid.v2", key = account, upcasts = PaidV1)]
#[derive(Serialize, Deserialize)]
struct Paid {
    account: u32,
    cents: u64,
}

impl From<PaidV1> for Paid {
    fn from(PaidV1 { account, cents }: PaidV1) -> Self {
        assert!(cents >= 0, "a refund\nof {cents}");
        Self { account, cents: cents.unsigned_abs() }
    }
}

#[event(name = "account.paid.v3", key = account)]
#[derive(Serialize, Deserialize)]
struct PaidWithoutUpcast {
    account: u32,
}

#[consumer(id = "linked.book")]
async fn book(_: &PaidV1, _: State<String>) {}

fn paid(account: u32) -> PaidV1 {
    PaidV1 { account, cents: 10 }
}

fn billing() -> Builder {
    binary([taking::<PaidV1>("billing", Config::keyed())])
}

fn failing(config: Config, attempts: &Recorder<()>) -> Builder {
    let attempts = attempts.clone();
    binary([Registration::new("billing", config, move |_: Delivery<PaidV1>| {
        attempts.record(());
        async { Err::<(), _>(Failure::from("the bank is closed")) }
    })])
}

impl Store {
    /// Publishes the events for the binary's consumers, without running them.
    async fn leave(&self, binary: Builder, events: impl IntoIterator<Item = PaidV1>) {
        let broker = self.run(binary.publish_only()).await;
        broker.publish_all(Vec::from_iter(events)).await.unwrap();
        broker.stop().await.unwrap();
    }

    /// Runs the binary until it has settled, and counts the dead letters.
    async fn drain(&self, binary: Builder) -> usize {
        let broker = self.run(binary).await;
        within("the backlog", broker.settled()).await.unwrap();
        let parked = broker.find_exhausted(usize::MAX).await.unwrap().len();
        broker.stop().await.unwrap();
        parked
    }
}

#[track_caller]
fn assert_finds(report: &str, heading: &str, finding: &str) {
    let lines: Vec<_> = report.lines().collect();
    let is_so =
        matches!(lines[..], [it, only] if it.starts_with(heading) && only.contains(finding));
    assert!(is_so, "{report}");
}

pub async fn a_backlog_that_decodes_is_safe_and_is_left_as_it_was(store: Store) {
    store.leave(billing(), (0..2500).map(paid)).await;
    let audit = || taking::<RawEvent>("audit", Config::fifo().pattern("other.*"));
    let report = store.check(billing().subscribe(audit())).await;
    assert_eq!(report, "safe to deploy: checked 2,500 waiting events for 2 consumers");
    // Had `audit` been registered, it would now be an orphan.
    let report = store.check(billing()).await;
    assert_eq!(report, "safe to deploy: checked 2,500 waiting events for 1 consumer");
}

pub async fn the_events_that_it_calls_undecodable_are_those_that_a_deploy_parks(store: Store) {
    store.leave(billing(), [1, 2, 3, 2].map(paid)).await;
    store.spoil(2).await;
    let report = store.check(billing()).await;
    let heading = "not safe to deploy: checked 4 waiting events";
    assert_finds(&report, heading, "\"billing\" cannot decode 2 `account.paid.v1` events");
    assert_finds(&report, heading, "invalid type: string \"ten\", expected i64");
    assert_eq!(store.drain(billing()).await, 2);
}

pub async fn handled_events_count_only_for_a_new_consumer_that_starts_at_the_earliest(
    store: Store,
) {
    store.leave(billing(), (0..1500).map(paid)).await;
    store.drain(billing()).await;
    store.spoil(1499).await;
    let with_new = |config| billing().subscribe(taking::<PaidV1>("new", config));
    let report = store.check(with_new(Config::fifo())).await;
    assert_eq!(report, "safe to deploy: checked 0 waiting events for 2 consumers");
    let report = store.check(with_new(Config::fifo().start(Start::Earliest))).await;
    assert_finds(&report, "not safe to deploy: checked 1,500", "\"new\" cannot decode 1 `");
}

pub async fn each_lane_is_read_from_its_own_cursor(store: Store) {
    store.leave(billing(), (0..200).map(paid)).await;
    store.drain(billing()).await;
    store.execute("update eventbus.lane set cursor = 0 where number < 8").await;
    let report = store.check(billing()).await;

    let handled = Recorder::new();
    let recorder = handled.clone();
    let counting = Registration::new("billing", Config::keyed(), move |_: Delivery<PaidV1>| {
        recorder.record(());
        async {}
    });
    store.drain(binary([counting])).await;
    let count = handled.all().len();
    assert!((2..200).contains(&count));
    assert_eq!(report, format!("safe to deploy: checked {count} waiting events for 1 consumer"));
}

pub async fn delayed_events_and_retries_are_decoded_too(store: Store) {
    let attempts = Recorder::new();
    let patient = Config::keyed().retry_delay(RetryDelay::fixed(HOUR));
    let broker = store.run(failing(patient, &attempts)).await;
    broker.publish_all((0..1100).map(paid)).delay(HOUR).await.unwrap();
    broker.publish_all((0..1100).map(paid)).await.unwrap();
    attempts.wait_for(1100).await;
    broker.stop().await.unwrap();
    store.spoil(1099).await;
    let report = store.check(billing()).await;
    assert_finds(&report, "not safe to deploy: checked 2,200 ", "cannot decode 2 `");
}

pub async fn a_dead_letter_is_a_problem_unless_it_was_undecodable_before(store: Store) {
    store.leave(billing(), [1, 2].map(paid)).await;
    store.spoil(1).await;
    assert_eq!(store.drain(failing(Config::keyed().attempts(1), &Recorder::new())).await, 2);
    let report = store.check(billing()).await;
    assert_finds(&report, "safe", "note: consumer \"billing\" still cannot decode 1 `");

    store.spoil(2).await;
    let report = store.check(billing()).await;
    assert!(report.contains("\n- consumer \"billing\" cannot decode 1 `"), "{report}");
}

pub async fn an_upcast_is_run_and_its_panic_is_reported(store: Store) {
    let upcasting = || binary([taking::<Paid>("billing", Config::keyed())]);
    store.leave(billing(), [paid(1)]).await;
    let report = store.check(upcasting()).await;
    assert_eq!(report, "safe to deploy: checked 1 waiting event for 1 consumer");

    store.leave(billing(), [PaidV1 { account: 1, cents: -5 }]).await;
    assert_finds(&store.check(upcasting()).await, "not safe", r"panicked: a refund\nof -5");
}

pub async fn dropping_a_version_that_still_waits_is_a_problem(store: Store) {
    let forgetful = || binary([taking::<PaidWithoutUpcast>("billing", Config::keyed())]);
    store.leave(billing(), [1, 2].map(paid)).await;
    let finding = "has yet to handle 2 `account.paid.v1` events, and does not take that name";
    assert_finds(&store.check(forgetful()).await, "not safe", finding);

    let ignoring = binary([taking::<PaidWithoutUpcast>(
        "billing",
        Config::keyed().ignores("account.paid.v1"),
    )]);
    assert_finds(&store.check(ignoring).await, "safe", "note: consumer \"billing\" `ignores` 2 `");

    store.drain(billing()).await;
    assert_finds(&store.check(forgetful()).await, "safe", "no longer takes `account.paid.v1`");
}

pub async fn lacking_a_version_that_a_live_node_publishes_is_a_problem(store: Store) {
    let forgetful = || binary([taking::<PaidWithoutUpcast>("billing", Config::keyed())]);
    let web = store.run(billing().publish_only()).await;
    web.publish(paid(1)).await.unwrap();
    store.drain(billing()).await;
    let finding = "cannot read `account.paid.v1`, which a live node still publishes";
    eventually("the node to be heard", async || store.check(forgetful()).await.contains(finding))
        .await;
    assert_finds(&store.check(forgetful()).await, "not safe to deploy: checked 0", finding);
    web.stop().await.unwrap();
    assert!(store.check(forgetful()).await.starts_with("safe"));
}

pub async fn a_late_rename_takes_over_the_stranded_backlog(store: Store) {
    let renamed = |config| binary([taking::<PaidV1>("invoicing", config)]);
    store.leave(billing(), (0..5).map(paid)).await;
    store.leave(renamed(Config::keyed()), (5..8).map(paid)).await;
    store.drain(renamed(Config::keyed())).await;
    let report = store.check(renamed(Config::keyed().renamed_from("billing"))).await;
    assert_eq!(report, "safe to deploy: checked 5 waiting events for 1 consumer");
}

pub async fn a_backlog_is_stranded_unless_it_is_taken_over_or_ignored(store: Store) {
    let renamed = |config| binary([taking::<PaidV1>("invoicing", config)]);
    store.leave(billing(), [1, 2, 3].map(paid)).await;
    let finding = "\"billing\" is not in this binary, and would be left with 3 events";
    assert_finds(&store.check(renamed(Config::keyed())).await, "not safe", finding);

    let report = store.check(renamed(Config::keyed().renamed_from("billing"))).await;
    assert_eq!(report, "safe to deploy: checked 3 waiting events for 1 consumer");

    let report = binary([]).check_deploy(store.url()).await.unwrap();
    assert!(!report.clone().ignoring(|id| id == "other").is_safe());
    assert!(report.ignoring(|id| id == "billing").is_safe());

    store.drain(billing()).await;
    let finding = "note: consumer \"billing\" is not in this binary, and has no backlog yet";
    assert_finds(&store.check(binary([])).await, "safe", finding);
}

pub async fn a_consumer_that_only_leaves_out_is_no_orphan(store: Store) {
    let linked = || eventbus::builder().only(["linked.book"]);
    store.leave(linked(), [paid(1)]).await;
    let report = store.check(binary([])).await;
    assert_eq!(report, "safe to deploy: checked 0 waiting events for 0 consumers");
    // Its state is not asked for.
    let report = store.check(linked()).await;
    assert_eq!(report, "safe to deploy: checked 1 waiting event for 1 consumer");
}

pub async fn a_change_of_ordering_is_safe_and_one_to_broadcast_is_refused_as_by_run(store: Store) {
    let attempts = Recorder::new();
    let patient = Config::fifo().retry_delay(RetryDelay::fixed(HOUR));
    let broker = store.run(failing(patient, &attempts)).await;
    broker.publish(paid(1)).await.unwrap();
    attempts.wait_for(1).await;
    broker.stop().await.unwrap();

    assert_eq!(
        store.check(billing()).await,
        "safe to deploy: checked 1 waiting event for 1 consumer"
    );
    let changed = || binary([taking::<PaidV1>("billing", Config::fifo().broadcast())]);
    let report = store.check(changed()).await;
    let refused = changed().run(store.url()).await.unwrap_err();
    let Error::Setup { problems, .. } = refused else { panic!("{refused}") };
    assert_finds(&report, "not safe", &format!("`run` would fail: {}", problems[0]));
}

pub async fn a_store_without_tables_is_refused_and_gets_none(store: Store) {
    store.execute("create table own (id integer)").await;
    for _ in 0..2 {
        let error = billing().check_deploy(store.url()).await.unwrap_err();
        assert!(error.to_string().contains("has no eventbus tables"), "{error}");
    }
}
