//! Three brokers, whose leaders go stale or lose records.

use eventbus_tests::support::Server;
use rdkafka::admin::TopicReplication;

use crate::fixture::*;

/// One test has both parts, since a cluster takes long to start.
#[tokio::test]
async fn neither_a_stale_leader_nor_an_unclean_election_replays_a_partition() {
    let cluster = Server::create("kafka-cluster", &[]).await;
    a_stale_leader_replays_nothing(&cluster).await;
    after_an_unclean_election_it_goes_on_where_the_logs_part(&cluster).await;
}

async fn node(cluster: &Server, number: &str, verb: &str) -> String {
    cluster.order("node", &[number, verb]).await
}

/// The site as it is seen through one broker.
async fn through(cluster: &Server, number: &str, site: &Site) -> Address {
    Address { brokers: node(cluster, number, "address").await, ..site.address.clone() }
}

async fn a_stale_leader_replays_nothing(cluster: &Server) {
    let (site, seen) = (Site::on(cluster.address()).await, Recorder::new());
    let (stale, fresh) = (through(cluster, "1", &site).await, through(cluster, "2", &site).await);
    let (reader, topic) = (|| [noting("reader", Config::fifo(), &seen)], fresh.topic("order"));
    topic.create_as(1, TopicReplication::Variable(&[&[1, 2, 3]]), &[]).await;
    topic.write_orders([0]).await;
    node(cluster, "1", "freeze").await;
    eventually("a new leader", async || topic.leaders() == [2]).await;
    let broker = start(fresh.kafka(), reader()).await;
    topic.write_orders(0..2000).await;
    settle(&broker).await;
    broker.stop().await.unwrap();
    assert_eq!(seen.take().len(), 2000);

    // The old leader wakes alone, and so does not learn that it has been replaced.
    for other in ["0", "2", "3"] {
        node(cluster, other, "freeze").await;
    }
    node(cluster, "1", "thaw").await;
    let logs = Logs::capture();
    let broker = start(stale.kafka(), reader()).await;
    logs.wait_for_line("cut off from the controller").await;
    for other in ["2", "3", "0"] {
        node(cluster, other, "thaw").await;
    }
    eventually("the old leader to give up", async || {
        stale.topic("order").read().await.len() == 2001
    })
    .await;
    topic.write_orders([2000]).await;
    settle(&broker).await;
    assert_eq!(seen.all(), [2000]);
    site.await_health(&broker).await;
    broker.stop().await.unwrap();
}

async fn after_an_unclean_election_it_goes_on_where_the_logs_part(cluster: &Server) {
    let (site, seen, late) = (Site::on(cluster.address()).await, Recorder::new(), Recorder::new());
    let third = through(cluster, "3", &site).await;
    let (topic, unclean) = (third.topic("order"), [("unclean.leader.election.enable", "true")]);
    topic.create_as(1, TopicReplication::Variable(&[&[1, 2]]), &unclean).await;
    let readers =
        || [noting("reader", Config::fifo(), &seen), noting("late", Config::fifo(), &late)];
    let broker = start(third.kafka(), readers()).await;
    topic.write_orders(0..2000).await;
    settle(&broker).await;
    broker.admin().pause("late").await.unwrap();
    node(cluster, "2", "stop").await;
    topic.write_orders(2000..2002).await;
    publish_and_settle(&broker, orders([2002])).await;
    broker.stop().await.unwrap();

    node(cluster, "1", "crash").await;
    node(cluster, "2", "start").await;
    eventually("the stale replica to lead", async || topic.leaders() == [2]).await;
    let broker = start(third.kafka(), readers()).await;
    broker.admin().resume("late").await.unwrap();
    topic.write_orders([2003]).await;
    settle(&broker).await;
    assert_eq!(seen.all(), Vec::from_iter(0..2004));
    assert_eq!(late.all(), Vec::from_iter((0..2000).chain(2002..2004)));
    let [letter] = &broker.find_exhausted(10).await.unwrap()[..] else { panic!("not one") };
    assert_eq!(letter.consumer, "late");
    assert_mentions(&letter.last_error, &["offsets 2000 to 2001"]);
    broker.stop().await.unwrap();
}
