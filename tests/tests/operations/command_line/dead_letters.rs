use eventbus::Config;
use eventbus_tests::support::Recorder;
use serde_json::json;

use super::program::{Program, row};
use super::with_dead_letters;
use crate::shop::{OrderPlaced, fussy, recording, settle, shop, two_attempts};
use crate::stores::Store;

on_each_store!(
    a_dead_letter_is_found_read_and_resubmitted,
    filters_choose_what_is_listed_and_discarded,
    long_lists_are_paged_and_long_work_reports_progress,
    stored_control_characters_do_not_reach_the_terminal,
);

async fn a_dead_letter_is_found_read_and_resubmitted(store: Store) {
    let program = Program::on(&store);
    let broker = shop([fussy("stock", two_attempts())]).run(store.url()).await.unwrap();
    let poison = OrderPlaced { number: u64::MAX, note: "sold out\nin every warehouse".to_owned() };
    let id = broker.publish(poison).tenant("acme").await.unwrap();
    settle(&broker).await;
    broker.stop().await.unwrap();

    let reference = &program.references(&[]).await[0];
    let table = program.text(&["dead-letters", "list"]).await;
    assert_eq!(row(&table, reference)[1..3], ["stock", "order.placed.v1"]);
    assert!(table.ends_with("  sold out\n"), "{table}");
    let page = program.text(&["dead-letters", "show", reference]).await;
    for part in
        [id.as_str(), "acme", r#"{"number":18446744073709551615,"#, "Attempt 1", "Attempt 2"]
    {
        assert!(page.contains(part), "{part} is not in {page}");
    }
    assert_eq!(page.matches("\n  sold out\n  in every warehouse\n").count(), 2);
    let letter = program.json(&["dead-letters", "show", reference]).await;
    assert_eq!(letter["event"]["payload"]["number"], u64::MAX);
    assert_eq!(letter["errors"][1]["error"], "sold out\nin every warehouse");

    let handled = Recorder::new();
    let mended = shop([recording("stock", &handled)]).run(store.url()).await.unwrap();
    program.run(&["dead-letters", "resubmit", reference, "a-typo"]).await.failed(3, "a-typo");
    let said = program.text(&["dead-letters", "resubmit", reference, reference]).await;
    assert_eq!(said, "Resubmitted 1 dead letter.\n");
    assert_eq!(handled.wait_for(1).await, [u64::MAX]);
    program.run(&["dead-letters", "show", reference]).await.failed(3, "no dead letter");
    assert_eq!(program.text(&["dead-letters", "list"]).await, "No dead letters found.\n");
    mended.stop().await.unwrap();
}

async fn filters_choose_what_is_listed_and_discarded(store: Store) {
    let program = Program::on(&store);
    let errors = ["item 17 is sold out", "100% wrong", "item 230 is sold out", "no address"];
    with_dead_letters(&store, &errors).await.stop().await.unwrap();
    let all = program.references(&[]).await;
    let largest = program.json(&["dead-letters", "groups"]).await["groups"][0].take();
    assert_eq!(largest["count"], 2);
    assert_eq!(row(&program.text(&["dead-letters", "groups"]).await, "2")[1], "stock");
    for (filter, chosen) in [
        (["--cause", largest["cause"].as_str().unwrap()], &[0, 2][..]),
        (["--error", "%"], &[1]),
        (["--name", "order.billed.v1"], &[]),
        (["--name", "order.placed.v1"], &[0, 1, 2, 3]),
        (["--since", "1h"], &[0, 1, 2, 3]),
        (["--until", "1h"], &[]),
    ] {
        let chosen: Vec<_> = chosen.iter().map(|at| all[*at].clone()).collect();
        assert_eq!(program.references(&filter).await, chosen, "{filter:?}");
    }

    program.run(&["dead-letters", "discard", &all[3]]).await.failed(5, "1 dead letter");
    let by_error = ["dead-letters", "discard", "--consumer", "stock", "--error", "sold out"];
    program.run(&by_error).await.failed(5, "2 dead letters");
    assert_eq!(program.references(&[]).await, all);
    assert_eq!(program.json(&[&by_error[..], &["--yes"]].concat()).await, json!({"discarded": 2}));
    program.text(&["dead-letters", "discard", &all[3], "--yes"]).await;
    assert_eq!(program.references(&[]).await, [all[1].clone()]);
}

async fn long_lists_are_paged_and_long_work_reports_progress(store: Store) {
    let program = Program::on(&store);
    with_dead_letters(&store, &["sold out"; 1100]).await.stop().await.unwrap();
    let all = program.references(&["--all"]).await;
    assert_eq!(all.len(), 1100);
    let first = program.run(&["dead-letters", "list"]).await;
    assert_eq!(first.stdout.lines().count(), 51);
    assert!(first.stderr.contains("1,050 more") && first.stderr.contains(&all[49]), "{first:?}");
    assert_eq!(program.references(&["--after", &all[49], "--limit", "300"]).await, all[50..350]);

    let ending = program.run(&["dead-letters", "resubmit", "--all", "--json"]).await;
    assert_eq!(ending.stderr, "1,000 of 1,100 done\n1,100 of 1,100 done\n");
    assert_eq!(ending.succeeded(), "{\"resubmitted\":1100}\n");
    assert_eq!(program.consumer("stock").await["backlog"], 1100);
}

#[tokio::test]
async fn a_person_at_a_terminal_discards_only_the_dead_letters_that_the_question_counted() {
    let store = Store::sqlite();
    let (program, broker) = (Program::on(&store), with_dead_letters(&store, &["a", "b"]).await);
    let mut declined = program.at_a_terminal("dead-letters discard --all");
    declined.stdout.wait_for_line("deletes 2 dead letters").await;
    declined.send("").await;
    assert_eq!(declined.wait().await.code(), Some(5));

    let mut agreed = program.at_a_terminal("dead-letters discard --all");
    agreed.stdout.wait_for_line("deletes 2 dead letters").await;
    broker.publish(OrderPlaced { number: 3, note: "c".to_owned() }).await.unwrap();
    settle(&broker).await;
    agreed.send("y").await;
    assert!(agreed.wait().await.success());
    let left = broker.find_exhausted(9).await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|it| &it.last_error)), ["c"]);
    broker.stop().await.unwrap();
}

