use std::time::Duration;

use super::program::{Program, row};
use crate::shop::{OrderPlaced, order, settle, with_dead_letters};
use crate::stores::Store;

on_each_store!(a_tenants_events_are_listed_cancelled_and_erased);

async fn a_tenants_events_are_listed_cancelled_and_erased(store: Store) {
    let (program, broker) = (Program::on(&store), with_dead_letters(&store, &["sold out"]).await);
    broker
        .publish(OrderPlaced { number: 2, note: "no address".into() })
        .tenant("acme")
        .await
        .unwrap();
    let later =
        broker.publish_all([order(3), order(4)]).tenant("acme").delay(Duration::from_secs(3600));
    let (cancelled, _) = (later.await.unwrap().remove(0).to_string(), settle(&broker).await);
    let [reference] = &program.references(&["--tenant", "acme", "--key", "2"]).await[..] else {
        panic!("not one")
    };
    assert_eq!(row(&program.text(&["dead-letters", "list"]).await, reference)[3..5], ["acme", "2"]);
    let table = program.text(&["delayed", "list", "--tenant", "acme", "--key", "3"]).await;
    assert_eq!(
        (&row(&table, &cancelled)[2..], table.lines().count()),
        (&["order.placed.v1", "acme", "3"][..], 2)
    );
    assert_eq!(program.json(&["delayed", "list", "-n", "1"]).await["more"], true);
    program.run(&["delayed", "cancel", &cancelled]).await.failed(5, "order.placed.v1");
    program.text(&["delayed", "cancel", &cancelled, "--yes"]).await;
    program.run(&["delayed", "cancel", &cancelled, "--yes"]).await.failed(3, "no delayed event");

    const AMOUNTS: &str = "1 event in the log, 1 delayed event, 0 retrying events, 1 dead letter";
    program.run(&["erase", "--yes"]).await.failed(2, "--tenant");
    program.run(&["erase", "--tenant", "", "--yes"]).await.failed(2, "--tenant");
    program.run(&["erase", "--header", "actor", "--yes"]).await.failed(2, "actor=u-7");
    program.run(&["erase", "--tenant", "acme"]).await.failed(5, AMOUNTS);
    assert!(program.text(&["erase", "--tenant", "acme", "--dry-run"]).await.contains(AMOUNTS));
    let erased = program.text(&["erase", "--tenant", "acme", "--yes"]).await;
    assert!(
        erased.starts_with(&format!("Erased {AMOUNTS}")) && erased.contains("backups"),
        "{erased}"
    );
    assert_eq!(program.json(&["erase", "--tenant", "acme", "--yes"]).await["events"], 0);
    assert_eq!(program.references(&[]).await.len(), 1);
    broker.stop().await.unwrap();
}
