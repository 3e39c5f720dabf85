//! What `status` says of consumers that read Kafka.

use eventbus::Health;

use crate::fixture::*;

#[tokio::test]
async fn nothing_waits_once_every_partition_is_handled() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let broker =
        start(site.kafka().partitions(12), [noting("reader", Config::keyed(), &seen)]).await;
    publish_and_settle(&broker, (0..1200).map(|n| placed(n, n)).collect()).await;
    for status in [site.status().await, broker.admin().status().await.unwrap()] {
        assert!(
            status.consumers.iter().all(|it| (it.backlog, it.oldest_waiting) == (0, None)),
            "{status:?}"
        );
        assert_eq!(status.health, Health::Healthy);
    }
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn the_backlog_has_others_records_and_our_events_wherever_they_are() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let broker =
        start(site.kafka().partitions(3), [noting("reader", Config::keyed(), &seen)]).await;
    broker.admin().pause("reader").await.unwrap();
    site.topic("order").write_orders(0..200).await;
    eventually("the broker's own status", async || {
        let consumers = broker.admin().status().await.unwrap().consumers;
        consumers.iter().any(|it| it.id == "reader" && it.backlog == 200)
    })
    .await;
    site.await_backlog("reader", 200).await;

    publish_and_settle(&broker, orders(200..230)).await;
    broker.admin().pause(FORWARDER).await.unwrap();
    broker.publish_all(orders(230..234)).await.unwrap();
    broker.publish(Invoiced { n: 0 }).await.unwrap();
    let reader = site.consumer("reader").await;
    assert!(reader.backlog == 234 && reader.oldest_waiting > Some(Duration::ZERO), "{reader:?}");

    for id in ["reader", FORWARDER] {
        broker.admin().resume(id).await.unwrap();
    }
    settle(&broker).await;
    assert_eq!((seen.all().len(), site.consumer("reader").await.backlog), (234, 0));
    broker.stop().await.unwrap();
}
