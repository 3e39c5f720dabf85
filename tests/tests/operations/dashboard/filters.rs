//! Finding things.

use eventbus::{Config, EventFilter};
use eventbus_tests::support::assert_mentions;

use super::company::patient;
use super::*;
use crate::shop::{OrderPlaced, fussy, shop};

on_each_store!(
    what_a_page_shows_can_be_pasted_into_its_search,
    a_typo_is_explained_beside_its_field_and_the_form_is_kept,
    dead_letters_and_retries_show_tenant_and_key_and_are_filtered_by_them,
    retries_are_paged_across_consumers,
);

async fn what_a_page_shows_can_be_pasted_into_its_search(store: Store) {
    let long = format!("Card 4711 was Declined: {}", "and so on ".repeat(30));
    let broker = with_dead_letters(&store, &[&long, "closed"]).await;
    let site = Site::on(&broker).await;
    let found = async |page: &str, field: &str, shown: &str| {
        let mut counts = Vec::new();
        for pasted in [shown.to_uppercase(), shown.to_lowercase()] {
            let link = format!("{page}&{field}={}", encoded(&format!(" {pasted}\t")));
            counts.push(rows(&site.page(&link).await).len());
        }
        assert_eq!(counts, [1, 1], "{page}, {field}: {shown}");
    };
    let between = |page: &str, start: &str, end: &str| {
        text(
            page.split_once(start).unwrap().1.split_once('>').unwrap().1.split_once(end).unwrap().0,
        )
    };

    let (groups, list) =
        (site.page("dead-letters?key=1").await, site.page("dead-letter-list?key=1").await);
    let (cause, error) = (
        between(&groups, "<th class=\"text\"", "</th>"),
        between(&list, "=\"Last error\"", "</td>"),
    );
    assert!(cause.starts_with("Card # was") && error.ends_with('…'), "{cause}, {error}");
    found("dead-letters?", "error", &cause).await;
    found("dead-letters?", "error", &error).await;
    found("dead-letters?key=1", "consumer", "stock").await;

    let (events, event) = (site.page("events?key=1").await, site.page("event?position=1").await);
    found("events?", "text", &between(&events, "=\"Payload\"", "</td>")).await;
    found("events?", "text", &between(&event, "<pre", "</pre>")).await;
    found("events?", "text", "\"number\": 1,").await;
    let time = between(&events, "<time", "</time>");
    assert!(time.ends_with(" UTC"), "{time}");
    for page in ["events?key=1", "dead-letter-list?key=1"] {
        found(page, "since", &time).await;
        found(page, "until", &time).await;
    }
    broker.stop().await.unwrap();
}

async fn a_typo_is_explained_beside_its_field_and_the_form_is_kept(store: Store) {
    let broker = with_dead_letters(&store, &["sold out"]).await;
    let site = Site::on(&broker).await;
    for (page, field, saying) in [
        ("events", "since", "such as 90m"),
        ("dead-letters", "consumer", "no consumer “typo”"),
        ("dead-letter-list", "until", "such as 90m"),
        ("retries", "consumer", "no consumer “typo”"),
    ] {
        let reply = site.send("GET", &format!("{page}?tenant=acme&{field}=typo"), &[]).await;
        assert_eq!(reply.status, 400);
        let mut fields = reply.body.split("<div class=\"field\">");
        let own = fields.find(|it| it.contains(&format!("name=\"{field}\""))).unwrap();
        assert_mentions(own, &["value=\"typo\"", "aria-invalid", saying]);
        assert_mentions(&reply.body, &["name=\"tenant\" value=\"acme\""]);
    }
    broker.stop().await.unwrap();
}

async fn with_retries(broker: &Broker, consumer: &str, count: usize) {
    eventually("the retries", async || {
        let retries =
            broker.admin().retries(consumer, &EventFilter::all(), None, 99).await.unwrap();
        retries.iter().filter(|it| !it.errors.is_empty()).count() == count
    })
    .await;
}

async fn dead_letters_and_retries_show_tenant_and_key_and_are_filtered_by_them(store: Store) {
    let consumers = [fussy("stock", Config::fifo().attempts(1)), fussy("patient", patient())];
    let broker = shop(consumers).run(store.url()).await.unwrap();
    for (tenant, number) in [("acme", 71), ("acme", 72), ("globex", 71)] {
        let order = OrderPlaced { number, note: "sold out".to_owned() };
        broker.publish(order).tenant(tenant).await.unwrap();
    }
    with_retries(&broker, "patient", 3).await;
    eventually("the dead letters", async || parked(&broker).await == 3).await;
    let site = Site::on(&broker).await;
    for page in ["dead-letter-list?", "retries?consumer=patient&"] {
        for (filter, expected) in [
            ("tenant=acme", &["acme71", "acme72"][..]),
            ("key=71", &["acme71", "globex71"]),
            ("tenant=globex&key=72", &[]),
        ] {
            let rows = rows(&site.page(&format!("{page}{filter}")).await);
            assert_eq!(rows.len(), expected.len(), "{page}{filter}");
            rows.iter().zip(expected).for_each(|(row, shown)| assert_mentions(row, &[shown]));
        }
    }
    // A group's own button keeps the filter.
    let group = links(&site.page("dead-letters?tenant=globex").await, "./discard?").pop().unwrap();
    assert_mentions(site.page(&format!("discard?{group}")).await, &["Discard 1 dead letter?"]);
    broker.stop().await.unwrap();
}

async fn retries_are_paged_across_consumers(store: Store) {
    let ids = ["mail.a", "mail.b"];
    let broker = shop(ids.map(|id| fussy(id, patient()))).run(store.url()).await.unwrap();
    let orders = (0..60).map(|number| OrderPlaced { number, note: "sold out".to_owned() });
    broker.publish_all(orders).await.unwrap();
    for id in ids {
        with_retries(&broker, id, 60).await;
    }
    let site = Site::on(&broker).await;
    assert_eq!(site.walk("retries", "./retry?").await, (vec![50, 50, 20], 120));
    broker.stop().await.unwrap();
}
