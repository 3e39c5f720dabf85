//! An operator's questions about single events.

use eventbus::{EventFilter, RetryBookmark};

use crate::fixture::*;

#[apply(any_engine)]
async fn the_log_can_be_searched_tailed_and_traced(harness: &Harness) {
    let echo = Registration::new("echo", Config::fifo(), async |it: Delivery<Tick>| {
        it.broker().publish(Echo::of(it.n)).await.map(drop)
    });
    let broker = harness.start([echo]).await;
    let (admin, echoes) = (broker.admin(), EventFilter::all().name("test.echoed.*"));
    let mut tail = admin.tail(echoes.clone(), 0).await.unwrap();
    let ids = broker.publish_all(ticks(0..2)).await.unwrap();
    assert_eq!(within("an echo", tail.next()).await.unwrap().envelope.key(), Some("0"));
    broker.settled().await.unwrap();

    let found = admin.search(&echoes, None, 9).await.unwrap().events;
    assert_eq!(found.iter().map(|it| it.envelope.key().unwrap()).collect::<Vec<_>>(), ["1", "0"]);
    let trace = admin.trace(found[0].envelope.id().as_str()).await.unwrap();
    let tree: Vec<_> = trace.events.iter().map(|it| (it.depth, it.envelope.id())).collect();
    assert_eq!(tree, [(0, &ids[1]), (1, found[0].envelope.id())]);
}

#[apply(any_engine)]
async fn retries_are_listed_in_pages_whose_bookmarks_pass_through_text(harness: &Harness) {
    let config = Config::keyed().retry_delay(RetryDelay::fixed(FOREVER));
    let broker = harness.start([Spy::failing(0..3).on_ticks("spy", config)]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    eventually("three retries", async || status_of(&broker, "spy").await.retries == 3).await;
    let (mut keys, mut after) = (Vec::new(), None);
    while let Some(retry) =
        broker.admin().retries("spy", &Default::default(), after, 1).await.unwrap().pop()
    {
        keys.push(retry.event.envelope.key().unwrap().to_owned());
        after = Some(retry.bookmark().to_string().parse().unwrap());
    }
    assert_eq!(keys, ["0", "1", "2"]);
    assert_mentions("1_2_3".parse::<RetryBookmark>().unwrap_err(), &["not the text of a bookmark"]);
}
