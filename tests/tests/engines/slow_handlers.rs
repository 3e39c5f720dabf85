//! Handlers that hang, and have no timeout.

use eventbus::{Health, ProblemKind};

use crate::fixture::*;

const SLOW: Duration = Duration::from_millis(120);

#[apply(any_engine)]
async fn the_log_and_status_name_a_handler_that_hangs_until_it_ends(harness: &Harness) {
    let (spy, bounded) = (Spy::new(), Spy::new());
    let gates = [spy.block(0), bounded.block(0)];
    let consumers = [
        spy.on_ticks("spy", Config::fifo()),
        bounded.on_ticks("bounded", Config::fifo().timeout(FOREVER)),
    ];
    let broker = harness.run(harness.builder(consumers).slow_handler(SLOW)).await;
    let id = broker.publish(tick(0)).await.unwrap();
    let names = ["test.ticked.v1", id.as_str()];
    let line = harness.logs.wait_for_line("running for long").await;
    assert_mentions(&line, &names);
    assert_mentions(&line, &["WARN", "spy"]);

    let observer =
        if harness.kind == Kind::Memory { broker.clone() } else { harness.publisher().await };
    let status = async || observer.admin().status().await.unwrap();
    eventually("status to tell", async || status().await.health == Health::Warning).await;
    let [problem] = &status().await.problems[..] else { panic!("{:?}", status().await) };
    assert_eq!(
        (problem.kind, problem.consumer.as_deref()),
        (ProblemKind::SlowHandler, Some("spy"))
    );
    assert_mentions(&problem.summary, &names);

    gates.iter().for_each(Gate::open);
    eventually("status to forget it", async || status().await.health == Health::Healthy).await;
    assert_eq!(harness.logs.containing("running for long").len(), 1);
}

#[apply(sqlite_only)]
async fn a_node_names_its_handler_that_hangs_with_the_write_lock(harness: &Harness) {
    let (ledger, spy) = (Ledger::create(harness.database()).await, Spy::new());
    let gate = spy.block(0);
    let broker = harness
        .run(harness.builder([ledger.booking("booking", Config::fifo(), &spy)]).slow_handler(SLOW))
        .await;
    broker.publish(tick(0)).await.unwrap();
    eventually("status to tell", async || {
        status_of(&broker, "booking").await.slow_handlers.len() == 1
    })
    .await;
    gate.open();
}
