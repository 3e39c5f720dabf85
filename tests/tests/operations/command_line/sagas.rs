use super::program::{Program, row};
use crate::shop::{order, settle, shop};
use crate::stores::Store;

on_each_store!(instances_are_listed_shown_and_ended);

async fn instances_are_listed_shown_and_ended(store: Store) {
    let (program, broker) =
        (Program::on(&store), shop([]).only(["delivering"]).run(store.url()).await.unwrap());
    broker.publish_all([order(7), order(7), order(u64::MAX)]).tenant("acme").await.unwrap();
    settle(&broker).await;
    let status = program.text(&["status"]).await;
    assert!(
        status.contains("delivering has 2 open instances") && status.contains("1 ignored event"),
        "{status}"
    );
    let table = program.text(&["sagas", "list", "delivering", "--older-than", "0s"]).await;
    assert_eq!((&row(&table, "7")[1..3], table.lines().count()), (&["acme", "open"][..], 3));
    assert_eq!(
        program.text(&["sagas", "list", "delivering", "--older-than", "1h"]).await,
        "No instances found.\n"
    );
    assert_eq!(
        program.json(&["sagas", "list", "delivering", "--ignored"]).await["instances"][0]["key"],
        "7"
    );
    let listed = program.json(&["sagas", "list", "delivering", "--state", "551615"]).await;
    assert_eq!(listed["instances"][0]["state"]["number"], u64::MAX);
    let shown = program.text(&["sagas", "show", "delivering", "7"]).await;
    assert!(
        row(&shown, "Timer")[1] == "lost" && shown.contains("ignored  order.placed.v1"),
        "{shown}"
    );

    program.run(&["sagas", "end", "delivering", "7"]).await.failed(5, "cancels 1 timer");
    program.text(&["sagas", "end", "delivering", "7", "--yes"]).await;
    assert_eq!(
        program.json(&["sagas", "show", "delivering", "7", "--tenant", "acme"]).await["phase"],
        "ended"
    );
    program.run(&["sagas", "end", "delivering", "7", "--yes"]).await.failed(5, "not open");
    program.run(&["sagas", "show", "delivering", "8"]).await.failed(3, "sagas list");
    program.run(&["seek", "delivering", "--to", "earliest"]).await.failed(5, "is a saga");
    broker.stop().await.unwrap();
    program.run(&["delete", "delivering"]).await.failed(5, "1 open instance");
}
