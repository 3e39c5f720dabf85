//! What a release has stored opens, whole, in every later one.
//!
//! `tests/stores` has a sample of each stored format, which is never changed once released. A new
//! format raises `FORMAT`, and adds its samples with
//! `EVENTBUS_TEST_KEEP_SAMPLES=1 tests/run -- cargo test --all-features --test engines today`.

mod since_format_2;

use std::path::PathBuf;

use eventbus::{Builder, EventId, OnExhausted, Seek};
#[cfg(feature = "postgres")]
use eventbus_tests::support::{output_of, postgres_program};

use crate::fixture::*;

const FORMAT: u32 = 2;
const AGES: Duration = Duration::from_secs(500 * 365 * 24 * 60 * 60);
/// The key of all ticks but two.
const KEY: &str = "schlüssel \"7\"";

fn sample(harness: &Harness, format: u32) -> PathBuf {
    let kind = if harness.database().is_sqlite() { "sqlite" } else { "sql" };
    format!("{}/stores/format-{format}.{kind}", env!("CARGO_MANIFEST_DIR")).into()
}

/// Spies on the consumers `fifo`, `keyed`, `held`, `unordered` and `booking`.
fn node(harness: &Harness, spies: &[Spy; 5]) -> Builder {
    let patient = |config: Config| config.retry_delay(RetryDelay::fixed(AGES));
    let consumers = [
        spies[0].on_ticks("fifo", patient(Config::fifo())),
        spies[1].on_ticks("keyed", patient(Config::keyed())),
        spies[2].on_ticks("held", Config::keyed().attempts(1).on_exhausted(OnExhausted::Hold)),
        spies[3].on_ticks("unordered", Config::unordered().attempts(1)),
        Ledger(harness.database().clone()).booking("booking", patient(Config::fifo()), &spies[4]),
    ];
    harness.builder(consumers).retention(AGES).idempotency_window(AGES)
}

fn occurred_at() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(1_700_000_000_123_456)
}

/// Tick 2 fails everywhere, and 3 has the same key. No consumer has seen 5 or 6, 7 is a delayed
/// event that is due, and 8 is one that is not.
async fn fill(harness: &Harness) {
    since_format_2::fill(harness).await;
    Ledger::create(harness.database()).await;
    let spies = std::array::from_fn(|_| Spy::failing([2]));
    let broker = harness.run(node(harness, &spies)).await;
    broker.publish(tick(1)).await.unwrap();
    let failing = broker.publish(keyed(KEY, 2)).occurred_at(occurred_at()).tenant("acme");
    failing.correlation_id("request").causation_id("cause").await.unwrap();
    broker.publish_all([keyed(KEY, 3), tick(4)]).await.unwrap();
    for (spy, calls) in spies.iter().zip([2, 3, 3, 4, 2]) {
        spy.begun.wait_for(calls).await;
    }
    broker.stop().await.unwrap();

    let publisher = harness.run(node(harness, &spies).publish_only()).await;
    publisher.publish_all([keyed(KEY, 5), keyed(KEY, 6)]).await.unwrap();
    publisher.publish(keyed(KEY, 7)).at(SystemTime::UNIX_EPOCH).await.unwrap();
    publish_the_reminder(&publisher).await;
    since_format_2::publish_the_last(&publisher).await;
    publisher.stop().await.unwrap();
}

async fn publish_the_reminder(broker: &Broker) -> EventId {
    let reminder = broker.publish(keyed(KEY, 8)).delay(AGES);
    reminder.tenant("acme").idempotency_key("reminder").await.unwrap()
}

/// A time in SQL.
fn long_ago(database: &Database) -> &'static str {
    if database.is_sqlite() { "0" } else { "'epoch'" }
}

