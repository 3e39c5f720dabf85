//! Partitions as lanes.

use eventbus::OnExhausted;

use crate::fixture::*;

#[tokio::test]
async fn two_nodes_share_the_partitions_and_success_writes_nothing_per_event() {
    let (site, seen) = (Site::new().await, [Recorder::new(), Recorder::new()]);
    let node = |seen| start(site.kafka().partitions(4), [noting("reader", Config::keyed(), seen)]);
    let (first, second) = (node(&seen[0]).await, node(&seen[1]).await);
    let shares = "select count(*) from eventbus.lane where topic is not null and holder is not null group by holder";
    eventually("an even share", async || site.numbers(shares).await == [2, 2]).await;
    publish_and_settle(&first, orders(0..10_000)).await;

    let seen = seen.map(|seen| seen.all());
    assert!(seen.iter().all(|seen| !seen.is_empty()));
    assert_eq!(seen.concat().len(), 10_000);
    assert_all_in_key_order(&seen.concat(), 10_000);
    let written =
        "select count(*) from eventbus.delivery union all select count(*) from eventbus.receipt";
    assert_eq!(site.numbers(written).await, [0, 0]);
    first.stop().await.unwrap();
    second.stop().await.unwrap();
}

#[tokio::test]
async fn a_retry_that_waits_longer_than_the_poll_interval_moves_no_partition() {
    let (site, calls) = (Site::new().await, Recorder::new());
    let node = || {
        let (calls, config) = (calls.clone(), Config::fifo());
        let config = config.retry_delay(RetryDelay::fixed(Duration::from_secs(3)));
        let flaky = Registration::new("flaky", config, move |order: Delivery<Placed>| {
            let call = (order.n, order.metadata().attempt());
            calls.record(call);
            std::future::ready(if call == (1, 1) { Err("not yet") } else { Ok(()) })
        });
        let kafka = site.kafka().set("max.poll.interval.ms", "1000");
        start(kafka.set("session.timeout.ms", "1000"), [flaky])
    };
    let first = node().await;
    publish_and_settle(&first, orders(0..1)).await;
    let second = node().await;
    let lease = "select token from eventbus.lane where topic is not null";
    let before = site.numbers(lease).await;
    publish_and_settle(&first, orders(1..3)).await;
    assert_eq!(calls.all(), [(0, 1), (1, 1), (1, 2), (2, 1)]);
    assert_eq!(site.numbers(lease).await, before);
    first.stop().await.unwrap();
    second.stop().await.unwrap();
}

#[tokio::test]
async fn a_dead_letter_holds_its_key_and_no_other_in_any_partition() {
    let (site, seen, mended) = (Site::new().await, Recorder::new(), Gate::closed());
    let (config, state) =
        (Config::keyed().on_exhausted(OnExhausted::Hold), (seen.clone(), mended.clone()));
    let picky = Registration::new("picky", config, move |order: Delivery<Placed>| {
        let (seen, mended) = &state;
        let fails = order.n == 0 && !mended.is_open();
        (!fails).then(|| seen.record(order.n));
        std::future::ready(if fails { Err(Failure::permanent("no")) } else { Ok(()) })
    });
    let broker = start(site.kafka().partitions(3), [picky]).await;
    publish_and_settle(&broker, orders(0..70)).await;
    assert_eq!(seen.all().len(), 60);
    assert!(seen.all().iter().all(|n| n % 7 != 0));

    mended.open();
    broker.resubmit(&broker.find_exhausted(1).await.unwrap()[0].reference).await.unwrap();
    settle(&broker).await;
    assert_all_in_key_order(&seen.all(), 70);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn each_node_of_a_broadcast_consumer_reads_every_partition_from_its_own_start() {
    let (site, early, late) = (Site::new().await, Recorder::new(), Recorder::new());
    let config = || Config::keyed().broadcast();
    let node = |seen| start(site.kafka().partitions(3), [noting("cache", config(), seen)]);
    let first = node(&early).await;
    publish_and_settle(&first, orders(0..7)).await;
    let second = node(&late).await;
    publish_and_settle(&second, orders(7..21)).await;
    settle(&first).await;
    assert_all_in_key_order(&early.all(), 21);
    let mut late = late.all();
    late.sort_unstable();
    assert_eq!(late, Vec::from_iter(7..21));
    first.stop().await.unwrap();
    second.stop().await.unwrap();
}
