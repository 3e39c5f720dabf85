//! An operator's commands, given as the command line gives them: with only the database.

use eventbus::{Admin, DeadLetterFilter, Error, Seek};

use crate::fixture::*;

#[tokio::test]
async fn a_consumer_is_moved_to_a_position_a_time_and_either_end() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let broker = start(site.kafka(), [witness(&seen)]).await;
    let admin = Admin::connect(&site.url).await.unwrap();
    let handled = async || {
        settle(&broker).await;
        seen.take().into_iter().map(|(n, _)| n).collect::<Vec<_>>()
    };
    publish_and_settle(&broker, orders(0..2)).await;
    publish_and_settle(&broker, orders(2..4)).await;
    let first = seen.take();

    admin.seek("witness", Seek::Position(first[3].1.position())).await.unwrap();
    assert_eq!(handled().await, [3]);
    admin.seek("witness", Seek::Time(first[2].1.published_at())).await.unwrap();
    assert_eq!(handled().await, [2, 3]);
    admin.seek("witness", Seek::Earliest).await.unwrap();
    assert_eq!(handled().await, [0, 1, 2, 3]);

    // What it skips may not even have reached Kafka yet.
    for consumer in ["witness", "eventbus.kafka-forwarder"] {
        broker.admin().pause(consumer).await.unwrap();
    }
    broker.publish_all(orders(4..6)).await.unwrap();
    admin.seek("witness", Seek::Latest).await.unwrap();
    broker.publish_all(orders([6])).await.unwrap();
    for consumer in ["witness", "eventbus.kafka-forwarder"] {
        admin.resume(consumer).await.unwrap();
    }
    assert_eq!(handled().await, [6]);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_seek_waits_for_a_node_and_takes_every_partition_along() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let node = || start(site.kafka().partitions(3), [noting("reader", Config::keyed(), &seen)]);
    let broker = node().await;
    publish_and_settle(&broker, orders(0..21)).await;
    broker.stop().await.unwrap();
    seen.take();

    let admin = Admin::connect(&site.url).await.unwrap();
    let refused = admin.seek("reader", Seek::Position(1)).await.unwrap_err();
    assert!(matches!(refused, Error::Refused(_)));
    assert_mentions(refused, &["3 Kafka partitions", "to a time"]);
    admin.seek("reader", Seek::Earliest).await.unwrap();
    let broker = node().await;
    assert_all_in_key_order(&seen.wait_for(21).await, 21);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_dead_letter_outlives_its_record_and_is_resubmitted_from_the_store() {
    let (site, seen, mended) = (Site::new().await, Recorder::new(), Gate::closed());
    let state = (seen.clone(), mended.clone());
    let picky =
        Registration::new("picky", Config::fifo().attempts(1), move |order: Delivery<Placed>| {
            state.0.record(order.n);
            std::future::ready(if state.1.is_open() { Ok(()) } else { Err("not yet") })
        });
    let broker = start(site.kafka(), [picky]).await;
    site.topic("order").write_order("/far", "x", 1).await;
    settle(&broker).await;
    site.topic("order").delete_before(1).await;

    mended.open();
    let (admin, all) = (Admin::connect(&site.url).await.unwrap(), DeadLetterFilter::all());
    assert_eq!(admin.dead_letters(&all, 10).await.unwrap()[0].envelope.id().as_str(), "x");
    assert_eq!(admin.resubmit_all(&all).await.unwrap(), 1);
    settle(&broker).await;
    assert_eq!(seen.all(), [1, 1]);
    assert!(admin.dead_letters(&all, 10).await.unwrap().is_empty());
    broker.stop().await.unwrap();
}