async fn drain(harness: &Harness) {
    let (database, spies) = (harness.database(), std::array::from_fn(|_| Spy::new()));
    // Time passes for the retries.
    let (rows, long_ago) = (database.table("delivery"), long_ago(database));
    database
        .execute(&format!("update {rows} set due_at = {long_ago} where due_at is not null"))
        .await;
    let broker = harness.run(node(harness, &spies)).await;
    broker.settled().await.unwrap();

    let in_order = [(2, 2), (3, 1), (5, 1), (6, 1), (7, 1)];
    let whole_queue = [(2, 2), (3, 1), (4, 1), (5, 1), (6, 1), (7, 1)];
    assert_eq!(spies[0].begun.take(), whole_queue);
    assert_eq!(spies[1].begun.take(), in_order);
    assert_eq!(spies[2].calls(), [0; 0], "a key is no longer held by its dead letter");
    assert_eq!(sorted(spies[3].calls()), [5, 6, 7]);
    assert_eq!(Ledger(database.clone()).take().await, numbers(1..=7));

    let letters = broker.find_exhausted(9).await.unwrap();
    assert_eq!(sorted(letters.iter().map(|it| &*it.consumer).collect()), ["held", "unordered"]);
    for letter in &letters {
        let it = &letter.envelope;
        assert_eq!(letter.event(), Some(keyed(KEY, 2)));
        assert_eq!((it.key(), it.tenant()), (Some(KEY), Some("acme")));
        assert_eq!((it.correlation_id(), it.causation_id()), ("request", Some("cause")));
        assert_eq!(it.occurred_at(), occurred_at());
        assert_eq!((letter.attempts, &*letter.errors[0].error), (1, "event 2 fails at attempt 1"));
        assert!(broker.resubmit(&letter.reference).await.unwrap());
    }
    broker.settled().await.unwrap();
    assert_eq!(spies[2].calls(), [2, 3, 5, 6, 7]);
    assert_eq!(sorted(spies[3].calls()), [2, 5, 6, 7]);

    assert!(broker.cancel(&publish_the_reminder(&broker).await).await.unwrap());
    assert_eq!(database.count("delayed").await, 0, "the idempotency key is forgotten");

    broker.admin().seek("fifo", Seek::Earliest).await.unwrap();
    broker.publish(tick(9)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spies[0].calls(), [1, 2, 3, 4, 5, 6, 7, 9]);
    assert_eq!(
        database.numbers(&format!("select format from {}", database.table("meta"))).await,
        [FORMAT]
    );
}

async fn keep(harness: &Harness) {
    let path = sample(harness, FORMAT);
    assert!(!path.exists(), "format {FORMAT} has its sample already");
    match &harness.database().pool {
        Pool::Sqlite(pool) => {
            let copy = sqlx::query("vacuum into $1").bind(path.to_str());
            copy.execute(pool).await.unwrap();
        }
        #[cfg(feature = "postgres")]
        _ => {
            let mut dump = postgres_program("pg_dump");
            dump.args(["--no-owner", "--no-privileges", "--dbname", &harness.site.url]);
            let dump = output_of(&mut dump).await;
            // An older psql does not know these two commands.
            let is_guard =
                |line: &&str| line.starts_with("\\restrict ") || line.starts_with("\\unrestrict ");
            std::fs::write(
                path,
                dump.split_inclusive('\n').filter(|it| !is_guard(it)).collect::<String>(),
            )
            .unwrap();
        }
    }
}

async fn restore(harness: &Harness, format: u32) {
    match &harness.database().pool {
        Pool::Sqlite(pool) => {
            std::fs::copy(sample(harness, format), pool.connect_options().get_filename()).unwrap();
        }
        #[cfg(feature = "postgres")]
        _ => {
            let mut psql = postgres_program("psql");
            psql.args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--dbname", &harness.site.url]);
            output_of(psql.arg("--file").arg(sample(harness, format))).await;
        }
    }
}

#[apply(sql)]
async fn format_1_opens_and_drains(harness: &Harness) {
    restore(harness, 1).await;
    let report = node(harness, &Default::default()).check_deploy(&harness.site.url).await.unwrap();
    assert!(report.is_safe() && !report.to_string().contains(" 0 waiting"), "{report}");
    drain(harness).await;
}

#[apply(sql)]
async fn format_2_opens_and_drains(harness: &Harness) {
    restore(harness, 2).await;
    since_format_2::drain(harness).await;
    drain(harness).await;
}

#[apply(sql)]
async fn the_same_history_drains_when_written_today(harness: &Harness) {
    fill(harness).await;
    if std::env::var_os("EVENTBUS_TEST_KEEP_SAMPLES").is_some() {
        keep(harness).await;
    }
    since_format_2::drain(harness).await;
    drain(harness).await;
}
