//! Transactional handlers, given one event in several records.

use eventbus::Seek;
use sqlx::PgConnection;

use crate::fixture::*;

const BOOKED: &str = "select n from booking order by entry";

/// It fails at its first attempt at order 2.
async fn bookkeeper(site: &Site) -> Registration {
    let table = "create table booking (entry serial, n bigint)";
    sqlx::query(table).execute(&site.pool).await.unwrap();
    let config = Config::fifo().retry_delay(RetryDelay::fixed(Duration::ZERO));
    Registration::transactional("book", config, |order: Delivery<Placed>, tx: &mut PgConnection| {
        Box::pin(async move {
            let book = sqlx::query("insert into booking (n) values ($1)").bind(i64::from(order.n));
            book.execute(tx).await?;
            anyhow::ensure!(order.n != 2 || order.metadata().attempt() > 1, "not yet");
            Ok(())
        })
    })
}

#[tokio::test]
async fn events_that_the_forwarder_sends_again_are_booked_once() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let plain = noting("plain", Config::fifo(), &seen);
    let broker = start(site.kafka(), [bookkeeper(&site).await, plain]).await;
    publish_and_settle(&broker, orders(1..4)).await;
    broker.admin().seek("eventbus.kafka-forwarder", Seek::Earliest).await.unwrap();
    settle(&broker).await;
    assert_eq!(seen.all(), [1, 2, 3, 1, 2, 3]);
    assert_eq!(site.numbers(BOOKED).await, [1, 2, 3]);

    // A replay is meant to repeat each event, but still not each copy.
    broker.admin().seek("book", Seek::Earliest).await.unwrap();
    settle(&broker).await;
    assert_eq!(site.numbers(BOOKED).await, [1, 2, 3, 1, 2, 3]);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn copies_that_share_a_commit_are_told_by_source_and_id() {
    let site = Site::new().await;
    let broker = start(site.kafka(), [bookkeeper(&site).await]).await;
    broker.admin().pause("book").await.unwrap();
    let topic = site.topic("order");
    for (source, id, n) in [
        ("/a", "x", 1),
        ("/a", "x", 1),
        ("/b", "x", 2),
        ("/a", "y", 3),
        ("/b", "x", 2),
        ("/a", "y", 3),
    ] {
        topic.write_order(source, id, n).await;
    }
    broker.admin().resume("book").await.unwrap();
    settle(&broker).await;
    assert_eq!(site.numbers(BOOKED).await, [1, 2, 3]);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_record_with_a_known_source_and_id_but_other_data_is_parked() {
    let site = Site::new().await;
    let broker = start(site.kafka(), [bookkeeper(&site).await]).await;
    for (id, n) in [("x", 1), ("x", 3), ("y", 4)] {
        site.topic("order").write_order("/a", id, n).await;
    }
    settle(&broker).await;
    assert_eq!(site.numbers(BOOKED).await, [1, 4]);
    let [letter] = &broker.find_exhausted(10).await.unwrap()[..] else { panic!("not one") };
    assert_eq!(letter.event::<Placed>().unwrap().n, 3);
    assert_mentions(&letter.last_error, &["source and ID", "other data"]);
    broker.stop().await.unwrap();
}
