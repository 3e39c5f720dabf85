use std::collections::BTreeSet;
use std::time::Duration;

use eventbus::{Config, Memory, RetryDelay};
use eventbus_tests::support::eventually;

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
    let broker = shop(consumers).run(store.url()).await.unwrap();
    let event = OrderPlaced { number: 1, note: MARKUP.to_owned() };
    broker.publish(event).tenant(MARKUP).correlation_id(MARKUP).causation_id(MARKUP).await.unwrap();
    eventually("a retry and a dead letter", async || {
        let consumers = broker.admin().status().await.unwrap().consumers;
        consumers.iter().any(|it| it.retries == 1) && parked(&broker).await == 1
    })
    .await;

    let site = Site::on(&broker).await;
    let (mut seen, mut unseen) = (BTreeSet::new(), vec!["overview".to_owned()]);
    while let Some(link) = unseen.pop() {
        let reply = site.send("GET", &link, &[]).await;
        assert_eq!(reply.status, 200, "{link}: {reply:#?}");
        assert!(!reply.body.contains("<script>"), "{link}: {}", reply.body);
        let policy = reply.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        let found = ["href=\"./", "src=\"./"].map(|before| links(&reply.body, before)).concat();
        unseen.extend(found.into_iter().filter(|link| seen.insert(link.clone())));
    }
    let pages: BTreeSet<_> = seen.iter().map(|link| link.split('?').next().unwrap()).collect();
    assert_eq!(
        Vec::from_iter(pages).join(" "),
        "consumer dead-letter dead-letter-list dead-letters discard event events icon.svg \
         overview refresh.js style.css trace"
    );
    broker.stop().await.unwrap();
}

async fn lists_are_paged_without_gaps_or_repeats(store: Store) {
    let broker = with_dead_letters(&store, &["no stock of item 7"; 120]).await;
    let site = Site::on(&broker).await;
    let groups = site.page("dead-letters").await;
    assert!(groups.contains("no stock of item #") && groups.contains(">120<"), "{groups}");

    for (first, row) in [("dead-letter-list", "./dead-letter?"), ("events", "./event?")] {
        let (mut next, mut rows, mut sizes) = (Some(first.to_owned()), BTreeSet::new(), Vec::new());
        while let Some(link) = next {
            let page = site.page(&link).await;
            sizes.push(links(&page, row).len());
            rows.extend(links(&page, row));
            next = links(&page, "rel=\"next\" href=\"").pop();
        }
        assert_eq!((sizes, rows.len()), (vec![50, 50, 20], 120), "{first}");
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
        ("dead-letters?consumer=stok", 404, "no consumer"),
        ("dead-letters?skip=-1", 400, "“skip”"),
        ("dead-letters?skip=18446744073709551615", 200, "No dead letters"),
        ("dead-letter?reference=%00", 404, "no such dead letter"),
        ("dead-letter-list?after=9223372036854775807_0_0", 200, "No dead letters"),
        ("dead-letter-list?after=-9223372036854775808_0_0", 200, "sold out"),
        ("dead-letter-list?reference=%00", 200, "No dead letters match"),
        ("events?since=yesterday", 400, "such as 90m"),
        ("events?before=0", 200, "Events"),
        ("event?position=18446744073709551615", 404, "no such event"),
        ("overview?skip=18446744073709551615", 200, "Consumers"),
        ("trace?id=%FF%00", 200, "No recent event"),
    ] {
        let reply = site.send("GET", link, &[]).await;
        assert!(reply.status == status && reply.body.contains(saying), "{link}: {reply:#?}");
    }
    broker.stop().await.unwrap();
    assert_eq!(site.send("GET", "overview", &[]).await.status, 503);
}

#[tokio::test]
async fn an_empty_bus_explains_itself_and_links_within_its_prefix() {
    let broker = shop([]).run(Memory).await.unwrap();
    let site = Site::on(&broker).await;
    let root = request(&site.address, &format!("GET {PREFIX}"), &[]).await.body;
    assert!(root.contains("No consumers yet") && root.contains("\"./bus/style.css\""), "{root}");
    assert!(site.page("dead-letters").await.contains("No dead letters"));
    assert!(site.page("events").await.contains("The log is empty"));
}
