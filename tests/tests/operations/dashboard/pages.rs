use std::time::Duration;

use eventbus::{Config, Memory, RetryDelay};

use super::company::SAGA;
use super::*;
use crate::shop::{OrderPlaced, billing, fussy, order, settle, shop};

on_each_store!(
    every_link_leads_to_a_page_that_escapes_stored_text,
    lists_are_paged_without_gaps_or_repeats,
    an_event_is_found_and_shown_among_its_causes_and_effects,
    a_wrong_address_gets_a_page_that_says_what_is_wrong,
);

const MARKUP: &str = "\"'><script>alert(1)</script>&/?#%";

async fn every_link_leads_to_a_page_that_escapes_stored_text(store: Store) {
    let patient = Config::fifo().retry_delay(RetryDelay::fixed(Duration::from_secs(3600)));
    let consumers = [fussy(MARKUP, Config::fifo().attempts(1)), fussy("patient", patient)];
    let broker = shop(consumers).only([SAGA]).run(store.url()).await.unwrap();
    let event = OrderPlaced { number: 1, note: MARKUP.to_owned() };
    let publish = broker.publish(event).header(MARKUP, format!("by header {MARKUP}"));
    publish.tenant(MARKUP).correlation_id(MARKUP).causation_id(MARKUP).await.unwrap();
    let delayed = OrderPlaced { number: 2, note: MARKUP.to_owned() };
    broker.publish(delayed).tenant(MARKUP).delay(Duration::from_secs(3600)).await.unwrap();
    eventually("a retry, a dead letter and an instance", async || {
        let consumers = broker.admin().status().await.unwrap().consumers;
        consumers.iter().any(|it| it.retries == 1)
            && consumers.iter().any(|it| it.saga.as_ref().is_some_and(|it| it.open == 1))
            && parked(&broker).await == 1
    })
    .await;

    let site = Site::on(&broker).await;
    let (mut seen, mut unseen) = (BTreeSet::new(), vec!["overview".to_owned()]);
    while let Some(link) = unseen.pop() {
        let reply = site.send("GET", &link, &[]).await;
        assert_eq!(reply.status, 200, "{link}: {reply:#?}");
        assert!(!reply.body.contains("<script>"), "{link}: {}", reply.body);
        if ["event?", "dead-letter?", "retry?"].iter().any(|it| link.starts_with(it)) {
            assert!(reply.body.contains("by header"), "{link}: {}", reply.body);
        }
        let policy = reply.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        let found = ["href=\"./", "src=\"./"].map(|before| links(&reply.body, before)).concat();
        unseen.extend(found.into_iter().filter(|link| seen.insert(link.clone())));
    }
    let pages: BTreeSet<_> = seen.iter().map(|link| link.split('?').next().unwrap()).collect();
    assert_eq!(
        Vec::from_iter(pages).join(" "),
        "cancel consumer dead-letter dead-letter-list dead-letters delayed delayed-event discard \
         end event events icon.svg map overview refresh.js resubmit retries retry saga \
         saga-instance sagas style.css trace"
    );
    broker.stop().await.unwrap();
}

async fn lists_are_paged_without_gaps_or_repeats(store: Store) {
    let broker = with_dead_letters(&store, &["no stock of item 7"; 120]).await;
    let site = Site::on(&broker).await;
    let groups = site.page("dead-letters").await;
    assert!(groups.contains("no stock of item #") && groups.contains(">120<"), "{groups}");

    for (first, row) in [("dead-letter-list", "./dead-letter?"), ("events", "./event?")] {
        assert_eq!(site.walk(first, row).await, (vec![50, 50, 20], 120), "{first}");
    }
    broker.stop().await.unwrap();
}

async fn an_event_is_found_and_shown_among_its_causes_and_effects(store: Store) {
    let broker = shop([billing()]).run(store.url()).await.unwrap();
    broker.publish_all([order(41), order(u64::MAX)]).await.unwrap();
    settle(&broker).await;
    let site = Site::on(&broker).await;

    let found = site.page(&format!("events?name=*.billed.*&text={}&key=&since=1h", u64::MAX)).await;
    let [position] = &links(&found, "./event?")[..] else { panic!("{found}") };
    let page = site.page(&format!("event?{position}")).await;
    assert!(page.contains("&quot;number&quot;: 18446744073709551615"), "{page}");
    assert_eq!(links(&page, "aria-level=\""), ["1", "2"]);
    assert_eq!(links(&page, "./event?"), ["position=2", position]);
    assert!(site.page("events?key=nobody").await.contains("No events match"));
    broker.stop().await.unwrap();
}

