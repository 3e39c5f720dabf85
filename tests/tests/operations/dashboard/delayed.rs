//! Listing and cancelling delayed events.

use eventbus_tests::support::assert_mentions;

use super::company::{HOUR, company};
use super::*;
use crate::shop::{order, shop};

on_each_store!(delayed_events_are_listed_filtered_and_cancelled, a_timer_is_left_to_its_saga);

async fn delayed_events_are_listed_filtered_and_cancelled(store: Store) {
    let broker = shop([]).run(store.url()).await.unwrap();
    for number in 1..=60 {
        let tenant = if number <= 2 { "acme" } else { "globex" };
        broker
            .publish(order(number.into()))
            .tenant(tenant)
            .delay(HOUR * (99 - number))
            .await
            .unwrap();
    }
    let site = Site::on(&broker).await;
    assert_eq!(site.walk("delayed", "./delayed-event?").await, (vec![50, 10], 60));
    let page = site.page("delayed?tenant=acme&name=order.*").await;
    let [soonest, latest] = &rows(&page)[..] else { panic!("{page}") };
    assert!(soonest.contains("acme2") && latest.contains("acme1"), "{page}");

    let question = site.page(&format!("cancel?{}", links(&page, "./cancel?")[0])).await;
    assert_mentions(text(&question), &["Cancel this event?", "\"number\": 2"]);
    assert_eq!(broker.admin().status().await.unwrap().delayed, 60);
    for told in ["Cancelled the event.", "no longer delayed"] {
        assert_mentions(site.page(&site.submit(&buttons(&question)[0]).await).await, &[told]);
        assert_eq!(broker.admin().status().await.unwrap().delayed, 59);
    }
    assert_mentions(site.page("delayed?key=2").await, &["No delayed events match"]);
    broker.stop().await.unwrap();
}

async fn a_timer_is_left_to_its_saga(store: Store) {
    let broker = company(&store, []).await;
    let site = Site::on(&broker).await;
    let page = site.page("delayed?name=eventbus.saga.*").await;
    assert_eq!((rows(&page).len(), links(&page, "./cancel?").len()), (3, 0));
    let cancel = format!("cancel?{}", links(&page, "./delayed-event?")[0]);
    assert_eq!(site.send("POST", &cancel, &["Sec-Fetch-Site: same-origin"]).await.status, 409);
    broker.stop().await.unwrap();
}
