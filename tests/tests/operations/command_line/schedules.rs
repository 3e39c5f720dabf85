use eventbus_tests::support::Recorder;

use super::program::{Program, row};
use crate::shop::with_a_schedule;
use crate::stores::Store;

on_each_store!(a_schedule_is_listed_paused_run_resumed_and_deleted,);

async fn a_schedule_is_listed_paused_run_resumed_and_deleted(store: Store) {
    let (program, handled) = (Program::on(&store), Recorder::new());
    let broker = with_a_schedule(&store, &handled).await;
    let table = program.text(&["status"]).await;
    assert!(table.contains("0 0 29 2 * UTC") && table.contains("-02-29T00:00:00Z"), "{table}");
    assert_eq!(
        row(&program.text(&["schedules", "pause", "leap"]).await, "leap").last(),
        Some(&"paused")
    );
    assert_eq!(program.run(&["status", "--check=warning"]).await.code, 6);
    program.text(&["schedules", "run", "leap"]).await;
    assert_eq!(handled.wait_for(1).await, [29]);
    let resumed = &program.json(&["schedules", "resume", "leap"]).await["schedules"][0];
    assert!(resumed["paused"] == false && resumed["last"].is_string(), "{resumed}");
    broker.stop().await.unwrap();
    program.text(&["schedules", "delete", "leap"]).await;
    assert_eq!(program.text(&["schedules", "list"]).await, "The store has no schedule.\n");
    program.run(&["schedules", "run", "leap"]).await.failed(3, "eventbus schedules list");
}
