//! Processes and brokers that are killed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Write as _;
use std::os::unix::ffi::OsStrExt as _;
use std::path::PathBuf;

use eventbus_tests::support::{Child, Server};
use tokio::process::Command;

use crate::fixture::*;

const CHILD: &str = "EVENTBUS_TEST_CHILD";

/// Nodes in processes of their own, which note in one file what they handle.
struct Crew {
    address: Address,
    journal: tempfile::NamedTempFile,
}

impl Crew {
    /// In one of those processes, it plays the node instead of returning.
    async fn or_play_a_node() {
        let Ok(orders) = std::env::var(CHILD) else { return };
        let (address, journal): (Address, PathBuf) = serde_json::from_str(&orders).unwrap();
        let _logs = Logs::capture();
        // As with `panic = "abort"`, with which no test can be built.
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            std::process::abort()
        }));
        let journal = std::fs::File::options().append(true).open(journal).unwrap();
        let note = Registration::new("note", Config::keyed(), move |order: Delivery<Placed>| {
            (&journal).write_all(format!("{}\n", order.n).as_bytes()).unwrap();
            println!("handled");
            // Slow enough for the backlog to outlast the changes of crew.
            tokio::time::sleep(Duration::from_millis(20))
        });
        let kafka = address.kafka().partitions(4).request_timeout(Duration::from_secs(10));
        let builder = builder([note]).lease(Duration::from_secs(3));
        let _broker = builder.run(kafka).await.unwrap();
        println!("started");
        // The end of its input is the end of the test.
        while eventbus_tests::node::orders().recv().await.is_some() {}
    }

    fn new(site: &Site) -> Self {
        Self { address: site.address.clone(), journal: tempfile::NamedTempFile::new().unwrap() }
    }

    async fn start_node(&self) -> Child {
        let test = std::thread::current().name().unwrap().to_owned();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([&test, "--exact", "--nocapture", "--quiet"]);
        let orders = serde_json::to_string(&(&self.address, self.journal.path())).unwrap();
        let node = Child::spawn(command.env(CHILD, orders));
        node.stdout.wait_for_line("started").await;
        node
    }

    /// Waits until so many different orders are handled, and returns all calls.
    async fn handled(&self, count: usize) -> Vec<u32> {
        let read = || -> Vec<u32> {
            let text = std::fs::read_to_string(self.journal.path()).unwrap();
            text.split_inclusive('\n')
                .filter_map(|it| it.strip_suffix('\n')?.parse().ok())
                .collect()
        };
        eventually("all orders", async || BTreeSet::from_iter(read()).len() >= count).await;
        read()
    }
}

#[tokio::test]
async fn members_join_and_die_during_a_backlog_and_each_key_stays_in_order() {
    Crew::or_play_a_node().await;
    let site = Site::new().await;
    let crew = Crew::new(&site);
    let mut first = crew.start_node().await;
    let publisher = builder([]).publish_only().run(&site.url).await.unwrap();
    let mut published = 0;
    // A backlog is kept up until the node has had its share of it.
    let mut keep_busy = async |node: &Child| {
        eventually("the node to take part", async || {
            publisher.publish_all(orders(published..published + 70)).await.unwrap();
            published += 70;
            crew.handled(published as usize - 70).await;
            !node.stdout.containing("handled").is_empty()
        })
        .await;
    };
    keep_busy(&first).await;
    let mut second = crew.start_node().await;
    keep_busy(&second).await;
    first.kill().await;
    let third = crew.start_node().await;
    keep_busy(&third).await;
    second.kill().await;

    assert_all_in_key_order(&crew.handled(published as usize).await, published);
    assert!(publisher.find_exhausted(10).await.unwrap().is_empty());
}

#[tokio::test]
async fn kafka_is_down_and_the_process_is_killed_and_every_event_arrives_once_both_are_back() {
    Crew::or_play_a_node().await;
    let server = Server::create("kafka", &[]).await;
    let site = Site::on(server.address()).await;
    let crew = Crew::new(&site);
    let mut node = crew.start_node().await;
    let publisher = builder([]).publish_only().run(&site.url).await.unwrap();
    publisher.publish_all(orders(0..20)).await.unwrap();
    crew.handled(20).await;

    server.crash().await;
    publisher.publish_all(orders(20..60)).await.unwrap();
    let relayed = "select count(*) from eventbus.log";
    eventually("the relay", async || site.numbers(relayed).await == [60]).await;
    node.kill().await;
    // A node whose consumers are known starts without Kafka, and says what it lacks.
    let node = crew.start_node().await;
    assert_mentions(node.stderr.wait_for_line("is held up").await, &[server.address()]);
    server.start().await;

    assert_all_in_key_order(&crew.handled(60).await, 60);
    assert!(publisher.find_exhausted(10).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_header_whose_name_is_not_utf8_is_left_out_even_where_a_panic_ends_the_process() {
    Crew::or_play_a_node().await;
    let (site, seen) = (Site::new().await, Recorder::new());
    let crew = Crew::new(&site);
    let mut node = crew.start_node().await;
    let unwinding = start(site.kafka(), [noting("unwinding", Config::keyed(), &seen)]).await;
    let topic = site.topic("order");
    let headers = [
        &b"\xff=1"[..],
        b"ce_specversion=1.0",
        b"ce_type=order.placed.v1",
        b"ce_source=/far",
        b"ce_id=1",
    ];
    topic.write_with(&headers.map(OsStr::from_bytes), "k\t{\"key\":\"k\",\"n\":1}").await;
    assert_eq!(seen.wait_for(1).await, [1]);
    assert!(!node.wait().await.success());

    let mut node = crew.start_node().await;
    assert_eq!(crew.handled(1).await, [1]);
    assert!(node.is_running());
    unwinding.stop().await.unwrap();
}