async fn stored_control_characters_do_not_reach_the_terminal(store: Store) {
    const UNRULY: &str = "é\u{1b}[2J\u{9b}31m\u{7}\r\u{7f}\u{202e}!";
    let program = Program::on(&store);
    let broker = shop([fussy("stock", Config::fifo().attempts(1))]).run(store.url()).await.unwrap();
    let event = OrderPlaced { number: 1, note: UNRULY.to_owned() };
    broker.publish(event).tenant(UNRULY).correlation_id(UNRULY).await.unwrap();
    settle(&broker).await;
    let reference = &program.references(&[]).await[0];

    let is_inert =
        |text: &str| !text.contains(['\u{1b}', '\u{9b}', '\u{7}', '\r', '\u{7f}', '\u{202e}']);
    for command in [
        &["dead-letters", "list"][..],
        &["dead-letters", "groups"],
        &["dead-letters", "show", reference],
        &["tail", "--no-follow"],
        &["trace", UNRULY],
    ] {
        for format in [&[][..], &["--json"]] {
            let printed = program.text(&[command, format].concat()).await;
            assert!(printed.contains('é') && is_inert(&printed), "{command:?}: {printed:?}");
        }
    }
    assert!(is_inert(&program.run(&["pause", UNRULY]).await.stderr));
    let letter = program.json(&["dead-letters", "show", reference]).await;
    assert_eq!([&letter["last_error"], &letter["event"]["payload"]["note"]], [UNRULY; 2]);
    broker.stop().await.unwrap();
}