async fn a_wrong_address_gets_a_page_that_says_what_is_wrong(store: Store) {
    let broker = with_dead_letters(&store, &["sold out"]).await;
    let site = Site::on(&broker).await;
    for (link, status, saying) in [
        ("consumer", 400, "“id”"),
        ("consumer?id=st%00ck", 404, "no consumer"),
        ("consumer?id=stock&after=1_2_3", 400, "“after”"),
        ("dead-letters?consumer=stok", 400, "no consumer"),
        ("dead-letters?skip=-1", 400, "“skip”"),
        ("dead-letters?skip=18446744073709551615", 200, "past the end"),
        ("dead-letter?reference=%00", 404, "no such dead letter"),
        ("dead-letter-list?after=9223372036854775807_0_0", 200, "past the end"),
        ("dead-letter-list?after=-9223372036854775808_0_0", 200, "sold out"),
        ("dead-letter-list?reference=%00", 200, "No dead letters match"),
        ("events?since=yesterday", 400, "such as 90m"),
        ("events?before=0", 200, "past the end"),
        ("event?position=18446744073709551615", 404, "no such event"),
        ("overview?skip=18446744073709551615", 200, "past the end"),
        ("consumer?id=stock&after=99_0", 200, "past the end"),
        ("retries?after=99_0.stock", 200, "past the end"),
        ("retries?after=99_0", 400, "“after”"),
        ("delayed?after=9223372036854775807_0_0", 200, "past the end"),
        ("delayed-event?id=%00", 404, "no such delayed event"),
        ("retry?consumer=stok&id=1", 404, "no consumer"),
        ("saga?id=stock", 404, "no such saga"),
        ("discard?until=soon", 400, "such as 90m"),
        ("pause?id=stock", 405, "is no page"),
        ("nothing", 404, "no page at this address"),
        ("no/such/page", 404, "\"./../../overview\""),
        ("trace?id=%FF%00", 200, "No recent event"),
    ] {
        let reply = site.send("GET", link, &[]).await;
        assert!(reply.status == status && reply.body.contains(saying), "{link}: {reply:#?}");
    }
    broker.stop().await.unwrap();
    assert_eq!(site.send("GET", "overview", &[]).await.status, 503);
}

#[tokio::test]
async fn every_problem_that_is_counted_can_be_read() {
    let ids = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let broker =
        shop(ids.map(|id| fussy(id, Config::fifo().attempts(1)))).run(Memory).await.unwrap();
    broker.publish(OrderPlaced { number: 1, note: "sold out".to_owned() }).await.unwrap();
    settle(&broker).await;
    let site = Site::on(&broker).await;
    let overview = site.page("overview").await;
    assert!(overview.contains("href=\"./problems\">See all 8 problems"), "{overview}");
    assert_eq!(links(&site.page("problems").await, "./consumer?id="), ids);
}

#[tokio::test]
async fn an_empty_bus_explains_itself_and_links_within_its_prefix() {
    let broker = shop([]).run(Memory).await.unwrap();
    let site = Site::on(&broker).await;
    let root = request(&site.address, &format!("GET {PREFIX}"), &[]).await.body;
    assert!(root.contains("No consumers yet") && root.contains("\"./bus/style.css\""), "{root}");
    assert!(site.page("dead-letters").await.contains("No dead letters"));
    assert!(site.page("events").await.contains("The log is empty"));
    assert!(site.page("map").await.contains("Nothing to draw yet"));
    assert!(site.page("sagas").await.contains("No sagas yet"));
}

#[cfg(feature = "kafka")]
#[tokio::test]
async fn on_kafka_the_link_from_a_retry_opens_that_event() {
    let (store, brokers) =
        (Store::sqlite(), eventbus_tests::support::server_variable("EVENTBUS_TEST_KAFKA"));
    let kafka = eventbus::Kafka::new(&brokers, store.url())
        .topic_prefix(format!("{:x}.", fastrand::u64(..)));
    let patient = Config::unordered().retry_delay(RetryDelay::fixed(Duration::from_secs(3600)));
    let broker = shop([fussy("patient", patient)]).run(kafka).await.unwrap();
    // It makes the log's positions differ from the partition's.
    broker.publish_raw("other.thing.v1", "{}").await.unwrap();
    let notes = ["first note", "second note"];
    broker
        .publish_all(notes.map(|note| OrderPlaced { number: 1, note: note.to_owned() }))
        .await
        .unwrap();
    eventually("the retries", async || {
        broker.admin().retries("patient", &Default::default(), None, 9).await.unwrap().len() == 2
    })
    .await;

    let site = Site::on(&broker).await;
    let found = links(&site.page("consumer?id=patient").await, "<th scope=\"row\"><a href=\"./");
    assert_eq!(found.len(), 2);
    for (link, note) in found.iter().zip(notes) {
        assert!(site.page(link).await.contains(note), "{link}");
    }
    broker.stop().await.unwrap();
}
