use std::process::Stdio;

use eventbus::{Config, Delivery, Registration};
use eventbus_tests::support::{Child, within};
use serde_json::{Value, json};

use super::program::{Program, row};
use crate::shop::{OrderBilled, OrderPlaced, billing, order, settle, shop};
use crate::stores::Store;

on_each_store!(
    tail_prints_the_latest_events_that_match,
    tail_follows_the_log_and_ends_quietly_when_its_pipe_closes,
    trace_draws_what_caused_what,
);

async fn tail_prints_the_latest_events_that_match(store: Store) {
    let (program, broker) = (Program::on(&store), shop([]).run(store.url()).await.unwrap());
    let ids = broker.publish_all((1..=12).map(order)).await.unwrap();
    broker.publish(OrderBilled { number: 3 }).tenant("acme").correlation_id("c").await.unwrap();
    settle(&broker).await;
    for (options, positions) in [
        (&[][..], 4..14),
        (&["-n", "2"], 12..14),
        (&["-n", "2", "--name", "*.placed.*"], 11..13),
        (&["--key", "3"], 3..4),
        (&["--id", ids[4].as_str()], 5..6),
        (&["--tenant", "acme"], 13..14),
        (&["--correlation-id", "c"], 13..14),
        (&["--containing", ":11,"], 11..12),
        (&["--since", "1h"], 1..14),
        (&["--until", "1h"], 0..0),
    ] {
        let lines = program.text(&[&["tail", "--json", "--no-follow"], options].concat()).await;
        let found = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let found: Vec<_> = found.map(|event| event["position"].as_u64().unwrap()).collect();
        assert_eq!(found, Vec::from_iter(positions), "{options:?}");
    }
    let lines = program.text(&["tail", "--no-follow"]).await;
    let fifth = [ids[4].as_str(), "order.placed.v1", "5", r#"{"number":5,"note":""}"#];
    assert_eq!(row(&lines, "5")[2..], fifth);
    broker.stop().await.unwrap();
}

async fn tail_follows_the_log_and_ends_quietly_when_its_pipe_closes(store: Store) {
    let (program, broker) = (Program::on(&store), shop([]).run(store.url()).await.unwrap());
    let tail = Child::spawn(&mut program.command(&["tail", "--name", "order.billed.*"]));
    tail.stderr.wait_for_line("Waiting for events").await;
    broker.publish(order(1)).await.unwrap();
    broker.publish_all([2, 3].map(|number| OrderBilled { number })).await.unwrap();
    let lines = tail.stdout.wait_for(2).await;
    assert!(lines[0].ends_with(r#"{"number":2}"#) && lines[1].ends_with(r#"{"number":3}"#));

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let unread = program.command(&["tail"]).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
    let ending = within("tail to end", unread.wait_with_output()).await.unwrap();
    assert!(ending.status.success() && ending.stderr.is_empty(), "{ending:?}");
    broker.stop().await.unwrap();
}

async fn trace_draws_what_caused_what(store: Store) {
    let mailer = Registration::new(
        "mailer",
        Config::fifo().attempts(1),
        |bill: Delivery<OrderBilled>| async move {
            if bill.number == 2 { Err("no address") } else { Ok(()) }
        },
    );
    let broker = shop([billing(), mailer]).run(store.url()).await.unwrap();
    let root = broker.publish(OrderBilled { number: 0 }).correlation_id("basket").await.unwrap();
    let orders: [OrderPlaced; 2] = [order(1), order(2)];
    let ids = broker.publish_all(orders).correlation_id("basket").causation_id(root).await.unwrap();
    broker.publish(order(3)).await.unwrap();
    settle(&broker).await;

    let program = Program::on(&store);
    let drawn = program.text(&["trace", "basket"]).await;
    let tree = drawn.lines().filter_map(|line| Some(&line[..line.find(".v1")?]));
    assert_eq!(
        Vec::from_iter(tree),
        [
            "order.billed",
            "├─ order.placed",
            "│  └─ order.billed",
            "└─ order.placed",
            "   └─ order.billed"
        ]
    );
    assert!(drawn.ends_with("mailer\n") && drawn.matches("mailer").count() == 1, "{drawn}");
    let trace = program.json(&["trace", ids[1].as_str()]).await;
    let events = trace["events"].as_array().unwrap();
    assert_eq!(json!(Vec::from_iter(events.iter().map(|it| &it["depth"]))), json!([0, 1, 2, 1, 2]));
    assert_eq!(events[4]["dead_letters"][0]["reference"], program.references(&[]).await[0]);
    program.run(&["trace", "baskets"]).await.failed(3, "baskets");
    broker.stop().await.unwrap();
}
