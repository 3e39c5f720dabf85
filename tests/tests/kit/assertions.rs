use eventbus::{Batch, Config, Delivery, Failure, RawEvent, Registration, event, testing};
use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

use crate::fixture::*;

#[apply(on_each_engine)]
async fn a_failed_assertion_shows_all_that_happened(engine: Engine) {
    let broker = engine.start(shop(Bank::declining(1))).await;
    broker.publish(placed(7)).await.unwrap();
    broker.settle().await;
    let failure = failure_of(|| broker.published::<Paid>().assert_none());
    let expected = r#"expected 0 `Paid` published, but found 1
  #2 order.paid.v1 {"order":7}

What happened:
       +0s  published #1 order.placed.v1 {"order":7,"customer":1}
       +0s  charge failed #1 in attempt 1, and retries in 5s: card declined
"#;
    assert!(failure.starts_with(expected), "{failure}");
    assert_mentions(&failure, &["  +5s  charge handled #1 in attempt 2\n"]);
    assert_mentions(&failure, &["  +5s  remind handled #2\n"]);
    assert_mentions(
        &failure,
        &[r#"+1day 5s  published #3 reminder.due.v1 {"order":7} (no running consumer takes it)"#],
    );
}

#[tokio::test]
async fn each_assertion_fails_when_it_should() {
    let broker = Engine::Memory.start(shop(Bank::declining(5))).await;
    broker.publish_all([1, 2, 3].map(placed)).await.unwrap();
    assert_mentions(failure_of(|| broker.published::<Paid>()), &["call `settle().await`"]);
    assert_mentions(failure_of(|| broker.assert_nothing_parked()), &["call `settle().await`"]);
    broker.settle().await;

    let handled = || broker.handled::<Placed>("charge");
    assert_eq!(handled().matching(|it| it.order > 2).assert_one().order, 3);
    for (failure, expected) in [
        (
            failure_of(|| handled().assert_one()),
            "expected 1 `Placed` handled by charge, but found 2",
        ),
        (failure_of(|| handled().assert_count(3)), "expected 3"),
        (failure_of(|| handled().matching(|it| it.order == 1).assert_one()), "match (of 2)"),
        (failure_of(|| handled().assert_eq([3, 2].map(placed))), "differ at index 0"),
        (failure_of(|| handled().assert_eq([placed(2)])), "differ at index 1"),
        (failure_of(|| broker.assert_nothing_parked()), "parked #1 after attempt 5: card declined"),
        (failure_of(|| broker.parked::<Placed>("chrage")), r#"it runs ["charge", "remind"]"#),
        (failure_of(|| broker.handled::<Paid>("charge")), "charge takes no `Paid`"),
    ] {
        assert_mentions(&failure, &[expected]);
    }
}

#[apply(on_each_engine)]
async fn a_panic_is_shown_as_one_harmless_line(engine: Engine) {
    let panics =
        Registration::new("panics", Config::fifo(), |placed: Delivery<Placed>| async move {
            assert!(placed.order != 7, "two\nlines \u{1b}[2J{}", "é".repeat(500));
        });
    let broker = engine.start(alone(panics)).await;
    broker.publish(placed(7)).await.unwrap();
    broker.settle().await;
    let story = broker.to_string();
    assert_mentions(&story, &[r"after attempt 5: the handler panicked: two\nlines \u{1b}[2Jéé"]);
    assert!(story.ends_with("é…"), "{story}");
}

#[apply(on_each_engine)]
async fn what_a_filter_skips_or_a_batch_fails_on_is_not_handled(engine: Engine) {
    let config = Config::fifo().batch(10).filter(|placed: &Placed| placed.order != 2);
    let picky = Registration::batched("picky", config, |batch: Batch<Placed>| async move {
        if batch.contains(&placed(3)) { Err(Failure::permanent("not 3")) } else { Ok(()) }
    });
    let broker = engine.start(alone(picky)).await;
    broker.publish_all([1, 2, 3, 4].map(placed)).await.unwrap();
    broker.settle().await;
    broker.handled::<Placed>("picky").assert_eq([1, 4].map(placed));
    broker.parked::<Placed>("picky").assert_eq([placed(3)]);
}

#[event(name = "order.paid.v2", upcasts = Paid)]
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct PaidV2 {
    number: String,
}

impl From<Paid> for PaidV2 {
    fn from(old: Paid) -> Self {
        Self { number: old.order.to_string() }
    }
}

#[apply(on_each_engine)]
async fn an_event_is_published_as_its_own_version_and_handled_as_the_consumers(engine: Engine) {
    let new = Registration::new("new", Config::fifo(), |_: Delivery<PaidV2>| async {});
    let broker = engine.start(alone(new)).await;
    broker.publish(Paid { order: 7 }).await.unwrap();
    broker.settle().await;
    broker.published::<PaidV2>().assert_none();
    assert_eq!(broker.published::<RawEvent>().assert_one().json(), r#"{"order":7}"#);
    broker.handled::<PaidV2>("new").assert_eq([PaidV2 { number: "7".into() }]);
}

#[tokio::test]
async fn only_what_commits_counts_as_published_or_handled() -> anyhow::Result<()> {
    let pool = testing::sqlite().await?;
    let schema = "create table customer (id integer primary key); insert into customer values (1);
        create table sale (customer integer references customer deferrable initially deferred)";
    sqlx::raw_sql(schema).execute(&pool).await?;
    let book = Registration::transactional(
        "book",
        Config::fifo(),
        |placed: Delivery<Placed>, connection: &mut SqliteConnection| {
            Box::pin(async move {
                placed.broker().publish(Paid { order: placed.order }).await?;
                let insert = sqlx::query("insert into sale values ($1)").bind(placed.customer);
                insert.execute(connection).await?;
                anyhow::Ok(())
            })
        },
    );
    let broker = alone(book).test(&pool).await?;

    let mut rolled_back = pool.begin().await?;
    broker.publish_in(&mut rolled_back, placed(4)).await?;
    rolled_back.rollback().await?;
    broker.publish_all([1, 2].map(placed)).await?;
    broker.settle().await;

    broker.published::<Placed>().assert_eq([1, 2].map(placed));
    broker.handled::<Placed>("book").assert_eq([placed(1)]);
    assert_eq!(broker.published::<Paid>().assert_one().order, 1);
    let parked = broker.parked::<Placed>("book").assert_one();
    assert_mentions(parked.last_error().unwrap(), &["FOREIGN KEY"]);
    Ok(())
}
