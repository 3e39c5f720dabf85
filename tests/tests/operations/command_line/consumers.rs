use std::time::Duration;

use eventbus::{Config, RetryDelay};
use eventbus_tests::support::{Recorder, eventually};
use serde_json::json;

use super::program::{Program, row};
use super::with_dead_letters;
use crate::shop::{OrderPlaced, fussy, order, recording, settle, shop};
use crate::stores::Store;

on_each_store!(
    status_counts_what_waits_for_an_orphan_even_before_it_is_relayed,
    status_and_retries_show_why_a_queue_is_stuck,
    a_paused_consumer_keeps_its_events_until_it_is_resumed,
    a_rate_and_a_paused_tenant_show_in_status_and_can_be_lifted,
    seek_replays_and_skips_once_it_is_confirmed,
    only_a_stopped_consumer_is_deleted_and_only_once_it_is_confirmed,
    a_mistyped_consumer_is_not_found,
);

async fn status_counts_what_waits_for_an_orphan_even_before_it_is_relayed(store: Store) {
    let consumers = [recording("stock", &Recorder::new()), fussy("fraud", Config::keyed())];
    let web = shop(consumers).publish_only().run(store.url()).await.unwrap();
    web.publish_all((0..1200).map(order)).await.unwrap();
    let program = Program::on(&store);

    let status = program.json(&["status"]).await;
    assert_eq!(status["unrelayed"], if matches!(store, Store::Sqlite(_)) { 0 } else { 1200 });
    for (at, (id, ordering)) in [("fraud", "keyed"), ("stock", "fifo")].into_iter().enumerate() {
        let consumer = &status["consumers"][at];
        let fields = ["id", "ordering", "backlog", "retries", "dead_letters", "nodes", "paused"];
        assert_eq!(
            json!(fields.map(|it| &consumer[it])),
            json!([id, ordering, 1200, 0, 0, 0, false])
        );
        assert!(consumer["orphaned"] == true && consumer["oldest_waiting_seconds"].is_f64());
    }
    let table = program.text(&["status"]).await;
    assert_eq!(row(&table, "stock")[..3], ["stock", "fifo", "1,200"]);
    let end_of = |text: &str| table.lines().find_map(|line| Some(line.find(text)? + text.len()));
    assert_eq!(end_of("BACKLOG"), end_of("  1,200"), "{table}");
    assert_eq!(row(&table, "stock")[4..], ["0", "0", "0", "orphaned"]);
    assert_eq!(program.run(&["status", "--check"]).await.code, 6);
}

async fn status_and_retries_show_why_a_queue_is_stuck(store: Store) {
    let patient = Config::fifo().retry_delay(RetryDelay::fixed(Duration::from_secs(3600)));
    let broker = shop([fussy("stock", patient)]).run(store.url()).await.unwrap();
    let program = Program::on(&store);
    assert_eq!(program.text(&["retries", "stock"]).await, "stock is retrying nothing.\n");
    let stuck = OrderPlaced { number: 7, note: "the warehouse is down".to_owned() };
    broker.publish_all([stuck, order(8)]).await.unwrap();
    eventually("the failure to be saved", async || {
        let stock = program.consumer("stock").await;
        json!([stock["retries"], stock["backlog"], stock["nodes"]]) == json!([1, 2, 1])
    })
    .await;

    let table = program.text(&["retries", "stock"]).await;
    assert_eq!(row(&table, "1")[..6], ["1", "order.placed.v1", "-", "7", "1", "in"]);
    assert!(table.ends_with("the warehouse is down\n"), "{table}");
    let listed = program.json(&["retries", "stock", "--limit", "1"]).await;
    assert_eq!(listed["retries"][0]["event"]["payload"]["number"], 7);
    assert_eq!(listed["more"], false);
    assert_eq!(program.json(&["retries", "stock", "--limit", "0"]).await["more"], true);
    broker.stop().await.unwrap();
}

async fn a_paused_consumer_keeps_its_events_until_it_is_resumed(store: Store) {
    let (program, handled) = (Program::on(&store), Recorder::new());
    shop([recording("stock", &handled)]).publish_only().run(store.url()).await.unwrap();
    assert_eq!(
        program.json(&["pause", "stock"]).await,
        json!({"consumer": "stock", "paused": true})
    );
    let broker = shop([recording("stock", &handled)]).run(store.url()).await.unwrap();
    broker.publish(order(1)).await.unwrap();
    settle(&broker).await;

    let table = program.text(&["status", "--check"]).await;
    assert!(table.contains("eventbus resume stock"), "{table}");
    assert_eq!((row(&table, "stock")[2], row(&table, "stock")[7]), ("1", "paused"));
    assert_eq!(program.run(&["status", "--check=warning"]).await.code, 6);
    assert_eq!(handled.all(), [0; 0]);
    program.text(&["resume", "stock"]).await;
    assert_eq!(handled.wait_for(1).await, [1]);
    broker.stop().await.unwrap();
}

