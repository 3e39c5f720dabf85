use super::*;
use crate::shop::{OrderPlaced, settle};

on_each_store!(a_group_is_discarded_only_as_far_as_was_agreed, a_consumer_is_paused_and_resumed);

const CHANGES: [&str; 4] = ["pause?id=stock", "resume?id=stock", "resubmit", "discard?agreed=9"];

async fn a_group_is_discarded_only_as_far_as_was_agreed(store: Store) {
    let broker = with_dead_letters(&store, &["no item 1", "no item 2", "closed"]).await;
    let site = Site::on(&broker).await;
    let question = format!("discard?{}", links(&site.page("dead-letters").await, "./discard?")[0]);
    let asked = site.page(&question).await;
    assert!(asked.contains("Discard 2 dead letters?"), "{asked}");

    assert!(site.submit(&format!("{question}&agreed=1")).await.starts_with("./discard?"));
    assert!(site.submit(&question).await.starts_with("./discard?"));
    assert!(site.submit("discard?reference=&agreed=9").await.ends_with("count=0"));
    assert_eq!(parked(&broker).await, 3);

    broker.publish(OrderPlaced { number: 4, note: "no item 4".into() }).await.unwrap();
    settle(&broker).await;
    let told = site.page(&site.submit(&links(&asked, "action=\"")[0]).await).await;
    assert!(told.contains("Discarded 2 dead letters."), "{told}");
    let left = broker.find_exhausted(9).await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|it| &it.last_error)), ["closed", "no item 4"]);
    broker.stop().await.unwrap();
}

async fn a_consumer_is_paused_and_resumed(store: Store) {
    let broker = with_dead_letters(&store, &[]).await;
    let site = Site::on(&broker).await;
    let mut page = site.page("consumer?id=stock").await;
    for paused in [true, false] {
        page = site.page(&site.submit(&links(&page, "action=\"")[0]).await).await;
        assert_eq!(broker.admin().status().await.unwrap().consumers[0].paused, paused);
    }
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn only_a_post_from_the_dashboard_itself_changes_anything() {
    let store = Store::sqlite();
    let broker = with_dead_letters(&store, &["sold out"]).await;
    let (site, before) = (Site::on(&broker).await, broker.find_exhausted(1).await.unwrap());
    let own = format!("Origin: http://{}", site.address);
    for change in CHANGES {
        for headers in [
            &[][..],
            &["Origin: null"],
            &["Origin: http://shop.example"],
            &["Origin: http://127.0.0.1"],
            &["Sec-Fetch-Site: cross-site", &own],
            &["Sec-Fetch-Site: same-site", &own],
        ] {
            assert_eq!(site.send("POST", change, headers).await.status, 403, "{headers:?}");
        }
        site.send("GET", change, &["Sec-Fetch-Site: same-origin"]).await;
    }
    assert_eq!(broker.find_exhausted(1).await.unwrap()[0].reference, before[0].reference);

    assert_eq!(site.send("POST", "discard?agreed=1", &[&own]).await.status, 303);
    assert_eq!(parked(&broker).await, 0);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_read_only_dashboard_offers_no_change_and_takes_none() {
    let store = Store::sqlite();
    let broker = with_dead_letters(&store, &["sold out"]).await;
    let site = Site::serve(Dashboard::new(broker.admin()).read_only(true)).await;
    for link in ["consumer?id=stock", "dead-letters", "dead-letter-list"] {
        let page = site.page(link).await;
        assert!(page.contains("sold out"), "{page}");
        assert!(!page.contains("method=\"post\"") && !page.contains("Discard"), "{page}");
    }
    for change in CHANGES {
        let reply = site.send("POST", change, &["Sec-Fetch-Site: same-origin"]).await;
        assert!(reply.status == 403 && reply.body.contains("read-only"), "{reply:#?}");
    }
    assert_eq!(parked(&broker).await, 1);
    broker.stop().await.unwrap();
}
