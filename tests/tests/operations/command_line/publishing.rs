use std::time::{Duration, UNIX_EPOCH};

use eventbus::{Config, Delivery, Registration};
use eventbus_tests::support::Recorder;

use super::program::Program;
use crate::shop::{OrderPlaced, shop};
use crate::stores::Store;

const PUBLISH: [&str; 2] = ["publish", "order.placed.v1"];

on_each_store!(a_typed_consumer_gets_what_is_published_with_its_options);

async fn a_typed_consumer_gets_what_is_published_with_its_options(store: Store) {
    let received = Recorder::new();
    let keep = received.clone();
    let stock = Registration::new("stock", Config::keyed(), move |order: Delivery<OrderPlaced>| {
        keep.record((OrderPlaced::clone(&order), order.metadata().clone()));
        async {}
    });
    let (program, broker) = (Program::on(&store), shop([stock]).run(store.url()).await.unwrap());
    let plain = [&PUBLISH[..], &[r#"{"number": 18446744073709551615, "note": "für"}"#]].concat();
    program.run(&plain).await.failed(5, "--key");
    program.text(&[&plain[..], &["--key", "later", "--delay", "1h"]].concat()).await;

    let options = "--key 7 --tenant acme --correlation-id c --causation-id d --idempotency-key once \
                   --header actor=u-7 --header sum=1+1=2 --occurred-at 1970-01-01T02:00+01:00";
    let command = [plain, options.split_whitespace().collect()].concat();
    let id = program.text(&command).await;
    assert_eq!(program.json(&command).await["id"], id.trim());
    let (order, event) = received.wait_for(1).await.remove(0);
    assert_eq!(order, OrderPlaced { number: u64::MAX, note: "für".to_owned() });
    assert_eq!((event.id().as_str(), event.correlation_id()), (id.trim(), "c"));
    assert_eq!([event.key(), event.tenant(), event.causation_id()], ["7", "acme", "d"].map(Some));
    assert_eq!(event.occurred_at(), UNIX_EPOCH + Duration::from_secs(3600));
    assert_eq!(event.headers().collect::<Vec<_>>(), [("actor", "u-7"), ("sum", "1+1=2")]);
    assert_eq!(program.json(&["tail", "--no-follow"]).await["headers"]["actor"], "u-7");
    let status = program.json(&["status"]).await;
    assert_eq!([&status["events"], &status["delayed"]], [1, 1]);

    let mistyped = program.run(&["publish", "order.plaecd.v1", "{}"]).await;
    assert!(mistyped.stderr.contains("no consumer in this store takes"), "{mistyped:?}");
    broker.stop().await.unwrap();
}

async fn migrated() -> (Store, Program) {
    let store = Store::sqlite();
    let program = Program::on(&store);
    program.text(&["migrate"]).await;
    (store, program)
}

#[tokio::test]
async fn a_payload_is_the_same_however_an_editor_saved_it() {
    const SAVED: &str =
        "\u{feff}{\r\n\t\"total\": 0.10000000000000000001,\r\n\t\"to\": \"Zoë 🛒\"\r\n}\r\n";
    let (_store, program) = migrated().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [
        SAVED.as_bytes()[3..].to_vec(),
        SAVED.as_bytes().to_vec(),
        SAVED.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        SAVED.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        program.feed(&PUBLISH, &bytes).await.succeeded();
        std::fs::write(&file, bytes).unwrap();
        program.text(&[&PUBLISH[..], &["--file", file.path().to_str().unwrap()]].concat()).await;
    }
    let lines = program.text(&["tail", "--no-follow", "--json"]).await;
    let payload = r#""payload":{"total": 0.10000000000000000001,"to": "Zoë 🛒"}}"#;
    assert_eq!(lines.lines().filter(|line| line.ends_with(payload)).count(), 8, "{lines}");
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause_and_nothing_is_published() {
    let (_store, program) = migrated().await;
    let too_large = format!("\"{}\"", "x".repeat(8 << 20));
    for (input, cause) in [
        (&b""[..], "--file"),
        (b"{\n\"a\": 1,\n}", "line 3"),
        (b"{number: 7}", "if the shell takes the quotes away"),
        ("{\u{201c}a\u{201d}: 1}".as_bytes(), "straight double quotes"),
        (b"{}\n{}\n", "one event"),
        (b"\"Zo\xeb\"", "save it as UTF-8"),
        (b"{\0}\0", "save it as UTF-8"),
        (too_large.as_bytes(), "over the limit of 8388608"),
    ] {
        program.feed(&PUBLISH, input).await.failed(2, cause);
    }
    program.run(&[&PUBLISH[..], &["Cargo.toml"]].concat()).await.failed(2, "put --file before");
    program.run(&[&PUBLISH[..], &["--file", "nowhere.json"]].concat()).await.failed(1, "nowhere");
    program
        .run(&[&PUBLISH[..], &["{}", "--header", "actor: u"]].concat())
        .await
        .failed(2, "actor=u-7");
    program.run(&["publish", "order.placed", "{}"]).await.failed(2, "order.paid.v1");
    assert_eq!(program.json(&["status"]).await["events"], 0);
}
