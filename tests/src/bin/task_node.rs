//! A node with one consumer, for tests that signal it, move its clock or measure its memory.
//!
//!     task_node URL LEASE_IN_MILLISECONDS fifo|keyed|broadcast|transactional|disguised
//!
//! It prints `running` and its clock, then `began N` and `ended N` for each task. On its input,
//! `open` lets the tasks that wait or fail go through, `publish N` publishes one, and `health`
//! is answered once the node is healthy.

use std::time::{Duration, SystemTime};

use anyhow::{bail, ensure};
use eventbus::{Config, Delivery, Registration, RetryDelay, event};
use eventbus_tests::node::{orders, report_health};
use eventbus_tests::support::Gate;
use serde::{Deserialize, Serialize};
use sqlx::{Executor, PgConnection};

#[event(name = "task.set.v1", key = key)]
#[derive(Default, Serialize, Deserialize)]
struct Task {
    number: u32,
    key: String,
    /// `wait` and `fail` have a meaning.
    text: String,
}

async fn perform(task: &Task, gate: &Gate) -> anyhow::Result<()> {
    println!("began {}", task.number);
    ensure!(task.text != "fail" || gate.is_open(), "the gate is closed");
    if task.text == "wait" {
        gate.pass().await;
    }
    println!("ended {}", task.number);
    Ok(())
}

fn consumer(kind: &str, gate: Gate) -> anyhow::Result<Registration> {
    let patient = |config: Config| {
        config.attempts(10_000).retry_delay(RetryDelay::fixed(Duration::from_secs(1)))
    };
    let config = match kind {
        "fifo" => patient(Config::fifo()),
        "keyed" => patient(Config::keyed()),
        "broadcast" => Config::fifo().broadcast().attempts(1),
        "transactional" => return Ok(transactional("insert into effect values ('stale')", gate)),
        // The engine ends a silent node's transactions, which it knows by their application name.
        "disguised" => {
            return Ok(transactional(
                "insert into effect values ('stale'); set local application_name = ''",
                gate,
            ));
        }
        _ => bail!("no consumer is of the kind {kind:?}"),
    };
    Ok(Registration::new("tasks", config, move |task: Delivery<Task>| {
        let gate = gate.clone();
        async move { perform(&task, &gate).await }
    }))
}

fn transactional(statements: &'static str, gate: Gate) -> Registration {
    Registration::transactional(
        "tasks",
        Config::fifo(),
        move |task: Delivery<Task>, transaction: &mut PgConnection| {
            let gate = gate.clone();
            Box::pin(async move {
                transaction.execute(sqlx::raw_sql(statements)).await?;
                perform(&task, &gate).await
            })
        },
    )
}

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_env_filter("warn").with_writer(std::io::stderr).init();
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, lease, kind] = &arguments[..] else { bail!("it takes a URL, a lease and a kind") };
    let (gate, mut orders) = (Gate::closed(), orders());
    let builder = eventbus::builder().lease(Duration::from_millis(lease.parse()?));
    let broker = builder.subscribe(consumer(kind, gate.clone())?).run(url.as_str()).await?;

    let obey = async {
        println!("running {}", SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
        while let Some(order) = orders.recv().await {
            match order.split_once(' ').unwrap_or((&order, "")) {
                ("open", _) => gate.open(),
                ("health", _) => report_health(&broker).await,
                ("publish", number) => {
                    broker.publish(Task { number: number.parse()?, ..Task::default() }).await?;
                    println!("published {number}");
                }
                _ => bail!("{order:?} is no order"),
            }
        }
        Ok(())
    };
    tokio::select! {
        biased;
        stopped = broker.until_signal() => Ok(stopped?),
        failed = obey => failed,
    }
}
