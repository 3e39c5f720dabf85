//! The manual's steps for moving a live system from PostgreSQL to Kafka.

use std::cell::Cell;

use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::{Offset, TopicPartitionList};
use sqlx::PgConnection;

use crate::fixture::*;

/// The module that moves. Order 3 fails until `mended`, with its key's later orders behind it, and
/// order 4 is parked.
#[derive(Clone, Default)]
struct Module {
    noted: Recorder<u32>,
    shipped: Recorder<u32>,
    mended: Gate,
}

impl Module {
    fn consumers(&self) -> [Registration; 3] {
        let Self { noted, shipped, mended } = self.clone();
        let config = Config::keyed().retry_delay(RetryDelay::fixed(Duration::from_millis(200)));
        let ship =
            Registration::new("ship", config.attempts(10_000), move |order: Delivery<Placed>| {
                std::future::ready(match order.n {
                    3 if !mended.is_open() => Err(Failure::from("not yet")),
                    4 if !mended.is_open() => Err(Failure::permanent("not this one")),
                    n => {
                        shipped.record(n);
                        Ok(())
                    }
                })
            });
        let book = Registration::transactional(
            "book",
            Config::keyed(),
            |order: Delivery<Placed>, tx: &mut PgConnection| {
                let book =
                    sqlx::query("insert into booking (n) values ($1)").bind(i64::from(order.n));
                Box::pin(async move { book.execute(tx).await.map(drop) })
            },
        );
        [noting("note", Config::unordered(), &noted), ship, book]
    }
}

#[tokio::test]
async fn a_live_system_moves_from_postgres_to_kafka_and_no_event_is_lost_or_repeated() {
    let (site, module) = (Site::new().await, Module::default());
    sqlx::query("create table booking (entry serial, n bigint)").execute(&site.pool).await.unwrap();
    let kafka = || site.kafka().partitions(3);
    let old_worker = start(&site.url, module.consumers()).await;
    let old_web = builder(module.consumers()).publish_only().run(&site.url).await.unwrap();

    let (published, moved) = (Cell::new(0), Gate::closed());
    let traffic = async {
        while !moved.is_open() {
            let mut transaction = site.pool.begin().await.unwrap();
            old_web.publish_all_in(&mut transaction, orders([published.get()])).await.unwrap();
            transaction.commit().await.unwrap();
            published.set(published.get() + 1);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let more_traffic = async || {
        let enough = published.get() + 30;
        eventually("more traffic", async || published.get() >= enough).await;
    };
    let steps = async {
        module.noted.wait_for(30).await;
        eventually("a dead letter", async || !old_web.find_exhausted(1).await.unwrap().is_empty())
            .await;
        // Out of turn, the new binary is refused, and changes nothing.
        assert_mentions(
            refusal(kafka(), module.consumers()).await,
            &["is running on the database", "`stop`"],
        );

        // 1. Stop the workers. Publishers go on.
        old_worker.stop().await.unwrap();
        more_traffic().await;
        // 2. Start them with the one line changed.
        let new_worker = start(kafka(), module.consumers()).await;
        more_traffic().await;
        moved.open();
        new_worker
    };
    let ((), new_worker) = tokio::join!(traffic, steps);
    // 3. Deploy the publishers, at any time.
    old_web.stop().await.unwrap();
    let new_web = builder(module.consumers()).publish_only().run(kafka()).await.unwrap();
    let count = published.get() + 7;
    new_web.publish_all(orders(count - 7..count)).await.unwrap();

    module.mended.open();
    settle(&new_worker).await;
    let [letter] = &new_worker.find_exhausted(10).await.unwrap()[..] else { panic!("not one") };
    assert!(new_worker.resubmit(&letter.reference).await.unwrap());
    settle(&new_worker).await;

    let mut noted = module.noted.all();
    noted.sort_unstable();
    assert_eq!(noted, Vec::from_iter(0..count));
    let mut shipped = module.shipped.all();
    assert_eq!(shipped.pop(), Some(4), "the resubmitted one comes last");
    shipped.insert(0, 4);
    let booked = site.numbers("select n from booking order by entry").await;
    for seen in [shipped, booked.into_iter().map(|n| n as u32).collect()] {
        assert_eq!(seen.len(), count as usize);
        assert_all_in_key_order(&seen, count);
    }
    assert!(site.topic("order").numbers().await.contains(&(count - 1)));
    new_worker.stop().await.unwrap();
}

/// `engine` makes that of the store that it leaves.
async fn resumes_in_a_store_of_its_own(engine: fn(Kafka) -> Kafka) {
    let (site, own, seen) = (Site::new().await, Site::new().await, Recorder::new());
    let reader = || [noting("reader", Config::fifo(), &seen)];
    let kafka = |at: &Address| at.kafka().group_prefix(&site.prefix);
    let monolith = start(engine(kafka(&site)), reader()).await;
    publish_and_settle(&monolith, orders(0..3)).await;
    let group: BaseConsumer = site
        .topic("order")
        .client_config()
        .set("group.id", format!("{}reader", site.prefix))
        .create()
        .unwrap();
    let mut partition = TopicPartitionList::new();
    partition.add_partition(&site.topic("order").name, 0);
    let has_offset = async || {
        let found = group.committed_offsets(partition.clone(), TEST_TIMEOUT);
        found.is_ok_and(|it| it.elements()[0].offset() == Offset::Offset(3))
    };
    eventually("the group's offset", has_offset).await;
    // As when offsets expire, while the consumer has nothing to do.
    let admin: AdminClient<_> = site.topic("order").client_config().create().unwrap();
    admin
        .delete_groups(&[&format!("{}reader", site.prefix)], &AdminOptions::new())
        .await
        .unwrap()
        .remove(0)
        .unwrap();
    eventually("the offset to come back", has_offset).await;
    monolith.stop().await.unwrap();
    let monolith = start(engine(kafka(&site)), []).await;
    publish_and_settle(&monolith, orders(3..6)).await;

    let service =
        start(kafka(&Address { url: own.url.clone(), ..site.address.clone() }), reader()).await;
    settle(&service).await;
    assert_eq!(seen.all(), Vec::from_iter(0..6));
    service.stop().await.unwrap();
    monolith.stop().await.unwrap();
}

#[tokio::test]
async fn a_quiet_consumer_that_moves_to_a_store_of_its_own_resumes_from_its_group() {
    resumes_in_a_store_of_its_own(|kafka| kafka).await;
}

#[tokio::test]
async fn so_does_one_that_has_read_the_log_beside_a_forwarder() {
    resumes_in_a_store_of_its_own(|kafka| kafka.forward_only(["*"])).await;
}
