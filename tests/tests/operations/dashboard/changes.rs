use std::time::{Duration, SystemTime};

use eventbus::{Admin, Config, OnExhausted, RetryDelay};
use sqlx::{Connection as _, SqliteConnection};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

use super::*;
use crate::shop::{OrderPlaced, fussy, settle, shop};

on_each_store!(
    a_group_is_discarded_only_as_far_as_was_agreed,
    confirming_twice_spares_what_a_held_consumer_parks_next,
    another_process_honours_an_answer_only_for_the_same_dead_letters,
    all_matches_of_a_filter_have_one_total_and_one_action,
    a_resubmitted_event_is_followed_to_its_outcome,
    a_schedule_is_paused_resumed_and_run,
    a_consumer_is_paused_and_resumed
);

const CHANGES: [&str; 8] = [
    "pause?id=stock",
    "resume?id=stock",
    "resubmit",
    "resubmit-one",
    "discard",
    "cancel?id=1",
    "end?id=stock&key=1",
    "schedule?id=leap&do=run",
];

async fn a_group_is_discarded_only_as_far_as_was_agreed(store: Store) {
    let broker = with_dead_letters(&store, &["no item 1", "no item 2", "closed"]).await;
    let site = Site::on(&broker).await;
    let question = format!("discard?{}", links(&site.page("dead-letters").await, "./discard?")[0]);
    let asked = site.page(&question).await;
    assert!(asked.contains("Discard 2 dead letters?"), "{asked}");

    assert!(site.submit(&format!("{question}&digest=1")).await.starts_with("./discard?"));
    assert!(site.submit(&question).await.starts_with("./discard?"));
    assert!(site.page("discard?reference=").await.contains("Nothing to discard"));
    assert_eq!(parked(&broker).await, 3);

    broker.publish(OrderPlaced { number: 4, note: "no item 4".into() }).await.unwrap();
    settle(&broker).await;
    site.page_with(&site.submit(&buttons(&asked)[0]).await, "Discarded 2 dead letters.").await;
    let left = broker.find_exhausted(9).await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|it| &it.last_error)), ["closed", "no item 4"]);
    broker.stop().await.unwrap();
}

async fn confirming_twice_spares_what_a_held_consumer_parks_next(store: Store) {
    let stock = fussy("stock", Config::fifo().attempts(1).on_exhausted(OnExhausted::Hold));
    let broker = shop([stock]).run(store.url()).await.unwrap();
    let orders = [1, 2, 3].map(|number| OrderPlaced { number, note: "sold out".to_owned() });
    broker.publish_all(orders).await.unwrap();
    let is_held_by = async |key| {
        let letters = broker.find_exhausted(9).await.unwrap();
        letters.iter().map(|it| it.envelope.key()).eq([Some(key)])
    };
    eventually("the first dead letter", async || is_held_by("1").await).await;
    let (site, replica) = (Site::on(&broker).await, Site::on(&broker).await);
    let answer = &buttons(&site.page("discard?consumer=stock").await)[0];

    let (first, second) = tokio::join!(site.submit(answer), site.submit(answer));
    eventually("the next dead letter", async || is_held_by("2").await).await;
    for told in [first, second, site.submit(answer).await] {
        let page = site.page_with(&told, "Discarded 1 dead letter.").await;
        assert!(!page.contains("already"), "{page}");
    }
    replica.page_with(&replica.submit(answer).await, "nothing was changed").await;
    assert!(is_held_by("2").await);
    broker.stop().await.unwrap();
}