async fn a_rate_and_a_paused_tenant_show_in_status_and_can_be_lifted(store: Store) {
    let program = Program::on(&store);
    let broker =
        shop([fussy("hooks", Config::keyed().rate("1/d"))]).run(store.url()).await.unwrap();
    broker.publish_all((0..3).map(order)).tenant("acme").await.unwrap();
    let shows = async |text: &str| {
        eventually(text, async || program.text(&["status"]).await.contains(text)).await;
    };
    shows("hooks is limited to 1/d").await;
    assert_eq!(program.run(&["status", "--check=warning"]).await.code, 0);
    program.run(&["rate", "hooks", "10"]).await.failed(5, "\"10/s\"");

    program.text(&["pause", "hooks", "--tenant", "acme"]).await;
    let changed = program.json(&["rate", "hooks", "100/s"]).await;
    assert_eq!(
        json!([changed["flow"]["rate"], changed["flow"]["paused_tenants"]]),
        json!(["100/s", ["acme"]])
    );
    shows("hooks is paused for the tenants [\"acme\"]").await;
    program.text(&["resume", "hooks", "--tenant", "acme"]).await;
    eventually("the backlog to go", async || program.consumer("hooks").await["backlog"] == 0).await;
    program.text(&["rate", "hooks", "5/m", "--per-tenant"]).await;
    let sentence = program.text(&["rate", "hooks", "default"]).await;
    assert!(sentence.contains("its limit of 1/d, 5/m per tenant"), "{sentence}");
    broker.stop().await.unwrap();
}

async fn seek_replays_and_skips_once_it_is_confirmed(store: Store) {
    let (program, handled) = (Program::on(&store), Recorder::new());
    let broker = shop([recording("stock", &handled)]).run(store.url()).await.unwrap();
    for number in 1..=3 {
        broker.publish(order(number)).await.unwrap();
        // SQLite's clock counts milliseconds, and each event needs a time of its own.
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    settle(&broker).await;
    handled.take();
    program.run(&["seek", "stock", "--to", "earliest"]).await.failed(5, "--yes");
    program.run(&["seek", "stock", "--to", "40", "--yes"]).await.failed(2, "ends at position 3");
    program.run(&["seek", "stock", "--to", "9000-01-01T00:00Z", "-y"]).await.failed(2, "future");

    let last = program.json(&["tail", "--no-follow", "-n", "1"]).await;
    let time = last["published_at"].as_str().unwrap();
    for (place, again) in
        [("earliest", &[1, 2, 3][..]), ("2", &[2, 3]), (time, &[3]), ("1h ago", &[1, 2, 3])]
    {
        program.text(&["seek", "stock", "--to", place, "--yes"]).await;
        handled.wait_for(again.len()).await;
        assert_eq!(handled.take(), again, "from {place}");
    }
    broker.admin().pause("stock").await.unwrap();
    broker.publish(order(4)).await.unwrap();
    assert_eq!(program.json(&["seek", "stock", "--to", "latest", "--yes"]).await["backlog"], 0);
    program.text(&["resume", "stock"]).await;
    broker.publish(order(5)).await.unwrap();
    assert_eq!(handled.wait_for(1).await, [5]);
    broker.stop().await.unwrap();
}

#[cfg(feature = "kafka")]
#[tokio::test]
async fn a_consumer_of_kafka_is_not_moved_to_a_position_of_the_log() {
    let store = Store::sqlite();
    let brokers = eventbus_tests::support::server_variable("EVENTBUS_TEST_KAFKA");
    let topic = format!("seek-{}", fastrand::u64(..));
    let kafka = eventbus::Kafka::new(&brokers, store.url()).topic("*", &topic);
    let node = shop([recording(&topic, &Recorder::new())]).run(kafka).await.unwrap();
    node.stop().await.unwrap();
    let program = Program::on(&store);
    program.run(&["seek", &topic, "--to", "1", "--yes"]).await.failed(2, "reads Kafka");
    program.text(&["seek", &topic, "--to", "1h", "--yes"]).await;
}

async fn only_a_stopped_consumer_is_deleted_and_only_once_it_is_confirmed(store: Store) {
    let (program, broker) = (Program::on(&store), with_dead_letters(&store, &["sold out"]).await);
    program.run(&["delete", "stock", "--yes"]).await.failed(5, "is running on 1 node");
    broker.stop().await.unwrap();
    program.feed(&["delete", "stock"], b"y\n").await.failed(5, "1 dead letter");
    assert_eq!(program.consumer("stock").await["dead_letters"], 1);
    assert_eq!(program.text(&["delete", "stock", "--yes"]).await, "Deleted stock.\n");
    assert_eq!(program.json(&["status"]).await["consumers"], json!([]));
}

async fn a_mistyped_consumer_is_not_found(store: Store) {
    let program = Program::on(&store);
    with_dead_letters(&store, &["sold out"]).await.stop().await.unwrap();
    for command in [
        &["status"][..],
        &["retries"],
        &["pause"],
        &["resume"],
        &["seek", "--yes", "--to", "latest"],
        &["delete", "--yes"],
        &["dead-letters", "list", "--json", "--consumer"],
        &["dead-letters", "discard", "--yes", "--consumer"],
    ] {
        program.run(&[command, &["stok"]].concat()).await.failed(3, "no consumer \"stok\"");
    }
}
