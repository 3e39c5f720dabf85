//! A long queue behind one key.

use eventbus::{Config, OnExhausted};
use eventbus_tests::support::{Child, PostgresDatabase, Recorder};

use crate::fixture::*;

const BLOCKED: u32 = 100_000;
const STAGES: u32 = 10;
const PAYLOAD_BYTES: usize = 500;

/// The most memory that the process has had, in bytes.
fn peak_memory(child: &Child) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    peak.unwrap().trim().parse::<usize>().unwrap() * 1024
}

#[tokio::test]
async fn a_hundred_thousand_events_behind_one_key_cost_other_keys_no_work_and_the_node_no_memory() {
    let database = PostgresDatabase::new().await;
    let mut node = process(node_command(&database, ENDLESS, "keyed")).await;
    let (pool, publisher) = (database.pool().await, publisher(&database).await);
    let behind = |number| Task { number, key: "0".into(), text: "x".repeat(PAYLOAD_BYTES) };
    publisher.publish(task_to("fail", 0)).await.unwrap();

    // A hundred other keys reach every lane, the blocked key's too.
    let mut peaks = Vec::new();
    for stage in 0..STAGES {
        let count = BLOCKED / STAGES;
        publisher
            .publish_all((1..=count).map(|number| behind(stage * count + number)))
            .await
            .unwrap();
        publisher.publish_all((1..=100).map(|number| task(BLOCKED + number))).await.unwrap();
        let others = 100 * (stage as usize + 1);
        node.stdout
            .wait_until("the other keys", |lines| numbers(lines, "ended").len() >= others)
            .await;
        peaks.push(peak_memory(&node));
        // The planner has to cope both without statistics and with those of one huge group.
        if stage == STAGES / 2 {
            execute(&pool, "analyze eventbus.delivery").await;
        }
    }
    assert!(numbers(&node.stdout.all(), "ended").iter().all(|number| *number > BLOCKED));
    let growth = peaks[peaks.len() - 1] - peaks[1];
    assert!(growth < BLOCKED as usize * PAYLOAD_BYTES / 2, "the node's peak memory went {peaks:?}");

    // Reading the queue once for each retry or each other event would come to many millions.
    node.kill().await;
    let read = index_entries_read(&database, "delivery").await;
    assert!((1..i64::from(5 * BLOCKED)).contains(&read), "{read} entries of the queue were read");
    let queued =
        number(&database.pool().await, "select count(*) from eventbus.delivery where key = '0'")
            .await;
    assert!(queued > i64::from(BLOCKED - BLOCKED / STAGES), "{queued} events wait in the store");
}

#[tokio::test]
async fn a_queue_that_is_let_go_is_saved_in_batches_and_not_event_by_event() {
    const QUEUED: u32 = 400;
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let (pool, config) = (database.pool().await, Config::keyed().attempts(1));
    let config = config.on_exhausted(OnExhausted::Hold);
    let querying = consumer(config, (seen.clone(), pool.clone()), async |task, (seen, pool)| {
        sqlx::query("select 1 / $1, pg_sleep(0.005)")
            .bind(i64::from(task.number))
            .execute(&pool)
            .await?;
        seen.record(task.number);
        Ok(())
    });
    let broker = node(&database, querying).await;
    broker.publish_all((0..=QUEUED).map(|it| Task { key: "0".into(), ..task(it) })).await.unwrap();
    until(&pool, &format!("select count(*) > {QUEUED} from eventbus.delivery")).await;

    let parked = broker.find_exhausted(1).await.unwrap().remove(0);
    assert!(broker.admin().discard(&parked.reference).await.unwrap());
    settle(&broker).await;
    broker.stop().await.unwrap();
    assert!(seen.all().into_iter().eq(1..=QUEUED));

    // Each save makes another row the first of its key. Saves come five times a second at least.
    index_entries_read(&database, "delivery").await;
    let saves = "select n_tup_upd from pg_stat_user_tables where relname = 'delivery'";
    let saves = number(&database.pool().await, saves).await;
    assert!((1..i64::from(QUEUED / 4)).contains(&saves), "{saves} saves");
}
