//! The web role.

use crate::fixture::*;

#[apply(durable)]
async fn a_web_node_runs_the_broadcast_consumers_and_leaves_the_others_their_backlog(
    harness: &Harness,
) {
    let (cache, mail) = (Spy::new(), Spy::new());
    let consumers = || {
        [cache.on_ticks("cache", Config::fifo().broadcast()), mail.on_ticks("mail", Config::fifo())]
    };
    let web = harness.run(harness.builder(consumers()).broadcast_only()).await;
    // On Kafka, only a worker forwards events.
    let _worker = harness.start([]).await;
    web.publish_all(ticks(0..3)).await.unwrap();
    web.settled().await.unwrap();
    web.health().await.unwrap();
    assert_eq!((cache.calls(), mail.calls()), (numbers(0..3), vec![]));
    let status = status_of(&web, "mail").await;
    assert_eq!((status.nodes, status.backlog), (0, 3));

    harness.drain(consumers()).await;
    assert_eq!((cache.calls(), mail.calls()), (numbers(0..3), numbers(0..3)));
}

#[apply(memory_only)]
async fn memory_has_no_other_node_to_leave_events_to(harness: &Harness) {
    let mistake = harness.try_run(harness.builder([]).broadcast_only()).await.unwrap_err();
    assert_mentions(mistake, &["`broadcast_only`", "use SQLite or PostgreSQL"]);
}