async fn another_process_honours_an_answer_only_for_the_same_dead_letters(store: Store) {
    let broker = with_dead_letters(&store, &["no item 1", "no item 2"]).await;
    let (site, replica) = (Site::on(&broker).await, Site::on(&broker).await);
    let answer = &buttons(&site.page("discard").await)[0];
    let first = broker.find_exhausted(1).await.unwrap().remove(0);
    broker.admin().discard(&first.reference).await.unwrap();
    broker.publish(OrderPlaced { number: 3, note: "no item 3".into() }).await.unwrap();
    settle(&broker).await;

    let again = replica.page_with(&replica.submit(answer).await, "nothing was changed").await;
    assert_eq!(parked(&broker).await, 2);
    let third = Site::on(&broker).await;
    third.page_with(&third.submit(&buttons(&again)[0]).await, "Discarded 2 dead letters.").await;
    let told = "Discarded 0 dead letters. 2 had already been resubmitted or discarded.";
    site.page_with(&site.submit(answer).await, told).await;
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_large_discard_outlives_its_tab_and_reports_the_true_count() {
    let store = Store::sqlite();
    let stock = fussy("stock", Config::unordered().workers(64).attempts(1));
    let broker = shop([stock]).run(store.url()).await.unwrap();
    let orders = (0..4000).map(|number| OrderPlaced { number, note: "sold out".to_owned() });
    broker.publish_all(orders).await.unwrap();
    settle(&broker).await;
    broker.stop().await.unwrap();
    let admin = Admin::connect(store.url()).await.unwrap();
    let site = Site::serve(Dashboard::new(admin).behind_own_auth()).await;
    let answer = &buttons(&site.page("discard").await)[0];

    // The write lock keeps the change from finishing before the tab is closed.
    let mut writer = SqliteConnection::connect(&store.url()).await.unwrap();
    let lock = writer.begin_with("begin immediate").await.unwrap();
    let mut tab = TcpStream::connect(&site.address).await.unwrap();
    let post = format!(
        "POST {PREFIX}{} HTTP/1.1\r\nHost: shop\r\nSec-Fetch-Site: same-origin\r\n\r\n",
        &answer[1..]
    );
    tab.write_all(post.as_bytes()).await.unwrap();
    let running = site.page_with("dead-letters", "Discarding 4,000 dead letters: 0 so far.").await;
    assert!(running.contains("refresh.js"), "{running}");
    tab.shutdown().await.unwrap();
    tab.read_to_end(&mut Vec::new()).await.unwrap();
    lock.rollback().await.unwrap();

    let finished = site.page_with("dead-letters", "Discarded 4,000 dead letters.").await;
    assert!(finished.contains("No dead letters"), "{finished}");
}

async fn all_matches_of_a_filter_have_one_total_and_one_action(store: Store) {
    let name = |n: u8| format!("{}{}", char::from(b'a' + n / 10), char::from(b'a' + n % 10));
    let by_address = (0..100).map(|n| format!("cannot mail {}@example.org", name(n)));
    let by_name = (0..60).map(|n| format!("cannot mail the user {}", name(n)));
    let errors = (1..).zip(by_address.chain(by_name).chain(["closed".to_owned()]));
    let stock = fussy("stock", Config::unordered().workers(32).attempts(1));
    let broker = shop([stock]).run(store.url()).await.unwrap();
    broker.publish_all(errors.map(|(number, note)| OrderPlaced { number, note })).await.unwrap();
    settle(&broker).await;
    let site = Site::on(&broker).await;

    let page = site.page("dead-letters?error=cannot+mail").await;
    assert!(page.contains("160 dead letters found"), "{page}");
    assert!(rows(&page)[0].starts_with("cannot mail #stock100"), "{page}");
    for (change, told) in [("resubmit", "Resubmitted 160 dead"), ("discard", "Discarded 160 dead")]
    {
        let question = format!("{change}?{}", links(&page, &format!("./{change}?"))[0]);
        site.page_with(&site.submit(&buttons(&site.page(&question).await)[0]).await, told).await;
        settle(&broker).await;
    }
    assert_eq!(parked(&broker).await, 1);
    broker.stop().await.unwrap();
}

async fn a_resubmitted_event_is_followed_to_its_outcome(store: Store) {
    let broker = with_dead_letters(&store, &["sold out"]).await;
    let (admin, site) = (broker.admin(), Site::on(&broker).await);
    admin.pause("stock").await.unwrap();
    let (answer, before) = (&buttons(&site.page("resubmit").await)[0], SystemTime::now());
    let outcome = site.submit(answer).await;
    assert_eq!(site.submit(answer).await, outcome);
    let waiting = site.page_with(&outcome, "waiting to run").await;
    assert!(waiting.contains("Resubmitted ·") && waiting.contains("refresh.js"), "{waiting}");
    assert_eq!(rows(&site.page("retries").await).len(), 1);
    let waited = admin.status().await.unwrap().consumers[0].oldest_waiting.unwrap();
    // SQLite's clock has only milliseconds.
    assert!(waited <= before.elapsed().unwrap() + Duration::from_millis(1), "{waited:?}");

    admin.resume("stock").await.unwrap();
    let again = site.page_with(&outcome, "parked again").await;
    let letter = site.page(&format!("dead-letter?{}", links(&again, "./dead-letter?")[0])).await;
    let history = Vec::from_iter(
        letter.split("<li class=\"card\">").skip(1).map(|it| text(it)[..7].to_owned()),
    );
    assert_eq!(history, ["Attempt", "Resubmi", "Attempt"]);
    broker.stop().await.unwrap();

    let patient = Config::fifo().retry_delay(RetryDelay::fixed(Duration::from_secs(3600)));
    let broker = shop([fussy("stock", patient)]).run(store.url()).await.unwrap();
    let site = Site::on(&broker).await;
    site.page_with(&site.submit(&buttons(&letter)[0]).await, "retrying").await;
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

async fn a_schedule_is_paused_resumed_and_run(store: Store) {
    let handled = eventbus_tests::support::Recorder::new();
    let broker = crate::shop::with_a_schedule(&store, &handled).await;
    let site = Site::on(&broker).await;
    let mut page = site.page("overview").await;
    for (button, paused) in [(0, true), (0, false), (1, false)] {
        page = site.page(&site.submit(&links(&page, "action=\"")[button]).await).await;
        assert_eq!(broker.admin().schedules().await.unwrap()[0].paused, paused);
    }
    assert_eq!(handled.wait_for(1).await, [29]);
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

    let answer = &buttons(&site.page("discard").await)[0];
    assert_eq!(site.send("POST", answer, &["Origin: http://shop.example"]).await.status, 403);
    assert_eq!(parked(&broker).await, 1);
    assert_eq!(site.send("POST", answer, &[&own]).await.status, 303);
    eventually("the discard", async || parked(&broker).await == 0).await;
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_read_only_dashboard_offers_no_change_and_takes_none() {
    let store = Store::sqlite();
    let broker = with_dead_letters(&store, &["sold out"]).await;
    let site = Site::serve(Dashboard::new(broker.admin()).read_only(true).behind_own_auth()).await;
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
