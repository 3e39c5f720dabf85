//! What a round does to Kafka's leaders and topics, and how it checks the lag.

use std::fs;
use std::time::Duration;

use eventbus::Admin;
use eventbus_tests::bank::{Audit, Fault, Note, Observer};
use eventbus_tests::support::{TEST_TIMEOUT, eventually};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::client::DefaultClientContext;
use tokio::time::sleep;

use super::cluster::Cluster;
use super::history::Tail;
use super::{Watchdog, checker, operator};

const TOPICS: [&str; 2] = ["bank", "debits"];

fn client(brokers: &str) -> AdminClient<DefaultClientContext> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("allow.auto.create.topics", "false")
        .create()
        .unwrap()
}

/// The leader of each of the topic's partitions, once all have one.
async fn leaders(brokers: &str, topic: &str) -> Vec<i32> {
    let find = || {
        let metadata = client(brokers).inner().fetch_metadata(Some(topic), TEST_TIMEOUT).ok()?;
        let leaders: Vec<_> =
            metadata.topics()[0].partitions().iter().map(|it| it.leader()).collect();
        Some(leaders).filter(|it| !it.is_empty() && it.iter().all(|leader| *leader > 0))
    };
    let found = std::cell::OnceCell::new();
    eventually("the topic's leaders", async || find().is_some_and(|it| found.set(it).is_ok()))
        .await;
    found.into_inner().unwrap()
}

pub async fn inflict(cluster: &mut Cluster, fault: Fault, length: Duration) {
    let topic = cluster.rng.choice(TOPICS).unwrap();
    let server = cluster.kafka.as_ref().unwrap();
    let (before, admin) = (leaders(server.address(), topic).await, client(server.address()));
    let options = AdminOptions::new().request_timeout(Some(TEST_TIMEOUT));
    let node = async |number: i32, verb| server.order("node", &[&number.to_string(), verb]).await;
    cluster.journal.note(Note::FaultBegins(fault, None));
    match fault {
        Fault::KillLeader => {
            node(before[0], "crash").await;
            sleep(length).await;
            node(before[0], "start").await;
        }
        Fault::CutOffLeader => {
            let peer = node(before[0] % 3 + 1, "address").await;
            node(before[0], "freeze").await;
            eventually("a new leader", async || leaders(&peer, topic).await[0] != before[0]).await;
            sleep(length).await;
            node(0, "freeze").await;
            node(before[0], "thaw").await;
            sleep(Duration::from_secs(3) + length).await;
            node(0, "thaw").await;
        }
        Fault::AddPartitions => {
            let more = NewPartitions::new(topic, before.len() + 2);
            admin.create_partitions([&more], &options).await.unwrap().remove(0).unwrap();
        }
        // The nodes create it again.
        Fault::RecreateTopic => {
            drop(admin.delete_topics(&[topic], &options).await.unwrap().remove(0).unwrap())
        }
        other => panic!("{other:?} is no fault of Kafka's"),
    }
    leaders(server.address(), topic).await;
    cluster.journal.note(Note::FaultEnds);
}

/// Notes what `status` says of a drained system, and then of one whose observers are paused under
/// a backlog. Publishers are held back while it asks.
pub async fn audit_lag(cluster: &Cluster, tail: &mut Tail) {
    let (admin, light) = (Admin::connect(&cluster.pool).await.unwrap(), cluster.site.green_light());
    let _ = fs::remove_file(&light);
    audit(cluster, &admin, tail, |it| it.backlog == 0).await;
    for observer in Observer::ALL {
        admin.pause(observer.id()).await.unwrap();
    }
    let (goal, mut watchdog) = (tail.committed + 500, Watchdog::new());
    fs::write(&light, "").unwrap();
    while (tail.committed < goal || tail.committed < tail.handled() + 200)
        && watchdog.sees_progress(tail.committed).await
    {
        tail.catch_up();
    }
    fs::remove_file(&light).unwrap();
    audit(cluster, &admin, tail, |it| it.backlog > 0).await;
    for observer in Observer::ALL {
        admin.resume(observer.id()).await.unwrap();
    }
}

async fn audit(cluster: &Cluster, admin: &Admin, tail: &mut Tail, is_quiet: fn(&Audit) -> bool) {
    let mut watchdog = Watchdog::new();
    loop {
        let audits = operator::ask(admin, &cluster.pool, tail).await;
        let agrees =
            audits.iter().all(|it| is_quiet(it) && checker::status::is_true(it, &tail.lines));
        if agrees || !watchdog.sees_progress(tail.handled()).await {
            audits.into_iter().for_each(|it| cluster.journal.note(Note::Status(it)));
            return assert!(agrees, "{audits:?}, {:?}", admin.status().await);
        }
    }
}
